"""Two ways to launch a product's kernels, whose pointers are plain addresses: with every check, and with none."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from workbench.compiler.model import Parameter
from workbench.errors import LaunchError
from workbench.ops import library, operands
from workbench.ops.ozaki.accuracy import Survey
from workbench.ops.ozaki.kernels import Kernels, block_of
from workbench.ops.ozaki.schedule import MOST_SUMMARIES
from workbench.runtime import ArrayView
from workbench.runtime.backends.backend import PackedLaunch
from workbench.runtime.interop import host_memory
from workbench.runtime.shape import Dim3

_FIGURES = len(dataclasses.fields(Survey))
_MAPPED = 2  # cudaHostAllocMapped


class Launcher(Protocol):
    """Works on CuPy's current GPU and stream, or in the simulator."""

    runs_ahead: bool  # Whether work that is queued behind a summary leaves the wait for it no longer.

    def allocate(self, sizes: Sequence[int]) -> tuple[object, list[int]]:
        """Buffers of these sizes in bytes: what keeps them alive, and their addresses."""

    def launch(self, name: str, grid: Dim3, arguments: Sequence[Any]) -> None:
        """A pointer is an address in a matrix of the product or in a buffer, and a struct is its bytes."""

    def summarize(self, blocks: int, arguments: Sequence[Any]) -> Callable[[], list[list[float]]]:
        """Launches `summarize.cu`, adding its last argument. The function waits, and gives each factor's figures."""


class CheckedLauncher:
    """Makes ordinary launches, on arrays, for one product. `xp` is CuPy or NumPy."""

    runs_ahead = False

    def __init__(self, kernels: Kernels, xp: Any, matrices: Sequence[ArrayView]) -> None:
        self._kernels, self._xp, self._views = kernels, xp, list(matrices)

    def allocate(self, sizes: Sequence[int]) -> tuple[object, list[int]]:
        memory = self._xp.empty(sum(sizes), np.uint8)
        edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        views = [operands.view_of(memory[start:stop]) for start, stop in edges]
        self._views += views
        return memory, [view.address for view in views]

    def launch(self, name: str, grid: Dim3, arguments: Sequence[Any]) -> None:
        kernel, (threads, shared) = self._kernels.by_name[name], block_of(name, self._kernels.engine)
        values = itertools.starmap(self._value, zip(kernel.parameters, arguments, strict=True))
        kernel[grid, threads](*values, shared=shared)

    def summarize(self, blocks: int, arguments: Sequence[Any]) -> Callable[[], list[list[float]]]:
        summary = self._xp.empty((blocks, 2, _FIGURES))
        self._views.append(view := operands.view_of(summary))
        self.launch("summarize", (blocks, 2, 1), (*arguments, view.address))
        return lambda: np.max(summary.tolist(), axis=0).tolist()

    def _value(self, parameter: Parameter, argument: Any) -> Any:
        dtype = parameter.dtype or np.dtype(np.uint8)
        if parameter.kind != "pointer":
            return np.frombuffer(argument, dtype)[0] if isinstance(argument, bytes) else argument
        # The factors may overlap each other.
        around = (view for view in self._views if view.bounds[0] <= argument < view.bounds[1])
        view = max(around, key=lambda view: view.bounds[1])
        shape, strides = ((view.bounds[1] - argument) // dtype.itemsize,), (dtype.itemsize,)
        return operands.array_of(dataclasses.replace(view, address=argument, shape=shape, strides=strides, dtype=dtype))


class _Mailbox:
    """Pinned host memory for `summarize.cu` to write, and the event that follows it."""

    def __init__(self, cuda: Any) -> None:
        size = MOST_SUMMARIES * 2 * _FIGURES * 8
        self._memory = cuda.PinnedMemory(size, _MAPPED)
        self.address: int = cuda.runtime.pointerGetAttributes(self._memory.ptr).devicePointer
        self.figures = host_memory(self._memory.ptr, size).view(np.float64).reshape(-1, 2, _FIGURES)
        self.written = cuda.Event(disable_timing=True)


@dataclasses.dataclass(frozen=True)
class PackedKernels:
    """The kernels on one GPU, ready to launch with no checks, and the mailboxes that no product is using."""

    launches: Mapping[str, PackedLaunch]
    cuda: Any  # cupy.cuda
    spare: list[_Mailbox] = dataclasses.field(default_factory=list)


@functools.lru_cache(maxsize=32)
def packed(kernels: Kernels, device: int) -> PackedKernels | None:
    """None if the options want each launch watched."""
    import cupy

    launches = {}
    for name, kernel in kernels.by_name.items():
        # A grid of two is a whole cluster of `hopper.cu`.
        if not (launch := library.packed_launch(kernel, 2, *block_of(name, kernels.engine), device)):
            return None
        launches[name] = launch
    return PackedKernels(launches, cupy.cuda)


class PackedLauncher:
    """`stream` is the handle of CuPy's current stream."""

    runs_ahead = True

    def __init__(self, kernels: PackedKernels, stream: int) -> None:
        self._kernels, self._cuda, self._stream = kernels, kernels.cuda, stream

    def allocate(self, sizes: Sequence[int]) -> tuple[object, list[int]]:
        memory = self._cuda.alloc(sum(sizes))
        return memory, list(itertools.accumulate(sizes[:-1], initial=memory.ptr))

    def launch(self, name: str, grid: Dim3, arguments: Sequence[Any]) -> None:
        if not self._kernels.launches[name](grid, self._stream, arguments):
            self._cuda.runtime.streamSynchronize(self._stream)  # If an earlier fault is the cause, this reports it.
            raise LaunchError(f"ozaki_gemm: the driver refused to launch its {name} kernel.")

    def summarize(self, blocks: int, arguments: Sequence[Any]) -> Callable[[], list[list[float]]]:
        spare, runtime = self._kernels.spare, self._cuda.runtime
        try:
            mailbox = spare.pop()
        except IndexError:
            mailbox = _Mailbox(self._cuda)
        self.launch("summarize", (blocks, 2, 1), (*arguments, mailbox.address))
        runtime.eventRecord(mailbox.written.ptr, self._stream)

        def read() -> list[list[float]]:
            runtime.eventSynchronize(mailbox.written.ptr)
            figures: list[list[float]] = np.maximum.reduce(mailbox.figures[:blocks]).tolist()
            spare.append(mailbox)  # Only now, so that an interrupted call's kernel writes to no other call's.
            return figures

        return read
