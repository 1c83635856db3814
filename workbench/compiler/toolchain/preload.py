"""Imported by a compiler worker as it starts, so that the first real build finds everything loaded."""

from workbench.compiler.toolchain import nvrtc, toolkit

toolkit.locate()
nvrtc.exercise()
