"""Value numbering of two listings: it finds where they compute different things with the same instructions."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence

from workbench.panels.code.listings import LABEL, TEXT, Row

_INSTRUCTION = re.compile(r"[\s{]*(@\S+\s+)?(\S+)\s*(\{[^}]*\}|[^,]*)(,?[^,]*)(.*)")
_REGISTER = re.compile(r"(%(?:rd|rs|fd|r|f|p|hh|h)|\bU?[RP])(\d+)\b")
_PREDICATE = re.compile(r",? *U?P[\dT]")
_PREDICATE_THEN_RESULT = re.compile(r"SHFL|ATOM|U?LOP3")
_ASSIGNMENT = re.compile(r"\s*(?:(%[^=]*)=)?(.*)")
_VIRTUAL = re.compile(r"%[a-z]+\d+\b|[$.]L_+\w+")
_IR_NAME = re.compile(r"%[\w.$-]+")
_WRITES_NOTHING = re.compile(r"(st|red|bar|barrier|call|RET|CALL|BRX|WARPSYNC|BAR)\b")
# In SASS, one name stands for several consecutive registers.
_WIDTHS = (
    (re.compile(r"\.128\b|^[HID]MMA|^LDSM.*\.4$"), 4),
    (re.compile(r"\.64\b|\.WIDE\b|^D(ADD|MUL|FMA)|^CS2R$|^[FI]2F\.F64|^F2I\.[SU]64|^LDSM.*\.2$"), 2),
)


def _effects(row: Row) -> tuple[list[str], list[str]]:
    """The registers, or the names of a compiler's IR, that a row writes and those that it reads."""
    if row.kind == TEXT and (assignment := _ASSIGNMENT.match(row.text)):
        return _IR_NAME.findall(assignment[1] or ""), _IR_NAME.findall(assignment[2])
    if not (row.instruction and (parts := _INSTRUCTION.match(row.text))):
        return [], []
    guard, opcode, *operands = parts.groups("")
    results = 0 if "[" in operands[0] or _WRITES_NOTHING.match(opcode) else 1
    shuffle = _PREDICATE.fullmatch(operands[0]) and _PREDICATE_THEN_RESULT.match(opcode)
    if results and (shuffle or _PREDICATE.fullmatch(operands[1])):  # The second is a carry, in `IADD3 R0, P0, ...`.
        results = 2
    width = next((width for pattern, width in _WIDTHS if pattern.search(opcode)), 1)
    written = [
        f"{bank}{int(number) + word}"
        for bank, number in _REGISTER.findall("".join(operands[:results]))
        for word in range(width if bank.endswith("R") else 1)
    ]
    return written, list(map("".join, _REGISTER.findall(" ".join([guard, *operands[results:]]))))


def _numbered(rows: Sequence[Row], shapes: Sequence[str], numbers: dict[Hashable, int]) -> Iterator[tuple[int, ...]]:
    """For each row, the number of its value and then those of its operands. Control flow is ignored."""

    def number(*key: Hashable) -> int:
        return numbers.setdefault(key, len(numbers))

    held: dict[str, int] = {}
    for row, shape in zip(rows, shapes, strict=True):
        written, read = _effects(row)
        # In IR, a name that no row has assigned is a parameter.
        operands = [held.get(name, number(name) if row.kind == TEXT else -1) for name in read]
        value = number(shape, *operands)
        held |= {name: number(value, place) for place, name in enumerate(written)}
        yield value, *operands


def first_differences(listings: Sequence[Sequence[Row]], shapes: Sequence[Sequence[str]]) -> list[set[int]]:
    """In each listing, the rows that make a value which the other lacks, from operands that it has.

    `shapes` are the rows without their register numbers.
    """
    numbers: dict[Hashable, int] = {}
    numbered = [list(_numbered(*each, numbers)) for each in zip(listings, shapes, strict=True)]
    values = [{row[0] for row in rows} for rows in numbered]
    known = [{operand for row in rows for operand in row[1:]} for rows in numbered]
    return [
        {
            index
            for index, (value, *operands) in enumerate(rows)
            if value not in values[1 - side] and -1 not in operands and known[1 - side] >= set(operands)
        }
        for side, rows in enumerate(numbered)
    ]


def crossed(old: Sequence[Row], new: Sequence[Row]) -> set[int]:
    """In two listings of the same instructions, the rows that no renaming of PTX registers and of labels explains.

    Value numbering misses these in a loop whose variables start equal.
    """
    rows = set()
    renamed: dict[str, str] = {}
    for index, (before, after) in enumerate(zip(old, new, strict=True)):
        if before.kind == LABEL and not before.text.endswith(":"):  # Each function has its own registers.
            renamed = {}
        names = zip(_VIRTUAL.findall(before.text), _VIRTUAL.findall(after.text), strict=False)
        if before.kind != TEXT and [was for was, now in names if renamed.setdefault(was, now) != now]:
            rows.add(index)
    return rows
