"""The simulator as a device. It runs any architecture's PTX, checks every access, and times nothing."""

from __future__ import annotations

import contextlib
import functools
import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass

from workbench.options import Options
from workbench.runtime.backends.backend import Backend, Session
from workbench.runtime.job import Job, Program


@dataclass(unsafe_hash=True)
class Simulator(Backend):
    name, kind, counts = "simulator", "sim", True
    preload = "workbench.runtime.backends.simulator.session"

    def open(self, job: Job) -> AbstractContextManager[Session]:
        from workbench.runtime.backends.simulator import session

        return contextlib.nullcontext(session.SimulatedSession(job))

    def initial_variables(self, program: Program) -> dict[str, bytes]:
        from workbench.runtime.backends.simulator import session

        return session.initial_variables(program)

    def describe(self, options: Options) -> str:
        return self.name + " (no GPU found)" * (options.device == "auto")

    def announce(self, options: Options) -> None:
        if options.device == "auto":
            _announce_once()


@functools.cache
def _announce_once() -> None:
    print("No NVIDIA GPU was found: kernels run in the simulator, and nothing is timed.", file=sys.stderr)


SIMULATOR = Simulator()
