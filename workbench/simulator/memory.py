"""Loads and stores: finds the region of each address, checks the access, and counts it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from workbench.simulator import addresses
from workbench.simulator.faults import Fault, OutOfBounds
from workbench.simulator.regions import Region, SharedRegion, Stack
from workbench.simulator.threads import Group, Threads
from workbench.simulator.values import Array, DType, select, spread, uniform

if TYPE_CHECKING:
    from workbench.simulator.batch import Run

_ADMITS = {"global": ("global",), "const": ("const",), "local": ("local",), "param": ("param", "local")}


@dataclass(frozen=True)
class Access:
    """`count` elements at once. `space` is None for a generic address.

    A `strong` access (volatile, atomic, or with an ordering) is one that other threads may meet without a barrier.
    """

    verb: str
    space: str | None
    dtype: DType
    count: int = 1
    strong: bool = False

    @property
    def width(self) -> int:
        return self.dtype.itemsize * self.count


class Part(NamedTuple):
    """The threads of an access that fall in one region: `which` of the group, or None for all."""

    region: Region
    which: Array | None
    group: Group
    cells: Array  # Indices, in units of the access's width.


class Memory:
    def __init__(self, run: Run, blocks: int, threads: int) -> None:
        self._run = run
        self._blocks = blocks
        self.stack = Stack(threads)
        self.shared: dict[int, SharedRegion] = {}

    def _region(self, address: int) -> Region | None:
        slot, run = address >> addresses.SLOT_BITS, self._run
        if slot == addresses.LOCAL_SLOT:
            return self.stack
        if slot != addresses.SHARED_SLOT:
            return run.regions(slot)
        slot = address - addresses.SHARED >> addresses.SHARED_SLOT_BITS
        if slot not in self.shared:
            if slot == addresses.DYNAMIC_SHARED_SLOT:
                name, size = "the dynamic shared memory", run.launch.dynamic_shared
            elif variable := run.image.shared.get(slot):
                name, size = f"the shared array {plain_name(variable.name)}", variable.size
            else:
                return None
            self.shared[slot] = SharedRegion(name, slot, size, self._blocks)
        return self.shared[slot]

    def locate(self, threads: Threads, access: Access, base: Array, offset: int) -> list[Part]:
        """Raises for the first thread whose address is out of bounds or misaligned."""
        width, parts = access.width, []
        origin = addresses.SHARED if access.space == "shared" else 0
        group, which = threads.group, None
        self.stack.size = threads.frame.top
        while True:
            address = origin + (int(base[0]) + offset) % (1 << 8 * base.itemsize)
            region = self._region(address)
            if region is None or not 0 <= address - region.base <= region.size - width:
                raise self._stray(group.ids[0], access, address, region)
            self._admit(group, access, region)
            offsets = base + uniform(origin + offset - region.base, base.dtype)
            if int(offsets.max()) <= region.size - width:
                return [*parts, self._part(threads, access, region, which, group, offsets)]
            inside = offsets <= region.size - width
            rows = np.arange(group.size) if which is None else which
            parts.append(self._part(threads, access, region, rows[inside], group.part(inside), offsets[inside]))
            group, which, base = group.part(~inside), rows[~inside], base[~inside]

    @staticmethod
    def _admit(group: Group, access: Access, region: Region) -> None:
        if access.space in _ADMITS and region.space not in _ADMITS[access.space]:
            raise Fault(group.ids[0], f"{access.verb} {region.name} as if it were {access.space} memory.")
        if access.verb != "reads" and region.space in ("const", "param"):
            raise Fault(group.ids[0], f"{access.verb} {region.name}, which is read-only.")

    @staticmethod
    def _part(
        threads: Threads, access: Access, region: Region, which: Array | None, group: Group, offsets: Array
    ) -> Part:
        width = access.width
        if width > 1 and np.bitwise_or.reduce(offsets) & width - 1:
            first = np.flatnonzero(offsets & width - 1)[0]
            name = _name_of(threads, region)
            raise Fault(
                group.ids[first],
                f"misaligned address: {access.verb} {width} bytes at byte {offsets[first]} of {name}, "
                f"which is not a multiple of {width}.",
            )
        offsets = offsets.view(np.int64) if offsets.itemsize == 8 else offsets.astype(np.int64)
        if tally := threads.batch.tally:
            tally.access(threads.line, region.space, group, offsets, width)
        return Part(region, which, group, region.positions(group, offsets) >> width.bit_length() - 1)

    def _stray(self, thread: int, access: Access, address: int, region: Region | None) -> OutOfBounds:
        verb, width = access.verb, access.width
        if region is None:
            kind = "a null pointer" if address < 1 << 20 else "which is in no array"
            shown = address - addresses.SHARED if access.space == "shared" else address
            return OutOfBounds(thread, f"{verb} {width} bytes at address {shown:#x}, {kind}.")
        given = [
            a for a in self._run.launch.arguments if a.address >> addresses.SLOT_BITS == address >> addresses.SLOT_BITS
        ]
        if not given:
            hint = " Pass more with shared=." if region.name == "the dynamic shared memory" else ""
            return OutOfBounds(
                thread,
                f"{verb} {width} bytes at byte {address - region.base} of {region.name}, "
                f"which has {region.size} bytes.{hint}",
            )
        if address < region.base:
            argument = min(given, key=lambda a: a.address)
        else:
            argument = max(given, key=lambda a: a.address + a.extent * a.itemsize)
            address = max(address, region.base + region.size)  # A wide access may start inside.
        index = (address - argument.address) // argument.itemsize
        what = f"{verb} {argument.name}[{index}], out of bounds: {argument.name} has {argument.extent} elements."
        return OutOfBounds(thread, what, argument.name, index, argument.extent)

    def load(self, threads: Threads, access: Access, base: Array, offset: int = 0, used: Sequence[bool] = ()) -> Array:
        """An element a thread, or a row for a vector. `used` says which of a vector's elements matter."""
        parts = self.locate(threads, access, base, offset)
        loaded = []
        for region, _, group, cells in parts:
            if region.shadow:
                region.shadow.read(threads, access, group, cells, used)
            loaded.append(region.cells(access.dtype, access.count).take(cells, axis=0))
        if len(parts) == 1:
            return loaded[0]
        merged = np.empty((threads.group.size, *loaded[0].shape[1:]), access.dtype)
        for part, values in zip(parts, loaded, strict=True):
            merged[part.which] = values
        return merged

    def store(self, threads: Threads, access: Access, base: Array, offset: int, values: Array) -> None:
        for part in self.locate(threads, access, base, offset):
            put(threads, access, part, select(values, part.which))


def put(threads: Threads, access: Access, part: Part, values: Array) -> None:
    region, _, group, cells = part
    memory = region.cells(access.dtype, access.count)
    if region.shadow:
        before = memory.take(cells, axis=0)
        memory[cells] = values
        region.shadow.write(threads, access, group, cells, before, values, memory.take(cells, axis=0))
    else:
        memory[spread(cells, max(len(cells), len(values)))] = values


def _name_of(threads: Threads, region: Region) -> str:
    starting_here = (a.name for a in threads.batch.launch.arguments if a.address == region.base)
    return next(starting_here, region.name)


def plain_name(symbol: str) -> str:
    """`tile` for `_ZZ9transposePfE4tile`: the last name that a mangled symbol spells out."""
    stem = symbol.rstrip("0123456789").removesuffix("_") if symbol.startswith("_ZZ") else symbol
    for text in (symbol, stem) if symbol.startswith("_Z") else ():
        text = text.removesuffix("E") if symbol.startswith("_ZN") else text
        for length in range(1, len(text)):
            if text[:-length].endswith(str(length)) and not text[-length].isdigit():
                return text[-length:]
    return symbol
