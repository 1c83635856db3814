"""The simulator as a device. It runs any architecture's PTX, checks every access, and times nothing."""

from __future__ import annotations

import contextlib
import functools
import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from workbench.compiler.host import HostCode
from workbench.errors import MachineError, WorkbenchError
from workbench.options import Options
from workbench.runtime.backends.backend import Backend, Session
from workbench.runtime.job import Job, Program, Report, Traced

_NO_GPU = "No NVIDIA GPU was found"


@dataclass(unsafe_hash=True)
class Simulator(Backend):
    passed_over: str | None = field(default=None, compare=False)
    name, kind, counts = "simulator", "sim", True
    preload = "workbench.runtime.backends.simulator.session"

    def open(self, job: Job) -> AbstractContextManager[Session]:
        from workbench.runtime.backends.simulator import session

        return contextlib.closing(session.SimulatedSession(job))

    def trace(self, job: Job, seconds: float, first_block: bool) -> tuple[Traced, ...]:
        from workbench.runtime.backends.simulator import tracing

        with contextlib.closing(tracing.TracingSession(job)) as session:
            return session.trace(seconds, first_block)

    def count(self, job: Job) -> tuple[Report, WorkbenchError | None]:
        from workbench.runtime.backends.simulator import session

        with contextlib.closing(session.SimulatedSession(job)) as opened:
            try:
                opened.run()
            except MachineError:
                raise
            except WorkbenchError as error:
                return opened.report(), error
            return opened.report(), None

    def link_host(self, code: HostCode) -> bytes:
        from workbench.runtime.backends.simulator.host import stubs

        return stubs.executable(code)

    def initial_variables(self, program: Program) -> dict[str, bytes]:
        from workbench.runtime.backends.simulator import session

        return session.initial_variables(program)

    def describe(self, options: Options) -> str:
        return self.name + f" ({self.passed_over or 'no GPU found'})" * (options.device == "auto")

    def announce(self, options: Options) -> None:
        if options.device == "auto":
            _announce_once(self.passed_over)


@functools.cache
def _announce_once(passed_over: str | None) -> None:
    cause, fix = (passed_over, " `workbench doctor` tells how to use it.") if passed_over else (_NO_GPU, "")
    print(f"{cause}: kernels run in the simulator, and nothing is timed.{fix}", file=sys.stderr)


SIMULATOR = Simulator()
