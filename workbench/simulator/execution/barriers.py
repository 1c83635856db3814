"""Threads that wait at the barriers of a block."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

import numpy as np

from workbench.compiler.model import Source
from workbench.simulator.decoding.control_flow import BLOCK_BARRIERS, Barrier
from workbench.simulator.execution import flow
from workbench.simulator.execution.warp_collectives import Waiting, WaitPoint
from workbench.simulator.faults import Fault, Hazard, at_line
from workbench.simulator.group import Group
from workbench.simulator.machine.batch import Batch
from workbench.simulator.machine.threads import BasicBlock, Frame, Op, Threads
from workbench.simulator.values import Array, spread


def _skips_barrier(blocks: list[BasicBlock], barrier: int, work: int, source: Source) -> bool:
    """Whether a path to block `work` that avoids block `barrier` skips the barrier, rather than returns early.

    An optimiser may give `if (c) { y[i] = 0; return; }` the same store as the code after the barrier. That gives
    the same PTX as a barrier in a conditional, so only a `return` in the source can tell the two apart.
    """
    if work not in flow.reachable(blocks, barrier):
        return False
    lines, end = source.text.split("\n"), (blocks[barrier].last or Op()).line
    for block in blocks[:barrier]:
        if any(target > barrier and work in flow.reachable(blocks, target) for target in block.successors):
            start = (block.last or Op()).line
            between = lines[start - source.first_line : end - source.first_line + 1] if start and end else []
            if not re.search(r"\breturn\b", "\n".join(between)):
                return True
    return not any(target > barrier for block in blocks[:barrier] for target in block.successors)


class Barriers(Waiting):
    """Threads that have exited count as arrived, as on the hardware."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._arrived = np.zeros((batch.blocks, BLOCK_BARRIERS), np.int64)
        self._expected = np.zeros_like(self._arrived)  # 0 is the whole block.
        self._channels = np.zeros(self._arrived.size, np.int64)
        self._numbers = np.zeros(batch.size, np.int8)
        self._skipped: dict[tuple[int, ...], Array] = {}
        self._verdicts: dict[tuple[int, int, int], bool] = {}

    def arrive(self, threads: Threads, index: int, barrier: Barrier) -> bool:
        """True if the threads go straight on."""
        batch, group = self.batch, threads.group
        number = barrier.number(threads)
        if number.max() >= BLOCK_BARRIERS:
            raise Fault(
                group.ids[number.argmax()], f"there is no barrier {number.max()}: a block has {BLOCK_BARRIERS}."
            )
        if barrier.waits and not barrier.count and len(number) == 1 and group.size == batch.alive:
            batch.ordering.block_barrier(None)
            if barrier.send and barrier.receive:
                votes = np.bincount(group.blocks, spread(barrier.send(threads), group.size))
                barrier.receive(threads, votes[group.blocks], batch.alive_in_block[group.blocks])
            return True
        np.add.at(self._arrived, (group.blocks, number), 1)
        self._expected[group.blocks, number] = barrier.count(threads) if barrier.count else 0
        if barrier.count or not barrier.waits:
            batch.ordering.note_signal(group)
            batch.ordering.release(group, self._channels, group.blocks * BLOCK_BARRIERS + number)
        if barrier.waits:
            self._numbers[group.ids] = number
            self.hold(threads, index)
        return not barrier.waits

    def _complete(self) -> Array:
        """By block and barrier."""
        batch, arrived = self.batch, self._arrived
        alive = batch.alive_in_block[:, None]
        complete = (arrived >= alive) | ((self._expected > 0) & (arrived >= self._expected))
        return np.asarray(complete & (arrived > 0))

    def release(self) -> Iterator[tuple[Threads, int]]:
        if not self.sites or not (complete := self._complete()).any():
            return
        batch, leaving = self.batch, []
        votes, present = np.zeros((2, *complete.shape), np.int64)
        for site, group in self.groups():
            going = complete[group.blocks, self._numbers[group.ids]]
            if going.any():
                threads, barrier = self.resume(site, group, going), site.op.control
                assert isinstance(barrier, Barrier)
                where = threads.group.blocks, self._numbers[threads.group.ids]
                np.add.at(present, where, 1)
                if barrier.send:
                    np.add.at(votes, where, barrier.send(threads).astype(np.int64))
                leaving.append((site, threads, barrier, where))
        self._require_one_site([(site, threads.group) for site, threads, _, _ in leaving])
        counted = np.maximum(self._expected, present)
        self._arrived[complete] = np.where(self._expected > 0, np.maximum(self._arrived - counted, 0), 0)[complete]
        everyone = np.where(self._expected > 0, math.prod(batch.launch.block), batch.alive_in_block[:, None])
        whole = (present >= everyone).any(axis=1)
        batch.ordering.block_barrier(None if whole.all() else whole)
        for marks in self._skipped.values():
            marks.reshape(batch.blocks, -1)[whole] = False
        for site, threads, barrier, where in leaving:
            if barrier.count:
                batch.ordering.note_poll(threads.group)
                batch.ordering.acquire(threads.group, self._channels.reshape(complete.shape)[where])
            if barrier.receive:
                barrier.receive(threads, votes[where], present[where])
            yield threads, site.index

    @staticmethod
    def _is_strict(site: WaitPoint) -> bool:
        barrier = site.op.control
        return isinstance(barrier, Barrier) and barrier.aligned and not barrier.count

    def _require_one_site(self, leaving: list[tuple[WaitPoint, Group]]) -> None:
        strict = [(site, group) for site, group in leaving if self._is_strict(site)]
        for position, (site, group) in enumerate(strict):
            for other, others in strict[position + 1 :]:
                if len(both := np.intersect1d(group.blocks, others.blocks)):
                    thread = self.batch.thread_of(others.ids[others.blocks == both[0]][0])
                    instead = f"thread {thread} is at another{at_line(other.line)}"
                    self.batch.checks.report(self._divergent(site, group, both[0], instead))

    def _divergent(self, site: WaitPoint, group: Group, block: int, instead: str) -> Hazard:
        return Hazard(
            group.ids[group.blocks == block][0],
            f"divergent barrier: it waits at this {self.batch.launch.words.barrier}, while {instead}. "
            "Every thread of the block must reach the same barrier.",
            ("barrier", site.line),
            fatal=True,
            line=site.line,
        )

    def note_work(self, threads: Threads, index: int) -> None:
        """Marks threads that write memory, or go round a loop, in code that lies past a barrier at which others wait.

        That is what tells a barrier inside a conditional from an early return, which is allowed.
        """
        for site in self._bypassed(threads.frame, index):
            self._skipped.setdefault(site.key, np.zeros(self.batch.size, bool))[threads.group.ids] = True

    def _bypassed(self, at: Frame, index: int) -> Iterator[WaitPoint]:
        """The barriers with waiting threads that a thread must have skipped, to be at that block."""
        key = (*at.path, index)
        for site in filter(self._is_strict, self.sites.values()):
            depth = next((i for i, (a, b) in enumerate(zip(key, site.key, strict=False)) if a != b), None)
            if depth is None or depth % 2:
                continue
            frame = site.frame
            while len(frame.path) > depth and frame.caller:
                frame = frame.caller
            question = id(frame.code), site.key[depth], key[depth]
            if question not in self._verdicts:
                self._verdicts[question] = _skips_barrier(frame.code.blocks, *question[1:], self.batch.run.source)
            if self._verdicts[question]:
                yield site

    def _went_past(self, site: WaitPoint, ids: Array) -> Hazard | None:
        if not len(ids):
            return None
        group = self.batch.group(site.pieces)
        ids = ids[~np.isin(ids, group.ids)]
        blocks = ids // self.batch.stride
        if not len(both := np.intersect1d(group.blocks, blocks)):
            return None
        thread = self.batch.thread_of(ids[blocks == both[0]][0])
        return self._divergent(site, group, both[0], f"thread {thread} went past it")

    def note_exit(self, leaving: Group) -> None:
        for key, marks in self._skipped.items():
            if key in self.sites and (hazard := self._went_past(self.sites[key], leaving.ids[marks[leaving.ids]])):
                self.batch.checks.report(hazard)

    def behind(self, hazard: Hazard, frame: Frame, index: int) -> Hazard:
        """A barrier that the hazard's thread has skipped, since that is the cause; or else the hazard itself."""
        if hazard.subject == ("barrier", hazard.line):
            return hazard
        skipped = (self._went_past(site, np.array([hazard.thread])) for site in self._bypassed(frame, index))
        return next(filter(None, skipped), hazard)

    def deadlock(self) -> tuple[WaitPoint, Fault]:
        site, group = self.groups()[0]
        block, number = group.blocks[0], self._numbers[group.ids[0]]
        expected = self._expected[block, number] or self.batch.alive_in_block[block]
        return site, Fault(
            group.ids[0],
            f"divergent barrier: {self._arrived[block, number]} of the {expected} threads that it waits for "
            "have arrived, and the others never will.",
        )
