"""The regions of memory that an address can fall in."""

from __future__ import annotations

import copy
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from workbench.simulator.access import Access, Index, Provenance
from workbench.simulator.group import Group
from workbench.simulator.memory import addresses
from workbench.simulator.memory.definedness import Definedness, Marks
from workbench.simulator.races.channels import Channels
from workbench.simulator.races.shadow import Shadow
from workbench.simulator.values import Array, DType

HEAP_BYTES = 8 << 20  # The driver's default.
HEAP_ALIGNMENT = 16
_WIDEST = 32


class Region:
    """Memory that all threads see alike: an argument's buffer, a variable, or the kernel's parameters.

    `shadow` and `channels` last for one launch. With no `definedness`, all of it counts as defined.
    """

    shadow: Shadow | None = None
    channels: Channels | None = None
    definedness: Definedness | None = None
    remote = False

    def __init__(self, space: str, name: str, base: int, data: Array) -> None:
        self.space = space
        self.name = name
        self.base = base
        self.size = len(data)
        self.data = data
        self._views: dict[tuple[DType, int], Array] = {}

    @property
    def is_heap(self) -> bool:
        return self.base == addresses.HEAP

    def move(self, data: Array) -> None:
        """To other bytes, as many."""
        self.data = data
        self._views.clear()

    def positions(self, group: Group, offsets: Array) -> Array:
        """Where in `data` each thread's offset lies."""
        return offsets

    def cells(self, dtype: DType, count: int = 1) -> Array:
        """The memory as aligned vectors of `count` elements, or as plain elements."""
        if (view := self._views.get((dtype, count))) is None:
            width = dtype.itemsize * count
            flat = self.data[: len(self.data) // width * width].view(dtype)
            view = self._views[dtype, count] = flat if count == 1 else flat.reshape(-1, count)
        return view


class SharedRegion(Region):
    """One shared variable, in each block of a batch. Each block's copy is `stride` bytes from the last."""

    def __init__(self, name: str, base: int, size: int, blocks: int) -> None:
        self.stride = addresses.round_up(size, _WIDEST)
        super().__init__("shared", name, base, np.zeros(blocks * self.stride, np.uint8))
        self.size = size
        self._peer: tuple[int, int] | None = None

    def track_definedness(self) -> None:
        self.definedness = Definedness(len(self.data))
        if self.size:
            self.definedness.defined.reshape(-1, self.stride)[:, self.size :] = 0xFF

    def positions(self, group: Group, offsets: Array) -> Array:
        if self._peer is None:
            return np.asarray(group.block_starts(self.stride) + offsets)
        rank, cluster = self._peer
        return np.asarray((group.blocks - group.blocks % cluster + rank) * self.stride + offsets)

    def in_peer(self, rank: int, cluster: int) -> SharedRegion:
        """The same variable in the block of that rank, in clusters of that many."""
        peer = copy.copy(self)
        peer.base += rank + 1 << addresses.PEER_SHIFT
        peer.remote, peer._peer = True, (rank, cluster)
        return peer


class Stack(Region):
    """Every thread's local memory, interleaved in 16-byte pieces so that it can grow at the end."""

    def __init__(self, threads: int, tracked: bool) -> None:
        super().__init__("local", "its local memory", addresses.LOCAL, np.zeros(0, np.uint8))
        self.definedness = Definedness(0) if tracked else None
        self._threads = threads

    def reserve(self, size: int) -> None:
        if (missing := size * self._threads - len(self.data)) > 0:
            self.data = np.concatenate([self.data, np.zeros(max(missing, len(self.data) // 32 * 16), np.uint8)])
            self._views.clear()
            if self.definedness:
                self.definedness.grow(len(self.data))

    def positions(self, group: Group, offsets: Array) -> Array:
        return np.asarray((group.ids << 4) + ((offsets & -16) * self._threads + (offsets & 15)))


class Heap:
    """What `malloc` and `new` draw on. A freed piece is reused for the next request of its size."""

    def __init__(self) -> None:
        self._end = 0
        self._sizes: dict[int, int] = {}
        self._spare: defaultdict[int, list[int]] = defaultdict(list)

    @cached_property
    def region(self) -> Region:
        region = Region("global", "heap", addresses.HEAP, np.zeros(HEAP_BYTES, np.uint8))
        region.definedness = self._definedness
        return region

    @cached_property
    def _definedness(self) -> Definedness:
        return Definedness(HEAP_BYTES)

    @cached_property
    def _live(self) -> Array:
        return np.zeros(HEAP_BYTES // HEAP_ALIGNMENT, bool)

    def allocate(self, size: int) -> int:
        size = addresses.round_up(max(size, 1), HEAP_ALIGNMENT)
        if self._spare.get(size):
            address = self._spare[size].pop()
        elif self._end + size <= HEAP_BYTES:
            address, self._end = addresses.HEAP + self._end, self._end + size
        else:
            return 0
        self._sizes[address] = size
        self._definedness.forget(address - addresses.HEAP, address - addresses.HEAP + size)
        self._live[self.pieces(address)] = True
        return address

    def pieces(self, address: int) -> Array:
        """The aligned pieces of the heap that an allocation takes."""
        return (address - addresses.HEAP) // HEAP_ALIGNMENT + np.arange(self._sizes.get(address, 0) // HEAP_ALIGNMENT)

    def holds(self, offsets: Array) -> Array:
        return self._live.take(offsets // HEAP_ALIGNMENT)

    def free(self, address: int) -> bool:
        self._live[self.pieces(address)] = False
        if size := self._sizes.pop(address, 0):
            self._spare[size].append(address)
        if not self._sizes:
            self._end = 0
            self._spare.clear()
        return bool(size) or not address


class Part(NamedTuple):
    """The threads of an access that fall in one region: `which` of the group, or None for all."""

    region: Region
    which: Array | None
    group: Group
    cells: Array  # In units of the access's width: one for each thread, or one for all.
    selection: Index  # The same, in the form that NumPy takes quickest.


@dataclass(frozen=True)
class PendingCopy:
    """A `cp.async` that has read its source, and writes `words` when its threads wait for it."""

    origin: Provenance
    access: Access
    part: Part
    words: Array
    marks: Marks | None
    commit: Array  # For each thread, the number of the group that the copy belongs to.

    def of(self, which: Array) -> PendingCopy:
        part = Part(self.part.region, None, self.part.group.part(which), cells := self.part.cells[which], cells)
        marks = self.marks and self.marks.of(which)
        return PendingCopy(self.origin, self.access, part, self.words[which], marks, self.commit[which])
