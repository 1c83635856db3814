"""CuPy's arrays."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from workbench.imported import is_instance
from workbench.runtime.interop.library import AddressOf, Allocate, ArrayLibrary, ArrayView, Layout


class CuPy(ArrayLibrary):
    def view(self, value: Any) -> ArrayView | None:
        if not is_instance(value, "cupy", "ndarray"):
            return None
        device = value.data.device_id
        stream = sys.modules["cupy"].cuda.get_current_stream(device).ptr
        return ArrayView(value.shape, value.strides, value.dtype, self, value, value.data.ptr, device, stream)

    def address_reader(self, like: ArrayView, layout: Layout) -> AddressOf:
        dtype, device = like.dtype, like.device
        dense, fixed = layout == "dense", (like.shape, like.strides) if layout == "same" else None

        def address_of(array: Any) -> Any:
            memory = array.data
            if memory.device_id != device or (array.dtype is not dtype and array.dtype != dtype):
                return None
            suits = array.flags.c_contiguous if dense else not fixed or (array.shape, array.strides) == fixed
            return memory.ptr if suits else None

        return address_of

    def stream_reader(self) -> Callable[[int], int]:
        current = sys.modules["cupy"].cuda.get_current_stream
        return lambda device: current(device).ptr

    def allocator(self, source: ArrayView, result: ArrayView) -> Allocate:
        cupy, shape, dtype, device = sys.modules["cupy"], result.shape, result.dtype, result.device
        current_device = cupy.cuda.runtime.getDevice

        def allocate(_: Any) -> tuple[Any, int] | None:
            try:
                array = cupy.empty(shape, dtype) if current_device() == device else None
            except MemoryError:
                return None
            return None if array is None else (array, array.data.ptr)

        return allocate

    def how_to_compact(self, name: str) -> str:
        return f"cp.ascontiguousarray({name})"
