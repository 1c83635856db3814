"""A `CUtensorMap`, through which TMA copies tiles of an array."""

from __future__ import annotations

import ctypes
import functools
from typing import NamedTuple

from workbench.compiler.model import Strided
from workbench.errors import LaunchError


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
