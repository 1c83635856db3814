"""The accesses that one region has had, and the races that a new one makes with them.

Two accesses race if one is a write, neither happens before the other, and they are not both strong in a scope that
holds both threads. A few patterns that are races by that rule are common and harmless, and pass: see `_harmless`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from workbench.simulator.access import MemoryRequest, Trait, gather
from workbench.simulator.faults import Hazard
from workbench.simulator.races import reports
from workbench.simulator.races.ordering import Ordering
from workbench.simulator.races.stamps import AGENT, ASYNC, NEVER, OBSERVED, THREAD, TIME_SHIFT
from workbench.simulator.races.tables import Logged, Readers, Writes
from workbench.simulator.values import Array, spread

# Under `sim_checks="auto"`, a race that involves any of these is only a warning.
_SUBTLE = Trait.SILENT | Trait.COMMON | Trait.REMOTE | Trait.ASYNC_PROXY
_FIRST_STAMP = 1 << TIME_SHIFT


def _polls(traits: Array | int) -> Array | bool:
    """Whether a strong read is of a flag. A volatile one whose value is never tested is of data."""
    return (traits & Trait.VOLATILE == 0) | (traits & Trait.TESTED != 0)


class Shadow:
    """`describe` gives the words for a byte of the region, such as `y[3]`.

    Reads are not recorded while the region is `read_only`, which ends at its first write.
    """

    def __init__(
        self, size: int, ordering: Ordering, describe: Callable[[int], str], *, shared: bool, read_only: bool
    ) -> None:
        self._ordering, self._describe, self._shared, self._read_only = ordering, describe, shared, read_only
        checks = None if shared else ordering.checks
        self._writes, self._reads, self._updates = Writes(size, checks), Readers(size, checks), Readers(size, checks)
        self._subject = "race", describe(0)
        self._written_at = 0
        self._copies = 0  # Cells that a cp.async has yet to land in.
        self.lent = False  # A cp.async has read it, so the wait for one must be recorded.
        self._bulk_written = self._narrow = self._reported = False
        self._repeaters: set[int] = set()  # Warps that wrote a value which another thread wrote too.
        self._guesses: dict[int | None, int] = {}  # When each line last made a plain read that may guard an atomic.
        self._guards: set[int | None] = set()  # Lines whose read was followed by one, with no barrier between.
        self._doubts: dict[int | None, Hazard] = {}  # Races that stand unless their line turns out to be one.

    @property
    def _horizon(self) -> int:
        """Ordinary accesses before this time can no longer race."""
        if self._shared:
            return self._ordering.clusters_synced
        return self._ordering.blocks_synced if math.prod(self._ordering.launch.grid) == 1 else 1

    @property
    def _thorough(self) -> bool:
        """Otherwise only fatal races are looked for."""
        return self._ordering.checks.costly and not self._reported

    @property
    def active(self) -> bool:
        checks = self._ordering.checks
        return self._thorough or (self._shared and (checks.mode == "auto" or not self._reported))

    def _stamp(self, request: MemoryRequest, more: int = 0) -> int:
        ordering = self._ordering
        return ordering.now << TIME_SHIFT | ordering.sites.bits(request.line, request.verb, request.traits | more)

    def _earlier_writes(self, request: MemoryRequest) -> Array | None:
        recent = self._written_at >= self._horizon or self._copies or self._bulk_written
        return self._writes.get(request.width, request.selection) if recent else None

    def read(self, request: MemoryRequest, used: Sequence[bool] = ()) -> None:
        if request.traits & Trait.GUESS:
            self._guesses[request.line] = self._ordering.now
        if self._read_only:
            return
        self.lent |= bool(request.traits & Trait.COPY)
        if not all(used):
            for element in np.flatnonzero(used):
                cells = request.cells * len(used) + element
                self.read(request._replace(width=request.width // len(used), cells=cells, selection=cells))
            return
        if (writes := self._earlier_writes(request)) is not None:
            self._check(request, writes)
        self._check_all(request, self._updates)
        if request.traits & Trait.ASYNC_PROXY and self._shared:
            self._require_proxy_fence(request)
        if request.traits & Trait.STRONG and _polls(request.traits):
            self._observe(request, writes)
        self._reads.add(
            Logged(request.width, request.selection, request.group.ids, self._stamp(request)), self._horizon
        )

    def _observe(self, request: MemoryRequest, writes: Array | None) -> None:
        """A strong write happens before all that follows a strong read of it."""
        self._updates.clear(request, self._horizon)
        if writes is not None:
            strong = (self._ordering.sites.traits(writes) & Trait.STRONG != 0) & (writes >= _FIRST_STAMP)
            self._writes.set(request.width, request.selection, np.where(strong, OBSERVED, writes))

    def write(self, request: MemoryRequest, memory: Array, values: Array) -> None:
        """Called before `values` go into `memory`."""
        self._read_only = False
        ids, cells, width = request.group.ids, request.cells, request.width
        if request.traits & Trait.LANDED:
            self._land(request)
        stands_for_reads = not request.traits & (Trait.STRONG | Trait.CONSTANT)
        if self._writes.defer(request, self._stamp(request)):
            if stands_for_reads:
                self._reads.drop_own(request)
            self._check_readers(request, None, None)
            self._wrote(request)
            return
        stamps = (ids + self._stamp(request))[:, None]
        earlier = self._writes.get(width, request.selection)
        silent = common = np.zeros(len(ids), bool)
        if earlier is not None and earlier.any():
            silent = (gather(memory, request.selection) == values).reshape(len(ids), -1).all(axis=1) & earlier.all(
                axis=1
            )
            common = self._check(request, earlier, silent)
            if self._shared and silent.any():
                stamps = np.where(silent, ids + self._stamp(request, Trait.SILENT), stamps[:, 0])[:, None]
        distinct = isinstance(request.selection, slice) or (cells[1:] > cells[:-1]).all()
        if distinct and stands_for_reads:
            self._reads.drop_own(request)
        self._check_readers(request, silent, common)
        self._writes.set(width, request.selection, stamps)
        if not distinct:
            common = common | self._check_together(request, values)
        if common.any():
            self._writes.set(width, cells[common], (ids[common] + self._stamp(request, Trait.COMMON))[:, None])
            self._repeaters.update(np.unique(self._ordering.first * self._ordering.stride + ids[common] >> 5).tolist())
        self._wrote(request)

    def _check_together(self, request: MemoryRequest, values: Array) -> Array:
        """Threads that write one cell in one instruction must agree. Gives those that do so."""
        ids = request.group.ids
        winners = self._writes.rows(request.width)[:, 0].take(request.cells)
        if not (lost := winners & THREAD != ids).any() or request.traits & Trait.STRONG:
            return np.zeros(len(ids), bool)
        if request.traits & Trait.ASYNC_PROXY:  # A thread has many rows.
            order = np.argsort(request.cells, kind="stable")
            rows = order[np.searchsorted(request.cells[order], request.cells, "right") - 1]
        else:
            rows = np.searchsorted(ids, winners & THREAD)
        values = spread(values, len(ids))
        differs = (values.take(rows, axis=0) != values).reshape(len(ids), -1).any(axis=1) & lost
        if self._ordering.launch.managed:
            differs &= request.group.blocks[rows] != request.group.blocks
        if differs.any():
            row = int(differs.argmax())
            self._report(request, row, int(winners[row]), not request.traits & _SUBTLE, at_once=True)
        lost[rows[lost]] = True
        return np.asarray(lost)

    def update(self, request: MemoryRequest, observes: bool) -> None:
        """An atomic operation. It `observes` the earlier ones if its result is used."""
        self._read_only = False
        if request.traits & Trait.CONDITIONAL:
            self._guards.update(line for line, time in self._guesses.items() if time >= self._ordering.blocks_synced)
        if (writes := self._earlier_writes(request)) is not None:
            self._check(request, writes)
        self._check_all(request, self._reads)
        entry = Logged(request.width, request.selection, request.group.ids, self._stamp(request))
        self._narrow |= bool(request.traits & Trait.NARROW) and not self._shared
        if self._narrow or not observes:
            self._updates.add(entry, self._horizon)
        if self._narrow:
            self._check_all(request, self._updates)
        if observes:
            self._updates.clear(request, self._horizon)
            self._writes.set(request.width, request.selection, (entry.ids + entry.stamp)[:, None])
            self._wrote(request)

    def reserve(self, request: MemoryRequest) -> None:
        """A cp.async has begun. Until it lands, its stamps happen before nothing."""
        if (writes := self._earlier_writes(request)) is not None:
            self._check(request, writes)
        self._check_readers(request, None, None)
        self._writes.set(request.width, request.selection, (request.group.ids + self._stamp(request))[:, None])
        self._copies += request.group.size

    def _land(self, request: MemoryRequest) -> None:
        self._copies -= request.group.size
        if (stamps := self._writes.get(request.width, request.selection)) is not None:
            self._writes.set(request.width, request.selection, np.where(stamps & ASYNC, NEVER, stamps))

    def forget(self, request: MemoryRequest) -> None:
        """The cells have a new owner."""
        self._writes.set(request.width, request.selection, NEVER)
        for readers in (self._reads, self._updates):
            readers.clear(request, self._horizon)

    def finish(self) -> None:
        """Called at the end of a batch."""
        doubts, self._doubts = self._doubts, {}
        for line, hazard in doubts.items():
            if line not in self._guards:
                self._raise(hazard)

    def _wrote(self, request: MemoryRequest) -> None:
        self._written_at = self._ordering.now
        self._bulk_written |= bool(request.traits & Trait.ASYNC_PROXY)

    def _check_readers(self, request: MemoryRequest, silent: Array | None, common: Array | None) -> None:
        """For a write. Later accesses need only follow it, so a plain one lets the earlier ones be forgotten."""
        for readers in (self._reads, self._updates):
            found = self._check_all(request, readers, silent, common if readers is self._reads else None)
            if found and not request.traits & (Trait.STRONG | Trait.CONSTANT):
                readers.clear(request, self._horizon)

    def _check_all(
        self, request: MemoryRequest, readers: Readers, silent: Array | None = None, spared: Array | None = None
    ) -> bool:
        found = False
        for second, stamps in enumerate(readers.get(request, self._horizon)):
            if spared is not None:
                stamps[spared] = NEVER
            self._check(request, stamps, silent, subtle=bool(second) and readers is self._updates)
            found = found or bool(stamps.any())
        return found

    def _check(
        self, request: MemoryRequest, stamps: Array, silent: Array | None = None, *, subtle: bool = False
    ) -> Array:
        """Reports a stamp that races with its row's access. Gives the `silent` rows that repeat another's write."""
        ordering, ids = self._ordering, request.group.ids
        repeats = np.zeros(len(ids), bool)
        suspect = stamps >= self._horizon << TIME_SHIFT
        if self._horizon > 1:
            suspect |= stamps & ASYNC != 0
        if not suspect.any():
            return repeats
        others = stamps & AGENT != ids[:, None]
        suspect &= others if self._shared else others | (stamps < ordering.began << TIME_SHIFT)
        if stamps.shape[1] > 1:
            suspect[:, 1:] &= stamps[:, 1:] != stamps[:, :-1]
        if not suspect.any():
            return repeats
        rows, places = np.nonzero(suspect)
        stamps = stamps[rows, places]
        open_ = ~self._harmless(request, ids[rows], stamps)
        rows, stamps = rows[open_], stamps[open_]
        if not len(rows):
            return repeats
        open_ = ~(ordering.happened_before if self._thorough else ordering.by_barriers)(ids[rows], stamps)
        if silent is not None:
            same = open_ & silent[rows] & ordering.sites.do(stamps, "writes")
            repeats[rows[same]] = True
            self._repeaters.update(np.unique(ordering.thread_numbers(stamps[same]) >> 5).tolist())
            open_ &= ~same
        if open_.any():
            rows, stamps = rows[open_], stamps[open_]
            fatal = self._fatal(request, ids[rows], stamps) & (not subtle) & (True if silent is None else ~silent[rows])
            first = int(fatal.argmax())
            self._report(request, int(rows[first]), int(stamps[first]), bool(fatal[first]))
        return repeats

    def _harmless(self, request: MemoryRequest, ids: Array, stamps: Array) -> Array:
        ordering, own = self._ordering, request.traits
        traits, harmless = ordering.sites.traits(stamps), np.zeros(len(stamps), bool)
        if own & Trait.STRONG:
            harmless = self._morally_strong(request, ids, stamps, traits)
        if own & Trait.COPY and request.verb == "writes":  # Two copies to one place are compared as they land.
            harmless |= traits & Trait.COPY != 0
        if not self._shared:  # A flag that is tested and then set, as in a breadth-first search.
            if own & Trait.ONLY_TESTED:
                harmless |= traits & Trait.CONSTANT != 0
            elif own & Trait.CONSTANT:
                harmless |= traits & Trait.ONLY_TESTED != 0
        if request.verb == "reads" and self._repeaters:  # A warp that reads back the value which it also wrote.
            warps = ordering.first * ordering.stride + ids >> 5
            harmless |= (traits & Trait.COMMON != 0) & np.isin(warps, np.fromiter(self._repeaters, np.int64))
        return harmless

    def _morally_strong(self, request: MemoryRequest, ids: Array, stamps: Array, traits: Array) -> Array:
        """PTX's term for two strong accesses whose scopes each hold the other's thread.

        Volatile data, as against a flag, counts only within a warp, where older code relies on lockstep.
        """
        ordering, own = self._ordering, request.traits
        strong = traits & Trait.STRONG != 0
        threads, others = ordering.first * ordering.stride + ids, ordering.thread_numbers(stamps)
        if not self._shared:
            for scope, size in ((Trait.BLOCK_SCOPE, 1), (Trait.CLUSTER_SCOPE, ordering.cluster)):
                size *= ordering.stride
                strong &= ((traits | own) & scope == 0) | (threads // size == others // size)
        if own & Trait.VOLATILE:
            polls = _polls(own) if request.verb == "reads" else _polls(traits) | ~ordering.sites.do(stamps, "reads")
            strong &= (traits & Trait.VOLATILE == 0) | polls | (threads >> 5 == others >> 5)
        return np.asarray(strong)

    def _fatal(self, request: MemoryRequest, ids: Array, stamps: Array) -> Array:
        """The plain races: in a block's own shared memory, with changed data and no attempt to synchronise."""
        if not self._shared or request.traits & _SUBTLE:
            return np.zeros(len(ids), bool)
        traits = self._ordering.sites.traits(stamps)
        plain = (traits & _SUBTLE == 0) & (traits & request.traits & Trait.STRONG == 0)
        in_flight = traits & Trait.COPY != 0
        return np.asarray(plain & np.where(in_flight, request.verb != "writes", ~self._ordering.signalled(ids, stamps)))

    def _require_proxy_fence(self, request: MemoryRequest) -> None:
        if (stamps := self._writes.get(request.width, request.selection)) is not None:
            fenced = self._ordering.proxy_fenced[request.group.blocks]
            stale = (stamps >> TIME_SHIFT >= np.maximum(fenced, 1)[:, None]) & (stamps & ASYNC == 0)
            if stale.any():
                stale &= self._ordering.sites.traits(stamps) & (Trait.LANDED | Trait.REMOTE) == 0
            if stale.any() and self._thorough:
                row, place = (int(each[0]) for each in np.nonzero(stale))
                where = self._describe(int(request.cells[row]) * request.width)
                what = reports.missing_proxy_fence(self._ordering, request, where, int(stamps[row, place]))
                self._raise(Hazard(request.group.ids[row], what, self._subject, fatal=False, line=request.line))

    def _report(self, request: MemoryRequest, row: int, stamp: int, fatal: bool, *, at_once: bool = False) -> None:
        fatal &= self._shared
        if not (self._thorough or fatal):
            return
        site, guard = self._ordering.sites.of(stamp), None
        for read, atomic in ((request, site), (site, request)):
            if read.traits & (Trait.GUESS | Trait.STRONG) == Trait.GUESS and atomic.traits & Trait.CONDITIONAL:
                guard = read
        if guard and (guard.line in self._guards or guard.line in self._doubts):
            return
        where = self._describe(int(request.cells[row]) * request.width)
        what = reports.race(self._ordering, request, row, where, stamp, shared=self._shared, at_once=at_once)
        hazard = Hazard(request.group.ids[row], what, self._subject, fatal=fatal, line=request.line)
        if guard:
            self._doubts[guard.line] = hazard
        else:
            self._raise(hazard)

    def _raise(self, hazard: Hazard) -> None:
        self._ordering.checks.report(hazard)
        self._reported = True
