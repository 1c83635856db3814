"""Reports a `wgmma` accumulator that is used before the wait for it.

Each accumulator, and each register that one is moved to, gets a companion register. It holds the number of groups that
must have finished before the value is ready. Moves copy it, since the assembler removes them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from workbench.simulator.access import Trait
from workbench.simulator.execution.dataflow import closure, ops_of
from workbench.simulator.faults import Hazard
from workbench.simulator.machine.threads import BasicBlock, Op, Step, Threads
from workbench.simulator.values import DType

_READY = np.zeros(1, np.int64)


def _is_product(op: Op) -> bool:
    return op.instruction is not None and op.instruction.opcode == "wgmma" and bool(op.writes)


def _is_move(op: Op) -> bool:
    return op.instruction is not None and op.instruction.opcode == "mov" and len(op.sources) == 1 and not op.guard


def _issue(companions: list[int]) -> Step:
    def run(threads: Threads) -> None:
        due = threads.batch.commit_groups(Trait.WGMMA).committed[threads.group.ids] + 1
        threads.update(dict.fromkeys(companions, due[:1] if (due == due[0]).all() else due))

    return run


def _checked(op: Op, read: list[int], written: list[int]) -> Step:
    step, moves = op.run, _is_move(op) and bool(read)

    def run(threads: Threads) -> None:
        groups, ids = threads.batch.commit_groups(Trait.WGMMA), threads.group.ids
        for companion in () if moves else read:
            if (early := threads[companion] > groups.finished[ids]).any():
                what = (
                    "uses an accumulator that wgmma may still be writing. Commit that wgmma, and wait for it with "
                    'wgmma.wait_group. Name the accumulators in the wait, as "+f" operands, or the compiler may move '
                    "their use above it."
                )
                threads.batch.checks.report(Hazard(ids[early.argmax()], what, "accumulator", fatal=False))
        step(threads)
        if not op.guard:
            threads.update(dict.fromkeys(written, threads[read[0]] if moves else _READY))

    return run


def instrument(blocks: list[BasicBlock], register_types: list[DType]) -> None:
    """Before the registers' liveness is worked out."""
    moved_to: defaultdict[int, set[int]] = defaultdict(set)
    for op in filter(_is_move, ops_of(blocks)):
        moved_to[min(op.sources)] |= op.writes
    watched = closure((register for op in filter(_is_product, ops_of(blocks)) for register in op.writes), moved_to)
    companions: Mapping[int, int] = {each: number for number, each in enumerate(sorted(watched), len(register_types))}
    register_types += [_READY.dtype] * len(companions)
    for block in blocks if watched else ():
        for op in block.ops:
            read, written = ([companions[each] for each in side if each in watched] for side in (op.sources, op.writes))
            if read or written:
                op.run = _checked(op, read, written)
                op.reads, op.companions = op.reads | set(read), frozenset(() if op.guard else written)
    for block in blocks:
        if block.last and _is_product(block.last):
            written = [companions[each] for each in block.last.writes]
            issue = Op(line=block.last.line, run=_issue(written), companions=frozenset(written))
            block.ops.append(issue)
