"""Reads a finished build: its SASS, its PTX listing, and the types of its parameters and variables."""
