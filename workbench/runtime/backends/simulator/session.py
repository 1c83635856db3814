"""Runs a job in the simulator."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from workbench import worker
from workbench.errors import DeviceFault, UnsupportedError, WorkbenchError
from workbench.runtime.backends.backend import Session
from workbench.runtime.interop import Bytes
from workbench.runtime.job import Buffer, Job, Patch, Program, Report, Step
from workbench.runtime.progress import Position
from workbench.simulator import device
from workbench.simulator.device import Argument, Launch

_POLL_SECONDS = 0.05
_FIRST_PROGRESS_SECONDS = 0.5
_PROGRESS_SECONDS = 0.25
_LINES_IN_ERRORS = 8


def _contents(buffer: Buffer) -> Bytes:
    if buffer.address is not None:
        raise UnsupportedError("The simulator cannot reach memory that stays on a GPU.")
    return np.full(buffer.size, buffer.fill, np.uint8) if buffer.data is None else np.resize(buffer.data, buffer.size)


def _load(program: Program) -> device.Program:
    if not program.build.ptx:
        raise UnsupportedError("This module was linked from machine code, and the simulator runs only PTX.")
    return device.Program(program.build.ptx, program.build.request.source, program.values)


class SimulatedSession(Session):
    def __init__(self, job: Job) -> None:
        self._job = job
        self._device = device.Device(counting=job.counts)
        self._buffers = [_contents(buffer) for buffer in job.buffers]
        self.addresses = [self._device.attach(data) for data in self._buffers]
        self._programs: dict[str, device.Program] = {}

    def _program(self, program: Program) -> device.Program:
        if program.build.key not in self._programs:
            self._programs[program.build.key] = _load(program)
        return self._programs[program.build.key]

    def run(self) -> Report:
        began = time.monotonic()
        try:
            for step in self._job.steps:
                self._device.launch(self._program(step.program), self._launch(step), self._poller(step, began))
        except WorkbenchError as error:
            if printed := self._device.output.splitlines()[-_LINES_IN_ERRORS:]:
                error.args = ("\n".join([str(error), "The last that it printed:", *printed]),)
            raise
        return Report(self._device.output, counts_by_source=self._device.counts, modelled=self._device.modelled)

    def _launch(self, step: Step) -> Launch:
        return Launch(
            step.entry.name,
            step.entry.symbol,
            step.shape.grid,
            step.shape.block,
            tuple(map(bytes, step.parameters(self.addresses))),
            tuple(map(self._argument, step.patches)),
            step.entry.resources.shared_bytes,
            step.shape.shared,
            step.shape.cluster,
            step.shape.cooperative,
            checks_shared=not step.entry.managed_shared,
        )

    def _argument(self, patch: Patch) -> Argument:
        window = patch.window
        low, high = window.bounds
        return Argument(patch.name, self.addresses[window.buffer] + low, high - low, window.dtype.itemsize)

    def _poller(self, step: Step, began: float) -> Callable[[int, int | None], None]:
        limit, name, blocks = self._job.options.launch_timeout, step.entry.name, step.shape.blocks
        poll_at, report_at = began, began + _FIRST_PROGRESS_SECONDS

        def poll(done: int, line: int | None) -> None:
            nonlocal poll_at, report_at
            if (now := time.monotonic()) < poll_at:
                return
            poll_at = now + _POLL_SECONDS
            worker.check_cancelled()
            position = Position(name, done, blocks, line, step.program.build.request.source)
            if now - began > limit:
                raise DeviceFault(
                    f"{name} did not finish within launch_timeout ({limit:g} s) and was stopped. "
                    f"The simulator had run {done:,} of its {blocks:,} blocks{position.where(', and was')}",
                    timed_out=True,
                    line=line,
                )
            if now >= report_at:
                report_at = now + _PROGRESS_SECONDS
                worker.emit(position)

        return poll

    def read(self, buffer: int) -> Bytes:
        return self._buffers[buffer]

    def read_variables(self, program: Program) -> dict[str, bytes]:
        loaded = self._program(program)
        return {
            variable.symbol: data
            for variable in program.variables
            if (data := loaded.current(variable.symbol)) is not None
            and (variable.symbol not in loaded or data != loaded.initial(variable.symbol))
        }


def initial_variables(program: Program) -> dict[str, bytes]:
    loaded = _load(program)
    return {v.symbol: loaded.initial(v.symbol) for v in program.variables if v.symbol in loaded}
