"""Finds races in shared memory, and reads of what was never written.

Each cell remembers its last write and two of its latest reads as stamps: when, at which line, by which thread.
Two accesses by different threads race if one is a write and nothing ordered them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from workbench.simulator.faults import Fault, at_line
from workbench.simulator.threads import Group, Threads
from workbench.simulator.values import FULL_MASK, WARP, Array

if TYPE_CHECKING:
    from workbench.simulator.memory import Access

_RANK = (1 << 10) - 1
_STRONG = 1 << 10
_LINE_SHIFT, _TIME_SHIFT = 11, 29
_LINES = 1 << _TIME_SHIFT - _LINE_SHIFT
_NEVER, _SETTLED = 0, 1  # Stamps from before time began: not written, and written by no thread in particular.
_LOGGED_READS = 1 << 21
_WIDEST_ALIGNMENT = 16  # Padding shares an aligned stretch of this many bytes with a member.


class Ordering:
    """When each block, and each thread, last synchronised."""

    def __init__(self, blocks: int, stride: int) -> None:
        self.now = 1
        self.everyone_met = 1
        self._stride = stride
        self._block_met = np.ones(blocks, np.int64)
        # Rows: met others of its warp; made its accesses known; took notice of what others made known.
        self._times = np.zeros((3, blocks * stride), np.int64)
        self._warps_met = 0
        # The lanes that each thread last met, and by warp, its latest meeting of lanes that have since regrouped.
        self._parties = np.zeros(blocks * stride, np.uint32)
        self._regrouped = np.zeros(blocks * stride >> 5, np.int64)
        self._vouched = np.zeros_like(self._regrouped)  # By warp: its latest meeting that a lane has made known.

    def _tick(self) -> int:
        self.now += 1
        return self.now

    def blocks_meet(self, blocks: Array | None) -> None:
        self._block_met[slice(None) if blocks is None else blocks] = self._tick()
        if blocks is None:
            self.everyone_met = self.now

    def lanes_meet(self, threads: Threads, mask: Array) -> None:
        if threads.group.size == threads.batch.alive and (mask == FULL_MASK).all():
            self._warps_met = self._tick()
            return
        ids, met = threads.group.ids, self._times[0]
        if len(moved := ids[self._parties[ids] != mask]):
            np.maximum.at(self._regrouped, moved >> 5, met[moved])
            self._parties[ids] = mask
        met[ids] = self._tick()

    def _last_meeting(self, ids: Array) -> Array:
        return np.asarray(np.maximum(self._times[0, ids], self._warps_met))

    def release(self, group: Group) -> None:
        self._times[1, group.ids] = self._tick()
        np.maximum.at(self._vouched, group.ids >> 5, self._last_meeting(group.ids))

    def acquire(self, group: Group) -> None:
        self._times[2, group.ids] = self._tick()

    def moment(self, threads: Threads, strong: bool) -> int:
        """A stamp, but for the thread's rank."""
        line = threads.line or 0
        return self.now << _TIME_SHIFT | (line if line < _LINES else 0) << _LINE_SHIFT | _STRONG * strong

    def stamps(self, threads: Threads, group: Group, strong: bool) -> Array:
        return group.ranks + self.moment(threads, strong)

    def conflict(self, group: Group, stamps: Array, strong: bool, matters: Array | None) -> tuple[int, int] | None:
        """The row and column of the first stamp that nothing orders before its row's thread."""
        suspect = (stamps >= self.everyone_met << _TIME_SHIFT) & (stamps & _RANK != group.ranks[:, None])
        if matters is not None:
            suspect &= matters
        if not suspect.any():
            return None
        rows, places = np.nonzero(suspect)
        stamp, this, block = stamps[rows, places], group.ids[rows], group.blocks[rows]
        then, other = stamp >> _TIME_SHIFT, block * self._stride + (stamp & _RANK)
        met, released, acquired = self._times
        ordered = self._block_met[block] > then
        # Once lanes regroup, word may have gone from one to another by way of a third.
        linked = (self._parties[this] >> (other & 31) & 1 == 1) | (
            np.minimum(self._regrouped[this >> 5], met[other]) > then
        )
        ordered |= (this >> 5 == other >> 5) & ((self._warps_met > then) | (linked & (met[this] > then)))
        # One lane may signal, or wait for a signal, on behalf of the lanes that it meets.
        sent = np.maximum(released[other], np.minimum(self._vouched[other >> 5], self._last_meeting(other)))
        if (sent > then).any():
            heard = np.minimum(acquired.reshape(-1, WARP).max(axis=1)[this >> 5], self._last_meeting(this))
            ordered |= (sent > then) & (np.maximum(acquired[this], heard) > then)
        if strong:
            ordered |= stamp & _STRONG != 0
        first = ordered.argmin()
        return None if ordered[first] else (rows[first], places[first])


class Shadow:
    """The stamps of one shared variable. A cell is as wide as the narrowest access so far."""

    def __init__(self, name: str, size: int, stride: int, blocks: int) -> None:
        self._name, self._size, self._stride, self._blocks = name, size, stride, blocks
        self._unit = 16
        self._writes = np.zeros(blocks * stride // self._unit, np.int64)
        self._reads: Array | None = None
        self._written_at = self._read_at = 0
        self._complete: bool | None = False  # Every cell has been written; None if that needs a new look.
        # Most reads meet a barrier before the next write, so they are only stamped if a write comes first.
        self._log: list[tuple[int, Array, Array, int]] = []
        self._logged = self._logged_at = 0

    def _refine(self, unit: int) -> None:
        if unit < self._unit:
            self._writes = self._writes.repeat(self._unit // unit)
            self._reads = None if self._reads is None else self._reads.repeat(self._unit // unit, axis=1)
            self._unit = unit

    def _rows(self, stamps: Array, width: int) -> Array:
        return stamps.reshape(-1, width // self._unit)

    def _is_complete(self) -> bool:
        if self._complete is None:
            self._complete = bool(self._writes.reshape(self._blocks, -1)[:, : -(-self._size // self._unit)].all())
        return self._complete

    def read(self, threads: Threads, access: Access, group: Group, cells: Array, used: Sequence[bool] = ()) -> None:
        ordering, width = threads.batch.ordering, access.width
        self._refine(access.dtype.itemsize if not all(used) else width)
        recent = self._written_at >= ordering.everyone_met
        if recent or not self._is_complete():
            stamps = self._rows(self._writes, width).take(cells, axis=0)
            matters = None if all(used) else np.repeat(used, stamps.shape[1] // len(used))
            if not stamps.all():
                self._require_written(threads, access, group, cells, stamps if matters is None else stamps[:, matters])
            if recent:
                self._require_order(threads, access, group, cells, stamps, matters, "wrote")
        if self._logged_at < ordering.everyone_met:
            self._log, self._logged = [], 0
        moment = ordering.moment(threads, access.strong)
        if all(used):
            self._log.append((width, cells, group.ranks, moment))
        else:
            size = access.dtype.itemsize
            self._log += [(size, cells * len(used) + i, group.ranks, moment) for i in np.flatnonzero(used)]
        self._logged += group.size + 256
        self._logged_at = ordering.now
        if self._logged > _LOGGED_READS:
            self._stamp_reads(ordering)

    def _stamp_reads(self, ordering: Ordering) -> None:
        if self._log and self._logged_at >= ordering.everyone_met:
            if self._reads is None:
                self._reads = np.zeros((2, len(self._writes)), np.int64)
            for width, cells, ranks, moment in self._log:
                stamps = ranks + moment
                latest, other = (self._rows(row, width) for row in self._reads)
                before = latest.take(cells, axis=0)
                latest[cells] = stamps[:, None]
                winner = latest.take(cells, axis=0) & _RANK
                # The second stamp is of some other thread than the first, if any other has read the cell.
                kept = np.where(before & _RANK != winner, before, other.take(cells, axis=0))
                other[cells] = kept
                lost = winner[:, 0] != stamps & _RANK
                other[cells[lost][::-1]] = stamps[lost][::-1, None]
            self._read_at = self._logged_at
        self._log, self._logged = [], 0

    def write(
        self, threads: Threads, access: Access, group: Group, cells: Array, before: Array, values: Array, after: Array
    ) -> None:
        """A write that leaves the value as it was harms nobody, and nor do threads that all write the same value."""
        self._refine(access.width)
        table = self._rows(self._writes, access.width)
        earlier = table.take(cells, axis=0)
        changes = (before != values).reshape(group.size, -1).any(axis=1, keepdims=True) | (earlier == _NEVER)
        self._require_turn(threads, access, group, cells, earlier, changes)
        stamps = threads.batch.ordering.stamps(threads, group, access.strong)[:, None]
        table[cells] = stamps
        winners = table[:, 0].take(cells)
        outvoted = winners != stamps[:, 0]
        if not changes.all():
            repeated = np.where(earlier & _RANK == group.ranks[:, None], earlier, _SETTLED)
            table[cells] = np.where(changes, stamps, repeated)
        if outvoted.any() and not access.strong:
            lost = (after != values).reshape(group.size, -1).any(axis=1)
            if lost.any():
                row = int(lost.argmax())
                raise self._race(threads, access, group, cells, row, int(winners[row]), "writes another value to")
            table[cells[outvoted]] = _SETTLED
        self._wrote(threads)

    def update(self, threads: Threads, access: Access, group: Group, cells: Array, reads: bool) -> None:
        """An atomic operation. Unless it only exchanges, it `reads` what was there."""
        self._refine(access.width)
        table = self._rows(self._writes, access.width)
        earlier = table.take(cells, axis=0)
        if reads and not earlier.all():
            self._require_written(threads, access, group, cells, earlier)
        self._require_turn(threads, access, group, cells, earlier, None)
        table[cells] = threads.batch.ordering.stamps(threads, group, True)[:, None]
        self._wrote(threads)

    def reserve(self, threads: Threads, access: Access, group: Group, cells: Array) -> None:
        """An asynchronous copy has begun, and the cells hold nothing dependable until it is waited for."""
        self._refine(access.width)
        table = self._rows(self._writes, access.width)
        self._require_turn(threads, access, group, cells, table.take(cells, axis=0), None)
        table[cells] = _NEVER
        self._complete = False

    def settle(self, width: int, cells: Array) -> None:
        """Marks cells as written, by no thread of the block."""
        self._refine(width)
        self._rows(self._writes, width)[cells] = _SETTLED
        self._complete = self._complete or None

    def _wrote(self, threads: Threads) -> None:
        self._written_at = threads.batch.ordering.now
        self._complete = self._complete or None

    def _require_turn(
        self, threads: Threads, access: Access, group: Group, cells: Array, earlier: Array, matters: Array | None
    ) -> None:
        ordering = threads.batch.ordering
        if self._written_at >= ordering.everyone_met:
            self._require_order(threads, access, group, cells, earlier, matters, "wrote")
        self._stamp_reads(ordering)
        if self._reads is not None and self._read_at >= ordering.everyone_met:
            for row in self._reads:
                stamps = self._rows(row, access.width).take(cells, axis=0)
                self._require_order(threads, access, group, cells, stamps, matters, "read")

    def _require_order(
        self,
        threads: Threads,
        access: Access,
        group: Group,
        cells: Array,
        stamps: Array,
        matters: Array | None,
        did: str,
    ) -> None:
        if found := threads.batch.ordering.conflict(group, stamps, access.strong, matters):
            raise self._race(threads, access, group, cells, found[0], int(stamps[found]), did)

    def _require_written(self, threads: Threads, access: Access, group: Group, cells: Array, stamps: Array) -> None:
        """A value that is written in part passes, as a struct with padding must. CUB reads ahead on purpose."""
        written = stamps.any(axis=1) if stamps.shape[1] else np.ones(1, bool)
        if threads.batch.op.copies and access.width < _WIDEST_ALIGNMENT:
            around = self._rows(self._writes, _WIDEST_ALIGNMENT)[cells * access.width // _WIDEST_ALIGNMENT]
            written = around.any(axis=1)
        if not written.all() and not threads.batch.op.in_toolkit:
            row = int(written.argmin())
            copies = threads.batch.copies
            cause = "a wait for cp.async" if copies and copies.pending else "a __syncthreads() after the write"
            raise Fault(
                group.ids[row],
                f"{access.verb} {self._place(access, cells[row])}, which was never written. "
                f"Shared memory starts with arbitrary contents: initialise it, or look for {cause} that is missing.",
            )

    def _place(self, access: Access, cell: int) -> str:
        return f"byte {cell * access.width % self._stride} of {self._name}"

    def _race(
        self, threads: Threads, access: Access, group: Group, cells: Array, row: int, stamp: int, did: str
    ) -> Fault:
        rank, line = stamp & _RANK, (stamp >> _LINE_SHIFT) % _LINES
        advice = "Put a __syncthreads() between them."
        if did.startswith("writes"):
            advice = "Let one thread write, or use an atomic."
        elif access.verb == "writes" and line == threads.line and np.count_nonzero(cells == cells[row]) > 1:
            advice = "Several threads update it at once: use an atomic, such as atomicAdd."
        elif rank >> 5 == group.ranks[row] >> 5:
            advice = "Put a __syncthreads() between them, or a __syncwarp() if only one warp is concerned."
        return Fault(
            group.ids[row],
            f"shared-memory race: {access.verb} {self._place(access, cells[row])}, which thread "
            f"{threads.batch.thread_of(rank)} {did}{at_line(line)} with no barrier in between. {advice}",
        )


class PeerShadow:
    """For accesses from another block of the cluster. They are not checked, but what they write counts as written."""

    def __init__(self, shadow: Shadow) -> None:
        self._shadow = shadow

    def read(self, *_: object) -> None:
        pass

    def write(self, threads: Threads, access: Access, group: Group, cells: Array, *_: object, **__: object) -> None:
        self._shadow.settle(access.width, cells)

    update = reserve = write
