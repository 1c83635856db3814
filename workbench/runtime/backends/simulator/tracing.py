"""Runs a job in the simulator for a profile: as many blocks of each launch as there is time for."""

from __future__ import annotations

import math
import time

from workbench.errors import WorkbenchError
from workbench.runtime.backends.simulator.session import SimulatedSession
from workbench.runtime.job import Step, Traced
from workbench.simulator.checks import Checks
from workbench.simulator.machine.trace import Trace

_GROWTH = 16  # From the blocks that are done to those that are run next.
_OVERRUN = 2  # Blocks are stopped half way once they have taken this many times their share.


class _OutOfTime(Exception):
    pass


class TracingSession(SimulatedSession):
    def trace(self, seconds: float, first_block: bool) -> tuple[Traced, ...]:
        began, steps = time.monotonic(), self._job.steps
        traced = []
        for done, step in enumerate(steps):
            share = max(began + seconds - time.monotonic(), seconds / 10) / (len(steps) - done)
            traced.append(
                self._trace(step, 0 if first_block else share, _OVERRUN * max(share, seconds / 2 / len(steps)))
            )
        return tuple(traced)

    def _trace(self, step: Step, seconds: float, at_most: float) -> Traced:
        launch, began, total = self._launch(step), time.monotonic(), step.shape.blocks
        trace, poll = Trace(launch), self._poller(step, began)
        unit = total if launch.cooperative else math.prod(launch.cluster or (1,))

        def pulse(blocks: int, line: int | None) -> None:
            poll(blocks, line)
            if time.monotonic() - began > at_most:
                raise _OutOfTime

        checks = Checks(launch.name, self._job.options.sim_checks)
        done, count = 0, unit
        try:
            while done < total and (not done or time.monotonic() - began < seconds):
                blocks, start = range(done, min(done + count, total)), time.monotonic()
                self._device.launch(
                    self._program(step.program), launch, pulse, checks=checks, blocks=blocks, tally=trace
                )
                trace.end_first_block()
                done, now = blocks.stop, time.monotonic()
                affordable = int(len(blocks) * (began + seconds - now) / max(now - start, 1e-6))
                count = max(min(affordable, _GROWTH * done) // unit, 1) * unit
        except _OutOfTime:
            pass
        except WorkbenchError as error:
            return Traced(trace.launch_counts(done), error)
        return Traced(trace.launch_counts(done))
