"""The interface of an array library, and the one description that all their arrays share."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from workbench.compiler.model import Strided
from workbench.imported import is_instance

Bytes = NDArray[np.uint8]
DType = np.dtype[Any]
AddressOf = Callable[[Any], int | None]
Allocate = Callable[[Any], tuple[Any, int] | None]
Layout = Literal["dense", "same", "any"]  # C-contiguous; of another array's shape and strides; or as it comes.


@dataclass(frozen=True)
class ArrayView(Strided):
    """`address` is that of element zero, and `device` is None for host memory.

    Work queued on `stream` from now on sees the array complete. A launch on another stream waits for it if it is
    `exported`, since the caller may not know of that stream; otherwise, ordering the two is the caller's job.
    `strided` marks an array that the caller gave as `wb.strided(array)`.
    """

    library: ArrayLibrary
    owner: Any = field(repr=False)  # Keeps the memory alive.
    address: int
    device: int | None = None
    stream: int | None = None
    exported: bool = False
    strided: bool = False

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

    def address_reader(self, like: ArrayView, layout: Layout) -> AddressOf | None:
        """For repeated launches, where `view` is too slow. None if the library has no faster way.

        The function takes a value of the very type of `like.owner`. It gives the address of one that has the same
        dtype and GPU and keeps to `layout`, and None for any other. It never raises.
        """
        return None

    def stream_reader(self) -> Callable[[int], int]:
        """With `address_reader`: a function that gives the handle of the current stream on a GPU."""
        return lambda device: 0

    def write_marker(self) -> Callable[[Iterable[Any]], object]:
        """With `address_reader`: a function that does `mark_written` for several arrays."""
        return lambda arrays: [*map(self.mark_written, arrays)]

    def allocator(self, source: ArrayView, result: ArrayView) -> Allocate | None:
        """With `address_reader`, for a library operation that is repeated.

        The function takes an array laid out as `source`. It gives a new dense one like `result`, for the current
        stream, and its address; or None if memory ran out.
        """
        return None

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int | None, stream: int | None) -> Any:
        """A dense array for use on `stream`, or None to have NumPy or CuPy allocate it. Raises `MemoryError`."""
        return None

    def wrap(self, array: Any, like: Any, stream: int | None) -> Any:
        """A result, still being written on `stream`, as the same kind of array as `like`. No copy is made."""
        return array

    def mark_written(self, array: Any) -> None:
        """Called once work that may write the array has been queued."""
        return None

    def release(self, view: ArrayView, stream: int | None) -> None:
        """Called once work that uses the array has been queued on `stream`. The caller may free the array next."""
        return None

    def version(self, array: Any) -> Hashable | None:
        """Something that changes whenever the array does; None if the library cannot tell."""
        return None

    def needs_gradient(self, array: Any) -> bool:
        """Whether the library is recording the operations on this array for differentiation."""
        return False

    def how_to_convert(self, name: str, dtype: DType) -> str:
        """For error messages: the expression that gives the array `name` as `dtype`."""
        return f"{name}.astype({dtype_name(dtype)})"

    def how_to_compact(self, name: str) -> str:
        """For error messages: the expression that gives a C-contiguous copy of the array `name`."""
        return f"np.ascontiguousarray({name})"


def as_dtype(dtype: Any) -> DType:
    """`np.dtype`, which also knows PyTorch's dtypes, and `bfloat16` and the 8-bit floats by name."""
    if is_instance(dtype, "torch", "dtype"):
        dtype = str(dtype).removeprefix("torch.")
    if isinstance(dtype, str) and dtype.startswith(("bfloat", "float8")):
        import ml_dtypes  # noqa: F401 (registers the names)
    named: DType = np.dtype(dtype)
    return named


def dtype_name(dtype: DType) -> str:
    """As a user would type it."""
    return f"{'np' if dtype.type.__module__ == 'numpy' else 'ml_dtypes'}.{dtype.name}"


def host_memory(address: int, size: int) -> Bytes:
    """The bytes at a host address, not copied. The caller keeps their owner alive."""
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address)) if size else np.empty(0, np.uint8)
