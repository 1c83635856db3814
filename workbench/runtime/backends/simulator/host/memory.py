"""The memory that host code allocates, and the copies between it and the host's own."""

from __future__ import annotations

import bisect
import collections
import mmap
import operator
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from workbench.runtime.backends.simulator.host.mistakes import Lacking, Refused, Status, Stop
from workbench.runtime.backends.simulator.host.process import Frames, Process, Unmapped
from workbench.runtime.interop import Bytes
from workbench.simulator.device import Device
from workbench.simulator.memory import addresses
from workbench.simulator.memory.regions import Region

TOTAL_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4

# Memory that the host can touch has one address on both sides, so it takes the slots below where Linux loads a
# program. Device memory takes those that no process can map: to touch it faults.
_MAPPED_SLOTS = range(84, addresses.FIRST_BUFFER_SLOT, -1)
# Past those, allocations are packed into arenas, each twice the last, where a kernel's overrun is not caught.
_ARENAS, _FIRST_ARENA_BYTES, _PACKED_ALIGNMENT = 10, 16 << 20, 256
_DEVICE_SLOTS = range(256, addresses.FIRST_VARIABLE_SLOT)
_DIRECTIONS = ("HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default")

Kind = Literal["device", "managed", "pinned", "argument", "variable"]
Hold = Callable[[int, str], None]
_FREED_BY = {"device": "cudaFree", "managed": "cudaFree", "pinned": "cudaFreeHost"}
_address = operator.attrgetter("address")


@dataclass
class Allocation:
    """`frames` are where it was made, and `freed` where it was freed. If `mapped`, the host can touch it."""

    kind: Kind
    address: int
    size: int
    region: Region | None
    frames: Frames = ()
    name: str = ""
    mapped: bool = False
    freed: Frames | None = None


class SharedMemory:
    """A file whose pages both processes map."""

    def __init__(self) -> None:
        self.descriptor = os.memfd_create("workbench-host")
        self._end = 0

    def take(self, size: int) -> tuple[Bytes, int]:
        """Zeros, and their offset in the file."""
        offset, length = self._end, addresses.round_up(max(size, 1), mmap.PAGESIZE)
        self._end += length
        os.ftruncate(self.descriptor, self._end)
        return np.frombuffer(mmap.mmap(self.descriptor, length, offset=offset), np.uint8, size), offset

    def release(self, offset: int, size: int) -> None:
        with mmap.mmap(self.descriptor, addresses.round_up(max(size, 1), mmap.PAGESIZE), offset=offset) as pages:
            pages.madvise(mmap.MADV_REMOVE)

    def close(self) -> None:
        os.close(self.descriptor)


class Memory:
    """A freed slot is the last to be used again, so that a stale pointer is known for one."""

    def __init__(self, device: Device, process: Process, shared: SharedMemory, checked: bool) -> None:
        self._device, self._process, self._shared, self._checked = device, process, shared, checked
        self._allocations: dict[int, Allocation] = {}
        self._offsets: dict[int, int] = {}
        self._slots = {False: collections.deque(_DEVICE_SLOTS), True: collections.deque(_MAPPED_SLOTS)}
        self._packed: list[Allocation] = []  # In the order of their addresses.
        self._arenas: list[Region] = []
        self._arena_end = 0
        self._pending: dict[int, str] = {}  # By address, what is closed to the host until it waits, and who writes it.
        self.registered: list[range] = []
        self.used = 0
        process.before_access = lambda address: self.settle() if self.pending(address) else None

    def at(self, address: int) -> Allocation | None:
        """The allocation, live or freed, that a pointer was derived from."""
        if any(address >> addresses.SLOT_BITS == each.base >> addresses.SLOT_BITS for each in self._arenas):
            return self._packed[max(bisect.bisect_right(self._packed, address, key=_address) - 1, 0)]
        return self._allocations.get(address >> addresses.SLOT_BITS)

    @property
    def packs(self) -> bool:
        return bool(self._arenas)

    def hold(self, address: int, writer: str) -> None:
        """Closes memory that the host can touch until the host has waited for its `writer`."""
        found = self.at(address)
        if found and found.address in self._offsets and found.address not in self._pending:
            self._pending[found.address] = writer
            self._process.protect(found.address, found.size, closed=True)

    def pending(self, address: int) -> str | None:
        """What may still be writing there, on a GPU."""
        return self._pending.get(found.address) if self._pending and (found := self.at(address)) else None

    def settle(self) -> None:
        while self._pending:
            address, _ = self._pending.popitem()
            self._process.protect(address, self._allocations[address >> addresses.SLOT_BITS].size, closed=False)

    def adopt(self, kind: Kind, region: Region, name: str, offset: int | None = None) -> Allocation:
        """Memory that exists already. With an `offset`, it is in the shared file, and the host gets it too."""
        allocation = Allocation(kind, region.base, region.size, region, name=name, mapped=offset is not None)
        if (slot := region.base >> addresses.SLOT_BITS) in self._slots[True]:
            self._slots[True].remove(slot)
        if offset is not None and not self._process.map(region.base, max(region.size, 1), offset):
            raise Lacking("room for so many arrays that the host can read")
        self._allocations[slot] = allocation
        return allocation

    def allocate(self, kind: Kind, size: int, frames: Frames) -> int:
        if not size:
            return 0
        if self.used + size > TOTAL_BYTES:
            room = f"the simulator has {TOTAL_BYTES - self.used:,} left of its {TOTAL_BYTES:,}"
            raise Refused(f"asks for {size:,} bytes, and {room}.", Status.OUT_OF_MEMORY, seen=True)
        if kind != "device" and len(self._slots[True]) + len(self._arenas) <= _ARENAS:
            allocation = self._pack(kind, size)
        else:
            region, offset = self._attach(size, mapped=kind != "device")
            allocation = self.adopt(kind, region, "", offset)
            if offset is not None:
                self._offsets[region.base] = offset
        allocation.frames = frames
        self.used += size
        return allocation.address

    def _attach(self, size: int, mapped: bool) -> tuple[Region, int | None]:
        slots = self._slots[mapped]
        while slots and addresses.slot_base(slots[0]) in self._device:
            slots.popleft()
        if not slots:
            raise Lacking("room for so many allocations at once")
        data, offset = self._shared.take(size) if mapped else (np.zeros(size, np.uint8), None)
        region = self._device.region(
            self._device.attach(data, defined=mapped or not self._checked, slot=slots.popleft())
        )
        region.name = "an allocation"
        return region, offset

    def _pack(self, kind: Kind, size: int) -> Allocation:
        if not self._arenas or self._arena_end + size > self._arenas[-1].size:
            arena, offset = self._attach(max(size, _FIRST_ARENA_BYTES << len(self._arenas)), mapped=True)
            self.adopt(kind, arena, "", offset)
            self._arenas.append(arena)
            self._arena_end = 0
        allocation = Allocation(kind, self._arenas[-1].base + self._arena_end, size, self._arenas[-1], mapped=True)
        self._arena_end += addresses.round_up(size + 1, _PACKED_ALIGNMENT)
        bisect.insort(self._packed, allocation, key=_address)
        return allocation

    def reset(self, frames: Frames) -> None:
        """A `__managed__` variable was allocated by no call, and stays."""
        for each in [*self._allocations.values(), *self._packed]:
            if each.frames and each.freed is None:
                self.free(each.address, _FREED_BY[each.kind], frames)

    def free(self, address: int, call: str, frames: Frames) -> None:
        if not address:
            return
        if (found := self.at(address)) is None:
            raise Refused("is given a host pointer. What malloc or new gave goes back by free or delete.")
        if found.freed is not None:
            raise Refused(f"is a double free: it is given {self.describe(found)}.")
        if address != found.address or _FREED_BY.get(found.kind) != call:
            inside = "a pointer into the middle of " * (address != found.address)
            owner = f" Free it with {_FREED_BY[found.kind]}." if found.kind in _FREED_BY and not inside else ""
            raise Refused(f"is given {inside}{self.describe(found)}.{owner}")
        region, found.region, found.freed = found.region, None, frames
        self.used -= found.size
        if region in self._arenas:
            return
        self._device.detach(address)
        self._pending.pop(address, None)
        if found.mapped:
            self._process.unmap(address, found.size)
            self._shared.release(self._offsets.pop(address), found.size)
        self._slots[found.mapped].append(address >> addresses.SLOT_BITS)

    def describe(self, allocation: Allocation) -> str:
        if allocation.kind == "argument":
            return f"the argument {allocation.name}, which is device memory"
        if allocation.kind == "variable":
            return f"the variable {allocation.name}"
        made, freed = self._process.line(allocation.frames), self._process.line(allocation.freed or ())
        text = f"{allocation.kind} memory" + f" allocated on line {made}" * bool(made)
        return text if allocation.freed is None else f"{text}, which was freed" + f" on line {freed}" * bool(freed)

    def check_direction(self, target: int, source: int, direction: int) -> None:
        """CUDA refuses only host memory on a side that the direction calls the device's."""
        if not 0 <= direction < len(_DIRECTIONS):
            raise Refused(f"has the direction {direction}, which is no cudaMemcpyKind.", Status.INVALID_DIRECTION)
        if not target or not source:
            raise Refused(f"has a null pointer for its {'source' if target else 'destination'}.")
        actual = bool(self.at(target)) + 2 * bool(self.at(source))
        if direction == 4 or not direction & ~actual:
            return
        to, origin = (found and found.kind != "pinned" for found in map(self.at, (target, source)))
        ends = f"from {'device' if origin else 'host'} memory to {'device' if to else 'host'} memory"
        fix = "Allocate the device's side with cudaMalloc"
        if to or origin:
            fix = f"Use cudaMemcpy{_DIRECTIONS[bool(to) + 2 * bool(origin)]}, or swap the pointers"
        raise Refused(
            f"goes in the wrong direction: it says cudaMemcpy{_DIRECTIONS[direction]}, and its pointers go {ends}. "
            f"{fix}; the destination comes first."
        )

    def span(self, address: int, size: int, verb: str) -> tuple[Region, int] | None:
        """The region and the offset of device memory; None for the host's own. Raises unless `size` bytes fit."""
        if (found := self.at(address)) is None:
            what, place = self._process.holder_of(address) or ("", range(address, address + size))
            if address + size > place.stop:
                hint = " Is sizeof missing where it was allocated?" * what.endswith("allocation")
                raise Stop(f"{verb} {_overrun(size, address - place.start, what, len(place))}{hint}")
            return None
        if found.region is None:
            raise Refused(f"{verb} {self.describe(found)}.")
        if not 0 <= (offset := address - found.address) <= found.size - size:
            raise Refused(f"{verb} {_overrun(size, offset, self.describe(found), found.size)}")
        return found.region, address - found.region.base

    def copy(self, target: int, source: int, size: int) -> None:
        """What is undefined stays so, from one allocation to another."""
        to, origin = self.span(target, size, "writes"), self.span(source, size, "reads")
        try:
            data = origin[0].data[origin[1] : origin[1] + size] if origin else self._process.read(source, size)
            if to is None:
                return self._process.write(target, data)
        except Unmapped as error:
            raise Stop(f"copies {size:,} bytes, and the host has no such memory at {error.args[0]:#x}.") from None
        known = origin[0].definedness.bits(origin[1], origin[1] + size) if origin and origin[0].definedness else None
        self._store(*to, size, data, known)

    def fill(self, address: int, value: int, size: int) -> None:
        if (to := self.span(address, size, "writes")) is None:
            raise Refused("is given a host pointer. Use memset for host memory.")
        self._store(*to, size, value & 0xFF, None)

    def _store(self, region: Region, offset: int, size: int, data: Bytes | int, known: Bytes | None) -> None:
        region.data[offset : offset + size] = data
        if region.definedness:
            region.definedness.assign(offset, offset + size, known)


def _overrun(size: int, offset: int, what: str, room: int) -> str:
    start = f" from byte {offset:,}" * bool(offset)
    return f"{size:,} bytes{start}, past the end of {what} ({room:,} bytes)."
