"""Finds data races in shared memory, and reads of what was never written.

Each cell keeps a stamp of its last write and of two of its latest reads: the logical time, the line and the thread.
Two accesses by different threads race if one is a write and neither happens before the other.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from workbench.simulator.faults import Fault, at_line
from workbench.simulator.group import Group
from workbench.simulator.launch import Launch
from workbench.simulator.memory.access import MemoryRequest
from workbench.simulator.values import FULL_MASK, WARP, Array

_RANK = (1 << 10) - 1
_STRONG = 1 << 10
_LINE_SHIFT, _TIME_SHIFT = 11, 29
_LINES = 1 << _TIME_SHIFT - _LINE_SHIFT
_NEVER, _SETTLED = 0, 1  # Stamps at time 0: not written, and written but racing with no thread.
_LOGGED_READS = 1 << 21
_WIDEST_ALIGNMENT = 16  # Padding shares an aligned stretch of this many bytes with a member.


class Ordering:
    """The happens-before relation, kept as the logical time at which each block and thread last synchronised.

    Where those times cannot decide, two accesses count as ordered: a race may be missed, but none is made up.
    """

    def __init__(self, launch: Launch, blocks: int, stride: int) -> None:
        self.launch = launch
        self.now = 1
        self.all_synced = 1  # The last barrier that every block passed. Nothing before it can race.
        self._stride = stride
        self._block_synced = np.ones(blocks, np.int64)
        # By thread: its last warp synchronisation, its last release and its last acquire.
        self._lane_synced, self._released, self._acquired = np.zeros((3, blocks * stride), np.int64)
        self._warps_synced = 0  # The last warp synchronisation that every thread took part in.
        self._masks = np.zeros(blocks * stride, np.uint32)  # By thread: the lanes that it last synchronised with.
        # By warp: the latest synchronisation after which a lane changed its mask, and after which a lane released.
        self._before_new_mask, self._before_release = np.zeros((2, blocks * stride >> 5), np.int64)

    def _tick(self) -> int:
        self.now += 1
        return self.now

    def block_barrier(self, blocks: Array | None) -> None:
        self._block_synced[slice(None) if blocks is None else blocks] = self._tick()
        if blocks is None:
            self.all_synced = self.now

    def warp_sync(self, group: Group, mask: Array, everyone: bool) -> None:
        if everyone and (mask == FULL_MASK).all():
            self._warps_synced = self._tick()
            return
        if len(moved := group.ids[self._masks[group.ids] != mask]):
            np.maximum.at(self._before_new_mask, moved >> 5, self._lane_synced[moved])
            self._masks[group.ids] = mask
        self._lane_synced[group.ids] = self._tick()

    def _last_warp_sync(self, ids: Array) -> Array:
        return np.asarray(np.maximum(self._lane_synced[ids], self._warps_synced))

    def release(self, group: Group) -> None:
        self._released[group.ids] = self._tick()
        np.maximum.at(self._before_release, group.ids >> 5, self._last_warp_sync(group.ids))

    def acquire(self, group: Group) -> None:
        self._acquired[group.ids] = self._tick()

    def stamp(self, request: MemoryRequest) -> int:
        """Adding a thread's rank gives that thread's stamp."""
        line = request.line or 0
        return self.now << _TIME_SHIFT | (line if line < _LINES else 0) << _LINE_SHIFT | _STRONG * request.access.strong

    def conflict(self, group: Group, stamps: Array, strong: bool, matters: Array | None) -> tuple[int, int] | None:
        """The row and column of the first stamp that does not happen before the access by its row's thread."""
        suspect = (stamps >= self.all_synced << _TIME_SHIFT) & (stamps & _RANK != group.ranks[:, None])
        if matters is not None:
            suspect &= matters
        if not suspect.any():
            return None
        rows, places = np.nonzero(suspect)
        stamp, this, block = stamps[rows, places], group.ids[rows], group.blocks[rows]
        then, other = stamp >> _TIME_SHIFT, block * self._stride + (stamp & _RANK)
        synced, acquired = self._lane_synced, self._acquired
        ordered = self._block_synced[block] > then
        # Happens-before is transitive: once masks change, A may have synchronised with B, and then B with C.
        linked = (self._masks[this] >> (other & 31) & 1 == 1) | (
            np.minimum(self._before_new_mask[this >> 5], synced[other]) > then
        )
        ordered |= (this >> 5 == other >> 5) & ((self._warps_synced > then) | (linked & (synced[this] > then)))
        # A lane's release covers the lanes that synchronised with it before, and its acquire those that do so after.
        by_warp = np.minimum(self._before_release[other >> 5], self._last_warp_sync(other))
        if (released := np.maximum(self._released[other], by_warp) > then).any():
            by_warp = np.minimum(acquired.reshape(-1, WARP).max(axis=1)[this >> 5], self._last_warp_sync(this))
            ordered |= released & (np.maximum(acquired[this], by_warp) > then)
        if strong:
            ordered |= stamp & _STRONG != 0
        first = ordered.argmin()
        return None if ordered[first] else (rows[first], places[first])


class Shadow:
    """The stamps of one shared variable. A cell is as wide as the narrowest access so far."""

    def __init__(self, name: str, size: int, stride: int, blocks: int, ordering: Ordering) -> None:
        self._name, self._size, self._stride, self._blocks, self._ordering = name, size, stride, blocks, ordering
        self._unit = 16
        self._writes = np.zeros(blocks * stride // self._unit, np.int64)
        self._reads: Array | None = None
        self._written_at = self._read_at = 0
        self._complete: bool | None = False  # Every cell has been written; None if that must be checked again.
        # A barrier follows most reads before the next write, so reads are logged, and stamped if a write comes first.
        self._log: list[tuple[int, Array, Array, int]] = []
        self._logged = self._logged_at = 0

    def _refine(self, unit: int) -> None:
        if unit < self._unit:
            self._writes = self._writes.repeat(self._unit // unit)
            self._reads = None if self._reads is None else self._reads.repeat(self._unit // unit, axis=1)
            self._unit = unit

    def _rows(self, stamps: Array, width: int) -> Array:
        return stamps.reshape(-1, width // self._unit)

    def _write_stamps(self, request: MemoryRequest) -> Array:
        self._refine(request.access.width)
        return self._rows(self._writes, request.access.width)

    def _is_complete(self) -> bool:
        if self._complete is None:
            self._complete = bool(self._writes.reshape(self._blocks, -1)[:, : -(-self._size // self._unit)].all())
        return self._complete

    def read(self, request: MemoryRequest, used: Sequence[bool] = ()) -> None:
        ordering, group, cells = self._ordering, request.group, request.cells
        width, size = request.access.width, request.access.dtype.itemsize
        self._refine(width if all(used) else size)
        recent = self._written_at >= ordering.all_synced
        if recent or not self._is_complete():
            stamps = self._rows(self._writes, width).take(cells, axis=0)
            matters = None if all(used) else np.repeat(used, stamps.shape[1] // len(used))
            if not stamps.all():
                self._require_written(request, stamps if matters is None else stamps[:, matters])
            if recent:
                self._require_after(request, stamps, matters, "wrote")
        if self._logged_at < ordering.all_synced:
            self._log, self._logged = [], 0
        stamp = ordering.stamp(request)
        if all(used):
            self._log.append((width, cells, group.ranks, stamp))
        else:
            self._log += [(size, cells * len(used) + i, group.ranks, stamp) for i in np.flatnonzero(used)]
        self._logged += group.size + 256
        self._logged_at = ordering.now
        if self._logged > _LOGGED_READS:
            self._stamp_reads()

    def _stamp_reads(self) -> None:
        if self._log and self._logged_at >= self._ordering.all_synced:
            if self._reads is None:
                self._reads = np.zeros((2, len(self._writes)), np.int64)
            for width, cells, ranks, stamp in self._log:
                stamps = ranks + stamp
                latest, other = (self._rows(row, width) for row in self._reads)
                before = latest.take(cells, axis=0)
                latest[cells] = stamps[:, None]
                winner = latest.take(cells, axis=0) & _RANK
                # The second stamp is of some other thread than the first, if any other has read the cell.
                other[cells] = np.where(before & _RANK != winner, before, other.take(cells, axis=0))
                lost = winner[:, 0] != stamps & _RANK
                other[cells[lost][::-1]] = stamps[lost][::-1, None]
            self._read_at = self._logged_at
        self._log, self._logged = [], 0

    def write(self, request: MemoryRequest, before: Array, values: Array, after: Array) -> None:
        """Two races are benign and pass: a write that changes nothing, and threads that all write the same value."""
        table, group, cells = self._write_stamps(request), request.group, request.cells
        earlier = table.take(cells, axis=0)
        changes = (before != values).reshape(group.size, -1).any(axis=1, keepdims=True) | (earlier == _NEVER)
        self._require_after_all(request, earlier, changes)
        table[cells] = stamps = group.ranks[:, None] + self._ordering.stamp(request)
        winners = table[:, 0].take(cells)
        overwritten = winners != stamps[:, 0]
        if not changes.all():
            repeated = np.where(earlier & _RANK == group.ranks[:, None], earlier, _SETTLED)
            table[cells] = np.where(changes, stamps, repeated)
        if overwritten.any() and not request.access.strong:
            lost = (after != values).reshape(group.size, -1).any(axis=1)
            if lost.any():
                row = int(lost.argmax())
                raise self._race(request, row, int(winners[row]), "writes another value to")
            table[cells[overwritten]] = _SETTLED
        self._wrote()

    def update(self, request: MemoryRequest, reads: bool) -> None:
        """An atomic operation. Unless it only exchanges, it `reads` what was there."""
        table = self._write_stamps(request)
        earlier = table.take(request.cells, axis=0)
        if reads and not earlier.all():
            self._require_written(request, earlier)
        self._require_after_all(request, earlier, None)
        table[request.cells] = request.group.ranks[:, None] + self._ordering.stamp(request)
        self._wrote()

    def reserve(self, request: MemoryRequest) -> None:
        """A `cp.async` has begun, and the cells count as unwritten until it is waited for."""
        table = self._write_stamps(request)
        self._require_after_all(request, table.take(request.cells, axis=0), None)
        table[request.cells] = _NEVER
        self._complete = False

    def settle(self, request: MemoryRequest) -> None:
        """Marks cells as written, by no thread of the block."""
        self._write_stamps(request)[request.cells] = _SETTLED
        self._complete = self._complete or None

    def _wrote(self) -> None:
        self._written_at = self._ordering.now
        self._complete = self._complete or None

    def _require_after_all(self, request: MemoryRequest, writes: Array, matters: Array | None) -> None:
        """The cells' earlier writes and reads must all happen before a write."""
        if self._written_at >= self._ordering.all_synced:
            self._require_after(request, writes, matters, "wrote")
        self._stamp_reads()
        if self._reads is not None and self._read_at >= self._ordering.all_synced:
            for row in self._reads:
                stamps = self._rows(row, request.access.width).take(request.cells, axis=0)
                self._require_after(request, stamps, matters, "read")

    def _require_after(self, request: MemoryRequest, stamps: Array, matters: Array | None, did: str) -> None:
        if found := self._ordering.conflict(request.group, stamps, request.access.strong, matters):
            raise self._race(request, found[0], int(stamps[found]), did)

    def _require_written(self, request: MemoryRequest, stamps: Array) -> None:
        """A value that is written in part passes, as a struct with padding must. CUB reads ahead on purpose."""
        written, width = stamps.any(axis=1) if stamps.shape[1] else np.ones(1, bool), request.access.width
        if request.origin.copies and width < _WIDEST_ALIGNMENT:
            around = self._rows(self._writes, _WIDEST_ALIGNMENT)[request.cells * width // _WIDEST_ALIGNMENT]
            written = around.any(axis=1)
        if not written.all() and not request.origin.in_toolkit:
            row = int(written.argmin())
            cause = "a wait for cp.async" if request.copies_pending else "a __syncthreads() after the write"
            raise Fault(
                request.group.ids[row],
                f"{self._describe(request, row)}, which was never written. "
                f"Shared memory starts with arbitrary contents: initialise it, or look for {cause} that is missing.",
            )

    def _describe(self, request: MemoryRequest, row: int) -> str:
        return f"{request.access.verb} byte {request.cells[row] * request.access.width % self._stride} of {self._name}"

    def _race(self, request: MemoryRequest, row: int, stamp: int, did: str) -> Fault:
        rank, line, cells = stamp & _RANK, (stamp >> _LINE_SHIFT) % _LINES, request.cells
        advice = "Put a __syncthreads() between them."
        if did.startswith("writes"):
            advice = "Let one thread write, or use an atomic."
        elif request.access.verb == "writes" and line == request.line and np.count_nonzero(cells == cells[row]) > 1:
            advice = "Several threads update it at once: use an atomic, such as atomicAdd."
        elif rank >> 5 == request.group.ranks[row] >> 5:
            advice = "Put a __syncthreads() between them, or a __syncwarp() if only one warp is concerned."
        return Fault(
            request.group.ids[row],
            f"shared-memory race: {self._describe(request, row)}, which thread "
            f"{self._ordering.launch.thread_index(rank)} {did}{at_line(line)} with no barrier in between. {advice}",
        )


class PeerShadow:
    """For accesses from another block of the cluster. They are not checked, but what they write counts as written."""

    def __init__(self, shadow: Shadow) -> None:
        self._shadow = shadow

    def read(self, *_: object) -> None:
        pass

    def write(self, request: MemoryRequest, *_: object, **__: object) -> None:
        self._shadow.settle(request)

    update = reserve = write
