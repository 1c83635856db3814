"""A cluster's barrier, whose arrival and wait are apart, and the lifetime of its blocks' shared memory."""

from __future__ import annotations

import numpy as np

from workbench.simulator.access import MemoryRequest
from workbench.simulator.faults import Hazard
from workbench.simulator.group import Group
from workbench.simulator.races.ordering import NEAR, Ordering
from workbench.simulator.races.stamps import THREAD, TIME_SHIFT
from workbench.simulator.values import Array

_ALWAYS = 1 << 60  # The arrivals of a thread that has exited.


class Clusters:
    def __init__(self, ordering: Ordering, present: Array) -> None:
        self._ordering = ordering
        self._threads = ordering.cluster * ordering.stride
        self._arrivals = np.where(present, 0, _ALWAYS)
        self._waits = self._arrivals.copy()
        self._released = self._arrivals.copy()  # When each thread last arrived with a release.
        self._channels = np.zeros(2 * ordering.size // self._threads, np.int64)  # Phases alternate between two.
        # By block: the last access to its shared memory from another block, until one of its threads follows that.
        self._visits = np.zeros(ordering.size // ordering.stride, np.int64)
        self._names: dict[int, str] = {}

    def _places(self, group: Group, phases: Array | int) -> Array:
        return np.asarray(group.ids // self._threads * 2 + phases % 2)

    def arrive(self, group: Group, releases: bool) -> None:
        ordering = self._ordering
        ordering.note_signal(group)
        places = self._places(group, self._arrivals[group.ids])
        ordering.release(group, self._channels, places, fenced=None if releases else NEAR)
        self._released[group.ids] = ordering.now if releases else 0
        self._arrivals[group.ids] += 1

    def ready(self, group: Group) -> Array:
        arrived = self._arrivals.reshape(-1, self._threads).min(axis=1)
        return np.asarray(arrived[group.ids // self._threads] > self._waits[group.ids])

    def wait(self, group: Group) -> None:
        ordering = self._ordering
        ordering.note_poll(group)
        ordering.acquire(group, self._channels[self._places(group, self._waits[group.ids])])
        self._waits[group.ids] += 1
        alive = self._arrivals < _ALWAYS
        if self._waits[alive].min() == self._arrivals[alive].max() and (since := int(self._released[alive].min())):
            ordering.clusters_synced = max(ordering.clusters_synced, since)

    def visit(self, request: MemoryRequest, blocks: Array, name: str, alive_in_block: Array) -> None:
        """The threads access a variable in those blocks, which must not have exited."""
        ordering, away = self._ordering, blocks != request.group.blocks
        site = ordering.sites.bits(request.line, request.verb, request.traits)
        self._names[site] = name
        self._visits[blocks[away]] = ordering.now << TIME_SHIFT | site | request.group.ids[away]
        self._require_followed(np.flatnonzero(alive_in_block == 0))

    def retire(self, group: Group, alive_in_block: Array) -> None:
        """A thread that exits counts as having arrived."""
        ordering = self._ordering
        if group.size < alive_in_block.sum():
            for phase in range(2):
                ordering.release(group, self._channels, self._places(group, phase))
        self._arrivals[group.ids] = _ALWAYS
        if len(rows := np.flatnonzero(self._visits[group.blocks])):
            blocks = group.blocks[rows]
            self._visits[blocks[ordering.happened_before(group.ids[rows], self._visits[blocks])]] = 0
            self._require_followed(
                np.flatnonzero(np.bincount(group.blocks, minlength=len(alive_in_block)) >= alive_in_block)
            )

    def _require_followed(self, gone: Array) -> None:
        ordering = self._ordering
        if ordering.checks.costly and len(late := gone[self._visits[gone] != 0]):
            stamp, self._visits[late] = int(self._visits[late[0]]), 0
            site, name = ordering.sites.of(stamp), self._names[stamp & (1 << TIME_SHIFT) - 1 & ~THREAD]
            block = ordering.launch.block_index(ordering.first + late[0])
            what = (
                f"shared-memory race: {site.verb} {name} in block {block}, which may have exited by then. A block's "
                "shared memory goes with it: end the kernel with a barrier of the cluster, such as cluster.sync()."
            )
            ordering.checks.report(Hazard(stamp & THREAD, what, ("exited", name), fatal=False, line=site.line))
