"""Atomic operations. Threads that hit one address are serialised in thread order."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workbench.simulator.access import Access, Trait
from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.faults import Unsupported
from workbench.simulator.instructions import rounding
from workbench.simulator.instructions.floating import Function, exact, extreme, on_halves
from workbench.simulator.instructions.transfer import CACHE_HINTS, space_of, strong_traits
from workbench.simulator.machine import undefined
from workbench.simulator.machine.load_store import announce_update, request_of, update_marks
from workbench.simulator.machine.locate import locate
from workbench.simulator.machine.threads import Step, Threads
from workbench.simulator.memory.definedness import Marks
from workbench.simulator.memory.regions import Part
from workbench.simulator.values import DTYPES, FLOATING, REDUCTIONS, Array, bits_of, columns, select, spread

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


OPERATIONS = {
    **{kind: AtomicOp(function) for kind, function in REDUCTIONS.items()},
    "exch": AtomicOp(lambda old, new: new, lambda old, new: new),
    "cas": AtomicOp(_swap_if_equal, lambda old, was, new: new if old == was else old),
    "inc": AtomicOp(lambda old, top: np.where(old >= top, 0, old + 1), lambda old, top: 0 if old >= top else old + 1),
    "dec": AtomicOp(
        lambda old, top: np.where((old == 0) | (old > top), top, old - 1),
        lambda old, top: top if old == 0 or old > top else old - 1,
    ),
}


def operation_of(kind: str, name: str) -> AtomicOp:
    single = name.removesuffix("x2")
    if name not in FLOATING or (kind == "add" and name in ("f16", "f32", "f64")):
        return OPERATIONS[kind]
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


def apply(
    operation: AtomicOp, access: Access, part: Part, values: list[Array], *, wanted: bool, flush: bool
) -> Array | None:
    """Each of `values` has a row a thread. If it is `wanted`, so has what they found."""
    region, count, size = part.region, access.count, part.group.size
    memory = region.cells(access.dtype)
    cells = (spread(part.cells, size)[:, None] * count + np.arange(count)).reshape(-1)
    operands, old = [spread(value, size).reshape(-1) for value in values], None
    if flush:
        operands, memory[cells] = [rounding.flush(operands[0], "f32")], rounding.flush(memory[cells], "f32")
    if isinstance(operation.apply, np.ufunc) and not wanted:
        operation.apply.at(memory, cells, operands[0])
    else:
        old = apply_in_order(operation, memory, cells, operands).reshape(-1, count)
    if flush:
        memory[cells] = rounding.flush(memory[cells], "f32")
    return old


def _still_undefined(kind: str, operand: Array, bits: Array) -> Array:
    operand = bits_of(spread(operand, len(bits))).reshape(bits.shape)
    return np.asarray({"exch": bits & 0, "or": bits & ~operand, "and": bits & operand}.get(kind, bits))


@decodes("atom", "red")
def _atomic(d: Decoder) -> Step:
    kind, name, space = d.need(*OPERATIONS), d.type(), space_of(d)
    count = int((d.take("v2", "v4", "v8") or "v1")[1])
    acquires = not {"acquire", "acq_rel"}.isdisjoint(d.modifiers)
    traits = strong_traits(d, Trait.ACQUIRES) | Trait.CONDITIONAL * (kind not in ("add", "xor", "inc", "dec"))
    d.ignore("noftz", *CACHE_HINTS)
    operation, access = operation_of(kind, name), Access("updates", space, DTYPES[name], count, traits)
    first = int(d.opcode == "atom")
    writers = d.targets(0, name) if first else []
    uses = [d.is_used(item) for item in d.items(0)] if first else []
    sources = [d.sources(first + 1 + i, name) for i in range(2 if kind == "cas" else 1)]
    data, (base, offset) = set(d.op.reads), d.address(first, space)
    exchanges = kind in ("cas", "exch")
    d.op.stores = True
    d.op.flops = count * (1 + name.endswith("x2")) if kind == "add" and name in FLOATING else 0

    def new_values(threads: Threads) -> Array:
        rows = columns([read(threads) for read in sources[-1]])
        return rows if count > 1 else rows[:, 0]

    def assign(threads: Threads, rows: Array) -> None:
        for write, value in zip(writers, rows.view(access.dtype).T, strict=False):
            write(threads, value)

    def run(threads: Threads) -> None:
        batch, wanted = threads.batch, any(used() for used in uses)
        values = [columns([read(threads) for read in readers]) for readers in sources]
        found, given = np.zeros((threads.group.size, count), access.dtype), undefined.stored(threads, data, new_values)
        unknown: Marks | None = None
        if exchanges or traits & Trait.RELEASES:
            batch.ordering.note_signal(threads.group)
        for part in locate(threads, access, base(threads), offset):
            rows, own = slice(None) if part.which is None else part.which, [select(v, part.which) for v in values]
            announce_update(threads, access, part, wanted)
            keeps = functools.partial(_still_undefined, kind, own[-1])
            if marks := update_marks(threads, access, part, given and given.of(part.which), keeps):
                unknown = unknown or Marks(np.zeros_like(bits_of(found)), np.zeros(len(found), np.int64))
                unknown.bits[rows], unknown.origins[rows] = marks.bits.reshape(-1, count), marks.origins
            flush = name == "f32" and part.region.space == "global"  # As the adders in the L2 cache do to subnormals.
            if (old := apply(operation, access, part, own, wanted=wanted, flush=flush)) is not None:
                found[rows] = old
            if part.region.channels and (wanted or acquires):
                part.region.channels.acquire(request_of(threads, access, part))
        if wanted:
            batch.polled = True
            batch.contended |= exchanges
            batch.ordering.note_poll(threads.group)
        assign(threads, found)
        if unknown:
            undefined.loaded(threads, unknown, assign)

    return run
