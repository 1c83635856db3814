"""The library's arrays: checks them, makes results of the caller's own kind, and picks the stream."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from types import SimpleNamespace, TracebackType
from typing import Any

import numpy as np

from workbench.errors import LaunchError
from workbench.imported import is_instance
from workbench.runtime import ArrayView, view_array
from workbench.runtime.backends import explained
from workbench.runtime.interop import Blank, host_memory, streams
from workbench.runtime.interop.contexts import on_gpu
from workbench.runtime.interop.library import DType

_REAL_PARTS: dict[DType, DType] = {
    np.dtype(np.complex64): np.dtype(np.float32),
    np.dtype(np.complex128): np.dtype(np.float64),
}


def real_dtype(dtype: DType) -> DType:
    return _REAL_PARTS.get(dtype, dtype)


def view_input(operation: str, name: str, value: Any) -> ArrayView:
    """Any array; or numbers in lists, which become float64 or complex128."""
    if isinstance(value, list | tuple):
        try:
            value = np.asarray(value)
        except ValueError:
            raise LaunchError(f"{operation}: the rows of {name} differ in length.") from None
        value = value.astype(np.float64) if value.dtype.kind in "biu" else value
    if isinstance(value, np.ma.MaskedArray):
        raise LaunchError(f"{operation}: {name} is a masked array. Pass {name}.filled(...).")
    view = view_array(value)
    if view is None or isinstance(value, Blank):
        raise LaunchError(f"{operation}: {name} must be an array, not {type(value).__name__}.")
    if view.library.needs_gradient(view.owner):
        raise LaunchError(f"{operation} records no gradient for {name}, which requires one. Pass {name}.detach().")
    return view


def view_output(operation: str, out: Any, shape: tuple[int, ...], dtype: DType) -> ArrayView:
    if isinstance(out, list | tuple):
        raise LaunchError(f"{operation}: out must be an array, not {type(out).__name__}.")
    view = view_input(operation, "out", out)
    if view.shape != shape or view.dtype != dtype:
        raise LaunchError(
            f"{operation}: out must be {dtype} of shape {shape}, and is {view.dtype} of shape {view.shape}."
        )
    repeats = view.size and any(n > 1 and not stride for n, stride in zip(shape, view.strides, strict=True))
    if view.readonly or repeats:
        raise LaunchError(f"{operation}: out is {'read-only' if view.readonly else 'a broadcast view'}.")
    return view


def place_of(owner: ArrayView | Workspace) -> str:
    return "the host" if owner.device is None else f"GPU {owner.device}"


def transposed(view: ArrayView, order: Sequence[int]) -> ArrayView:
    shape, strides = (tuple(values[axis] for axis in order) for values in (view.shape, view.strides))
    return dataclasses.replace(view, shape=shape, strides=strides)


def overlap(one: ArrayView, other: ArrayView) -> bool:
    (a, b), (c, d) = one.bounds, other.bounds
    return a < d and c < b


def partly_overlap(one: ArrayView, other: ArrayView) -> bool:
    """For dense arrays of one size, in one place."""
    return 0 < abs(one.address - other.address) < one.size * one.dtype.itemsize


def view_of(array: Any) -> ArrayView:
    view = view_array(array)
    assert view is not None
    return view


class Workspace:
    """Where an operation's arrays live: the host, or a GPU and one of its streams.

    Inside the `with` block, everything is ordered on that stream, after the work that other arrays' owners have
    queued. Memory is taken for that stream too, so that a pool may hand it on as soon as it is dropped.
    `out` is the one of `views` that the caller gave to be written.
    """

    def __init__(self, operation: str, views: Sequence[ArrayView], stream: Any, out: ArrayView | None = None) -> None:
        self._operation, self._views, self._out = operation, views, out
        on_device = [view for view in views if view.device is not None]
        self.device = on_device[0].device if on_device else None
        if other := next((view for view in on_device if view.device != self.device), None):
            raise LaunchError(f"{operation}: the arrays are on GPU {self.device} and on {place_of(other)}.")
        handle, self._others = streams.choose_stream(stream, on_device)
        self.stream = handle if on_device else None

    def __enter__(self) -> Workspace:
        if self._others:
            with self.current():
                streams.order(self._others, [self.stream or 0])
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is not None:
            return
        if self._others:
            with self.current():
                streams.order([self.stream or 0], self._others)
        if self._out:
            self._out.library.mark_written(self._out.owner)
        for view in self._views:
            view.library.release(view, self.stream)

    @contextlib.contextmanager
    def current(self) -> Iterator[Any]:
        """Gives NumPy; or CuPy, with this GPU and stream current and its errors turned into ours."""
        if self.device is None:
            yield np
            return
        import cupy

        with explained(self._operation, f"GPU {self.device}"), on_gpu(self.device):
            if cupy.cuda.get_current_stream().ptr == self.stream:
                yield cupy
            else:
                # CuPy takes a raw handle only through the stream protocol, whose version is 0.
                foreign = SimpleNamespace(__cuda_stream__=lambda: (0, self.stream or 0))
                with cupy.cuda.Stream.from_external(foreign):
                    yield cupy

    def empty(self, shape: tuple[int, ...], dtype: DType, like: ArrayView | None = None) -> ArrayView:
        """A dense array: of `like`'s library if that allocates its own, and otherwise NumPy's or CuPy's."""
        try:
            if (array := like and like.library.empty(shape, dtype, self.device, self.stream)) is None:
                with self.current() as xp:
                    array = xp.empty(shape, dtype)
        except MemoryError as error:
            raise LaunchError(f"{self._operation}: {place_of(self)} is out of memory. {error}") from None
        return view_of(array)

    def converted(self, view: ArrayView, dtype: DType) -> ArrayView:
        """`view` itself if it is here, dense and of `dtype`; otherwise a copy that is."""
        if view.device == self.device and view.contiguous and view.dtype == dtype:
            return view
        with self.current() as xp:
            return view_of(xp.ascontiguousarray(xp.asarray(array_of(view)), dtype))

    def copy(self, target: ArrayView, source: ArrayView) -> None:
        """Between arrays of one dtype and any strides. They may overlap."""
        if overlap(target, source):
            self.copy(staged := self.empty(source.shape, source.dtype, like=source), source)
            source = staged
        # CuPy's copy does not know every 16-bit float, and it need only move the bits.
        bits = np.dtype(np.uint16) if source.dtype.itemsize == 2 else source.dtype
        with self.current() as xp:
            data = array_of(dataclasses.replace(source, dtype=bits))
            xp.copyto(array_of(dataclasses.replace(target, dtype=bits)), data)


def array_of(view: ArrayView) -> Any:
    """The view's memory as a NumPy or CuPy array. The caller keeps the view alive."""
    low, high = view.bounds
    if view.device is None:
        return np.ndarray(view.shape, view.dtype, host_memory(low, high - low), view.address - low, view.strides)
    import cupy

    memory = cupy.cuda.UnownedMemory(low, high - low, view.owner, view.device)
    return cupy.ndarray(view.shape, view.dtype, cupy.cuda.MemoryPointer(memory, view.address - low), view.strides)


def host_copy(view: ArrayView) -> Any:
    """As a NumPy array. For one on a GPU, this waits for its owner's stream."""
    if view.device is None:
        return array_of(view).copy()
    low, high = view.bounds
    data = streams.download(view.device, [view.stream], low, high - low)
    return np.ndarray(view.shape, view.dtype, data, view.address - low, view.strides)


def real_view(view: ArrayView) -> ArrayView:
    """A dense array, flat, with complex numbers as pairs of real ones."""
    real = real_dtype(view.dtype)
    count = view.size * view.dtype.itemsize // real.itemsize
    return dataclasses.replace(view, shape=(count,), strides=(real.itemsize,), dtype=real)


def reals(view: ArrayView) -> Any:
    """`real_view` as an array, which a kernel's pointer takes."""
    if is_instance(view.owner, "cupy", "ndarray") and view.dtype.kind != "c" and view.owner.flags.c_contiguous:
        return view.owner
    return array_of(real_view(view))
