"""Control flow that depends on an undefined value.

A branch whose sides only compute is a select, and makes their results undefined. The maths library is full of those,
and runs on the unused tail of a tile as on the rest. Any other branch is reported.
"""

from __future__ import annotations

from workbench import ptx
from workbench.simulator.decoding.control_flow import Call, Choose, Collective
from workbench.simulator.machine import undefined
from workbench.simulator.machine.threads import BasicBlock, Op, Threads

_MATHS_HELPERS = ("__internal_", "__nv_")


def _only_computes(op: Op) -> bool:
    if isinstance(op.control, Call) and op.instruction:
        names = (each.name for each in op.instruction.operands if isinstance(each, ptx.Name))
        return any(name.startswith(_MATHS_HELPERS) for name in names)
    return not op.stores and (op.control is None or isinstance(op.control, Choose))


def _is_select(blocks: list[BasicBlock], index: int) -> bool:
    """If so, notes the branch in the block where its sides meet."""
    ahead, passed, written = set(blocks[index].successors), set[int](), set[int]()
    while len(ahead) > 1:
        block = blocks[nearest := min(ahead)]
        passed.add(nearest)
        ahead = ahead.union(block.successors) - passed
        for op in (*block.ops, block.last or Op()):
            if not _only_computes(op):
                return False
            written |= op.writes
    for meeting in (blocks[each] for each in ahead):
        meeting.rejoins = meeting.rejoins | {index: [each for each in written if meeting.live_in >> each & 1]}
    return bool(ahead)


def end_block(threads: Threads, index: int, op: Op) -> None:
    """Collectives and `wgmma` see to their own marks. Until the sides of a select meet, `~index` holds its."""
    if isinstance(op.control, Choose) and op.guard_register is not None:
        if marks := undefined.marks_of(threads, op.guard_register):
            if _is_select(threads.frame.code.blocks, index):
                undefined.add_marks(threads, ~index, marks.bits != 0, marks.origins)
            else:
                undefined.use(threads, marks, undefined.BRANCH)
    elif not isinstance(op.control, Collective) and not (op.instruction and op.instruction.opcode == "wgmma"):
        undefined.require_defined(threads, op.sources, undefined.BRANCH)
        for register in op.writes:
            undefined.mark(threads, register, None)


def rejoin(threads: Threads, block: BasicBlock) -> None:
    for index, registers in block.rejoins.items():
        if marks := undefined.marks_of(threads, ~index):
            for register in registers:
                undefined.add_marks(threads, register, marks.bits != 0, marks.origins)
            undefined.mark(threads, ~index, None)
