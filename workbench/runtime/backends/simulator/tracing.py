"""Runs a job in the simulator for a profile: as many blocks of each launch as there is time for."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Mapping

from workbench.compiler.bounds.stores import Place
from workbench.errors import WorkbenchError
from workbench.runtime.backends.simulator.session import SimulatedSession
from workbench.runtime.job import Step, Traced
from workbench.simulator.checks import Checks
from workbench.simulator.launch import Argument, Launch
from workbench.simulator.machine.trace import Trace

_GROWTH = 16  # From the blocks that are done to those that are run next.
_OVERRUN = 2  # Blocks are stopped half way once they have taken this many times their share.


class _OutOfTime(Exception):
    pass


class TracingSession(SimulatedSession):
    """Host code needs each launch's results, so it is stopped at the first that is cut short."""

    def trace(self, seconds: float, first_block: bool) -> tuple[Traced, ...]:
        self._seconds, self._first_block = seconds, first_block
        self._traced: list[Traced] = []
        with contextlib.suppress(_OutOfTime):
            self._run_steps()
        return tuple(self._traced)

    def _run_launch(self, step: Step, arguments: Mapping[Place, Argument]) -> None:
        seconds, steps = self._seconds, len(self._job.steps)
        left = max(self._began + seconds - time.monotonic(), seconds / 10)
        share = left if self._hosts else left / (steps - len(self._traced))
        at_most = _OVERRUN * max(share, seconds / 2 / steps)
        traced = self._trace(step, self._launch(step, arguments), 0 if self._first_block else share, at_most)
        if not self._hosts or step.entry in step.program.build.entries:  # A library's kernels have no line to show.
            repeated = self._hosts and any(each.step.name == step.name for each in self._traced)
            self._traced += [] if repeated else [traced]
        late = time.monotonic() > self._began + _OVERRUN * seconds
        if self._hosts and (traced.counts.blocks < step.shape.blocks or late):
            raise _OutOfTime

    def _trace(self, step: Step, launch: Launch, seconds: float, at_most: float) -> Traced:
        began, total = time.monotonic(), step.shape.blocks
        trace, poll = Trace(launch), self._poller(step)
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
            return Traced(step, trace.launch_counts(done), error)
        return Traced(step, trace.launch_counts(done))
