"""A `CUtensorMap`, through which TMA copies tiles of an array."""

from __future__ import annotations

import ctypes
import functools
import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

from workbench.compiler.model import Strided
from workbench.errors import LaunchError, describe_value
from workbench.runtime.interop import view_array
from workbench.runtime.relocations import Named, Relocated

# The driver's enumerators. Any other type moves as an unsigned integer of its size.
_ELEMENTS = {"int32": 3, "int64": 5, "float16": 6, "float32": 7, "float64": 8, "bfloat16": 9}
_UNSIGNED = {1: 0, 2: 1, 4: 2, 8: 4}
_SWIZZLES = (0, 32, 64, 128)
_MOST_AXES, _LONGEST_BOX, _ALIGNMENT, _MOST_BYTES = 5, 256, 16, 227 << 10


class TensorMap(NamedTuple):
    """Axes are in the array's order, and `strides` in bytes. `element` and `swizzle` are the driver's enumerators."""

    element: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    swizzle: int = 0
    fill_nan: bool = False
    size: int = 128

    def encode(self, address: int, array: Strided | None = None) -> bytes:
        return _encoded(self, address)


@functools.lru_cache(maxsize=1024)
def _encoded(layout: TensorMap, address: int) -> bytes:
    from cuda.bindings import driver as cuda

    status, encoded = cuda.cuTensorMapEncodeTiled(
        cuda.CUtensorMapDataType(layout.element),
        len(layout.shape),
        address,
        [cuda.cuuint64_t(each) for each in layout.shape[::-1]],
        [cuda.cuuint64_t(each) for each in layout.strides[-2::-1] or (0,)],
        [cuda.cuuint32_t(each) for each in layout.box[::-1]],
        [cuda.cuuint32_t(1)] * len(layout.shape),
        cuda.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        cuda.CUtensorMapSwizzle(layout.swizzle),
        cuda.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        cuda.CUtensorMapFloatOOBfill(int(layout.fill_nan)),
    )
    if status:
        raise LaunchError(
            f"The driver refused a tensor map of shape {layout.shape}, strides {layout.strides} in bytes and box "
            f"{layout.box}: {status.name}. The address and the outer strides must be multiples of 16 bytes."
        )
    return ctypes.string_at(encoded.getPtr(), layout.size)


def tensor_map(array: Any, box: Sequence[int], *, swizzle: int = 0, fill_nan: bool = False) -> Relocated | Named:
    """The argument for a `const __grid_constant__ CUtensorMap`, through which TMA copies boxes of an array.

    Args:
        array: Of one to five axes. In a case it may be the name of another argument.
        box: The shape of one copy, in the array's order of axes. A kernel's coordinates start from the last.
        swizzle: 0, or 32, 64 or 128: the bytes within which a row of the box is permuted in shared memory.
        fill_nan: What lies outside the array is read as NaN, and not as zero.
    Raises:
        LaunchError: TMA cannot describe that.
    Example:
        >>> a = np.zeros((128, 64), np.float16)
        >>> case = wb.Case({"a": a, "tiles": wb.tensor_map("a", (64, 64), swizzle=128)}, grid=2, block=128)
    """
    if isinstance(array, str):
        return Named(array, functools.partial(_tensor_map, box=box, swizzle=swizzle, fill_nan=fill_nan))
    return _tensor_map(array, box, swizzle, fill_nan)


def _tensor_map(array: Any, box: Sequence[int], swizzle: int, fill_nan: bool) -> Relocated:
    if (view := view_array(array)) is None:
        raise LaunchError(f"wb.tensor_map got {describe_value(array)}, where it needs an array.")
    box = tuple(box) if isinstance(box, Sequence) else (box,)
    if problem := _problem(view, box, swizzle, fill_nan):
        raise LaunchError(f"wb.tensor_map: {problem}.")
    element = _ELEMENTS.get(view.dtype.name, _UNSIGNED[view.dtype.itemsize])
    # An axis of one element may have any stride in NumPy, and the driver still checks it.
    strides = tuple(stride if n > 1 else _ALIGNMENT for n, stride in zip(view.shape, view.strides, strict=True))
    return Relocated(
        array, TensorMap(element, view.shape, strides, tuple(map(int, box)), _SWIZZLES.index(swizzle), fill_nan)
    )


def _problem(view: Strided, box: tuple[Any, ...], swizzle: int, fill_nan: bool) -> str | None:
    shape, size = view.shape, view.dtype.itemsize
    if not 1 <= len(shape) <= _MOST_AXES or not view.size:
        return f"the array needs 1 to {_MOST_AXES} axes, none empty, and its shape is {shape}"
    if size not in _UNSIGNED:
        return f"elements must have 1, 2, 4 or 8 bytes, and {view.dtype} has {size}"
    if len(box) != len(shape) or not all(isinstance(n, numbers.Integral) and 0 < int(n) <= _LONGEST_BOX for n in box):
        return f"the box needs a length from 1 to {_LONGEST_BOX} for each axis of the shape {shape}, and is {box}"
    if shape[-1] > 1 and view.strides[-1] != size:
        return "the array's last axis must be contiguous. For a transposed array, map the original"
    if any(n > 1 and (stride <= 0 or stride % _ALIGNMENT) for n, stride in zip(shape[:-1], view.strides, strict=False)):
        return f"the strides {view.strides[:-1]} must be multiples of {_ALIGNMENT} bytes. Pad the rows and pass a slice"
    if swizzle not in _SWIZZLES:
        return f"swizzle cannot be {swizzle!r}. Give 0, 32, 64 or 128 bytes"
    if (row := box[-1] * size) % _ALIGNMENT or row > (swizzle or row):
        wanted = f"a multiple of {_ALIGNMENT}" + f", and at most the swizzle's {swizzle}" * bool(swizzle)
        return f"a row of the box has {row} bytes, which must be {wanted}"
    if math.prod(box) * size > _MOST_BYTES:
        return f"the box has {math.prod(box) * size:,} bytes, more than a block's shared memory"
    if fill_nan and _ELEMENTS.get(view.dtype.name, 0) < _ELEMENTS["float16"]:
        return f"fill_nan needs floats of 16 bits or more, not {view.dtype}"
    return None
