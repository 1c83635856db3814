"""Runs a job in the simulator."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from workbench import worker
from workbench.compiler.bounds import stores
from workbench.errors import DeviceFault, UnsupportedError, WorkbenchError
from workbench.runtime.backends.backend import Session
from workbench.runtime.interop import Bytes
from workbench.runtime.job import Buffer, Job, Patch, Program, Report, Step
from workbench.runtime.progress import Position
from workbench.runtime.relocations.tensor_map import TensorMap
from workbench.runtime.relocations.texture import TextureObject
from workbench.simulator import device
from workbench.simulator.device import Argument, Checks, Launch
from workbench.simulator.memory import tensor_map

_POLL_SECONDS = 0.05
_FIRST_PROGRESS_SECONDS = 0.5
_PROGRESS_SECONDS = 0.25
_LINES_IN_ERRORS = 8
_SMALL_LAUNCH = 1024  # Threads. Recording their reads is quicker than finding out which arrays are never written.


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
        checked = job.options.sim_checks != "off"
        self.addresses = [
            self._device.attach(data, defined=not checked or buffer.data is not None)
            for data, buffer in zip(self._buffers, job.buffers, strict=True)
        ]
        self._checks: list[Checks] = []
        self._programs: dict[str, device.Program] = {}

    def _program(self, program: Program) -> device.Program:
        if program.build.key not in self._programs:
            self._programs[program.build.key] = _load(program)
        return self._programs[program.build.key]

    def run(self) -> Report:
        began, options = time.monotonic(), self._job.options
        try:
            for step in self._job.steps:
                spare = options.launch_timeout / 4 - self._checking_seconds()
                self._checks.append(checks := Checks(step.entry.name, options.sim_checks, spare))
                self._device.launch(
                    self._program(step.program), self._launch(step), self._poller(step, began), checks=checks
                )
        except WorkbenchError as error:
            if printed := self._device.output.splitlines()[-_LINES_IN_ERRORS:]:
                error.args = ("\n".join([str(error), "The last that it printed:", *printed]),)
            raise
        return Report(
            self._device.output,
            counts_by_source=self._device.counts,
            modelled=self._device.modelled,
            unchecked=tuple(dict.fromkeys(checks.left_out for checks in self._checks if checks.left_out)),
            findings=tuple(dict.fromkeys(each for checks in self._checks for each in checks.findings.values())),
        )

    def _checking_seconds(self) -> float:
        """They do not count towards `launch_timeout`."""
        return sum(checks.seconds for checks in self._checks)

    def _launch(self, step: Step) -> Launch:
        places = tuple((patch.slot, patch.at) for patch in step.patches)
        small = step.shape.blocks * step.shape.threads <= _SMALL_LAUNCH
        stored = places if small else stores.written(step.program.build.ptx, step.entry.symbol, places)
        return Launch(
            step.entry.name,
            step.entry.symbol,
            step.shape.grid,
            step.shape.block,
            tuple(map(bytes, step.parameters(self.addresses, self._encode))),
            tuple(self._argument(patch, (patch.slot, patch.at) in stored) for patch in step.patches),
            step.entry.resources.shared_bytes,
            step.shape.shared,
            step.shape.cluster,
            step.shape.cooperative,
            step.entry.managed_shared,
            step.entry.spellings,
        )

    def _encode(self, patch: Patch, address: int) -> bytes:
        """On a GPU, the driver makes tensor maps and texture objects."""
        match given := patch.relocation:
            case TensorMap():
                shape, strides, box = given.shape[::-1], given.strides[-2::-1], given.box[::-1]
                return tensor_map.encode(address, given.element, shape, strides, box, given.swizzle, given.fill_nan)
            case TextureObject():
                return self._device.bind(address, given.texture).to_bytes(given.size, "little")
        return patch.encode(address)

    def _argument(self, patch: Patch, stored: bool) -> Argument:
        window, dtype = patch.window, patch.window.dtype
        low, high = window.bounds
        written = stored and self._job.buffers[window.buffer].written
        address = self.addresses[window.buffer] + low
        return Argument(
            patch.name, address, high - low, dtype.itemsize, written, padded=dtype.kind == "V" and bool(dtype.names)
        )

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
            if now - began - self._checking_seconds() > limit:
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
