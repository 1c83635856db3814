"""Atomic operations. Threads that hit one address are serialised in thread order."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.faults import Unsupported
from workbench.simulator.instructions import rounding
from workbench.simulator.instructions.floating import Function, exact, extreme, on_halves
from workbench.simulator.instructions.transfer import CACHE_HINTS, SCOPES, space_of
from workbench.simulator.machine.load_store import locate
from workbench.simulator.machine.threads import Step, Threads
from workbench.simulator.memory.access import Access
from workbench.simulator.values import DTYPES, FLOATING, REDUCTIONS, Array, columns, select, spread

_HOT_ADDRESS = 16  # With more threads than this on an address, it is quicker to serve that address alone.


@dataclass(frozen=True)
class AtomicOp:
    """`apply(old, *operands)` works on arrays; `scalar` is the same for Python's integers."""

    apply: Function
    scalar: Callable[..., int] | None = None

    def history(self, start: Array, operands: list[Array]) -> Array:
        """One cell's value before each thread's operation, and after the last."""
        if isinstance(self.apply, np.ufunc):
            return np.asarray(self.apply.accumulate(np.concatenate([start, operands[0]]), dtype=start.dtype))
        if self.scalar:
            values = start.tolist()
            for row in zip(*[operand.tolist() for operand in operands], strict=True):
                values.append(self.scalar(values[-1], *row))
            return np.array(values, start.dtype)
        steps = [start]
        for turn in range(len(operands[0])):
            steps.append(self.apply(steps[-1], operands[0][turn : turn + 1]))
        return np.concatenate(steps)


def _swap_if_equal(old: Array, expected: Array, new: Array) -> Array:
    return np.asarray(np.where(old == expected, new, old))


_OPERATIONS = {
    **{kind: AtomicOp(function) for kind, function in REDUCTIONS.items()},
    "exch": AtomicOp(lambda old, new: new, lambda old, new: new),
    "cas": AtomicOp(_swap_if_equal, lambda old, was, new: new if old == was else old),
    "inc": AtomicOp(lambda old, top: np.where(old >= top, 0, old + 1), lambda old, top: 0 if old >= top else old + 1),
    "dec": AtomicOp(
        lambda old, top: np.where((old == 0) | (old > top), top, old - 1),
        lambda old, top: top if old == 0 or old > top else old - 1,
    ),
}


def _operation(kind: str, name: str) -> AtomicOp:
    single = name.removesuffix("x2")
    if name not in FLOATING or (kind == "add" and name in ("f16", "f32", "f64")):
        return _OPERATIONS[kind]
    if kind == "add":
        return AtomicOp(on_halves(exact("add", single, "rn"), name))
    if kind not in ("min", "max"):
        raise Unsupported
    pick = functools.partial(extreme, kind == "min", False)
    return AtomicOp(
        on_halves(
            lambda a, b: rounding.narrow(pick(rounding.widen(a, single), rounding.widen(b, single)), single), name
        )
    )


def apply_in_order(operation: AtomicOp, memory: Array, cells: Array, operands: list[Array]) -> Array:
    """Applies the operation for each thread, and gives the value that each one found."""
    order = np.argsort(cells, kind="stable")
    places, starts, counts = np.unique(cells[order], return_index=True, return_counts=True)
    found = np.empty(len(cells), memory.dtype)
    crowded = counts > max(_HOT_ADDRESS, len(places))
    for place, start, count in zip(places[crowded], starts[crowded], counts[crowded], strict=True):
        rows = order[start : start + count]
        history = operation.history(memory[place : place + 1], [operand[rows] for operand in operands])
        found[rows], memory[place] = history[:-1], history[-1]
    starts, counts = starts[~crowded], counts[~crowded]
    while len(starts):
        rows = order[starts]
        found[rows] = old = memory[cells[rows]]
        memory[cells[rows]] = operation.apply(old, *[operand[rows] for operand in operands])
        starts, counts = starts[counts > 1] + 1, counts[counts > 1] - 1
    return found


@decodes("atom", "red")
def _atomic(d: Decoder) -> Step:
    kind, name, space = d.need(*_OPERATIONS), d.type(), space_of(d)
    count = int((d.take("v2", "v4", "v8") or "v1")[1])
    order = d.take("relaxed", "acquire", "release", "acq_rel")
    d.ignore("noftz", *SCOPES, *CACHE_HINTS)
    operation, access = _operation(kind, name), Access("updates", space, DTYPES[name], count, strong=True)
    first = int(d.opcode == "atom")
    writers = d.targets(0, name) if first else []
    uses = [d.is_used(item) for item in d.items(0)] if first else []
    base, offset = d.address(first, space)
    sources = [d.sources(first + 1 + i, name) for i in range(2 if kind == "cas" else 1)]
    exchanges = kind in ("cas", "exch")
    d.op.stores = True
    d.op.flops = count * (1 + name.endswith("x2")) if kind == "add" and name in FLOATING else 0

    def run(threads: Threads) -> None:
        batch, wanted = threads.batch, any(used() for used in uses)
        values = [columns([read(threads) for read in readers]) for readers in sources]
        found = np.zeros((threads.group.size, count), access.dtype)
        if exchanges or order in ("release", "acq_rel"):
            batch.ordering.release(threads.group)
        for region, which, group, cells in locate(threads, access, base(threads), offset):
            if region.shadow:
                region.shadow.update(threads.request(access, group, cells), reads=wanted or kind != "exch")
            memory, flush = region.cells(access.dtype), name == "f32" and region.space == "global"
            cells = (spread(cells, group.size)[:, None] * count + np.arange(count)).reshape(-1)
            operands = [spread(select(value, which), group.size).reshape(-1) for value in values]
            if flush:  # The adders in the L2 cache flush subnormal numbers to zero.
                operands, memory[cells] = [rounding.flush(operands[0], name)], rounding.flush(memory[cells], name)
            if isinstance(operation.apply, np.ufunc) and not wanted:
                operation.apply.at(memory, cells, operands[0])
            else:
                old = apply_in_order(operation, memory, cells, operands)
                found[slice(None) if which is None else which] = old.reshape(-1, count)
            if flush:
                memory[cells] = rounding.flush(memory[cells], name)
        if wanted:
            batch.polled = True
            batch.contended |= exchanges
            batch.ordering.acquire(threads.group)
        for write, value in zip(writers, found.T, strict=False):
            write(threads, value)

    return run
