"""The whole happens-before relation: barriers, and on top of them releases, acquires and asynchronous operations.

Each thread holds a node of the `History`: what it has acquired. A release stores a node in a channel, which belongs
to a flag, an mbarrier or a named barrier. An acquire merges that channel's node into the thread's.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from workbench.simulator.access import Trait
from workbench.simulator.checks import Checks
from workbench.simulator.group import Group
from workbench.simulator.launch import Launch
from workbench.simulator.races.clocks import Clocks
from workbench.simulator.races.history import History, distinct
from workbench.simulator.races.knowledge import Knowledge
from workbench.simulator.races.stamps import ASYNC, THREAD, THREAD_BITS, TIME_SHIFT
from workbench.simulator.values import WARP, WARPGROUP, Array

NEAR, FAR = 0, 1  # Scopes: a block or a cluster, and the whole device.

# What a thread holds, the last two for each scope: what it has acquired; what relaxed reads have seen, which its next
# fence acquires; and what others fenced before they synchronised with it, which its relaxed writes release.
_KNOWN, _OBSERVED, _VOUCHED = 0, 1, 3

# An agent is its kind, above its number in the grid. Those of asynchronous operations go by the trait.
_THREAD, _WARP, _BLOCK = 1, 2, 3
_KIND_SHIFT = 44
_BULK_LOADS = 1 << 62


class Release(NamedTuple):
    """For each thread: the times up to which it vouches for itself, its warp and its block, and its node."""

    own: Array
    warp: Array
    block: Array
    known: Array


def _agent(kind: Array | int, number: Array) -> Array:
    return np.asarray(kind << _KIND_SHIFT | number)


def _engine(kind: Array | int, threads: Array) -> Array:
    """What runs a thread's asynchronous operations of one kind, in order."""
    return _agent(kind >> 8, threads)


class Ordering(Clocks):
    def __init__(self, launch: Launch, checks: Checks) -> None:
        super().__init__(launch, checks)
        self._history = History(checks)

    def begin(self, first: int, blocks: int) -> None:
        super().begin(first, blocks)
        self._held: dict[int, Knowledge] = defaultdict(lambda: Knowledge(self._history, blocks, self.stride))
        self._unshared = np.zeros(self.size, bool)  # Threads that have fenced since they last synchronised.
        self._fenced: dict[int, Array] = {}  # By scope: the `Release` of each thread's last fence.

    def _release_now(self, ids: Array) -> Release:
        own = np.full(len(ids), self.tick())
        block = own if self.launch.managed else self.block_synced[ids // self.stride]
        return Release(own, self.last_warp_sync(ids), block, self._nodes(_KNOWN, ids))

    def _nodes(self, kind: int, ids: Array) -> Array:
        return self._held[kind].nodes[ids] if kind in self._held else np.zeros(len(ids), np.int64)

    def fence(self, group: Group, scope: int, *, releases: bool, acquires: bool) -> None:
        if not self.checks.costly:
            return
        if acquires:
            self.acquire(group, self._nodes(_OBSERVED + scope, group.ids))
        if releases:
            self._unshared[group.ids] = True
            release = self._release_now(group.ids)
            for reached in range(scope + 1):
                if reached not in self._fenced:
                    self._fenced[reached] = np.zeros((len(release), self.size), np.int64)
                self._fenced[reached][:, group.ids] = release

    def has_fenced(self, scope: int) -> bool:
        return scope in self._fenced

    def release(self, group: Group, channels: Array, places: Array, *, fenced: int | None = None) -> None:
        """Adds what each thread has done and knows to its place in `channels`.

        For a relaxed write, `fenced` is a scope: only what came before the thread's last fence of it is released.
        """
        if not self.checks.costly or (fenced is not None and fenced not in self._fenced):
            return
        with self.checks.timed():
            ids = group.ids
            own, warp, block, known = self._release_now(ids) if fenced is None else self._fenced[fenced][:, ids]
            alone = own > 0
            if group.whole_warps:  # Lanes that release together need one fact between them.
                rows = (places << 31 | own).reshape(-1, WARP)
                together = (rows == rows[:, :1]).all(axis=1).repeat(WARP)
                warp, alone = np.where(together, own, warp), alone & ~together
            threads = self.first * self.stride + ids
            labels, members = [places, places], [known, channels[places]]
            if fenced is not None and _VOUCHED + fenced in self._held:
                labels.append(places)
                members.append(self._nodes(_VOUCHED + fenced, ids))
            for kind, numbers, times in (
                (_THREAD, threads, own * alone),
                (_WARP, threads >> 5, warp * (warp > block)),
                (_BLOCK, threads // self.stride, block),
            ):
                fresh = times > 0
                fresh[1:] &= (numbers[1:] != numbers[:-1]) | (places[1:] != places[:-1]) | (times[1:] != times[:-1])
                labels.append(places[fresh])
                members.append(self._history.facts(_agent(kind, numbers[fresh]), times[fresh]))
            self._store(channels, labels, members)

    def _store(self, channels: Array, labels: list[Array], members: list[Array]) -> None:
        places, nodes = self._history.join(np.concatenate(labels), np.concatenate(members), self.now)
        channels[places] = nodes

    def acquire(self, group: Group, nodes: Array) -> None:
        if not self.checks.costly or not nodes.any():
            return
        with self.checks.timed():
            self._held[_KNOWN].add(group, nodes, self.now)
        if self.launch.managed:
            self._share_in_blocks(None)

    def observe(self, group: Group, nodes: Array, scope: int) -> None:
        """A relaxed read has seen these. The thread's next fence of that scope acquires them."""
        if self.checks.costly and nodes.any():
            for reached in range(scope, FAR + 1):
                self._held[_OBSERVED + reached].add(group, nodes, self.now)

    def _vouch(self, ids: Array) -> None:
        """These threads have fenced, and now synchronise. The first lane of each warp takes that to the others."""
        if len(ids):
            for scope in self._fenced:
                self.release(Group(ids, self.stride), self._held[_VOUCHED + scope].nodes, ids & -WARP, fenced=scope)
            self._unshared[ids] = False

    def block_barrier(self, blocks: Array | None) -> None:
        super().block_barrier(blocks)
        if self._fenced:
            ids = np.flatnonzero(self._unshared)
            self._vouch(ids if blocks is None else ids[blocks[ids // self.stride]])
        self._share_in_blocks(blocks)

    def _share_in_blocks(self, blocks: Array | None) -> None:
        if self._held and self.checks.costly:
            with self.checks.timed():
                for knowledge in self._held.values():
                    knowledge.share_in_blocks(blocks, self.now)

    def warp_sync(self, group: Group, mask: Array, everyone: bool) -> None:
        super().warp_sync(group, mask, everyone)
        if self._fenced:
            self._vouch(group.ids[self._unshared[group.ids]])
        if self._held and self.checks.costly:
            with self.checks.timed():
                for knowledge in self._held.values():
                    knowledge.share_in_warps(group.warps, self.now)

    def complete(self, group: Group, kind: int, until: Array) -> None:
        """The threads have waited for their operations of that trait that began before these times."""
        if self.checks.costly and until.any():
            ids = group.ids - group.ranks % WARPGROUP if kind == Trait.WGMMA else group.ids
            waits, which = distinct(until << THREAD_BITS | ids)
            agents = _engine(kind, self.first * self.stride + (waits & THREAD))
            self.acquire(group, self._history.facts(agents, waits >> THREAD_BITS).take(which))

    def deliver(self, group: Group, channels: Array, places: Array, began: int) -> None:
        """Puts the bulk copies that the threads started at time `began` into the channels of their mbarriers."""
        if self.checks.costly:
            facts = self._history.facts(_BULK_LOADS | began << THREAD_BITS | group.ids, began + 1)
            self.tick()
            self._store(channels, [places, places], [facts, channels[places]])

    def happened_before(self, ids: Array, stamps: Array) -> Array:
        """Whether each stamp, which is another agent's, happens before the present of the thread beside it."""
        ordered = self.by_barriers(ids, stamps)
        if _KNOWN not in self._held or not self.checks.costly or ordered.all():
            return ordered
        with self.checks.timed():
            known = self._nodes(_KNOWN, ids)
            rows = np.flatnonzero(~ordered & (known != 0))
            if len(rows):
                accesses, access_of = distinct(stamps[rows])
                questions, which = distinct(known[rows] << 31 | access_of)
                asked = accesses[questions & (1 << 31) - 1]
                ordered[rows] = self._history.covers(questions >> 31, self._agents(asked), asked >> TIME_SHIFT)[which]
        return ordered

    def _agents(self, stamps: Array) -> Array:
        """For each stamp, the three agents about which a fact would cover it."""
        threads = self.thread_numbers(stamps)
        agents = np.stack(
            [_agent(_THREAD, threads), _agent(_WARP, threads >> 5), _agent(_BLOCK, threads // self.stride)], axis=1
        )
        if (background := stamps & ASYNC != 0).any():
            kinds = self.sites.traits(stamps) & Trait.ASYNC
            threads = np.where(kinds == Trait.WGMMA, threads - threads % self.stride % WARPGROUP, threads)
            one_copy = _BULK_LOADS | stamps >> TIME_SHIFT << THREAD_BITS | stamps & THREAD
            agents[background] = np.where(kinds == Trait.BULK_LOAD, one_copy, _engine(kinds, threads))[background, None]
        return agents
