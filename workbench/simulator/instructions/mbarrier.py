"""Barriers that live in shared memory, behind `cuda::barrier` and `cuda::pipeline`.

The 64 bits are opaque to kernels. Here they hold the arrivals still awaited, those awaited a phase, and the phase.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from workbench import ptx
from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.instructions.atomic import AtomicOp, apply_in_order
from workbench.simulator.instructions.transfer import SCOPES, space_of
from workbench.simulator.machine.load_store import load, locate, store
from workbench.simulator.machine.threads import Step, Threads, nothing
from workbench.simulator.memory.access import Access
from workbench.simulator.values import UNSIGNED, Array, select, spread

_COUNT = (1 << 20) - 1
_EXPECTED_SHIFT, _PHASE_SHIFT = 20, 40


def _after_arrival(state: Any, count: Any, dropped: Any) -> Any:
    """For arrays and for Python's integers alike."""
    state = state - count - (dropped << _EXPECTED_SHIFT)
    return state + (state & _COUNT == 0) * ((state >> _EXPECTED_SHIFT & _COUNT) + (1 << _PHASE_SHIFT))


_ARRIVAL = AtomicOp(_after_arrival, _after_arrival)


class Mbarrier:
    """The barrier that one operand points to."""

    def __init__(self, d: Decoder, operand: int) -> None:
        self._space = space_of(d)
        self._base, self._offset = d.address(operand, self._space)

    def initialise(self, threads: Threads, count: Array) -> None:
        access = Access("writes", self._space, UNSIGNED[8])
        store(threads, access, self._base(threads), self._offset, count << _EXPECTED_SHIFT | count)

    def arrive(self, threads: Threads, count: Array, drop: bool = False) -> Array:
        """Gives the state that each thread found."""
        access = Access("updates", self._space, UNSIGNED[8], strong=True)
        found = np.zeros(threads.group.size, np.uint64)
        threads.batch.ordering.release(threads.group)
        for region, which, group, cells in locate(threads, access, self._base(threads), self._offset):
            if region.shadow:
                region.shadow.update(threads.request(access, group, cells), reads=True)
            counts = spread(select(count, which), group.size)
            states = apply_in_order(
                _ARRIVAL, region.cells(access.dtype), spread(cells, group.size), [counts, counts * drop]
            )
            found[slice(None) if which is None else which] = states
        return found

    def phase(self, threads: Threads) -> Array:
        threads.batch.polled = True
        threads.batch.ordering.acquire(threads.group)
        access = Access("reads", self._space, UNSIGNED[8], strong=True)
        return load(threads, access, self._base(threads), self._offset) >> _PHASE_SHIFT


@decodes("mbarrier")
def _mbarrier(d: Decoder) -> Step:
    kind = d.need("init", "inval", "arrive", "arrive_drop", "test_wait", "try_wait", "pending_count")
    d.need("b64")
    d.ignore("release", "acquire", "relaxed", "noComplete", *SCOPES)
    if kind == "pending_count":
        return d.compute(lambda state: state & _COUNT, "u32", "u64")
    barrier = Mbarrier(d, int(kind not in ("init", "inval")))
    if kind == "inval":
        return nothing
    if kind == "init":
        count = d.source(1, "u64")
        return lambda threads: barrier.initialise(threads, count(threads))
    if kind.startswith("arrive"):
        write, count = d.target(0, "u64"), d.source(2 if len(d.operands) > 2 else ptx.Integer(1), "u64")
        return lambda threads: write(threads, barrier.arrive(threads, count(threads), kind == "arrive_drop"))
    shift = 0 if d.flag("parity") else _PHASE_SHIFT
    write, awaited = d.target(0, "pred"), d.source(2, "u64")
    return lambda threads: write(threads, (barrier.phase(threads) ^ awaited(threads) >> shift) & 1)
