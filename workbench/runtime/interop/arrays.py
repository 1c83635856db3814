"""One description for every library's arrays: where the elements are, and whose stream guards them."""

from __future__ import annotations

import ctypes
import math
import sys
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from workbench.errors import LaunchError
from workbench.runtime.backends.cuda import driver

Bytes = NDArray[np.uint8]

_DLPACK_CPU = 1


@dataclass(frozen=True, eq=False)
class Blank:
    """An array that exists only on the device, and starts out poisoned."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def poison(self) -> int:
        """The byte it is filled with. All ones is a NaN in every float format, but a likely -1 in an integer."""
        return 0xA5 if self.dtype.kind in "iub" else 0xFF


@dataclass(frozen=True)
class ArrayView:
    """`address` is that of element zero, and `strides` are in bytes. `device` is None for host memory."""

    library: Literal["numpy", "cupy", "torch", "other", "blank"]
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    device: int | None = None
    readonly: bool = False
    stream: int | None = None  # Where its owner's work on it is queued.
    owner: Any = field(default=None, repr=False)  # Keeps the memory alive.

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def contiguous(self) -> bool:
        dense = c_strides(self.shape, self.dtype.itemsize)
        axes = zip(self.shape, self.strides, dense, strict=True)
        return self.size == 0 or all(length == 1 or have == want for length, have, want in axes)

    @property
    def bounds(self) -> tuple[int, int]:
        """The lowest address of any element, and the one after the highest."""
        low, high = reach(self.shape, self.strides, self.dtype.itemsize)
        return self.address + low, self.address + high


def reach(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, int]:
    """The bytes that an array spans, counted from its element zero."""
    if 0 in shape:
        return 0, 0
    spans = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return sum(s for s in spans if s < 0), sum(s for s in spans if s > 0) + itemsize


def c_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """`np.dtype`, which also knows `bfloat16` and the 8-bit floats by name."""
    if isinstance(dtype, str) and dtype.startswith(("bfloat", "float8")):
        import ml_dtypes  # noqa: F401 (registers the names)
    return np.dtype(dtype)


def view_array(value: Any) -> ArrayView | None:
    """Describes `value` without copying it, or gives None if it is no array."""
    if isinstance(value, np.ndarray):
        readonly = not value.flags.writeable
        return ArrayView(
            "numpy",
            value.ctypes.data,
            value.shape,
            value.strides,
            value.dtype,
            readonly=readonly,
            owner=value,
        )
    if isinstance(value, Blank):
        strides = c_strides(value.shape, value.dtype.itemsize)
        return ArrayView("blank", 0, value.shape, strides, value.dtype, owner=value)
    if _is_from(value, "cupy", "ndarray"):
        return _view_cupy(sys.modules["cupy"], value)
    if _is_from(value, "torch", "Tensor"):
        return _view_tensor(sys.modules["torch"], value)
    if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        return _view_interface(interface, value)
    if hasattr(value, "__dlpack__"):
        if value.__dlpack_device__()[0] == _DLPACK_CPU:
            return view_array(np.from_dlpack(value))
        import cupy

        with cupy.cuda.Device(value.__dlpack_device__()[1]):
            return view_array(cupy.from_dlpack(value))
    return None


def _is_from(value: Any, library: str, name: str) -> bool:
    # A library that nobody has imported owns no arrays, and importing it would cost seconds.
    return isinstance(value, getattr(sys.modules.get(library), name, ()))


def _view_cupy(cupy: Any, array: Any) -> ArrayView:
    device = array.data.device_id
    stream = cupy.cuda.get_current_stream(device).ptr
    return ArrayView("cupy", array.data.ptr, array.shape, array.strides, array.dtype, device, False, stream, array)


def _view_tensor(torch: Any, tensor: Any) -> ArrayView:
    if tensor.layout != torch.strided or tensor.device.type not in ("cpu", "cuda"):
        raise LaunchError(f"got a {tensor.layout} tensor on {tensor.device}. Pass a dense CPU or CUDA tensor.")
    if tensor.is_conj() or tensor.is_neg():
        raise LaunchError("got a lazily conjugated or negated tensor. Pass t.resolve_conj().resolve_neg().")
    dtype = as_dtype(str(tensor.dtype).removeprefix("torch."))
    strides = tuple(stride * dtype.itemsize for stride in tensor.stride())
    device = tensor.device.index if tensor.is_cuda else None
    stream = torch.cuda.current_stream(device).cuda_stream if tensor.is_cuda else None
    return ArrayView("torch", tensor.data_ptr(), tuple(tensor.shape), strides, dtype, device, False, stream, tensor)


def _view_interface(interface: dict[str, Any], owner: Any) -> ArrayView:
    address, readonly = interface["data"]
    dtype = np.dtype(interface["typestr"])
    if dtype.kind == "V":
        # The interface cannot spell bfloat16 or a struct, but the array's own dtype may.
        own = getattr(owner, "dtype", None)
        dtype = own if isinstance(own, np.dtype) else np.dtype(interface.get("descr", dtype))
    shape = tuple(interface["shape"])
    strides = tuple(interface.get("strides") or c_strides(shape, dtype.itemsize))
    ordinal = driver.api().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    device = int(driver.call("cuPointerGetAttribute", ordinal, address)) if address else 0
    return ArrayView("other", address, shape, strides, dtype, device, readonly, interface.get("stream"), owner)


def host_memory(address: int, size: int) -> Bytes:
    """The bytes at a host address, not copied. The caller keeps their owner alive."""
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address)) if size else np.empty(0, np.uint8)


def to_host(value: Any) -> NDArray[Any]:
    """Any array, or anything that NumPy can make one of, as a NumPy array."""
    view = view_array(value)
    if view is None or view.library == "numpy":
        return np.asarray(value if view is None else view.owner)
    if view.library == "blank":
        raise LaunchError("wb.out(...) has no contents to read.")
    low, high = view.bounds
    if view.device is None:
        memory = host_memory(low, high - low).copy()
    else:
        from workbench.runtime.interop.streams import download

        memory = download(view.device, [view.stream], low, high - low)
    return np.ndarray(view.shape, view.dtype, memory, view.address - low, view.strides)
