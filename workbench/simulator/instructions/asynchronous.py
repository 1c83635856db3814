"""`cp.async`. A copy completes when its thread waits for it and no sooner, so that a missing wait shows."""

from __future__ import annotations

import numpy as np

from workbench import ptx
from workbench.simulator.access import Access, Trait
from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.decoding.symbol_table import Register
from workbench.simulator.faults import Unsupported
from workbench.simulator.instructions.mbarrier import Mbarrier
from workbench.simulator.instructions.transfer import CACHE_HINTS, space_of
from workbench.simulator.machine.load_store import load_marked, put, request_of
from workbench.simulator.machine.locate import locate
from workbench.simulator.machine.threads import Reader, Step, Threads
from workbench.simulator.memory.definedness import Marks
from workbench.simulator.memory.regions import PendingCopy
from workbench.simulator.values import UNSIGNED, Array, select, spread

_MOST_PENDING = 256


def _complete(threads: Threads, copy: PendingCopy) -> None:
    waiting, threads.batch.op = threads.batch.op, copy.origin
    words, marks = copy.words, copy.marks
    if copy.access.count == 1:
        words, marks = words[:, 0], marks and Marks(marks.bits[:, 0], marks.origins)
    put(threads, copy.access, copy.part, words, marks)
    threads.batch.op = waiting


def _wait(threads: Threads, unfinished: int) -> None:
    """Completes all of these threads' committed groups but the latest few; with -1, the uncommitted one too."""
    batch, groups = threads.batch, threads.batch.commit_groups(Trait.COPY)
    limit = np.zeros_like(groups.committed)
    limit[threads.group.ids] = groups.committed[threads.group.ids] - unfinished
    if any(region.shadow and region.shadow.lent for region in batch.run.used.values()):
        until = (
            np.full(threads.group.size, batch.ordering.tick())
            if unfinished < 0
            else groups.wait(threads.group, unfinished)
        )
        batch.ordering.complete(threads.group, Trait.COPY, until)
    copies, batch.pending_copies = batch.pending_copies, []
    for copy in copies:
        due = copy.commit < limit[copy.part.group.ids]
        if due.any():
            _complete(threads, copy if due.all() else copy.of(due))
        if not due.all():
            batch.pending_copies.append(copy.of(~due) if due.any() else copy)


def _commit(threads: Threads) -> None:
    threads.batch.commit_groups(Trait.COPY).commit(threads.group)


def _wait_all(threads: Threads) -> None:
    _commit(threads)
    _wait(threads, 0)


def _arrive_when_done(d: Decoder) -> Step:
    """The copies finish at once, so unless `.noinc` made room for an arrival, the barrier is left as it was."""
    d.need("arrive")
    d.need("b64")
    counted, barrier = d.flag("noinc"), Mbarrier(d, 0, space_of(d), Trait.RELEASES)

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


def _fetch(threads: Threads, access: Access, base: Array, offset: int, sizes: Array) -> tuple[Array, Marks | None]:
    """The first `sizes` bytes of each source, and zeros after them."""
    count, marks = threads.group.size, None
    sizes, words = spread(sizes, count), np.zeros((count, access.count), np.uint32)
    if len(rows := np.flatnonzero(sizes >= access.width)):
        part = threads if len(rows) == count else threads.part(rows, ())
        values, found = load_marked(part, access, select(base, rows), offset)
        words[rows] = values.reshape(-1, access.count)
        marks = found and found.among(rows, words)
    byte = Access("reads", "global", UNSIGNED[1], traits=access.traits)
    for place in range(int(sizes[sizes < access.width].max(initial=0))):
        rows = np.flatnonzero((sizes > place) & (sizes < access.width))
        words.view(np.uint8)[rows, place] = load_marked(
            threads.part(rows, ()), byte, select(base, rows), offset + place
        )[0]
    return words, marks


@decodes("cp.async")
def _copy(d: Decoder) -> Step:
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
    reading = Access("reads", "global", UNSIGNED[4], size // 4, Trait.COPY)
    writing, landing = (Access("writes", "shared", UNSIGNED[4], size // 4, each) for each in (Trait.COPY, Trait.LANDED))
    (target, target_offset), (source, source_offset) = d.address(0, "shared"), d.address(1, "global")

    def run(threads: Threads) -> None:
        batch = threads.batch
        words, marks = _fetch(threads, reading, source(threads), source_offset, sizes(threads))
        for part in locate(threads, writing, target(threads), target_offset):
            if part.region.shadow and part.region.shadow.active:
                part.region.shadow.reserve(request_of(threads, writing, part))
            mine = words if part.which is None else words[part.which]
            commit = batch.commit_groups(Trait.COPY).committed[part.group.ids]
            batch.pending_copies.append(
                PendingCopy(batch.op, landing, part, mine, marks and marks.of(part.which), commit)
            )
        if len(batch.pending_copies) > _MOST_PENDING:
            _complete(threads, batch.pending_copies.pop(0))

    return run
