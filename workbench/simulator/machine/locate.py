"""Finds the region of each address, holds the access to its bounds and alignment, and counts it."""

from __future__ import annotations

import math

import numpy as np

from workbench.compiler.bounds.message import KINDS, Target
from workbench.compiler.symbols import array_name
from workbench.simulator.access import Access, Trait, index_of
from workbench.simulator.faults import Fault, Hazard, OutOfBounds
from workbench.simulator.group import Group
from workbench.simulator.machine.batch import Batch
from workbench.simulator.machine.threads import Threads
from workbench.simulator.memory import addresses
from workbench.simulator.memory.regions import Part, Region, SharedRegion
from workbench.simulator.races.channels import Channels
from workbench.simulator.races.shadow import Shadow
from workbench.simulator.values import Array

_REACHABLE_SPACES = {
    "global": ("global", "const", "param"),
    "const": ("const",),
    "local": ("local",),
    "param": ("param", "local"),
}


def _region(batch: Batch, address: int) -> Region | None:
    slot, run = address >> addresses.SLOT_BITS, batch.run
    if slot == addresses.LOCAL_SLOT:
        return batch.stack
    if slot != addresses.SHARED_SLOT:
        return run.region(slot)
    offset, cluster = address - addresses.SHARED, math.prod(run.launch.cluster or (1,))
    peer, offset = divmod(offset, 1 << addresses.PEER_SHIFT) if run.launch.cluster else (0, offset)
    slot = run.image.shared_slot(run.launch.symbol, offset)
    region = _shared_region(batch, slot) if 0 <= peer <= cluster else None
    return region.in_peer(peer - 1, cluster) if region and peer else region


def _shared_region(batch: Batch, slot: int) -> SharedRegion | None:
    if slot not in batch.shared:
        image, reserved = batch.run.image, slot == addresses.RESERVED_SHARED_SLOT
        if reserved:
            name, size = "reserved", addresses.RESERVED_SHARED_BYTES
        elif slot == addresses.DYNAMIC_SHARED_SLOT:
            name, size = array_name(image.dynamic_shared_name(batch.launch.symbol)), batch.launch.dynamic_shared
        elif slot in image.shared:
            name, size = _shared_name(image.shared[slot].name), image.shared[slot].size
        else:
            return None
        base = addresses.SHARED + image.shared_bases.get(slot, addresses.shared_base(slot))
        region = batch.shared[slot] = SharedRegion(name, base, size, batch.blocks)
        if batch.checks.enabled:
            region.channels = Channels(len(region.data), True, batch.ordering)
        if batch.checks.enabled and size and not (reserved or batch.launch.managed):
            stride = region.stride

            def describe(offset: int) -> str:
                return f"byte {offset % stride} of {name}"

            region.shadow = Shadow(len(region.data), batch.ordering, describe, shared=True, read_only=False)
            region.track_definedness()
    return batch.shared[slot]


def locate(threads: Threads, access: Access, base: Array, offset: int) -> list[Part]:
    """Raises for the first thread whose address is out of bounds or misaligned."""
    batch, width = threads.batch, access.width
    parts: list[Part] = []
    origin = addresses.SHARED if access.space == "shared" else 0
    group, which = threads.group, None
    batch.stack.size = threads.frame.top
    while True:
        address = origin + (int(base[0]) + offset) % (1 << 8 * base.itemsize)
        region = _region(batch, address)
        if region is None or not 0 <= address - region.base <= region.size - width:
            raise _out_of_bounds(batch, group.ids[0], access, address, region)
        _check_space(group, access, region)
        offsets = base + base.dtype.type((origin + offset - region.base) % (1 << 8 * base.itemsize))
        if len(offsets) == 1 or int(np.maximum.reduce(offsets)) <= region.size - width:
            return [*parts, _part(threads, access, region, which, group, offsets)]
        inside = offsets <= region.size - width
        rows = np.arange(group.size) if which is None else which
        parts.append(_part(threads, access, region, rows[inside], group.part(inside), offsets[inside]))
        group, which, base = group.part(~inside), rows[~inside], base[~inside]


def _check_space(group: Group, access: Access, region: Region) -> None:
    if access.space in _REACHABLE_SPACES and region.space not in _REACHABLE_SPACES[access.space]:
        raise Fault(group.ids[0], f"{access.verb} {region.name} as if it were {access.space} memory.")
    if access.verb != "reads" and region.space in ("const", "param"):
        raise Fault(group.ids[0], f"{access.verb} {region.name}, which is read-only.")
    if access.verb == "updates" and region.space == "local":
        raise Fault(group.ids[0], "uses an atomic on a local variable. Atomics need global or shared memory.")


def _part(threads: Threads, access: Access, region: Region, which: Array | None, group: Group, offsets: Array) -> Part:
    width = access.width
    if width > 1 and int(offsets[0] if len(offsets) == 1 else np.bitwise_or.reduce(offsets)) % width:
        first = np.flatnonzero(offsets & width - 1)[0]
        name = next((a.name for a in threads.batch.launch.arguments if a.address == region.base), region.name)
        raise Fault(
            group.ids[first],
            f"misaligned address: {access.verb} {width} bytes at byte {offsets[first]} of {name}, "
            f"which is not a multiple of {width}.",
        )
    offsets = offsets.view(np.int64) if offsets.itemsize == 8 else offsets.astype(np.int64)
    batch = threads.batch
    if batch.tally and not access.traits & (Trait.ASYNC_PROXY | Trait.UNCOUNTED):
        batch.tally.access(batch.op, threads.line, access, region, group, offsets)
    if region.is_heap and not (held := batch.run.heap.holds(offsets)).all():
        what = f"{access.verb} heap memory that has been freed, or that lies past what malloc gave."
        batch.checks.report(Hazard(group.ids[held.argmin()], what, "freed", fatal=False))
    cells = region.positions(group, offsets) >> width.bit_length() - 1
    return Part(region, which, group, cells, index_of(cells))


def _out_of_bounds(batch: Batch, thread: int, access: Access, address: int, region: Region | None) -> OutOfBounds:
    if region is None or region.name == "reserved":
        return OutOfBounds(thread, access.verb, None, address - addresses.SHARED * (access.space == "shared"))
    if given := batch.run.arguments_in(region):
        below = address < region.base
        nearest = min(given, key=lambda a: a.address if below else -a.address - a.size)
        target = Target("argument", nearest.name, nearest.size, nearest.itemsize)
        return OutOfBounds(thread, access.verb, target, address - nearest.address)
    itemsize = 1 if region.space == "local" or region.size % access.dtype.itemsize else access.dtype.itemsize
    target = Target(KINDS.get(region.space, "variable"), region.name, region.size, itemsize)
    return OutOfBounds(thread, access.verb, target, address - region.base)


def _shared_name(symbol: str) -> str:
    """The optimiser splits an array whose indices are all constant into variables of their own."""
    whole, split, part = symbol.partition("_$_")
    return f"part {part} of {array_name(whole)}" if split else array_name(symbol)
