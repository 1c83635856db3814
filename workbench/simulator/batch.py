"""A launch, and the batch of its blocks that is being simulated."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from workbench.simulator.addresses import round_up
from workbench.simulator.hazards import Ordering
from workbench.simulator.memory import Memory
from workbench.simulator.operations import Op
from workbench.simulator.regions import Argument, Region
from workbench.simulator.special import coordinate
from workbench.simulator.threads import Group, ballot
from workbench.simulator.values import WARP, Array

if TYPE_CHECKING:
    from workbench.compiler.model import Source
    from workbench.simulator.externals import Heap
    from workbench.simulator.image import Image
    from workbench.simulator.instructions.asynchronous import Copies
    from workbench.simulator.printf import Console
    from workbench.simulator.tally import Tally

Dim3 = tuple[int, int, int]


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


@dataclass
class Run:
    """What outlasts a batch. `regions` is by slot, and `pulse` is called often with the number of finished blocks."""

    image: Image
    source: Source
    launch: Launch
    regions: Callable[[int], Region | None]
    console: Console
    heap: Heap
    tally: Tally | None
    pulse: Callable[[int], None]
    modelled: bool = False
    ticks: int = 0


class Batch:
    """`blocks` blocks from number `first`, which run in step. Blocks are numbered cluster by cluster."""

    def __init__(self, run: Run, first: int, blocks: int) -> None:
        self.run = run
        launch = run.launch
        self.launch: Launch = launch
        self.tally = run.tally
        self.first = first
        self.blocks: int = blocks
        self.cluster: Dim3 = launch.cluster or (1, 1, 1)
        threads = math.prod(launch.block)
        self.stride: int = round_up(threads, WARP)
        self.size = blocks * self.stride
        present = np.tile(np.arange(self.stride) < threads, blocks)
        self.everyone = Group(np.flatnonzero(present), self.stride)
        self.alive = self.everyone.size
        self.alive_in_block = np.full(blocks, threads)
        self.alive_lanes = ballot(present)
        self.op = Op()  # The one being executed.
        self.polled = False  # Some thread has looked at memory in a way that may be a wait for another.
        self.contended = False  # And it was by an exchange, which only one thread at a time can win.
        self.specials: dict[str, Array] = {}
        self.copies: Copies | None = None
        self.ordering = Ordering(blocks, self.stride)
        self.memory = Memory(run, blocks, self.size)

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
        x, y, z = (int(coordinate(np.array([thread % self.stride]), self.launch.block, axis)[0]) for axis in range(3))
        return x, y, z
