"""A set of a batch's threads, and their blocks, warps and lanes."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from workbench.simulator.values import WARP, Array, spread


class Group:
    """Some threads of a batch. `ids` ascend, and blocks are padded to whole warps, so id // 32 names a warp."""

    def __init__(self, ids: Array, block_stride: int) -> None:
        self.ids = ids
        self.size = len(ids)
        self._block_stride = block_stride
        self._starts: dict[int, Array] = {}

    def part(self, which: Array | None) -> Group:
        return self if which is None else Group(self.ids[which], self._block_stride)

    @cached_property
    def blocks(self) -> Array:
        return self.ids // self._block_stride

    def block_starts(self, size: int) -> Array:
        """Where each thread's block begins, in a memory that gives every block `size` bytes."""
        if size not in self._starts:
            self._starts[size] = self.blocks * size
        return self._starts[size]

    @cached_property
    def ranks(self) -> Array:
        """Each thread's number in its block."""
        return np.asarray(self.ids - self.blocks * self._block_stride)

    @cached_property
    def lanes(self) -> Array:
        return self.ids & WARP - 1

    @cached_property
    def _leads_warp(self) -> Array:
        warps = self.ids >> 5
        leads = np.ones(self.size, bool)
        np.not_equal(warps[1:], warps[:-1], out=leads[1:])
        return leads

    @cached_property
    def warps(self) -> Array:
        """The warps that have a thread here."""
        return np.asarray(self.ids[self._leads_warp] >> 5)

    @cached_property
    def rows(self) -> Array:
        """Each thread's warp, as an index into `warps`."""
        return np.asarray(np.cumsum(self._leads_warp) - 1)

    @cached_property
    def whole_warps(self) -> bool:
        return len(self.warps) * WARP == self.size

    @cached_property
    def lane_masks(self) -> Array:
        """For each of `warps`, a bit for each lane that is here."""
        return ballot(self.by_warp(np.ones(1, bool)))

    def by_warp(self, value: Array, absent: int = 0) -> Array:
        """A row for each of `warps` and a column a lane."""
        if self.whole_warps:
            return spread(value, self.size).reshape(-1, WARP)
        table = np.full((len(self.warps), WARP), absent, value.dtype)
        table[self.rows, self.lanes] = value
        return table


def ballot(rows: Array) -> Array:
    """Rows of 32 truth values, as lane masks."""
    return np.packbits(rows.reshape(-1), bitorder="little").view(np.uint32)
