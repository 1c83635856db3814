"""Threads that wait for others: at a warp's collective instructions, and at barriers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from workbench.simulator import flow
from workbench.simulator.batch import Batch
from workbench.simulator.faults import Fault, at_line
from workbench.simulator.operations import BLOCK_BARRIERS, CLUSTER_BARRIER, Barrier, Collective, Op
from workbench.simulator.threads import Frame, Group, Threads
from workbench.simulator.values import FULL_MASK, WARP, Array, bits_of, spread

_NOTHING = np.zeros((1, WARP), np.uint32)


@dataclass
class Site:
    """The threads that are held at the start or the end of one block of one frame."""

    frame: Frame
    index: int
    pieces: list[Array]

    @property
    def key(self) -> tuple[int, ...]:
        return (*self.frame.path, self.index)

    @property
    def op(self) -> Op:
        return self.frame.code.blocks[self.index].last or Op()

    @property
    def line(self) -> int | None:
        return self.op.line or self.frame.line


class _Waiting:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.sites: dict[tuple[int, ...], Site] = {}

    def hold(self, threads: Threads, index: int) -> None:
        threads.save(threads.frame.code.blocks[index].live_at_end)
        site = Site(threads.frame, index, [])
        self.sites.setdefault(site.key, site).pieces.append(threads.group.ids)

    def groups(self) -> list[tuple[Site, Group]]:
        found = [(site, self.batch.group(site.pieces)) for site in self.sites.values()]
        for site, group in found:
            site.pieces = [group.ids]
        return found

    def let_go(self, site: Site, group: Group, going: Array) -> Threads:
        site.pieces = [group.ids[~going]]
        if going.all():
            del self.sites[site.key]
        self.batch.op = site.op
        return Threads(self.batch, site.frame, group if going.all() else group.part(going))


class Warps(_Waiting):
    """Lanes meet if they name the same mask, even at different instructions, as they may since Volta."""

    def arrive(self, threads: Threads, index: int, collective: Collective) -> bool:
        """Executes the instruction if every lane that it names is here. Otherwise the threads wait."""
        batch, group = self.batch, threads.group
        mask = collective.mask(threads) if collective.mask else np.array([FULL_MASK], np.uint32)
        if len(mask) > 1 or mask[0] != FULL_MASK:
            self._require_member(group, mask)
        if group.size < batch.alive and not group.whole_warps:
            missing = batch.alive_lanes[group.warps] & ~group.lane_masks
            if (missing[group.rows] & mask).any():
                self.hold(threads, index)
                return False
        sent = group.by_warp(collective.send(threads)) if collective.send else _NOTHING
        self._complete(threads, collective, sent)
        return True

    @staticmethod
    def _require_member(group: Group, mask: Array) -> None:
        named = mask >> group.lanes & 1
        if not named.all():
            first = named.argmin()
            shown = spread(mask, group.size)[first]
            raise Fault(group.ids[first], f"lane {group.lanes[first]} is not in the mask {shown:#010x} that it gives.")

    def _complete(self, threads: Threads, collective: Collective, sent: Array) -> None:
        group = threads.group
        if collective.mask is None and not group.whole_warps:
            row = (group.lane_masks != FULL_MASK).argmax()
            raise Fault(
                group.ids[group.rows == row][0],
                f"all 32 lanes of a warp must execute this instruction together, and only "
                f"{np.bitwise_count(group.lane_masks[row])} do.",
            )
        self.batch.ordering.lanes_meet(threads)
        collective.receive(threads, sent)
        if collective.mask is None:  # It may have used memory on the whole warp's behalf.
            self.batch.ordering.lanes_meet(threads)

    def release(self) -> Iterator[tuple[Threads, int]]:
        if not self.sites:
            return
        batch, waiting = self.batch, []
        mail = np.zeros(batch.size, np.uint64)
        for site, group in self.groups():
            threads, collective = Threads(batch, site.frame, group), site.op.control
            assert isinstance(collective, Collective)
            mask = collective.mask(threads) if collective.mask else np.array([FULL_MASK], np.uint32)
            sent = collective.send(threads) if collective.send else _NOTHING[0, :1]
            mail[group.ids] = bits_of(sent)
            waiting.append((site, group, collective, sent.dtype, group.ids >> 5 << 32 | mask))
        parties, party = np.unique(np.concatenate([entry[4] for entry in waiting]), return_inverse=True)
        here = np.bincount(party, np.concatenate([1 << entry[1].lanes for entry in waiting])).astype(np.int64)
        complete = (parties & batch.alive_lanes[parties >> 32] & ~here) == 0
        for site, group, collective, dtype, names in waiting:
            going = complete[np.searchsorted(parties, names)]
            if going.any():
                threads = self.let_go(site, group, going)
                self._complete(threads, collective, mail.reshape(-1, WARP)[threads.group.warps].astype(dtype))
                yield threads, site.index

    def deadlock(self) -> tuple[Site, Fault]:
        site, group = self.groups()[0]
        return site, Fault(
            group.ids[0],
            "waits for lanes of its warp that its mask names, but that wait elsewhere and will never come. "
            "Every lane in the mask must reach a warp instruction with the same mask.",
        )


class Barriers(_Waiting):
    """Threads that have exited count as arrived, as on the hardware."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._arrived = np.zeros((batch.blocks, BLOCK_BARRIERS + 1), np.int64)
        self._expected = np.zeros_like(self._arrived)  # 0 is the whole block.
        self._numbers = np.zeros(batch.size, np.int8)
        self._skipped: dict[tuple[int, ...], Array] = {}
        self._beyond: dict[tuple[int, int], set[int]] = {}

    def arrive(self, threads: Threads, index: int, barrier: Barrier) -> bool:
        """True if the threads go straight on."""
        batch, group = self.batch, threads.group
        number = barrier.number(threads)
        if barrier.scope == "block" and number.max() >= BLOCK_BARRIERS:
            raise Fault(
                group.ids[number.argmax()], f"there is no barrier {number.max()}: a block has {BLOCK_BARRIERS}."
            )
        if barrier.waits and not barrier.count and len(number) == 1 and group.size == batch.alive:
            batch.ordering.blocks_meet(None)
            if barrier.send and barrier.receive:
                votes = np.bincount(group.blocks, spread(barrier.send(threads), group.size))
                barrier.receive(threads, votes[group.blocks], batch.alive_in_block[group.blocks])
            return True
        np.add.at(self._arrived, (group.blocks, number), 1)
        self._expected[group.blocks, number] = barrier.count(threads) if barrier.count else 0
        if barrier.count:
            batch.ordering.release(group)
        if barrier.waits:
            self._numbers[group.ids] = number
            self.hold(threads, index)
        return not barrier.waits

    def _complete(self) -> Array:
        """By block and barrier."""
        batch, arrived = self.batch, self._arrived
        alive = batch.alive_in_block[:, None]
        complete = (arrived >= alive) | ((self._expected > 0) & (arrived >= self._expected))
        together = complete[:, CLUSTER_BARRIER].reshape(-1, math.prod(batch.cluster))
        complete[:, CLUSTER_BARRIER] = together.all(axis=1).repeat(together.shape[1])
        return np.asarray(complete & (arrived > 0))

    def release(self) -> Iterator[tuple[Threads, int]]:
        if not self.sites or not (complete := self._complete()).any():
            return
        batch, leaving = self.batch, []
        votes, met = np.zeros((2, *complete.shape), np.int64)
        for site, group in self.groups():
            going = complete[group.blocks, self._numbers[group.ids]]
            if going.any():
                threads, barrier = self.let_go(site, group, going), site.op.control
                assert isinstance(barrier, Barrier)
                where = threads.group.blocks, self._numbers[threads.group.ids]
                np.add.at(met, where, 1)
                if barrier.send:
                    np.add.at(votes, where, barrier.send(threads).astype(np.int64))
                leaving.append((site, threads, barrier, where))
        self._require_one_site([(site, threads.group) for site, threads, _, _ in leaving])
        counted = np.maximum(self._expected, met)
        self._arrived[complete] = np.where(self._expected > 0, np.maximum(self._arrived - counted, 0), 0)[complete]
        whole = (met >= batch.alive_in_block[:, None]).any(axis=1)
        batch.ordering.blocks_meet(None if whole.all() else whole)
        for marks in self._skipped.values():
            marks.reshape(batch.blocks, -1)[whole] = False
        for site, threads, barrier, where in leaving:
            if barrier.count:
                batch.ordering.acquire(threads.group)
            if barrier.receive:
                barrier.receive(threads, votes[where], met[where])
            yield threads, site.index

    @staticmethod
    def _is_strict(site: Site) -> bool:
        barrier = site.op.control
        return isinstance(barrier, Barrier) and barrier.aligned and not barrier.count

    def _require_one_site(self, leaving: list[tuple[Site, Group]]) -> None:
        strict = [(site, group) for site, group in leaving if self._is_strict(site)]
        for position, (site, group) in enumerate(strict):
            for other, others in strict[position + 1 :]:
                if len(both := np.intersect1d(group.blocks, others.blocks)):
                    thread = self.batch.thread_of(others.ids[others.blocks == both[0]][0])
                    raise self._divergent(site, group, both[0], f"thread {thread} is at another{at_line(other.line)}")

    def _divergent(self, site: Site, group: Group, block: int, instead: str) -> Fault:
        self.batch.op = Op(site.op.instruction, site.line)
        return Fault(
            group.ids[group.blocks == block][0],
            f"divergent barrier: it waits at this __syncthreads(), while {instead}. "
            "Every thread of the block must reach the same barrier.",
        )

    def note_work(self, threads: Threads, index: int) -> None:
        """Marks threads that write memory in code that lies past a barrier at which others wait.

        That is what tells a barrier inside a conditional from an early return, which is allowed.
        """
        key = (*threads.frame.path, index)
        for site in filter(self._is_strict, self.sites.values()):
            depth = next((i for i, (a, b) in enumerate(zip(key, site.key, strict=False)) if a != b), None)
            if depth is None or depth % 2:
                continue
            frame = site.frame
            while len(frame.path) > depth and frame.caller:
                frame = frame.caller
            start = id(frame.code), site.key[depth]
            if start not in self._beyond:
                self._beyond[start] = flow.reachable(frame.code.blocks, start[1])
            if key[depth] in self._beyond[start]:
                self._skipped.setdefault(site.key, np.zeros(self.batch.size, bool))[threads.group.ids] = True

    def note_exit(self, leaving: Group) -> None:
        for key, marks in self._skipped.items():
            if key in self.sites and (skipped := marks[leaving.ids]).any():
                group = self.batch.group(self.sites[key].pieces)
                if len(both := np.intersect1d(group.blocks, leaving.blocks[skipped])):
                    thread = self.batch.thread_of(leaving.ids[skipped & (leaving.blocks == both[0])][0])
                    raise self._divergent(self.sites[key], group, both[0], f"thread {thread} went past it")

    def deadlock(self) -> tuple[Site, Fault]:
        site, group = self.groups()[0]
        block, number = group.blocks[0], self._numbers[group.ids[0]]
        expected = self._expected[block, number] or self.batch.alive_in_block[block]
        return site, Fault(
            group.ids[0],
            f"divergent barrier: {self._arrived[block, number]} of the {expected} threads that it waits for "
            "have arrived, and the others never will.",
        )
