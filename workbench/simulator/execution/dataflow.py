"""What a function does with the values that it loads and stores, as far as the checks need to know.

The analyses ignore the order of instructions, which loses little, since compilers assign most registers once.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from workbench import ptx
from workbench.simulator.access import Trait
from workbench.simulator.machine.threads import BasicBlock, Op

MATHS_TABLES = "__cudart_"

_TESTS = ("setp", "set", "testp", "slct")
_COPIES = ("mov", "cvt", "and")
_READS_MEMORY = ("ld", "ldu", "atom", "ldmatrix", "wmma", "tex", "tld4", "mbarrier", "activemask", "elect", "vote")
_MONOTONIC = frozenset({"min", "max", "and", "or"})
_UNIFORM_SPECIALS = ("%ntid", "%nctaid")


def ops_of(blocks: list[BasicBlock]) -> Iterator[Op]:
    return (op for block in blocks for op in (*block.ops, block.last) if op and op.instruction)


def _opcode(op: Op) -> str:
    return op.instruction.opcode if op.instruction else ""


def _moved_name(op: Op) -> str:
    """The variable or the special register that an instruction copies, if it does."""
    if op.instruction and not op.sources and _opcode(op) in (*_COPIES, "cvta"):
        return source.name if isinstance(source := op.instruction.operands[-1], ptx.Name) else ""
    return ""


def _is_private(op: Op) -> bool:
    return op.instruction is not None and any(word.startswith(("param", "local")) for word in op.instruction.modifiers)


def closure(start: Iterable[int], edges: Mapping[int, set[int]]) -> set[int]:
    found = set(start)
    queue = list(found)
    for register in queue:
        queue += (fresh := edges.get(register, set()) - found)
        found |= fresh
    return found


def mark_copies(blocks: list[BasicBlock]) -> None:
    """Finds where one source line loads several values that are only stored again."""
    computed_with: set[int] = set()
    loads: defaultdict[tuple[int, int | None], list[Op]] = defaultdict(list)
    for index, block in enumerate(blocks):
        for op in ops_of([block]):
            if _opcode(op) != "st":
                computed_with |= op.reads
            if op.instruction and _opcode(op) == "ld" and "param" not in op.instruction.modifiers:
                loads[index, op.line].append(op)
    for together in loads.values():
        pieces = [op for op in together if op.writes.isdisjoint(computed_with)]
        if sum(len(op.writes) for op in pieces) > 1:
            for op in pieces:
                op.copies = True


def mark_tests(blocks: list[BasicBlock]) -> None:
    """Finds the loads whose values may be compared, and those that serve for nothing else."""
    made_from: defaultdict[int, set[int]] = defaultdict(set)
    copied_from: defaultdict[int, set[int]] = defaultdict(set)
    compared, computed_with = set[int](), set[int]()
    for op in ops_of(blocks):
        data = op.sources - op.addresses
        if _opcode(op) in _TESTS or (_opcode(op) == "st" and _is_private(op)):  # Who knows what a callee does.
            compared |= data
        if _opcode(op) not in (*_TESTS, *_COPIES):
            computed_with |= op.sources
        for register in op.writes:
            made_from[register] |= data
            if _opcode(op) in _COPIES:
                copied_from[register] |= data
    compared, computed_with = closure(compared, made_from), closure(computed_with, copied_from)
    for op in ops_of(blocks):
        if _opcode(op) == "ld" and not op.writes.isdisjoint(compared):
            op.traits |= Trait.TESTED | Trait.ONLY_TESTED * op.writes.isdisjoint(computed_with)


def mark_guesses(blocks: list[BasicBlock]) -> None:
    """Finds the loads that may be stale with no harm done, if an atomic follows that checks them."""
    made_from: defaultdict[int, set[int]] = defaultdict(set)
    stored, swapped = set[int](), set[int]()
    for op in ops_of(blocks):
        assert op.instruction
        data, words = op.sources - op.addresses, op.instruction.modifiers
        if "cas" in words or (_opcode(op) == "st" and _is_private(op)):
            swapped |= data
        elif _opcode(op) in ("st", "atom", "red") and _MONOTONIC.isdisjoint(words):
            stored |= data
        elif _opcode(op) not in (*_TESTS, "atom"):
            for register in op.writes:
                made_from[register] |= data
    stored = closure(stored, made_from) - closure(swapped, made_from)
    for op in ops_of(blocks):
        if _opcode(op) == "ld" and op.writes.isdisjoint(stored):
            op.traits |= Trait.GUESS


def mark_constant_stores(blocks: list[BasicBlock], kernel: bool) -> None:
    """Finds the stores of a value that comes from literals, a kernel's parameters and what those point to."""
    feeds: defaultdict[int, set[int]] = defaultdict(set)
    assignments = Counter(register for op in ops_of(blocks) for register in op.writes)
    varying = {register for register, count in assignments.items() if count > 1}
    for op in ops_of(blocks):
        assert op.instruction
        special = (name := _moved_name(op)) and not name.startswith(_UNIFORM_SPECIALS)
        if special or op.guard or (_opcode(op) in _READS_MEMORY and not _reads_alike(op.instruction, kernel)):
            varying |= op.writes
        for register in op.sources:
            feeds[register] |= op.writes
    varying = closure(varying, feeds)
    for op in ops_of(blocks):
        if _opcode(op) == "st" and varying.isdisjoint(op.sources - op.addresses):
            op.traits |= Trait.CONSTANT


def _reads_alike(instruction: ptx.Instruction, kernel: bool) -> bool:
    """Whether it gives all threads one value, if they give it one address."""
    if instruction.opcode != "ld" or not isinstance(address := instruction.operands[1], ptx.Address):
        return False
    if "param" in instruction.modifiers:
        return kernel and "_param_" in (address.base or "")
    return {"local", "shared", "volatile", "relaxed", "acquire"}.isdisjoint(instruction.modifiers)


def mark_table_lookups(blocks: list[BasicBlock]) -> None:
    """Finds the loads from the maths library's tables, which have the line of the user's call."""
    feeds: defaultdict[int, set[int]] = defaultdict(set)
    tables = set[int]()
    for op in ops_of(blocks):
        if _opcode(op) == "mov" and _moved_name(op).startswith(MATHS_TABLES):
            tables |= op.writes
        for register in op.sources if _opcode(op) in ("add", "cvta") else ():
            feeds[register] |= op.writes
    if tables := closure(tables, feeds):
        for op in ops_of(blocks):
            op.in_toolkit |= not op.addresses.isdisjoint(tables)


def unassigned(blocks: list[BasicBlock]) -> dict[int, int | None]:
    """The registers that are live at the entry, each with the first line of the user's that reads it."""
    found: dict[int, int | None] = {}
    if live := blocks[0].live_in:
        for op in ops_of(blocks):
            if op.line and not op.in_toolkit:
                found |= {each: op.line for each in op.sources if live >> each & 1 and each not in found}
    return found
