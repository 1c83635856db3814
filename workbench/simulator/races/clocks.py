"""Ordering by barriers: the logical time at which each block, warp and lane last synchronised."""

from __future__ import annotations

import math

import numpy as np

from workbench.simulator.checks import Checks
from workbench.simulator.group import Group
from workbench.simulator.launch import Launch
from workbench.simulator.races.stamps import ASYNC, THREAD, TIME_SHIFT, Sites
from workbench.simulator.values import FULL_MASK, WARP, Array


class Clocks:
    """Where the times cannot decide, two accesses count as ordered: a race may be missed, but none is made up."""

    def __init__(self, launch: Launch, checks: Checks) -> None:
        self.launch = launch
        self.checks = checks
        self.sites = Sites()
        self.stride = launch.stride
        self.cluster = math.prod(launch.cluster or (1,))
        self.now = 1
        self._beginnings: list[int] = []  # Of each batch: its time, and its first block.
        self._first_blocks: list[int] = []

    def begin(self, first: int, blocks: int) -> None:
        """Starts a batch."""
        self.began = self.tick()
        self._beginnings.append(self.began)
        self._first_blocks.append(first)
        self.first, self.size = first, blocks * self.stride
        # The last barriers that every block, and every cluster, has passed. Nothing before them can race in there.
        self.blocks_synced = self.clusters_synced = self.began
        self.block_synced = np.zeros(blocks, np.int64)
        self.proxy_fenced = np.zeros(blocks, np.int64)
        self._warps_synced = 0  # The last warp synchronisation that every thread took part in.
        self._lane_synced, self._released, self._acquired = np.zeros((3, self.size), np.int32)
        self._masks = np.zeros(self.size, np.uint32)  # By thread: the lanes that it last synchronised with.
        # By warp: the latest synchronisation after which a lane changed its mask, and after which a lane released.
        self._before_new_mask, self._before_release = np.zeros((2, self.size >> 5), np.int32)

    def tick(self) -> int:
        self.now += 1
        return self.now

    def thread_numbers(self, stamps: Array) -> Array:
        """In the whole grid, with blocks padded to whole warps."""
        batches = np.searchsorted(self._beginnings, stamps >> TIME_SHIFT, "right") - 1
        return np.asarray(np.take(self._first_blocks, batches) * self.stride + (stamps & THREAD))

    def block_barrier(self, blocks: Array | None) -> None:
        """`blocks` has a truth value for each, or is None for all."""
        self.block_synced[slice(None) if blocks is None else blocks] = self.tick()
        if blocks is None:
            self.blocks_synced = self.now
            if self.cluster == 1:
                self.clusters_synced = self.now

    def warp_sync(self, group: Group, mask: Array, everyone: bool) -> None:
        if everyone and (mask == FULL_MASK).all():
            self._warps_synced = self.tick()
            return
        if len(moved := group.ids[self._masks[group.ids] != mask]):
            np.maximum.at(self._before_new_mask, moved >> 5, self._lane_synced[moved])
            self._masks[group.ids] = mask
        self._lane_synced[group.ids] = self.tick()

    def last_warp_sync(self, ids: Array) -> Array:
        return np.asarray(np.maximum(self._lane_synced[ids], self._warps_synced))

    def by_barriers(self, ids: Array, stamps: Array) -> Array:
        """Whether a barrier lies between each stamp and the present of the thread beside it."""
        then, other, block = stamps >> TIME_SHIFT, stamps & THREAD, ids // self.stride
        ordered = (self.block_synced[block] > then) | self.launch.managed
        if not ordered.all():
            synced = self._lane_synced
            # Happens-before is transitive: once masks change, A may have synchronised with B, and then B with C.
            linked = (self._masks[ids] >> (other & 31) & 1 == 1) | (
                np.minimum(self._before_new_mask[ids >> 5], synced.take(other, mode="clip")) > then
            )
            ordered |= (ids >> 5 == other >> 5) & ((self._warps_synced > then) | (linked & (synced[ids] > then)))
        return np.asarray(ordered & (other // self.stride == block) & (then >= self.began) & (stamps & ASYNC == 0))

    def note_signal(self, group: Group) -> None:
        """The threads do something that may be meant as a release: a fence, an arrival, an exchange, a strong store."""
        self._released[group.ids] = self.tick()
        np.maximum.at(self._before_release, group.ids >> 5, self.last_warp_sync(group.ids))

    def note_poll(self, group: Group) -> None:
        """They do something that may be meant as an acquire."""
        self._acquired[group.ids] = self.tick()

    def signalled(self, ids: Array, stamps: Array) -> Array:
        """Whether the stamp's thread has signalled since, and the other has polled, whatever the scope or address.

        A lane signals for the lanes that synchronised with it before, and polls for those that do so after.
        """
        then, other = stamps >> TIME_SHIFT, (stamps & THREAD) % self.size
        by_warp = np.minimum(self._before_release[other >> 5], self.last_warp_sync(other))
        released = np.maximum(self._released[other], by_warp) > then
        by_warp = np.minimum(self._acquired.reshape(-1, WARP).max(axis=1)[ids >> 5], self.last_warp_sync(ids))
        return np.asarray(released & (np.maximum(self._acquired[ids], by_warp) > then))
