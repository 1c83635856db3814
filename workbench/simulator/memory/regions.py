"""The regions of memory that an address can fall in."""

from __future__ import annotations

import copy
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.simulator.group import Group
from workbench.simulator.memory import addresses
from workbench.simulator.memory.access import Access, Provenance
from workbench.simulator.memory.hazards import Ordering, PeerShadow, Shadow
from workbench.simulator.values import Array, DType

HEAP_BYTES = 8 << 20  # The driver's default.
_HEAP_ALIGNMENT = 16
_WIDEST = 32


class Region:
    """Memory that all threads see alike: an argument's buffer, a variable, or the kernel's parameters."""

    shadow: Shadow | PeerShadow | None = None

    def __init__(self, space: str, name: str, base: int, data: Array) -> None:
        self.space = space
        self.name = name
        self.base = base
        self.size = len(data)
        self.data = data
        self._views: dict[tuple[DType, int], Array] = {}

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
    """One shared variable, in each block of a batch. With no `ordering`, it is not checked for races."""

    def __init__(self, name: str, slot: int, size: int, blocks: int, ordering: Ordering | None) -> None:
        self._stride = addresses.round_up(size, _WIDEST)
        base = addresses.SHARED + addresses.shared_base(slot)
        super().__init__("shared", name, base, np.zeros(blocks * self._stride, np.uint8))
        self.size = size
        self.shadow = Shadow(name, size, self._stride, blocks, ordering) if ordering else None
        self._peer: tuple[int, int] | None = None

    def positions(self, group: Group, offsets: Array) -> Array:
        if self._peer is None:
            return np.asarray(group.block_starts(self._stride) + offsets)
        rank, cluster = self._peer
        return np.asarray((group.blocks - group.blocks % cluster + rank) * self._stride + offsets)

    def in_peer(self, rank: int, cluster: int) -> SharedRegion:
        """The same variable in the block of that rank, in clusters of that many."""
        peer = copy.copy(self)
        peer.base += rank + 1 << addresses.PEER_SHIFT
        peer.shadow = PeerShadow(self.shadow) if isinstance(self.shadow, Shadow) else None
        peer._peer = rank, cluster
        return peer


class Stack(Region):
    """Every thread's local memory, interleaved in 16-byte pieces so that it can grow at the end."""

    def __init__(self, threads: int) -> None:
        super().__init__("local", "its local memory", addresses.LOCAL, np.zeros(0, np.uint8))
        self._threads = threads

    def reserve(self, size: int) -> None:
        if (missing := size * self._threads - len(self.data)) > 0:
            self.data = np.concatenate([self.data, np.zeros(max(missing, len(self.data) // 2), np.uint8)])
            self._views.clear()

    def positions(self, group: Group, offsets: Array) -> Array:
        return np.asarray((group.ids << 4) + ((offsets & -16) * self._threads + (offsets & 15)))


class Heap:
    """What `malloc` and `new` draw on. A freed piece is reused for the next request of its size."""

    def __init__(self) -> None:
        self.region = Region("global", "heap", addresses.HEAP, np.zeros(HEAP_BYTES, np.uint8))
        self._end = 0
        self._sizes: dict[int, int] = {}
        self._spare: defaultdict[int, list[int]] = defaultdict(list)

    def allocate(self, size: int) -> int:
        size = addresses.round_up(max(size, 1), _HEAP_ALIGNMENT)
        if self._spare.get(size):
            address = self._spare[size].pop()
        elif self._end + size <= HEAP_BYTES:
            address, self._end = addresses.HEAP + self._end, self._end + size
        else:
            return 0
        self._sizes[address] = size
        return address

    def free(self, address: int) -> bool:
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
    cells: Array  # Indices, in units of the access's width.


@dataclass(frozen=True)
class PendingCopy:
    """A `cp.async` that has read its source, and writes `words` when its threads wait for it."""

    origin: Provenance
    access: Access
    part: Part
    words: Array
    commit: Array  # For each thread, the number of the group that the copy belongs to.

    def of(self, which: Array) -> PendingCopy:
        part = Part(self.part.region, None, self.part.group.part(which), self.part.cells[which])
        return PendingCopy(self.origin, self.access, part, self.words[which], self.commit[which])
