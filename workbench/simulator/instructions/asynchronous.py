"""`cp.async`. A copy completes when its thread waits for it and no sooner, so that a missing wait shows."""

from __future__ import annotations

import numpy as np

from workbench import ptx
from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.decoding.symbol_table import Register
from workbench.simulator.faults import Unsupported
from workbench.simulator.instructions.mbarrier import Mbarrier
from workbench.simulator.instructions.transfer import CACHE_HINTS, space_of
from workbench.simulator.machine.load_store import load, locate, put
from workbench.simulator.machine.threads import Reader, Step, Threads
from workbench.simulator.memory.access import Access
from workbench.simulator.memory.regions import PendingCopy
from workbench.simulator.values import UNSIGNED, Array, select, spread

_MOST_PENDING = 256


def _complete(threads: Threads, copy: PendingCopy) -> None:
    waiting, threads.batch.op = threads.batch.op, copy.origin
    put(threads, copy.access, copy.part, copy.words if copy.access.count > 1 else copy.words[:, 0])
    threads.batch.op = waiting


def _wait(threads: Threads, unfinished: int) -> None:
    """Completes all of these threads' committed groups but the latest few; with -1, the uncommitted one too."""
    batch = threads.batch
    limit = np.zeros_like(batch.commits)
    limit[threads.group.ids] = batch.commits[threads.group.ids] - unfinished
    copies, batch.pending_copies = batch.pending_copies, []
    for copy in copies:
        due = copy.commit < limit[copy.part.group.ids]
        if due.any():
            _complete(threads, copy if due.all() else copy.of(due))
        if not due.all():
            batch.pending_copies.append(copy.of(~due) if due.any() else copy)


def _commit(threads: Threads) -> None:
    threads.batch.commits[threads.group.ids] += 1


def _wait_all(threads: Threads) -> None:
    _commit(threads)
    _wait(threads, 0)


def _arrive_when_done(d: Decoder) -> Step:
    """The copies finish at once, so unless `.noinc` made room for an arrival, the barrier is left as it was."""
    d.need("arrive")
    d.need("b64")
    counted, barrier = d.flag("noinc"), Mbarrier(d, 0)

    def run(threads: Threads) -> None:
        _wait(threads, -1)
        barrier.arrive(threads, np.array([counted], np.uint64))

    return run


def _source_size(d: Decoder, size: int, hinted: bool) -> Reader:
    if len(d.operands) - hinted < 4:
        return d.source(ptx.Integer(size), "u32")
    found = d.symbols.find(d.name(3)) if isinstance(d.operands[3], ptx.Name) else None
    if isinstance(found, Register) and found.dtype == bool:
        ignore = d.source(3, "pred")
        return lambda threads: np.where(ignore(threads), 0, size)
    return d.source(3, "u32")


def _fetch(threads: Threads, access: Access, base: Array, offset: int, sizes: Array) -> Array:
    """The first `sizes` bytes of each source, and zeros after them."""
    count = threads.group.size
    sizes, words = spread(sizes, count), np.zeros((count, access.count), np.uint32)
    if len(rows := np.flatnonzero(sizes >= access.width)):
        part = threads if len(rows) == count else threads.part(rows, set())
        words[rows] = load(part, access, select(base, rows), offset).reshape(-1, access.count)
    byte = Access("reads", "global", UNSIGNED[1])
    for place in range(int(sizes[sizes < access.width].max(initial=0))):
        rows = np.flatnonzero((sizes > place) & (sizes < access.width))
        loaded = load(threads.part(rows, set()), byte, select(base, rows), offset + place)
        words.view(np.uint8)[rows, place] = loaded
    return words


@decodes("cp")
def _copy(d: Decoder) -> Step:
    d.need("async")
    if d.flag("mbarrier"):
        return _arrive_when_done(d)
    if d.flag("commit_group"):
        return _commit
    if d.flag("wait_all"):
        return _wait_all
    if d.flag("wait_group"):
        unfinished = d.integer(0)
        return lambda threads: _wait(threads, unfinished)
    d.need("ca", "cg")
    if (space_of(d), space_of(d)) != ("shared", "global"):
        raise Unsupported
    size = d.integer(2)
    sizes = _source_size(d, size, d.flag("L2::cache_hint"))
    d.ignore(*CACHE_HINTS)
    reading = Access("reads", "global", UNSIGNED[4], size // 4)
    writing = Access("writes", "shared", UNSIGNED[4], size // 4)
    (target, target_offset), (source, source_offset) = d.address(0, "shared"), d.address(1, "global")

    def run(threads: Threads) -> None:
        batch = threads.batch
        words = _fetch(threads, reading, source(threads), source_offset, sizes(threads))
        for part in locate(threads, writing, target(threads), target_offset):
            if part.region.shadow:
                part.region.shadow.reserve(threads.request(writing, part.group, part.cells))
            mine = words if part.which is None else words[part.which]
            batch.pending_copies.append(PendingCopy(batch.op, writing, part, mine, batch.commits[part.group.ids]))
        if len(batch.pending_copies) > _MOST_PENDING:
            _complete(threads, batch.pending_copies.pop(0))

    return run
