"""Bulk copies: `cp.async.bulk` and `cp.reduce.async.bulk`, of a stretch of bytes or of a tensor's box (TMA).

The data moves at once, which is one of the timings that a GPU may choose. The race detector takes each copy for an
agent of its own, which happens before only what follows the wait for it.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from workbench.compiler.bounds.message import Verb
from workbench.simulator.access import Access, Trait
from workbench.simulator.counts import SECTOR_BYTES
from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.faults import Fault, Unsupported
from workbench.simulator.group import Group
from workbench.simulator.instructions import atomic, mbarrier
from workbench.simulator.instructions.boxes import PIECE, Pieces, box_reader, require_aligned
from workbench.simulator.instructions.transfer import CACHE_HINTS, space_of
from workbench.simulator.machine import undefined
from workbench.simulator.machine.load_store import announce_update, load_marked, store, update_marks
from workbench.simulator.machine.locate import locate
from workbench.simulator.machine.threads import Step, Threads, nothing
from workbench.simulator.memory import addresses
from workbench.simulator.memory.definedness import Marks
from workbench.simulator.values import DTYPES, UNSIGNED, Array, bits_of, columns, spread

_RANKS = 16


def _each(threads: Threads, rows: Array) -> Threads:
    """A thread for each row, however often that repeats one."""
    return Threads(threads.batch, threads.frame, Group(threads.group.ids[rows], threads.batch.stride))


def _access(verb: Verb, space: str, size: int, traits: int) -> Access:
    dtype = UNSIGNED[min(size, 4)]
    return Access(verb, space, dtype, size // dtype.itemsize, traits)


def _stretch_reader(d: Decoder, spaces: tuple[str, str]) -> Callable[[Threads], list[Pieces]]:
    ends, size = [d.pointer(position, space) for position, space in enumerate(spaces)], d.source(2, "u32")

    def read(threads: Threads) -> list[Pieces]:
        target, source, sizes = (spread(each(threads), threads.group.size) for each in (*ends, size))
        for what, value in (("target", target), ("source", source), ("size", sizes)):
            require_aligned(threads, what, value, PIECE)
        if sizes.max() >> addresses.SHARED_SLOT_BITS:
            raise Fault(
                threads.group.ids[sizes.argmax()], f"copies {sizes.max():,} bytes, more than shared memory holds."
            )
        counts = sizes.astype(np.int64) // PIECE
        rows = np.arange(len(counts)).repeat(counts)
        offsets = PIECE * (np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows])
        target, source = (end[rows] + offsets.astype(end.dtype) for end in (target, source))
        return [Pieces(rows, target, source, PIECE)] if len(rows) else []

    return read


def _fetch(threads: Threads, pieces: Pieces, access: Access) -> tuple[Array, Marks | None]:
    if pieces.outside is None:
        values, marks = load_marked(_each(threads, pieces.rows), access, pieces.source)
        return pieces.convert(values), marks
    values = np.empty((len(pieces.rows), access.count), access.dtype)
    values.view(np.uint8)[:] = np.resize(np.frombuffer(pieces.fill, np.uint8), access.width)
    values = values if access.count > 1 else values[:, 0]
    if not len(inside := np.flatnonzero(~pieces.outside)):
        return values, None
    found, marks = load_marked(_each(threads, pieces.rows[inside]), access, pieces.source[inside])
    values[inside] = pieces.convert(found)
    return values, marks and marks.among(inside, values)


def _count(threads: Threads, pieces: Pieces, ends: Array) -> None:
    if tally := threads.batch.tally:
        inside = slice(None) if pieces.outside is None else ~pieces.outside
        rows, sectors = pieces.rows[inside], ends[inside] // SECTOR_BYTES
        fresh = (np.diff(sectors, prepend=0) != 0) | (np.diff(rows, prepend=-1) != 0)
        tally.bulk_copy(threads.line, len(np.unique(pieces.rows)), int(fresh.sum()), len(rows) * pieces.size)


def _reduce(
    threads: Threads, space: str, target: Array, values: Array, marks: Marks | None, kind: str, name: str, traits: int
) -> None:
    dtype = DTYPES[name]
    operands = np.ascontiguousarray(values).reshape(len(target), -1).view(dtype)
    access = Access("updates", space, dtype, operands.shape[1], traits | Trait.STRONG)
    undefined.use(threads, marks, undefined.OUTPUT)
    for part in locate(threads, access, target, 0):
        announce_update(threads, access, part, observes=False)
        update_marks(threads, access, part, None, lambda bits: bits)
        mine = operands if part.which is None else operands[part.which]
        atomic.apply(atomic.operation_of(kind, name), access, part, [mine], wanted=False, flush=False)


def _to_ranks(masks: Array, rows: Array, *places: Array) -> tuple[Array, list[Array]]:
    """For a multicast: which of `rows` each copy is, and its places in the block that it goes to."""
    which, ranks = np.nonzero(masks[rows, None] >> np.arange(_RANKS) & 1)
    peers = (ranks + 1 << addresses.PEER_SHIFT).astype(np.uint32)
    return which, [place[which] & (1 << addresses.PEER_SHIFT) - 1 | peers for place in places]


def _complete(threads: Threads, barriers: Array, sizes: Array, began: int) -> None:
    access = Access("updates", "shared", UNSIGNED[8], traits=Trait.STRONG | Trait.UNCOUNTED)
    mbarrier.change(threads, access, barriers, size=-sizes, began=began)


def _bulk_copy(d: Decoder, reduces: bool) -> Step:
    tensor = d.flag("tensor")
    axes = int(d.need(*(f"{count}d" for count in range(1, 6)))[0]) if tensor else 0
    into, out_of = space_of(d), space_of(d)
    if into not in ("global", "shared") or out_of not in ("global", "shared"):
        raise Unsupported
    signals = d.need("mbarrier::complete_tx::bytes", "bulk_group") != "bulk_group"
    kind = d.need(*atomic.OPERATIONS) if reduces else None
    name = d.type() if reduces and not tensor else None
    d.ignore("tile", "noftz", *CACHE_HINTS)
    read = box_reader(d, axes, loading=signals, whole=reduces) if tensor else _stretch_reader(d, (into, out_of))
    after = 2 if tensor else 3
    barrier = d.pointer(after, "shared") if signals else None
    mask = d.source(after + 1, "u16") if d.flag("multicast::cluster") else None
    reading, writing = (Trait.BULK_LOAD,) * 2 if signals else (Trait.BULK_SOURCE, Trait.BULK_TARGET)
    d.op.stores = True

    def run(threads: Threads) -> None:
        count, began = threads.group.size, threads.batch.ordering.tick()
        masks, sizes = spread(mask(threads), count) if mask else None, np.zeros(count, np.int64)
        for pieces in read(threads):
            if "global" in (into, out_of):
                _count(threads, pieces, pieces.target if into == "global" else pieces.source)
            values, marks = _fetch(threads, pieces, _access("reads", out_of, pieces.size, reading))
            rows, target = pieces.rows, pieces.target
            sizes += pieces.size * np.bincount(rows, minlength=count)
            if masks is not None:
                which, (target,) = _to_ranks(masks, rows, target)
                rows, values, marks = rows[which], values[which], marks and marks.of(which)
            if kind:
                _reduce(_each(threads, rows), into, target, values, marks, kind, name or pieces.element, writing)
            elif len(rows):
                store(_each(threads, rows), _access("writes", into, pieces.size, writing), target, 0, values, marks)
        if barrier:
            rows, barriers = np.arange(count), spread(barrier(threads), count)
            if masks is not None:
                rows, (barriers,) = _to_ranks(masks, rows, barriers)
            if len(rows):
                _complete(_each(threads, rows), barriers, sizes[rows], began)

    return run


def _wait(d: Decoder) -> Step:
    kinds, unfinished = [Trait.BULK_SOURCE, *[Trait.BULK_TARGET] * (not d.flag("read"))], d.integer(0)

    def run(threads: Threads) -> None:
        until = threads.batch.commit_groups(Trait.BULK_SOURCE).wait(threads.group, unfinished)
        for kind in kinds:
            threads.batch.ordering.complete(threads.group, kind, until)

    return run


@decodes("cp.async.bulk")
def _copy(d: Decoder) -> Step:
    if d.flag("prefetch"):
        d.modifiers.clear()
        return nothing
    if d.flag("commit_group"):
        return lambda threads: threads.batch.commit_groups(Trait.BULK_SOURCE).commit(threads.group)
    return _wait(d) if d.flag("wait_group") else _bulk_copy(d, reduces=False)


@decodes("cp.reduce.async")
def _reduction(d: Decoder) -> Step:
    d.need("bulk")
    return _bulk_copy(d, reduces=True)


@decodes("st.async")
def _store_to_peer(d: Decoder) -> Step:
    d.flag("weak")
    d.need("mbarrier::complete_tx::bytes")
    space, name, count = space_of(d), d.type(), int((d.take("v2", "v4") or "v1")[1])
    if space != "shared":
        raise Unsupported("a generic address")
    readers = d.sources(1, name)
    data, target, barrier = set(d.op.reads), d.pointer(0, space), d.pointer(2, space)
    access = Access("writes", space, UNSIGNED[DTYPES[name].itemsize], count, Trait.BULK_LOAD)

    def rows(threads: Threads) -> Array:
        values = columns([bits_of(read(threads)) for read in readers])
        return values if count > 1 else values[:, 0]

    def run(threads: Threads) -> None:
        began = threads.batch.ordering.tick()
        store(threads, access, target(threads), 0, rows(threads), undefined.stored(threads, data, rows))
        _complete(threads, barrier(threads), np.array([access.width]), began)

    return run
