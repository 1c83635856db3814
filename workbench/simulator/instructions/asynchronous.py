"""`cp.async`. A copy lands when its thread waits for it and no sooner, so that a missing wait shows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from workbench import ptx
from workbench.simulator.decoder import Decoder, decodes
from workbench.simulator.faults import Unsupported
from workbench.simulator.instructions.mbarrier import Mbarrier
from workbench.simulator.instructions.transfer import CACHE_HINTS, space_of
from workbench.simulator.memory import Access, Part, put
from workbench.simulator.operations import Op, Reader, Step
from workbench.simulator.symbols import Register
from workbench.simulator.threads import Threads
from workbench.simulator.values import UNSIGNED, Array, select, spread

_MOST_PENDING = 256


@dataclass(frozen=True)
class _Copy:
    op: Op
    access: Access
    part: Part
    words: Array
    commit: Array  # For each thread, the number of the group that the copy belongs to.

    def of(self, which: Array) -> _Copy:
        part = Part(self.part.region, None, self.part.group.part(which), self.part.cells[which])
        return _Copy(self.op, self.access, part, self.words[which], self.commit[which])

    def land(self, threads: Threads) -> None:
        waiting, threads.batch.op = threads.batch.op, self.op
        put(threads, self.access, self.part, self.words if self.access.count > 1 else self.words[:, 0])
        threads.batch.op = waiting


class Copies:
    def __init__(self, threads: int) -> None:
        self.pending: list[_Copy] = []
        self.commits = np.zeros(threads, np.int64)

    def wait(self, threads: Threads, unfinished: int) -> None:
        """Lands all of these threads' committed groups but the latest few; with -1, the uncommitted one too."""
        limit = np.zeros_like(self.commits)
        limit[threads.group.ids] = self.commits[threads.group.ids] - unfinished
        copies, self.pending = self.pending, []
        for copy in copies:
            due = copy.commit < limit[copy.part.group.ids]
            if due.any():
                (copy if due.all() else copy.of(due)).land(threads)
            if not due.all():
                self.pending.append(copy.of(~due) if due.any() else copy)


def _copies(threads: Threads) -> Copies:
    threads.batch.copies = threads.batch.copies or Copies(threads.batch.size)
    return threads.batch.copies


def _commit(threads: Threads) -> None:
    _copies(threads).commits[threads.group.ids] += 1


def _wait_all(threads: Threads) -> None:
    _commit(threads)
    _copies(threads).wait(threads, 0)


def _arrive_when_done(d: Decoder) -> Step:
    """The copies finish at once, so unless `.noinc` made room for an arrival, the barrier is left as it was."""
    d.need("arrive")
    d.need("b64")
    counted, barrier = d.flag("noinc"), Mbarrier(d, 0)

    def run(threads: Threads) -> None:
        _copies(threads).wait(threads, -1)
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
    memory, count = threads.batch.memory, threads.group.size
    sizes, words = spread(sizes, count), np.zeros((count, access.count), np.uint32)
    if len(rows := np.flatnonzero(sizes >= access.width)):
        part = threads if len(rows) == count else threads.part(rows, set())
        words[rows] = memory.load(part, access, select(base, rows), offset).reshape(-1, access.count)
    byte = Access("reads", "global", UNSIGNED[1])
    for place in range(int(sizes[sizes < access.width].max(initial=0))):
        rows = np.flatnonzero((sizes > place) & (sizes < access.width))
        loaded = memory.load(threads.part(rows, set()), byte, select(base, rows), offset + place)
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
        return lambda threads: _copies(threads).wait(threads, unfinished)
    d.need("ca", "cg")
    if (space_of(d), space_of(d)) != ("shared", "global"):
        raise Unsupported
    size = d.integer(2)
    sizes = _source_size(d, size, d.flag("L2::cache_hint"))
    d.ignore(*CACHE_HINTS)
    reading, writing = (
        Access("reads", "global", UNSIGNED[4], size // 4),
        Access("writes", "shared", UNSIGNED[4], size // 4),
    )
    (target, target_offset), (source, source_offset) = d.address(0, "shared"), d.address(1, "global")

    def run(threads: Threads) -> None:
        copies = _copies(threads)
        words = _fetch(threads, reading, source(threads), source_offset, sizes(threads))
        for part in threads.batch.memory.locate(threads, writing, target(threads), target_offset):
            assert part.region.shadow
            part.region.shadow.reserve(threads, writing, part.group, part.cells)
            mine = words if part.which is None else words[part.which]
            copies.pending.append(_Copy(threads.batch.op, writing, part, mine, copies.commits[part.group.ids]))
        if len(copies.pending) > _MOST_PENDING:
            copies.pending.pop(0).land(threads)

    return run
