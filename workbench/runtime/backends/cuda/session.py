"""Runs a job on a GPU, in whichever process this is."""

from __future__ import annotations

import contextlib
import functools
import io
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from workbench import worker
from workbench.errors import DeviceFault, LaunchError, OutOfBoundsError
from workbench.lru import Lru
from workbench.runtime.backends.counters import CountersUnavailable, LaunchCounters
from workbench.runtime.backends.cuda import bounds, cupti, driver, host_library, instruments, printed
from workbench.runtime.backends.cuda.cards import Card
from workbench.runtime.backends.cuda.guarded_launch import run_guarded
from workbench.runtime.backends.cuda.loaded import Loaded, ParameterTable, Variables, on_card, set_stack_limit
from workbench.runtime.interop import Bytes, streams
from workbench.runtime.job import Buffer, HostStep, Job, Program, Report, Step, Window

_KEPT_MODULES = 32
_KEPT_POOL_BYTES = 256 << 20
_MOST_SAMPLED_MODULES, _MOST_SAMPLED_BYTES = 256, 256 << 20
_STREAM = 0
_BYTE = np.dtype(np.uint8)
_OUTPUT_IN_ERRORS = 4000
_UNGUARDED = 'check_out_of_bound does not reach the launches of host code. With device="sim" they are checked.'

# Jobs share loaded modules, variables included, so a process runs one job at a time.
_one_job = threading.RLock()
_modules: Lru[Loaded] = Lru(_KEPT_MODULES)
_sampled_modules: dict[tuple[int, str], tuple[Loaded, int]] = {}  # Each with its bytes.


def _loaded(program: Program, card: Card) -> Loaded:
    key = card.index, program.build.key
    return _modules.get(key) or _modules.put(key, Loaded(program, card))


def _sampled(program: Program, card: Card) -> Loaded:
    """A copy that is launched only under CUPTI's sampler, and is never unloaded.

    The sampler learns where a kernel lies at its first launch, if it is enabled then. It does not forget, and would
    give a later kernel's samples to one that had the address before. So a worker that holds too many is replaced.
    """
    if (key := (card.index, program.build.key)) not in _sampled_modules:
        size = len(program.build.cubin) + sum(each.size for each in program.variables)
        _sampled_modules[key] = Loaded(program, card), size
        sizes = [size for _, size in _sampled_modules.values()]
        if len(sizes) > _MOST_SAMPLED_MODULES or sum(sizes) > _MOST_SAMPLED_BYTES:
            worker.retire()
    module, _ = _sampled_modules[key]
    module.set_variables(program.values)
    return module


@contextlib.contextmanager
def serving(card: Card) -> Iterator[None]:
    with on_card(card, "The work on the GPU"):
        yield
        # Memory cached in CuPy's pool is unavailable to PyTorch, and in a worker to the notebook's process.
        pool = cupy.get_default_memory_pool()
        if pool.free_bytes() > _KEPT_POOL_BYTES:
            pool.free_all_blocks()


def load(program: Program, card: Card) -> Loaded:
    with _one_job, on_card(card, "Loading the module"):
        return _loaded(program, card)


@contextlib.contextmanager
def open_session(job: Job, card: Card) -> Iterator[GpuSession]:
    with _one_job, on_card(card, job.subject):
        session = GpuSession(job, card)
        try:
            with cupy.cuda.Stream.null:
                yield session
        except LaunchError:
            session.wait()  # A library reports a fault in its own terms. If there was one, this raises it.
            raise
        finally:
            session.release()


def _repeat(address: int, filled: int, size: int) -> None:
    """Repeats the first `filled` bytes over all `size`."""
    runtime = cupy.cuda.runtime
    while 0 < filled < size:
        runtime.memcpyAsync(address + filled, address, min(filled, size - filled), runtime.memcpyDefault, _STREAM)
        filled *= 2


def _handover(old: Variables, new: Variables) -> list[Callable[[], None]]:
    runtime = cupy.cuda.runtime
    return [
        functools.partial(runtime.memcpyAsync, address, old.places[symbol][0], size, runtime.memcpyDefault, _STREAM)
        for symbol, (address, size) in new.places.items()
        if old is not new and symbol in old.places
    ]


class GpuSession:
    """All work is queued on the default stream."""

    def __init__(self, job: Job, card: Card) -> None:
        self.job = job
        self.card = card
        self._allocations: list[Any] = []
        self._resets: list[Callable[[], None]] | None = None
        self._programs = {step.program.build.key: step.program for step in job.steps}
        self._modules = {step.program.build.key: _loaded(step.program, card) for step in job.launches}
        set_stack_limit(job.options.cuda_stack_limit, exact=worker.in_worker())
        self._copies = {self._holder(step): step.program for step in job.steps}
        for holder, program in self._copies.items():
            holder.set_variables(program.values)
        self.addresses = [self._place(buffer) for buffer in job.buffers]
        self._launches = [self._prepare(step, self._modules) for step in job.steps]
        self._handovers: list[list[Callable[[], None]]] = []
        self._latest: dict[str, Variables] = {}
        for step in job.steps:
            key, holder = step.program.build.key, self._holder(step)
            self._handovers.append(_handover(self._latest.get(key, holder), holder))
            self._latest[key] = holder

    def _holder(self, step: Step | HostStep) -> Variables:
        """Host code has a copy of the kernels, and so of their variables."""
        if isinstance(step, Step):
            return self._modules[step.program.build.key]
        return host_library.load(step.code, step.binary).variables(step.program, self.card)

    def release(self) -> None:
        """Frees the buffers now: the session's closures would keep them until a garbage collection."""
        self._allocations.clear()

    def _place(self, buffer: Buffer) -> int:
        if buffer.address is not None:
            return buffer.address
        memory = cupy.cuda.alloc(max(buffer.size + (bounds.MARGIN if self.job.guards else 0), 1))
        self._allocations.append(memory)
        address = int(memory.ptr)
        if buffer.data is None:
            cupy.cuda.runtime.memsetAsync(address, buffer.fill, buffer.size, _STREAM)
        else:
            streams.upload(self.card.index, [], address, buffer.data)
            _repeat(address, buffer.data.size, buffer.size)
        return address

    def _prepare(self, step: Step | HostStep, modules: Mapping[str, Loaded]) -> Callable[[], None]:
        if isinstance(step, HostStep):
            library = host_library.load(step.code, step.binary)
            return library.caller(step.function, step.parameters(self.addresses), self.card)
        launch = modules[step.program.build.key].launcher(step.entry, step.shape)
        table = ParameterTable.holding(step.parameters(self.addresses))
        return lambda: launch(_STREAM, table.address)

    def enqueue(self) -> None:
        for handover, launch in zip(self._handovers, self._launches, strict=True):
            for copy in handover:
                copy()
            launch()

    def wait(self) -> None:
        cupy.cuda.Device().synchronize()

    def silenced(self) -> contextlib.AbstractContextManager[io.StringIO]:
        builds = (program.build for program in self._programs.values())
        return worker.captured(self.job.has_calls or any(map(printed.may_print, builds)))

    def run(self) -> Report:
        subject = self.job.subject
        unchecked: list[str] = []
        returned = None
        try:
            with self.silenced() as output:
                # Waiting after each step lets a fault name the kernel that caused it.
                for step, handover, launch in zip(self.job.steps, self._handovers, self._launches, strict=True):
                    subject = step.name
                    for copy in handover:
                        copy()
                    with worker.time_limit(self.job.options.launch_timeout):
                        if isinstance(step, Step):
                            unchecked += self._run_step(step, launch)
                            continue
                        assert isinstance(launch, host_library.Caller)
                        launch(guarded=True)
                        self.wait()
                        returned = launch.returned()
                        unchecked += [_UNGUARDED] * self.job.options.check_out_of_bound
        except (OutOfBoundsError, DeviceFault, LaunchError) as error:
            if text := output.getvalue():
                error.add_note(f"The last that it printed:\n{text[-_OUTPUT_IN_ERRORS:].rstrip()}")
            raise
        except Exception as error:
            raise driver.explain(error, subject, output.getvalue()) from None
        loads = {key: module.seconds for key, module in self._modules.items()}
        return Report(output.getvalue(), loads, unchecked=tuple(unchecked), returned=returned)

    def _run_step(self, step: Step, launch: Callable[[], None]) -> list[str]:
        key = step.program.build.key
        if (guard := self.job.guards.get(key)) and step.entry.symbol in guard.kernels:
            guarded, plain = _loaded(Program(guard.build, step.program.variables), self.card), self._modules[key]
            return run_guarded(guard, guarded, plain, step, self.addresses, self.job.options.cuda_stack_limit)
        launch()
        cupy.cuda.runtime.streamSynchronize(_STREAM)
        return []

    def restore(self) -> None:
        if self._resets is None:
            placed = (*self._variables(), *zip(self.addresses, self.job.buffers, strict=True))
            self._resets = [self._reset(at, buffer) for at, buffer in placed if buffer.written and buffer.size]
        for reset in self._resets:
            reset()

    def counters(self, limit: float) -> tuple[LaunchCounters, ...]:
        flush = instruments.l2_flush(self.card)

        def waited(*queued: Callable[[], None]) -> None:
            with worker.time_limit(limit):
                for work in queued:
                    work()
                self.wait()

        def for_sampler() -> list[Callable[[], None]]:
            copies = {key: _sampled(program, self.card) for key, program in self._programs.items()}
            return [functools.partial(waited, self._prepare(step, copies)) for step in self.job.steps]

        context = int(driver.call("cuCtxGetCurrent"))
        rewind = functools.partial(waited, self.restore, flush)
        launches = [functools.partial(waited, launch) for launch in self._launches]
        try:
            return cupti.collect(cupti.Replay(self.card.index, context, rewind, launches, for_sampler))
        except CountersUnavailable:
            self.wait()  # CUPTI reports a fault in its own terms. If there was one, this raises it.
            raise

    def _variables(self) -> Iterator[tuple[int, Buffer]]:
        """Where each variable lives, and what this job wants in it."""
        for holder, program in self._copies.items():
            values = {**holder.initial, **program.values}
            for symbol, (address, _) in holder.places.items():
                data = np.frombuffer(values[symbol], np.uint8)
                yield address, Buffer(data.size, written=True, data=data)

    def _reset(self, address: int, buffer: Buffer) -> Callable[[], None]:
        runtime = cupy.cuda.runtime
        if buffer.data is None:
            return lambda: runtime.memsetAsync(address, buffer.fill, buffer.size, _STREAM)
        spare = self._place(buffer)
        return lambda: runtime.memcpyAsync(address, spare, buffer.size, runtime.memcpyDefault, _STREAM)

    def array(self, window: Window) -> Any:
        size = self.job.buffers[window.buffer].size
        memory = cupy.cuda.UnownedMemory(self.addresses[window.buffer], size, self, self.card.index)
        pointer = cupy.cuda.MemoryPointer(memory, window.offset)
        return cupy.ndarray(window.shape, window.dtype, pointer, window.strides)

    def read(self, buffer: int) -> Bytes:
        size = self.job.buffers[buffer].size
        return streams.download(self.card.index, [_STREAM], self.addresses[buffer], size)

    def take(self, window: Window, positions: NDArray[np.int64]) -> NDArray[Any]:
        items = Window(
            (window.size, window.dtype.itemsize), (window.dtype.itemsize, 1), _BYTE, window.buffer, window.offset
        )
        taken: Bytes = self.array(items).take(cupy.asarray(positions.ravel()), axis=0).get()  # CuPy lacks some dtypes.
        return taken.view(window.dtype).reshape(positions.shape)

    def read_variables(self, program: Program) -> dict[str, bytes]:
        return self._latest[program.build.key].changed_variables()
