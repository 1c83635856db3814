"""Undefined values in registers: how they spread, and the uses that are reported.

Only instructions that touch a marked register come here, so a kernel with no undefined value pays nothing. Where a
result can be defined in spite of an operand, as after a mask, a shift or a select, the instruction is tried with the
undefined bits clear and then set. The bits that differ are undefined.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable

import numpy as np

from workbench.simulator.machine.origins import Cause
from workbench.simulator.machine.threads import Op, Step, Threads
from workbench.simulator.memory.definedness import Marks
from workbench.simulator.values import FLOATING, WARP, Array, bits_of, spread

OUTPUT, ADDRESS, BRANCH = "reaches an output", "becomes an address", "decides a branch"

_MOVES = {"mov", "selp", "and", "or", "xor", "not", "lop3", "shl", "shr", "shf", "prmt", "bfe", "bfi", "brev"}
_CARRYING = {"add", "sub", "mul", "mad", "neg", "dp4a", "dp2a"}  # Tried for integers, and for packed halves.
_MEMORY = {"ld", "ldu", "st", "atom", "red"}  # They see to the marks of their own data.
_PROTOCOLS = {"mbarrier", "cp", "tensormap", "tex", "tld4", "txq"}  # Every operand is as good as an address.
_EVERY_BIT = np.array([np.iinfo(np.uint64).max], np.uint64)


def marks_of(threads: Threads, register: int) -> Marks | None:
    """In these threads, with a row for each."""
    if (marks := threads.frame.undefined.get(register)) is None:
        return None
    bits, origins = marks.of(threads.group.ids)
    return Marks(spread(bits, threads.group.size), spread(origins, threads.group.size)) if bits.any() else None


def _marked(threads: Threads, registers: Iterable[int]) -> dict[int, Marks]:
    return {register: marks for register in registers if (marks := marks_of(threads, register))}


def _origins(marked: Iterable[Marks]) -> Array:
    return np.asarray(functools.reduce(np.maximum, (origins * (bits != 0) for bits, origins in marked)))


def by_warp(origins: Array, threads: Threads) -> Array:
    """For lanes that exchange values: each one's own origin, or else one of its warp's."""
    group = threads.group
    return np.where(origins != 0, origins, group.by_warp(origins).max(axis=1)[group.rows])


def mark(threads: Threads, register: int, marks: Marks | None) -> None:
    undefined, batch, ids = threads.frame.undefined, threads.batch, threads.group.ids
    if marks is not None and not marks.bits.any():
        marks = None
    if marks is None and (register not in undefined or len(ids) == batch.alive):
        undefined.pop(register, None)
        return
    old = undefined.get(register) or Marks(np.zeros(1, np.uint64), np.zeros(1, np.int64))
    bits, origins = (each if len(each) == batch.size else each.repeat(batch.size) for each in old)
    bits[ids] = 0 if marks is None else bits_of(marks.bits)
    if marks is not None:
        origins[ids] = marks.origins
    undefined[register] = Marks(bits, origins)
    if marks is None and not bits.any():
        del undefined[register]


def add_marks(threads: Threads, register: int, rows: Array, origins: Array) -> None:
    """Makes the register wholly undefined in the threads for which `rows` is true."""
    bits, earlier = marks_of(threads, register) or (np.zeros(1, np.uint64), origins)
    mark(threads, register, Marks(np.where(rows, _EVERY_BIT, bits), np.where(rows, origins, earlier)))


def enter(threads: Threads) -> None:
    """Marks the variables that the function may read before it assigns them."""
    for register, line in threads.frame.code.unassigned.items():
        cause = Cause(line, lambda _: "uses a variable that was never assigned", "Give it a first value.")
        marks = Marks(_EVERY_BIT, threads.batch.run.origins.make("variable", cause))
        if threads.group.size == threads.batch.alive > 1:
            threads.frame.undefined[register] = marks
        else:
            mark(threads, register, marks)


def use(threads: Threads, marks: Marks | None, how: str) -> None:
    """NVIDIA's libraries work on undefined items on purpose, and discard the results."""
    batch = threads.batch
    if marks is not None and (how == OUTPUT or not batch.op.in_toolkit) and (rows := marks.rows()).any():
        row = int(rows.argmax())
        origin, user = int(marks.origins.take(row, mode="clip")), int(threads.group.ids[row])
        batch.checks.report(batch.run.origins.hazard(origin, user, how, threads.line))


def require_defined(threads: Threads, registers: Iterable[int], how: str) -> None:
    for marks in _marked(threads, registers).values():
        use(threads, marks, how)


def differences(
    threads: Threads, registers: Collection[int], results: Callable[[Threads], list[Array]]
) -> tuple[list[Array], Array] | None:
    """The bits of `results` that depend on undefined bits of `registers`, and each thread's origin for them."""
    if not threads.frame.undefined or not (marked := _marked(threads, registers)):
        return None

    def tried(ones: Collection[int]) -> list[Array]:
        trial = Threads(threads.batch, threads.frame, threads.group)
        trial.update({register: threads[register] for register in registers})
        for register, marks in marked.items():
            value = bits_of(trial[register])
            bits = marks.bits.astype(value.dtype) & (1 if trial[register].dtype == bool else ~value.dtype.type(0))
            trial[register] = (value | bits if register in ones else value & ~bits).view(trial[register].dtype)
        return [spread(bits_of(each), threads.group.size) for each in results(trial)]

    clear = tried(())
    changed = [np.zeros_like(each) for each in clear]
    for ones in [marked, *([register] for register in marked if 1 < len(marked) <= 3)]:  # Two may cancel, as in xor.
        changed = [bits | before ^ after for bits, before, after in zip(changed, clear, tried(ones), strict=True)]
    return changed, _origins(marked.values())


def stored(threads: Threads, registers: Collection[int], values: Callable[[Threads], Array]) -> Marks | None:
    """The marks of `values`, which are made of `registers`."""
    found = differences(threads, registers, lambda trial: [values(trial)])
    return found and Marks(found[0][0], found[1])


def loaded(threads: Threads, marks: Marks, assign: Callable[[Threads, Array], None]) -> None:
    """Sends the marks of loaded values to the registers, the same way that `assign` sends the values."""
    shadows = Threads(threads.batch, threads.frame, threads.group)
    assign(shadows, marks.bits)
    for register, bits in shadows.items():
        mark(threads, register, Marks(spread(bits_of(bits), threads.group.size), marks.origins))


def _tried(threads: Threads, op: Op, step: Step) -> dict[int, Marks]:
    writes = list(op.writes)

    def results(trial: Threads) -> list[Array]:
        step(trial)
        return [trial[register] for register in writes]

    changed, origins = differences(threads, op.sources, results) or ([], np.zeros(0))
    return {register: Marks(bits, origins) for register, bits in zip(writes, changed, strict=False)}


def _results(threads: Threads, op: Op) -> dict[int, Marks]:
    assert op.instruction
    opcode, modifiers = op.instruction.opcode, op.instruction.modifiers
    if opcode in _MEMORY or opcode in _PROTOCOLS:
        require_defined(threads, op.addresses if opcode in _MEMORY else op.sources, ADDRESS)
        return {}
    packed = any(word.endswith("x2") for word in modifiers)
    whole = "hi" in modifiers or "cc" in modifiers or "sat" in modifiers or not FLOATING.isdisjoint(modifiers)
    if opcode in _MOVES or (packed and opcode in (*_CARRYING, "cvt", "fma")) or (opcode == "cvt" and not whole):
        return _tried(threads, op, op.unguarded)
    if opcode in _CARRYING and not whole:  # A carry may reach any higher bit.
        tried = _tried(threads, op, op.unguarded).items()
        return {register: Marks(bits | -bits, origins) for register, (bits, origins) in tried}
    if not (marked := _marked(threads, op.sources)):
        return {}
    origins = _origins(marked.values())
    return dict.fromkeys(op.writes, Marks(_EVERY_BIT * (origins != 0), origins))


def run(threads: Threads, op: Op) -> None:
    """Executes an instruction that touches a marked register."""
    active, guard = threads, None if op.guard_register is None else marks_of(threads, op.guard_register)
    if op.stores:
        use(threads, guard, BRANCH)
    if op.guard and not (chosen := spread(op.guard(threads), threads.group.size)).all():
        active = threads.part(np.flatnonzero(chosen), op.sources)
    results = _results(active, op) if active.group.size else {}
    atomic = op.instruction is not None and op.instruction.opcode == "atom"  # It has yet to read its operands' marks.
    for register in op.writes - (op.sources if atomic else set()) if active.group.size else ():
        mark(active, register, results.get(register))
    op.run(threads)
    if guard:
        for register in op.writes:
            add_marks(threads, register, guard.bits != 0, guard.origins)
    for register in op.dead:
        mark(threads, register, None)


def exchange(threads: Threads, op: Op, step: Step) -> None:
    """Before a warp's collective instruction: marks what `step`, which has no other effect, would leave undefined."""
    results = _tried(threads, op, step) if not op.addresses else {}
    for register in op.writes:
        marks = results.get(register)
        mark(threads, register, marks and Marks(marks.bits, by_warp(marks.origins, threads)))


def absent_lanes(threads: Threads, register: int, rows: Array, lanes: Array) -> None:
    """The threads in `rows` have shuffled a value from those lanes, which take no part."""
    cause = Cause(
        threads.line,
        lambda lane: f"reads lane {lane} in a shuffle, which has exited or is not in the mask",
        "Keep those lanes in, with a neutral value, or do not use what is read from them.",
    )
    add_marks(threads, register, rows, threads.batch.run.origins.make("lane", cause, threads.group.ids, lanes % WARP))
