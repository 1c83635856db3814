"""`wb.strided`: the caller's word that a kernel is told an array's strides."""

from __future__ import annotations

from typing import Any


class StridedArray:
    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = array

    def __repr__(self) -> str:
        return f"wb.strided({self.array!r})"


def strided(array: Any) -> StridedArray:
    """Lets a pointer take a transposed, sliced or broadcast view, for a kernel that is given its strides too.

    Args:
        array: An array of any library. The kernel gets the address of its element zero, and nothing is copied.
    Returns:
        An argument for a launch or a case.
    Example:
        >>> m = wb.compile("__global__ void mark(int* y, int step) { y[threadIdx.x * step] = 1; }")
        >>> y = np.zeros(6, np.int32)
        >>> m["mark"][1, 3](wb.strided(y[::2]), 2)
        >>> y.tolist()
        [1, 0, 1, 0, 1, 0]
    """
    return array if type(array) is StridedArray else StridedArray(array)
