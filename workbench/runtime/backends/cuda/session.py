"""Runs a job on a GPU, in whichever process this is."""

from __future__ import annotations

import contextlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import cupy
import numpy as np

from workbench import worker
from workbench.errors import OutOfBoundsError
from workbench.runtime.backends.cuda import bounds, driver, printed
from workbench.runtime.backends.cuda.cards import Card
from workbench.runtime.backends.cuda.guarded_launch import run_guarded
from workbench.runtime.backends.cuda.loaded import Loaded, ParameterTable, enter, set_stack_limit
from workbench.runtime.interop import streams
from workbench.runtime.interop.arrays import Bytes
from workbench.runtime.job import Buffer, Job, Program, Report, Step, Window

_KEPT_MODULES = 32
_STREAM = 0
_OUTPUT_IN_ERRORS = 4000

# Jobs share loaded modules, variables included, so a process runs one job at a time.
_one_job = threading.RLock()
_residents: OrderedDict[tuple[int, str], Loaded] = OrderedDict()


def _resident(program: Program, card: Card) -> Loaded:
    key = card.index, program.build.key
    _residents[key] = loaded = _residents.pop(key, None) or Loaded(program, card)
    while len(_residents) > _KEPT_MODULES:
        _residents.popitem(last=False)
    return loaded


@contextlib.contextmanager
def on_card(card: Card, subject: str) -> Iterator[None]:
    """Makes `card` current for the block, and turns CUDA's errors into ours."""
    try:
        previous = cupy.cuda.runtime.getDevice()
        enter(card)
        try:
            yield
        finally:
            if previous != card.index:
                # After a fault this fails too, and must not hide the fault's own error.
                with contextlib.suppress(cupy.cuda.runtime.CUDARuntimeError):
                    cupy.cuda.runtime.setDevice(previous)
    except Exception as error:
        explained = driver.explain(error, subject)
        if explained is error:
            raise
        raise explained from None


def load(program: Program, card: Card) -> Loaded:
    with _one_job, on_card(card, "Loading the module"):
        return _resident(program, card)


@contextlib.contextmanager
def open_session(job: Job, card: Card) -> Iterator[GpuSession]:
    with _one_job, on_card(card, job.subject):
        session = GpuSession(job, card)
        try:
            with cupy.cuda.Stream.null:
                yield session
        finally:
            session.release()


class GpuSession:
    """All work is queued on the default stream."""

    def __init__(self, job: Job, card: Card) -> None:
        self.job = job
        self.card = card
        self._allocations: list[Any] = []
        self._resets: list[Callable[[], None]] | None = None
        self._programs = {step.program.build.key: step.program for step in job.steps}
        self._residents = {key: _resident(program, card) for key, program in self._programs.items()}
        set_stack_limit(job.options.cuda_stack_limit, exact=worker.in_worker())
        for key, resident in self._residents.items():
            resident.set_variables(self._programs[key].values)
        self.addresses = [self._place(buffer) for buffer in job.buffers]
        self._launches = [self._prepare(step) for step in job.steps]

    def release(self) -> None:
        """Frees the buffers now: the session's closures would keep them until a garbage collection."""
        self._allocations.clear()

    def _variables(self) -> Iterator[tuple[int, Bytes]]:
        """Where each variable lives, and what this job wants in it."""
        for key, resident in self._residents.items():
            values = {**resident.initial, **self._programs[key].values}
            for symbol, (address, _) in resident.places.items():
                yield address, np.frombuffer(values[symbol], np.uint8)

    def _allocate(self, size: int) -> int:
        self._allocations.append(memory := cupy.cuda.alloc(max(size, 1)))
        return int(memory.ptr)

    def _upload(self, address: int, data: Bytes) -> None:
        streams.upload(self.card.index, [], address, data)

    def _place(self, buffer: Buffer) -> int:
        if buffer.address is not None:
            return buffer.address
        address = self._allocate(buffer.size + (bounds.MARGIN if self.job.guards else 0))
        if buffer.data is None:
            cupy.cuda.runtime.memsetAsync(address, buffer.fill, buffer.size, _STREAM)
        else:
            self._upload(address, buffer.data)
        return address

    def _prepare(self, step: Step) -> Callable[[], None]:
        launch = self._residents[step.program.build.key].launcher(step.entry, step.shape)
        table = ParameterTable.holding(step.parameters(self.addresses))
        return lambda: launch(_STREAM, table.address)

    def enqueue(self) -> None:
        """Queues the steps, without waiting for them."""
        for launch in self._launches:
            launch()

    @property
    def prints(self) -> bool:
        return any(printed.may_print(program.build) for program in self._programs.values())

    def run(self) -> Report:
        subject = self.job.subject
        unchecked: list[str] = []
        try:
            with printed.captured(self.prints) as output:
                # Waiting after each step lets a fault name the kernel that caused it.
                for step, launch in zip(self.job.steps, self._launches, strict=True):
                    subject = step.entry.name
                    with worker.time_limit(self.job.options.launch_timeout):
                        unchecked += self._run_step(step, launch)
        except OutOfBoundsError as error:
            if text := output.getvalue():
                error.add_note(f"The last that it printed:\n{text[-_OUTPUT_IN_ERRORS:].rstrip()}")
            raise
        except Exception as error:
            raise driver.explain(error, subject, output.getvalue()) from None
        loads = {key: resident.seconds for key, resident in self._residents.items()}
        return Report(output.getvalue(), loads, unchecked=tuple(unchecked))

    def _run_step(self, step: Step, launch: Callable[[], None]) -> list[str]:
        key = step.program.build.key
        if (guard := self.job.guards.get(key)) and step.entry.symbol in guard.kernels:
            twin, plain = _resident(Program(guard.build, step.program.variables), self.card), self._residents[key]
            return run_guarded(guard, twin, plain, step, self.addresses, self.job.options.cuda_stack_limit)
        launch()
        cupy.cuda.runtime.streamSynchronize(_STREAM)
        return []

    def restore(self) -> None:
        """Queues a return of every writable buffer, and every variable, to its first contents."""
        if self._resets is None:
            self._resets = [self._copy_back(address, data) for address, data in self._variables()]
            for address, buffer in zip(self.addresses, self.job.buffers, strict=True):
                if buffer.written and buffer.size:
                    self._resets.append(self._reset(address, buffer))
        for reset in self._resets:
            reset()

    def _reset(self, address: int, buffer: Buffer) -> Callable[[], None]:
        if buffer.data is not None:
            return self._copy_back(address, buffer.data)
        return lambda: cupy.cuda.runtime.memsetAsync(address, buffer.fill, buffer.size, _STREAM)

    def _copy_back(self, address: int, data: Bytes) -> Callable[[], None]:
        runtime, spare = cupy.cuda.runtime, self._allocate(data.size)
        self._upload(spare, data)
        return lambda: runtime.memcpyAsync(address, spare, data.size, runtime.memcpyDefault, _STREAM)

    def array(self, window: Window) -> Any:
        """A CuPy array over part of a buffer."""
        size = self.job.buffers[window.buffer].size
        memory = cupy.cuda.UnownedMemory(self.addresses[window.buffer], size, self, self.card.index)
        pointer = cupy.cuda.MemoryPointer(memory, window.offset)
        return cupy.ndarray(window.shape, window.dtype, pointer, window.strides)

    def read(self, buffer: int) -> Bytes:
        size = self.job.buffers[buffer].size
        return streams.download(self.card.index, [_STREAM], self.addresses[buffer], size)

    def read_variables(self, program: Program) -> dict[str, bytes]:
        return self._residents[program.build.key].changed_variables()
