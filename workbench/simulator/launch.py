"""What a launch is given: its shape and its arguments."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from workbench.simulator.values import Array

Dim3 = tuple[int, int, int]


@dataclass(frozen=True)
class Argument:
    """An array that the kernel was given: `size` bytes from `address`."""

    name: str
    address: int
    size: int
    itemsize: int


@dataclass(frozen=True)
class Launch:
    """`name` is what errors call the kernel. `parameters` hold the bytes of each PTX parameter."""

    name: str
    symbol: str
    grid: Dim3
    block: Dim3
    parameters: tuple[bytes, ...]
    arguments: tuple[Argument, ...] = ()
    static_shared: int = 0
    dynamic_shared: int = 0
    cluster: Dim3 | None = None
    cooperative: bool = False
    checks_shared: bool = True  # For races and unwritten reads.

    def thread_index(self, rank: int) -> Dim3:
        """The `threadIdx` of the thread with that number in its block."""
        x, y, z = self.block
        return rank % x, rank // x % y, rank // (x * y) % z


def coordinate(rank: Array, sizes: tuple[int, ...], axis: int) -> Array:
    if sizes[axis] == 1:
        return np.zeros(1, np.int64)
    return np.asarray(rank // math.prod(sizes[:axis]) % sizes[axis])
