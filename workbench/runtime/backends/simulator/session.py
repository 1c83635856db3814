"""Runs a job in the simulator."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench import worker
from workbench.compiler.bounds import stores
from workbench.compiler.model import Entry
from workbench.errors import DeviceFault, UnsupportedError, WorkbenchError
from workbench.runtime import program_output
from workbench.runtime.backends.backend import Session
from workbench.runtime.interop import Bytes
from workbench.runtime.job import Buffer, HostStep, Job, Patch, Program, Report, Step
from workbench.runtime.progress import Position
from workbench.runtime.relocations.tensor_map import TensorMap
from workbench.runtime.relocations.texture import TextureObject
from workbench.runtime.shape import Shape
from workbench.simulator import device
from workbench.simulator.checks import Finding
from workbench.simulator.device import Argument, Checks, Launch
from workbench.simulator.memory import tensor_map

if TYPE_CHECKING:
    from workbench.runtime.backends.simulator.host.programs import HostPrograms

_POLL_SECONDS = 0.05
_FIRST_PROGRESS_SECONDS = 0.5
_PROGRESS_SECONDS = 0.25
_FINDINGS_IN_ERRORS = 2
_SMALLER = "\nThe simulator is far slower than a GPU: lower the sizes or the repeats, or raise launch_timeout."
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
        checked = job.options.sim_checks != "off"
        self.addresses = [
            self._device.attach(_contents(each), defined=not checked or each.data is not None) for each in job.buffers
        ]
        self._checks = Checks("", "off")  # The latest launch's.
        self._checked_seconds = 0.0  # By those before it.
        self._began = time.monotonic()
        self._findings: dict[object, Finding] = {}
        self._unchecked: dict[str | None, None] = {}
        self._shapes: dict[str, Shape] = {}
        self._kernels: dict[tuple[Entry, int], None] = {}
        self._programs: dict[str, device.Program] = {}
        self._hosts: HostPrograms | None = None

    def close(self) -> None:
        if self._hosts:
            self._hosts.close()

    def _program(self, program: Program) -> device.Program:
        if program.build.key not in self._programs:
            self._programs[program.build.key] = _load(program)
        return self._programs[program.build.key]

    def run(self) -> Report:
        try:
            returned = self._run_steps()
        except WorkbenchError as error:
            found = [each.message for each in self._findings.values()] if self._hosts else []
            said = [*["Before that, the simulator found:"] * bool(found), *found[:_FINDINGS_IN_ERRORS]]
            said += program_output.last_lines(self._device.output)
            error.args = ("\n".join([str(error), *said]),) if said else error.args
            raise
        return self.report(returned)

    def report(self, returned: Any = None) -> Report:
        """Of all that has run so far."""
        return Report(
            self._device.output,
            counts_by_source=self._device.counts,
            modelled=self._device.modelled,
            unchecked=tuple(filter(None, self._unchecked)),
            findings=tuple(dict.fromkeys(self._findings.values())),
            returned=returned,
            shapes=self._shapes,
            kernels=tuple(self._kernels),
        )

    def _run_steps(self) -> Any:
        self._began, returned = time.monotonic(), None
        for step in self._job.steps:
            if isinstance(step, HostStep):
                returned = self._call(step)
            else:
                self._run_launch(step, self._arguments(step))
        return returned

    def _call(self, step: HostStep) -> Any:
        from workbench.runtime.backends.simulator.host.programs import HostPrograms

        def poll() -> None:
            worker.check_cancelled()
            if self._overdue(time.monotonic()):
                limit = self._job.options.launch_timeout
                message = f"{step.name}() did not finish within launch_timeout ({limit:g} s) and was stopped."
                raise DeviceFault(message + _SMALLER * bool(self._shapes), timed_out=True)

        loaded = self._program(Program(step.code.build))
        if step.program.variables:
            loaded.share_variables(self._program(step.program), {v.name: v.symbol for v in step.program.variables})
        self._hosts = self._hosts or HostPrograms(self._job, self._device, self.addresses, self._run_launch)
        return self._hosts.call(step, loaded, step.parameters(self.addresses, self._encode), poll)

    def _run_launch(self, step: Step, arguments: Mapping[stores.Place, Argument]) -> None:
        options = self._job.options
        self._shapes.setdefault(step.name, step.shape)
        self._kernels[step.entry, step.shape.shared] = None
        self._checked_seconds += self._checks.seconds
        self._checks = checks = Checks(
            step.name, options.sim_checks, options.launch_timeout / 4 - self._checked_seconds
        )
        self._device.launch(
            self._program(step.program), self._launch(step, arguments), self._poller(step), checks=checks
        )
        self._unchecked[checks.left_out] = None
        for finding in checks.findings.values():  # A loop in host code would repeat each with other threads.
            self._findings.setdefault((step.name, finding.line) if self._hosts else finding, finding)

    def _overdue(self, now: float) -> bool:
        """The costly checks do not count towards `launch_timeout`."""
        return now - self._began - self._checked_seconds - self._checks.seconds > self._job.options.launch_timeout

    def _launch(self, step: Step, arguments: Mapping[stores.Place, Argument]) -> Launch:
        small = step.shape.blocks * step.shape.threads <= _SMALL_LAUNCH
        stored = arguments if small else stores.written(step.program.build.ptx, step.entry.symbol, tuple(arguments))
        return Launch(
            step.entry.name,
            step.entry.symbol,
            step.shape.grid,
            step.shape.block,
            tuple(map(bytes, step.parameters(self.addresses, self._encode))),
            tuple(each if place in stored else replace(each, written=False) for place, each in arguments.items()),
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

    def _arguments(self, step: Step) -> dict[stores.Place, Argument]:
        return {(patch.slot, patch.at): self._argument(patch) for patch in step.patches}

    def _argument(self, patch: Patch) -> Argument:
        window, dtype = patch.window, patch.window.dtype
        low, high = window.bounds
        written = self._job.buffers[window.buffer].written
        address = self.addresses[window.buffer] + low
        return Argument(
            patch.name, address, high - low, dtype.itemsize, written, padded=dtype.kind == "V" and bool(dtype.names)
        )

    def _poller(self, step: Step) -> Callable[[int, int | None], None]:
        limit, name, blocks = self._job.options.launch_timeout, step.entry.name, step.shape.blocks
        poll_at, report_at = self._began, self._began + _FIRST_PROGRESS_SECONDS

        def poll(done: int, line: int | None) -> None:
            nonlocal poll_at, report_at
            if (now := time.monotonic()) < poll_at:
                return
            poll_at = now + _POLL_SECONDS
            worker.check_cancelled()
            position = Position(name, done, blocks, line, step.program.build.request.source)
            if self._overdue(now):
                raise DeviceFault(
                    f"{name} did not finish within launch_timeout ({limit:g} s) and was stopped. "
                    f"The simulator had run {done:,} of its {blocks:,} blocks{position.where(', and was')}"
                    + _SMALLER
                    * bool(self._hosts),
                    timed_out=True,
                    line=line,
                )
            if now >= report_at:
                report_at = now + _PROGRESS_SECONDS
                worker.emit(position)

        return poll

    def read(self, buffer: int) -> Bytes:
        return self._device.region(self.addresses[buffer]).data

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
