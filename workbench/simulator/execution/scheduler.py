"""Runs a batch: always the earliest block that threads wait at, with all of those threads at once."""

from __future__ import annotations

import heapq
from collections import deque

import numpy as np

from workbench.compiler.symbols import demangle
from workbench.errors import DeviceFault
from workbench.simulator.decoding.control_flow import Await, Barrier, Call, Choose, Collective, Leave
from workbench.simulator.execution import undefined_flow
from workbench.simulator.execution.barriers import Barriers
from workbench.simulator.execution.code import DecodedImage
from workbench.simulator.execution.conditions import Conditions
from workbench.simulator.execution.explain import device_fault, explain
from workbench.simulator.execution.externals import EXTERNALS
from workbench.simulator.execution.warp_collectives import WaitPoint, WarpCollectives
from workbench.simulator.faults import Fault, Hazard, Unsupported
from workbench.simulator.machine import undefined
from workbench.simulator.machine.batch import Batch
from workbench.simulator.machine.tally import Tally
from workbench.simulator.machine.threads import BasicBlock, Frame, Op, Threads
from workbench.simulator.memory import addresses
from workbench.simulator.values import WARP, Array, spread

MAX_CALL_DEPTH = 512
MAX_STACK_BYTES = 256 << 20  # Of all the batch's threads together.

_SPINS = 8  # Iterations of a loop that polls memory, before it yields to other threads.
_CONTENDERS = 128  # Threads that go on competing for a lock; the rest queue.

_Next = tuple[Threads, int] | None


def _count(tally: Tally, threads: Threads, op: Op) -> None:
    if op.instruction:
        active = threads.group.size
        if op.flops and op.guard and not op.control:
            active = int(np.count_nonzero(spread(op.guard(threads), active)))
        tally.instruction(op, op.line or threads.frame.line, threads.group, op.flops * active)


class Scheduler:
    def __init__(self, image: DecodedImage, batch: Batch) -> None:
        self._image = image
        self._batch = batch
        self._ready: dict[tuple[int, ...], WaitPoint] = {}
        self._order: list[tuple[int, ...]] = []
        self._yielded: deque[WaitPoint] = deque()
        self._frames: dict[tuple[int, ...], Frame] = {}
        self._warps = WarpCollectives(batch)
        self._barriers = Barriers(batch)
        self._conditions = Conditions(batch)
        self._spins = 0
        self._frame, self._index = Frame(image.code(batch.launch.symbol)), 0
        batch.checks.explain = self._explain

    def run(self) -> None:
        batch = self._batch
        batch.stack.reserve(self._frame.top)
        self._queue(self._frame, 0, batch.everyone.ids)
        self._begin(Threads(batch, self._frame, batch.everyone))
        try:
            while batch.alive:
                if not self._order:
                    self._wake()
                site = self._ready.pop(heapq.heappop(self._order))
                self._advance(Threads(batch, site.frame, batch.group(site.pieces)), site.index)
        except (Fault, Unsupported) as stop:
            raise explain(stop, batch, self._line()) from None
        for region in (*batch.shared.values(), *batch.run.used.values()):
            if region.shadow:
                region.shadow.finish()

    def _begin(self, threads: Threads) -> Threads:
        if self._batch.checks.enabled:
            undefined.enter(threads)
        return threads

    def _explain(self, hazard: Hazard) -> tuple[Hazard, DeviceFault]:
        hazard = self._barriers.behind(hazard, self._frame, self._index)
        return hazard, device_fault(hazard, self._batch, hazard.line or self._line())

    def _line(self) -> int | None:
        """Of the instruction that ran last."""
        return self._batch.op.line or self._frame.line or self._batch.op.last_line

    def _queue(self, frame: Frame, index: int, ids: Array) -> None:
        key = (*frame.path, index)
        if key not in self._ready:
            self._ready[key] = WaitPoint(frame, index, [])
            heapq.heappush(self._order, key)
        self._ready[key].pieces.append(ids)

    def _suspend(self, threads: Threads, index: int) -> None:
        threads.save(threads.frame.code.blocks[index].live_in)
        self._queue(threads.frame, index, threads.group.ids)

    def _wake(self) -> None:
        """Releases warp collectives before barriers, so that blocks stay in step, and spinning threads last."""
        for waiting in (self._warps, self._barriers, self._conditions):
            for threads, index in waiting.release():
                self._suspend(threads, threads.frame.code.blocks[index].successors[0])
            if self._order:
                return
        for threads, index in self._conditions.expire(idle=not self._yielded):
            self._suspend(threads, threads.frame.code.blocks[index].successors[0])
        if self._yielded:
            site = self._yielded.popleft()
            self._queue(site.frame, site.index, site.pieces[0])
        elif not self._order:
            stuck = self._conditions if self._conditions.sites else self._warps if self._warps.sites else self._barriers
            site, fault = stuck.deadlock()
            self._batch.op, self._frame = site.op, site.frame
            raise fault

    def _advance(self, threads: Threads, index: int) -> None:
        """Runs a group until it diverges, waits, or is no longer at the earliest block."""
        batch, tally = self._batch, self._batch.tally
        while True:
            batch.run.pulse(batch.first, self._line())
            self._frame, self._index = threads.frame, index
            block, marked = threads.frame.code.blocks[index], threads.frame.undefined
            if (block.stores or block.repeats) and self._barriers.sites:
                self._barriers.note_work(threads, index)
            if marked and block.rejoins:
                undefined_flow.rejoin(threads, block)
            for op in block.ops:
                batch.op = op
                if tally:
                    _count(tally, threads, op)
                if marked and not marked.keys().isdisjoint(op.registers):
                    undefined.run(threads, op)
                else:
                    op.run(threads)
                for register in op.dead:
                    threads.pop(register, None)
            if (following := self._end_block(threads, block, index)) is None:
                return
            threads, index = following
            if self._order and self._order[0] <= (*threads.frame.path, index):
                self._suspend(threads, index)
                return

    def _end_block(self, threads: Threads, block: BasicBlock, index: int) -> _Next:
        if block.last is None:
            if block.repeats and self._batch.polled and self._yields(threads, block.successors[0]):
                return None
            return threads, block.successors[0]
        self._batch.op = block.last
        if self._batch.tally:
            _count(self._batch.tally, threads, block.last)
        if threads.frame.undefined:
            undefined_flow.end_block(threads, index, block.last)
        match control := block.last.control:
            case Choose():
                return self._choose(threads, block, control.choice(threads))
            case Collective() if not self._warps.arrive(threads, index, control):
                return None
            case Barrier() if not self._barriers.arrive(threads, index, control):
                return None
            case Await() if not self._conditions.arrive(threads, index, control):
                return None
            case Call():
                return self._call(threads, block, index, control)
            case Leave():
                return self._leave(threads, control)
        return threads, block.successors[0]

    def _choose(self, threads: Threads, block: BasicBlock, choice: Array) -> _Next:
        if self._batch.tally:
            self._batch.tally.branch(threads.line, threads.group, choice)
        if choice.dtype == bool:
            taken = np.count_nonzero(choice)
            if taken in (0, len(choice)):
                return threads, block.successors[bool(taken)]
            ways = [(0, ~choice), (1, choice)]
            early = int(block.successors[1] < block.successors[0])
            if threads.group.size < self._batch.size and (2 * taken > len(choice)) == early:
                # As when a few threads leave a loop: the majority go on without saving their registers.
                self._suspend(*self._side(threads, block, *ways[1 - early]))
                return self._side(threads, block, *ways[early])
        else:
            if choice.max() >= len(block.successors):
                raise Fault(threads.group.ids[choice.argmax()], "jumps past the end of a table of branches.")
            if (choice == choice[0]).all():
                return threads, block.successors[choice[0]]
            ways = [(way, choice == way) for way in np.unique(choice)]
        threads.save(block.live_out)
        for way, which in ways:
            self._queue(threads.frame, block.successors[way], threads.group.ids[which])
        return None

    @staticmethod
    def _side(threads: Threads, block: BasicBlock, way: int, which: Array) -> tuple[Threads, int]:
        index = block.successors[way]
        return threads.branch(np.flatnonzero(which), threads.frame.code.blocks[index].live_in), index

    def _yields(self, threads: Threads, head: int) -> bool:
        """A loop that polls memory may be waiting for a thread that has yet to run."""
        batch, ids = self._batch, threads.group.ids
        contended, batch.polled, batch.contended = batch.contended and len(ids) > _CONTENDERS, False, False
        self._spins += 1
        if self._spins < _SPINS or (len(ids) == batch.alive and not contended):
            return False
        self._spins = 0
        threads.save(threads.frame.code.blocks[head].live_in)
        # One thread wins each round, so retrying all of them would take quadratic time. Warps are not split.
        cuts = np.unique(np.searchsorted(ids, ids[_CONTENDERS::_CONTENDERS] & -WARP)) if contended else ids[:0]
        self._yielded += [WaitPoint(threads.frame, head, [piece]) for piece in np.split(ids, cuts)]
        return True

    def _call(self, threads: Threads, block: BasicBlock, index: int, call: Call) -> _Next:
        targets = call.target(threads)
        arguments = tuple(read(threads) for read in call.arguments)
        threads.save(block.live_out)
        if (targets == targets[0]).all():
            return self._enter(threads, index, int(targets[0]), arguments)
        for target in np.unique(targets):
            part = Threads(self._batch, threads.frame, threads.group.part(targets == target))
            self._suspend(*self._enter(part, index, int(target), arguments))
        return None

    def _enter(self, threads: Threads, index: int, target: int, arguments: tuple[Array, ...]) -> tuple[Threads, int]:
        batch, caller, number = self._batch, threads.frame, target - addresses.FUNCTIONS
        image, first = self._image, threads.group.ids[0]
        if not 0 <= number < len(image.functions):
            raise Fault(first, f"calls address {target:#x}, which is not a function.")
        function = image.functions[number]
        if function.body is None:
            if function.name not in EXTERNALS:
                raise Unsupported(f"the function {demangle(function.name)}")
            EXTERNALS[function.name](threads, arguments)
            return threads, caller.code.blocks[index].successors[0]
        if len(arguments) != len(function.results) + len(function.parameters):
            raise Fault(first, f"calls {demangle(function.name)} through a pointer of another type.")
        path = (*caller.path, index, number)
        if path not in self._frames:
            frame = self._frames[path] = Frame(image.code(function.name), caller, path, arguments, threads.line)
            if len(path) > 2 * MAX_CALL_DEPTH or frame.top * batch.size > MAX_STACK_BYTES:
                raise Fault(first, f"stack overflow: calls nest {len(path) // 2} deep and take {frame.top} bytes.")
            batch.stack.reserve(frame.top)
        self._frames[path].occupants += threads.group.size
        return self._begin(Threads(batch, self._frames[path], threads.group)), 0

    def _leave(self, threads: Threads, leave: Leave) -> _Next:
        frame = threads.frame
        if leave.thread or frame.caller is None:
            self._barriers.note_exit(threads.group)
            self._batch.retire(threads.group)
            return None
        frame.occupants -= threads.group.size
        if not frame.occupants:
            del self._frames[frame.path]
        return Threads(self._batch, frame.caller, threads.group), frame.caller.code.blocks[frame.path[-2]].successors[0]
