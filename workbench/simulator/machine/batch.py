"""The state of a running launch, and of the batch of its blocks that is being simulated."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workbench.compiler.model import Source
from workbench.simulator.group import Group, ballot
from workbench.simulator.launch import Dim3, Launch, coordinate
from workbench.simulator.machine.image import Image
from workbench.simulator.machine.tally import Tally
from workbench.simulator.memory.access import Provenance
from workbench.simulator.memory.addresses import round_up
from workbench.simulator.memory.hazards import Ordering
from workbench.simulator.memory.regions import Heap, PendingCopy, Region, SharedRegion, Stack
from workbench.simulator.values import WARP, Array

OUTPUT_LIMIT = 1 << 20


class Console:
    """What kernels print, up to the size of the driver's buffer."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._length = 0
        self.calls_dropped = 0

    @property
    def full(self) -> bool:
        return self._length >= OUTPUT_LIMIT

    def write(self, text: str) -> None:
        self._pieces.append(text)
        self._length += len(text) or 1

    def text(self) -> str:
        dropped = f"\n[{self.calls_dropped} more calls of printf left out]\n" if self.calls_dropped else ""
        return "".join(self._pieces).encode("latin-1").decode(errors="replace") + dropped


@dataclass
class Run:
    """The state of a whole launch. `regions` is by slot, and `pulse` is as for `Device.launch`."""

    image: Image
    source: Source
    launch: Launch
    regions: Callable[[int], Region | None]
    console: Console
    heap: Heap
    tally: Tally | None
    pulse: Callable[[int, int | None], None]
    modelled: bool = False
    ticks: int = 0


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
        self.stride = round_up(threads, WARP)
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
        self.commits = np.zeros(self.size, np.int64)  # How many groups of `cp.async` each thread has committed.
        self.ordering = Ordering(launch, blocks, self.stride)
        self.stack = Stack(self.size)
        self.shared: dict[int, SharedRegion] = {}  # By slot.

    def group(self, pieces: list[Array]) -> Group:
        if sum(map(len, pieces)) == self.everyone.size:
            return self.everyone
        return Group(pieces[0] if len(pieces) == 1 else np.sort(np.concatenate(pieces), kind="stable"), self.stride)

    def retire(self, group: Group) -> None:
        self.alive -= group.size
        if self.alive:
            self.alive_in_block -= np.bincount(group.blocks, minlength=self.blocks)
            self.alive_lanes[group.warps] &= ~group.lane_masks

    def block_coordinates(self, axis: int) -> Array:
        clusters = tuple(size // unit for size, unit in zip(self.launch.grid, self.cluster, strict=True))
        cluster, rank = np.divmod(np.arange(self.first, self.first + self.blocks), math.prod(self.cluster))
        return np.asarray(
            coordinate(cluster, clusters, axis) * self.cluster[axis] + coordinate(rank, self.cluster, axis)
        )

    def block_of(self, thread: int) -> Dim3:
        x, y, z = (int(self.block_coordinates(axis).take(thread // self.stride, mode="clip")) for axis in range(3))
        return x, y, z

    def thread_of(self, thread: int) -> Dim3:
        return self.launch.thread_index(int(thread) % self.stride)
