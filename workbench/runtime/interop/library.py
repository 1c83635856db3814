"""The interface of an array library, and the one description that all their arrays share."""

from __future__ import annotations

import ctypes
import sys
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from workbench.compiler.model import Strided

Bytes = NDArray[np.uint8]
DType = np.dtype[Any]


@dataclass(frozen=True)
class ArrayView(Strided):
    """`address` is that of element zero, and `device` is None for host memory.

    Work queued on `stream` from now on sees the array complete. A launch on another stream waits for it if it is
    `exported`, since the caller may not know of that stream; otherwise, ordering the two is the caller's job.
    """

    library: ArrayLibrary
    owner: Any = field(repr=False)  # Keeps the memory alive.
    address: int
    device: int | None = None
    stream: int | None = None
    exported: bool = False

    @property
    def bounds(self) -> tuple[int, int]:
        return self.span(self.address)


class ArrayLibrary(Protocol):
    """Only `view` is required. Subclass this for the other defaults, which suit a library like NumPy."""

    tracks_writes: bool = False  # Whether `mark_written` is worth the search of a kernel for its stores.

    def view(self, value: Any) -> ArrayView | None:
        """Describes `value` without copying it; None if it is not this library's, which must not be imported here.

        If the library has no stream to name, this waits until the array is computed. Raises `LaunchError` for an
        array that a kernel cannot read.
        """

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int | None, stream: int | None) -> Any:
        """A dense array for use on `stream`, or None to have NumPy or CuPy allocate it. Raises `MemoryError`."""
        return None

    def wrap(self, array: Any, like: Any, stream: int | None) -> Any:
        """A result, still being written on `stream`, as the same kind of array as `like`. No copy is made."""
        return array

    def mark_written(self, view: ArrayView) -> None:
        """Called once work that may write the array has been queued."""
        return None

    def release(self, view: ArrayView, stream: int | None) -> None:
        """Called once work that uses the array has been queued on `stream`. The caller may free the array next."""
        return None

    def needs_gradient(self, view: ArrayView) -> bool:
        """Whether the library is recording the operations on this array for differentiation."""
        return False

    def how_to_convert(self, name: str, dtype: DType) -> str:
        """For error messages: the expression that gives the array `name` as `dtype`."""
        return f"{name}.astype({dtype_name(dtype)})"

    def how_to_compact(self, name: str) -> str:
        """For error messages: the expression that gives a C-contiguous copy of the array `name`."""
        return f"np.ascontiguousarray({name})"


def as_dtype(dtype: DTypeLike) -> DType:
    """`np.dtype`, which also knows `bfloat16` and the 8-bit floats by name."""
    if isinstance(dtype, str) and dtype.startswith(("bfloat", "float8")):
        import ml_dtypes  # noqa: F401 (registers the names)
    return np.dtype(dtype)


def dtype_name(dtype: DType) -> str:
    """As a user would type it."""
    return f"{'np' if dtype.type.__module__ == 'numpy' else 'ml_dtypes'}.{dtype.name}"


def host_memory(address: int, size: int) -> Bytes:
    """The bytes at a host address, not copied. The caller keeps their owner alive."""
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address)) if size else np.empty(0, np.uint8)


def is_instance(value: Any, module: str, name: str) -> bool:
    """A library that nobody has imported owns no arrays, and importing it would cost seconds."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
