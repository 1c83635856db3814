"""The state of the batch of a launch's blocks that is being simulated."""

from __future__ import annotations

import math

import numpy as np

from workbench.simulator.access import Provenance
from workbench.simulator.group import Group, ballot
from workbench.simulator.launch import Dim3
from workbench.simulator.machine.cluster import Clusters
from workbench.simulator.machine.commit_groups import CommitGroups
from workbench.simulator.machine.run import Run
from workbench.simulator.memory.regions import PendingCopy, SharedRegion, Stack
from workbench.simulator.values import Array


class Batch:
    """`blocks` blocks from number `first`, which run in step. Blocks are numbered cluster by cluster."""

    def __init__(self, run: Run, first: int, blocks: int) -> None:
        self.run = run
        self.launch = launch = run.launch
        self.tally = run.tally
        self.first = first
        self.blocks = blocks
        self.cluster: Dim3 = launch.cluster or (1, 1, 1)
        threads = math.prod(launch.block)
        self.stride = launch.stride
        self.size = blocks * self.stride
        present = np.tile(np.arange(self.stride) < threads, blocks)
        self.everyone = Group(np.flatnonzero(present), self.stride)
        self.alive = self.everyone.size
        self.alive_in_block = np.full(blocks, threads)
        self.alive_lanes = ballot(present)
        self.op = Provenance()  # The one being executed.
        self.polled = False  # Some thread has read memory in a way that may be a spin-wait.
        self.contended = False  # That read was an exchange, which only one thread at a time can win.
        self.specials: dict[str, Array] = {}
        self.pending_copies: list[PendingCopy] = []
        self.warp_registers = np.zeros(self.size >> 5, np.int64)  # As `setmaxnreg` last set them.
        self.checks, self.ordering = run.checks, run.ordering
        self.ordering.begin(first, blocks)
        self.clusters = Clusters(self.ordering, present) if launch.cluster or run.image.has_cluster_barrier else None
        self.stack = Stack(self.size, self.checks.enabled)
        self.shared: dict[int, SharedRegion] = {}  # By slot.
        self._commit_groups: dict[int, CommitGroups] = {}

    def commit_groups(self, kind: int) -> CommitGroups:
        """Of the asynchronous operations with that trait."""
        if kind not in self._commit_groups:
            self._commit_groups[kind] = CommitGroups(self.ordering)
        return self._commit_groups[kind]

    def group(self, pieces: list[Array]) -> Group:
        if sum(map(len, pieces)) == self.everyone.size:
            return self.everyone
        return Group(pieces[0] if len(pieces) == 1 else np.sort(np.concatenate(pieces), kind="stable"), self.stride)

    def retire(self, group: Group) -> None:
        if self.clusters:
            self.clusters.retire(group, self.alive_in_block)
        self.alive -= group.size
        if self.alive:
            self.alive_in_block -= np.bincount(group.blocks, minlength=self.blocks)
            self.alive_lanes[group.warps] &= ~group.lane_masks

    def block_coordinates(self, axis: int) -> Array:
        return self.launch.block_coordinates(np.arange(self.first, self.first + self.blocks), axis)

    def block_of(self, thread: int) -> Dim3:
        return self.launch.block_index(self.first + int(thread) // self.stride)

    def thread_of(self, thread: int) -> Dim3:
        return self.launch.thread_index(int(thread) % self.stride)
