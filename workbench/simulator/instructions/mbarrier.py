"""Barriers that live in shared memory, behind `cuda::barrier`, `cuda::pipeline` and bulk copies.

The 64 bits are opaque to kernels. Here they hold, from the lowest: the arrivals still awaited, those awaited each
phase, the bytes still awaited (which may fall below zero), and the phase.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from workbench import ptx
from workbench.simulator.access import Access, Trait
from workbench.simulator.decoding.control_flow import Await
from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.faults import Fault, LostBytes
from workbench.simulator.instructions.atomic import AtomicOp, apply_in_order
from workbench.simulator.instructions.transfer import space_of, strong_traits
from workbench.simulator.machine import undefined
from workbench.simulator.machine.load_store import announce_update, peek, read_marks, request_of, store
from workbench.simulator.machine.locate import locate
from workbench.simulator.machine.threads import Reader, Step, Threads, nothing
from workbench.simulator.memory.regions import Part
from workbench.simulator.values import UNSIGNED, Array, select, spread

_COUNT, _BYTES = (1 << 20) - 1, (1 << 21) - 1
_EXPECTED_SHIFT, _BYTES_SHIFT, _PHASE_SHIFT = 20, 40, 61
_NONE = np.zeros(1, np.uint64)


def _after(state: Any, arrivals: Any, dropped: Any, size: Any) -> Any:
    """For arrays and for Python's integers alike. `size` is added to the bytes, modulo their range."""
    pending = (state & _COUNT) + _COUNT + 1 - arrivals & _COUNT
    expected = (state >> _EXPECTED_SHIFT & _COUNT) + _COUNT + 1 - dropped & _COUNT
    size = (state >> _BYTES_SHIFT) + size & _BYTES
    ended = (pending | size == 0) * (expected + (1 << _PHASE_SHIFT))
    return (state & 1 << _PHASE_SHIFT | size << _BYTES_SHIFT | expected << _EXPECTED_SHIFT | pending) + ended


_CHANGE = AtomicOp(_after, _after)


def _require_initialised(threads: Threads, access: Access, part: Part) -> None:
    marks = read_marks(threads, access, part)
    undefined.use(Threads(threads.batch, threads.frame, part.group), marks, "serves as an mbarrier")


def change(
    threads: Threads,
    access: Access,
    address: Array,
    *,
    arrivals: Array = _NONE,
    drop: bool = False,
    size: Array = _NONE,
    began: int | None = None,
) -> Array:
    """Gives the state that each thread found. With `began`, bulk copies that started then have brought the bytes."""
    found = np.zeros(threads.group.size, np.uint64)
    threads.batch.ordering.note_signal(threads.group)
    for part in locate(threads, access, address, 0):
        region, count = part.region, part.group.size
        _require_initialised(threads, access, part)
        announce_update(threads, access, part, observes=True)
        if region.channels and began is not None:
            region.channels.deliver(request_of(threads, access, part), began)
        cells, memory = spread(part.cells, count), region.cells(access.dtype)
        counts, sizes = (spread(select(each, part.which), count).astype(np.uint64) for each in (arrivals, size))
        states = apply_in_order(_CHANGE, memory, cells, [counts, counts * drop, sizes & _BYTES])
        ended = (_after(states, counts, counts * drop, sizes & _BYTES) ^ states) >> _PHASE_SHIFT & 1 == 1
        if region.channels and ended.any():
            region.channels.end_phase(request_of(threads, access, part), ended)
        found[slice(None) if part.which is None else part.which] = states
    return found


class Mbarrier:
    """The barrier that one operand points to."""

    def __init__(self, d: Decoder, operand: int, space: str | None, traits: int) -> None:
        self._updating = Access("updates", space, UNSIGNED[8], traits=traits | Trait.STRONG)
        self._reading = dataclasses.replace(self._updating, verb="reads")
        self.address = d.pointer(operand, space)

    def initialise(self, threads: Threads, count: Array) -> None:
        access = Access("writes", self._updating.space, UNSIGNED[8])
        store(threads, access, self.address(threads), 0, count << _EXPECTED_SHIFT | count)

    def arrive(self, threads: Threads, count: Array, *, drop: bool = False, size: Array = _NONE) -> Array:
        return change(threads, self._updating, self.address(threads), arrivals=count, drop=drop, size=size)

    def state(self, threads: Threads) -> Array:
        return peek(threads, self._reading, self.address(threads))

    def poll(self, threads: Threads, passed: Array) -> None:
        """Threads that have `passed` acquire what the finished phases released."""
        threads.batch.ordering.note_poll(threads.group)
        for part in locate(threads, self._reading, self.address(threads), 0):
            request = request_of(threads, self._reading, part)
            if part.region.shadow and part.region.shadow.active:
                part.region.shadow.read(request)
            _require_initialised(threads, self._reading, part)
            if part.region.channels:
                part.region.channels.acquire_phase(request, select(passed, part.which))


def _stuck(threads: Threads, state: int) -> Fault:
    pending, expected, size = state & _COUNT, state >> _EXPECTED_SHIFT & _COUNT, state >> _BYTES_SHIFT & _BYTES
    thread, start = threads.group.ids[0], "waits for a phase of an mbarrier that never ends:"
    if size and not pending:
        gap = f"{size:,} fewer" if size <= _BYTES // 2 else f"{_BYTES + 1 - size:,} more"
        return LostBytes(thread, f"{start} its copies brought {gap} bytes than expect_tx announced.")
    return Fault(
        thread,
        f"{start} {expected - pending} of the {expected} arrivals that it counts have come, and the others never will. "
        "Check its count, and that the parity flips each time round.",
    )


def _wait(d: Decoder, barrier: Mbarrier) -> Await:
    """It fails only when no other thread can run, even as `test_wait`: the thread may just have been slow."""
    shift = 0 if d.flag("parity") else _PHASE_SHIFT
    write, awaited = d.target(0, "pred"), d.source(2, "u64")

    def ready(threads: Threads) -> Array:
        return np.asarray((barrier.state(threads) >> _PHASE_SHIFT ^ awaited(threads) >> shift) & 1 == 1)

    def run(threads: Threads) -> None:
        barrier.poll(threads, passed := ready(threads))
        write(threads, passed)

    return Await(ready, run, lambda threads: _stuck(threads, int(barrier.state(threads)[0])), expires=True)


def _arrival(d: Decoder, barrier: Mbarrier, drop: bool) -> Step:
    write, one = d.target(0, "u64"), d.source(ptx.Integer(1), "u64")
    given: Reader = d.source(2, "u64") if len(d.operands) > 2 else one
    if d.flag("expect_tx"):
        return lambda threads: write(threads, barrier.arrive(threads, one(threads), drop=drop, size=given(threads)))
    return lambda threads: write(threads, barrier.arrive(threads, given(threads), drop=drop))


@decodes("mbarrier")
def _mbarrier(d: Decoder) -> Step | Await:
    kinds = "init", "inval", "arrive", "arrive_drop", "test_wait", "try_wait", "pending_count"
    kind = d.take(*kinds) or d.need("expect_tx", "complete_tx")
    d.need("b64")
    d.flag("noComplete")
    if kind == "pending_count":
        return d.compute(lambda state: state & _COUNT, "u32", "u64")
    waits, arrives = kind.endswith("wait"), kind.startswith("arrive")
    traits = strong_traits(d, Trait.ACQUIRES if waits else Trait.RELEASES * arrives)
    barrier = Mbarrier(d, int(waits or arrives), space_of(d), traits)
    if waits:
        return _wait(d, barrier)
    if arrives:
        return _arrival(d, barrier, kind == "arrive_drop")
    if kind == "inval":
        return nothing
    count = d.source(1, "u64")
    if kind == "init":
        return lambda threads: barrier.initialise(threads, count(threads))

    def transact(threads: Threads) -> None:
        barrier.arrive(threads, _NONE, size=count(threads) if kind == "expect_tx" else -count(threads))

    return transact
