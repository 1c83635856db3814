"""Tables with a stamp for each cell of a region. A cell is as wide as the narrowest access so far."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.simulator.access import Index, MemoryRequest, gather
from workbench.simulator.checks import Checks
from workbench.simulator.footprints import Footprint, Footprints
from workbench.simulator.races.stamps import AGENT, ASYNC, NEVER, TIME_SHIFT
from workbench.simulator.values import Array

WIDEST = 32
_MOST_DEFERRED = 1 << 16
_MOST_LOGGED = 1 << 21
_LOGGED_IN_GLOBAL = 1 << 15, 1 << 18  # The range, by the region's size. No barrier will spare those their stamps.


class Table:
    """It takes memory only once it is used, and charges that to `checks` if it is given any."""

    def __init__(self, size: int, checks: Checks | None) -> None:
        self._size, self._checks = -(-size // WIDEST) * WIDEST, checks
        self._stamps: Array | None = None
        self._unit = WIDEST
        self._end = 0  # No byte from here on has a stamp.

    def _allocate(self, unit: int) -> Array:
        if self._checks:
            self._checks.spend(8 * self._size // unit - (0 if self._stamps is None else self._stamps.nbytes))
        return np.zeros(self._size // unit, np.int64)

    def narrow(self, width: int) -> None:
        if width < self._unit and self._stamps is not None:
            used = self._stamps[: -(-self._end // self._unit)].repeat(self._unit // width)
            self._stamps = self._allocate(width)
            self._stamps[: len(used)] = used
        self._unit = min(width, self._unit)

    def rows(self, width: int) -> Array:
        """A row for each access of this width."""
        self.narrow(width)
        if self._stamps is None:
            self._stamps = self._allocate(self._unit)
        return self._stamps.reshape(-1, width // self._unit)

    def get(self, width: int, index: Index) -> Array | None:
        """None if the cells are known to have no stamps."""
        if not self._end or (isinstance(index, slice) and index.start * width >= self._end):
            return None
        return gather(self.rows(width), index)

    def set(self, width: int, index: Index, stamps: Array | int) -> None:
        self.rows(width)[index] = stamps
        if self._end < self._size and (isinstance(index, slice) or len(index)):
            self._end = max(self._end, width * (index.stop if isinstance(index, slice) else int(index.max()) + 1))


class Writes(Table):
    """Most arrays are written once and not read back. While that lasts, only a flag is kept for each cell."""

    def __init__(self, size: int, checks: Checks | None) -> None:
        super().__init__(size, checks)
        self._deferring = checks is not None
        self._deferred: list[tuple[Footprint, Array, int]] = []
        self._footprints = Footprints()
        self._written, self._width = np.zeros(0, bool), 0

    def defer(self, request: MemoryRequest, stamp: int) -> bool:
        """False, with nothing done, unless each thread writes a cell of its own that none has written before."""
        if not self._deferring or self._width not in (0, request.width) or len(self._deferred) >= _MOST_DEFERRED:
            return False
        if not self._width:
            self._written, self._width = np.zeros(self._size // request.width, bool), request.width
        footprint = self._footprints.of(request.selection)
        if (footprint.pattern and not footprint.pattern.distinct) or self._written[cells := footprint.ascending].any():
            return False
        self._written[cells] = True
        self._deferred.append((footprint, request.group.ids, stamp))
        return True

    def _catch_up(self) -> None:
        deferred, self._deferred, self._deferring, self._written = self._deferred, [], False, self._written[:0].copy()
        for footprint, ids, stamp in deferred:
            self.set(self._width, footprint.selection, (ids + stamp)[:, None])

    def get(self, width: int, index: Index) -> Array | None:
        if self._deferred:
            if width == self._width and not self._written[index].any():
                return None
            self._catch_up()
        return super().get(width, index)

    def set(self, width: int, index: Index, stamps: Array | int) -> None:
        if self._deferring:
            self._catch_up()
        super().set(width, index, stamps)


class Logged(NamedTuple):
    width: int
    selection: Index
    ids: Array
    stamp: int  # Less the thread.


class Readers:
    """Accesses that do not race with each other. Each cell keeps the latest, and one by some other thread.

    A barrier follows most of them before the next write, so they are logged, and stamped only if a write comes first.
    """

    def __init__(self, size: int, checks: Checks | None) -> None:
        self._log: list[Logged] = []
        self._tables = Table(size, checks), Table(size, checks)
        self._most = int(np.clip(size, *_LOGGED_IN_GLOBAL)) if checks else _MOST_LOGGED
        self._logged = self._logged_at = self._stamped_at = 0

    def add(self, entry: Logged, horizon: int) -> None:
        """What came before time `horizon` can no longer race."""
        if self._logged_at < horizon:
            self._log, self._logged = [], 0
        self._log.append(entry)
        self._logged += len(entry.ids) + 256
        self._logged_at = max(self._logged_at, sys.maxsize if entry.stamp & ASYNC else entry.stamp >> TIME_SHIFT)
        if self._logged > self._most:
            self._stamp(horizon)

    def drop_own(self, request: MemoryRequest) -> None:
        """Forgets reads of the very cells that the same threads now write, since the write stands for them."""

        def same(entry: Logged) -> bool:
            if entry.ids is not request.group.ids or entry.width != request.width or entry.stamp & ASYNC:
                return False
            if isinstance(entry.selection, slice) or isinstance(request.selection, slice):
                return type(entry.selection) is type(request.selection) and bool(entry.selection == request.selection)
            return bool(entry.selection[0] == request.selection[0]) and np.array_equal(
                entry.selection, request.selection
            )

        self._log = [entry for entry in self._log if not same(entry)]

    def _narrow(self, width: int) -> None:
        """Stamps move from one table to the other, so their cells must match."""
        for table in self._tables:
            table.narrow(width)

    def _stamp(self, horizon: int) -> None:
        if self._log and self._logged_at >= horizon:
            latest, other = self._tables
            for width, index, ids, stamp in self._log:
                self._narrow(width)
                before, stamps = latest.get(width, index), (ids + stamp)[:, None]
                latest.set(width, index, stamps)
                winners = stamps if isinstance(index, slice) else latest.rows(width).take(index, axis=0)
                if before is not None and before.any():
                    kept = other.get(width, index)
                    differs = (before & AGENT != winners & AGENT) & (before != NEVER)
                    other.set(width, index, np.where(differs, before, NEVER if kept is None else kept))
                if not isinstance(index, slice) and len(lost := np.flatnonzero(winners[:, 0] != stamps[:, 0])[::-1]):
                    other.set(width, index[lost], stamps[lost])
            self._stamped_at = max(self._stamped_at, self._logged_at)
        self._log, self._logged, self._logged_at = [], 0, 0

    def get(self, request: MemoryRequest, horizon: int) -> Iterator[Array]:
        """The latest stamps of the request's cells, and then the others, if any may be after the horizon."""
        self._stamp(horizon)
        if self._stamped_at >= horizon:
            self._narrow(request.width)
            for table in self._tables:
                if (stamps := table.get(request.width, request.selection)) is not None:
                    yield stamps

    def clear(self, request: MemoryRequest, horizon: int) -> None:
        self._stamp(horizon)
        if self._stamped_at >= horizon:
            for table in self._tables:
                table.set(request.width, request.selection, NEVER)
