"""What a launch is given: its shape and its arguments."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from workbench.compiler.model import Spellings
from workbench.simulator.values import WARP, Array

Dim3 = tuple[int, int, int]


@dataclass(frozen=True)
class Argument:
    """An array that the kernel was given: `size` bytes from `address`."""

    name: str
    address: int
    size: int
    itemsize: int
    written: bool = True  # False if the kernel is not expected to write it.
    padded: bool = False  # Its elements are structs, whose padding may be undefined.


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
    managed: bool = False  # The compiler shares a block's work among its threads, so only blocks can race.
    words: Spellings = Spellings()  # noqa: RUF009 (it is frozen)

    @property
    def stride(self) -> int:
        """A block's threads, padded to whole warps."""
        return -(-math.prod(self.block) // WARP) * WARP

    def thread_index(self, rank: int) -> Dim3:
        """The `threadIdx` of the thread with that number in its block."""
        x, y, z = self.block
        return rank % x, rank // x % y, rank // (x * y) % z

    def block_coordinates(self, numbers: Array, axis: int) -> Array:
        """Blocks are numbered cluster by cluster."""
        cluster = self.cluster or (1, 1, 1)
        clusters = tuple(size // unit for size, unit in zip(self.grid, cluster, strict=True))
        which, rank = np.divmod(numbers, math.prod(cluster))
        return np.asarray(coordinate(which, clusters, axis) * cluster[axis] + coordinate(rank, cluster, axis))

    def block_index(self, number: int) -> Dim3:
        x, y, z = (int(self.block_coordinates(np.array([number]), axis)[0]) for axis in range(3))
        return x, y, z


def coordinate(rank: Array, sizes: tuple[int, ...], axis: int) -> Array:
    if sizes[axis] == 1:
        return np.zeros(1, np.int64)
    return np.asarray(rank // math.prod(sizes[:axis]) % sizes[axis])
