"""Runs a job in the simulator."""

from __future__ import annotations

from workbench.errors import UnsupportedError
from workbench.runtime.arrays import Bytes
from workbench.runtime.job import Job, Program, Report

_NO_GPU = "No NVIDIA GPU is in use, so kernels can be compiled and read here but not run."


class SimulatedSession:
    def __init__(self, job: Job) -> None:
        raise UnsupportedError(_NO_GPU)

    def run(self) -> Report:
        raise UnsupportedError(_NO_GPU)

    def read(self, buffer: int) -> Bytes:
        raise UnsupportedError(_NO_GPU)

    def read_variables(self, program: Program) -> dict[str, bytes]:
        raise UnsupportedError(_NO_GPU)


def initial_variables(program: Program) -> dict[str, bytes]:
    raise UnsupportedError(_NO_GPU)
