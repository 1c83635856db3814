"""Diffs two listings, ignoring register numbers, labels and branch addresses, but not which value goes where."""

from __future__ import annotations

import re
from collections.abc import Sequence

from workbench.panels.code.listings import LABEL, NOISE, TEXT, Row
from workbench.panels.code.values import crossed, first_differences

# The table of a longest common subsequence takes a bit for each pair of rows: this is 128 MB.
_MOST_PAIRS = 2**30

_NORMALISATIONS = (
    (re.compile(r"\s*//.*|\.reuse"), ""),
    (re.compile(r"(%(?:rd|rs|fd|r|f|p|hh|h)|\bU?[RP]|\bS?B)\d+\b"), r"\1"),
    (re.compile(r"[$.]L_+\w+"), "label"),
    (re.compile(r"\b((?:BRA|BSSY|CALL|RET|JMP|LEPC)\b.*)0x[0-9a-f]+"), r"\1address"),
)
_GENERATED_NAME = re.compile(r"[%^!#][\w.]+")
_SYMBOL = re.compile(r"\b_Z[\w$]+")
_NAME_LENGTH = re.compile(r"(?:L|_Z[NL]*)?(\d+)")


def _own_name(symbol: str) -> str:
    """Of a mangled symbol. The rest has scopes and types, which follow a knob or the kernel's name."""
    symbol = symbol.rpartition("$")[2] or symbol
    if symbol.startswith("_ZZ"):  # A function's static or shared variable: the name is last.
        ends = ((int(found[1]), found[2]) for found in re.finditer(r"E(\d+)(?=(\w+))", symbol))
        return next((end for n, end in ends if len(end) >= n and re.fullmatch(r"(_\d+)?", end[n:])), "")
    name, at = "", 0
    while (found := _NAME_LENGTH.match(symbol, at)) and (not name or symbol.startswith("_ZN")):
        at = found.end() + int(found[1])
        name = symbol[found.end() : at]
    return name


def _normalised(row: Row) -> str:
    if row.kind == LABEL and not row.text.endswith(":"):
        return "function"
    if row.kind == TEXT:
        return _GENERATED_NAME.sub("%", row.text)
    text = _SYMBOL.sub(lambda found: _own_name(found[0]) if row.instruction else "symbol", row.text)
    for pattern, replacement in _NORMALISATIONS:
        text = pattern.sub(replacement, text)
    return text


def common(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The index pairs of a longest common subsequence, in order.

    difflib is quadratic in Python steps on text as repetitive as assembly. This is the bit-parallel
    algorithm, which does a whole row of the table in a few operations on one long integer.
    """
    shortest = min(len(old), len(new))
    head = next((i for i in range(shortest) if old[i] != new[i]), shortest)
    tail = next((i for i in range(shortest - head) if old[-1 - i] != new[-1 - i]), shortest - head)
    left, right = old[head : len(old) - tail], new[head : len(new) - tail]
    middle = _subsequence(left, right) if len(left) * len(right) <= _MOST_PAIRS else []
    return [
        *((i, i) for i in range(head)),
        *((head + i, head + j) for i, j in middle),
        *((len(old) - i, len(new) - i) for i in range(tail, 0, -1)),
    ]


def _subsequence(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    places: dict[str, int] = {}
    for index, text in enumerate(old):
        places[text] = places.get(text, 0) | 1 << index
    # Bit i of table[j] is set where old[i] adds nothing to the subsequence that old[:i] shares with new[:j].
    full = (1 << len(old)) - 1
    table = [full]
    for text in new:
        matched = table[-1] & places.get(text, 0)
        table.append(((table[-1] + matched) | (table[-1] - matched)) & full)
    pairs = []
    i, j = len(old), len(new)
    while i and j:
        if old[i - 1] == new[j - 1]:
            i, j = i - 1, j - 1
            pairs.append((i, j))
        elif table[j] >> (i - 1) & 1:
            i -= 1
        else:
            j -= 1
    return pairs[::-1]


def merge(pinned: Sequence[Row], current: Sequence[Row]) -> tuple[Row, ...]:
    """Every row of `current`, the new ones marked `+`, with the rows that only `pinned` has marked `-`."""
    old = [row for row in pinned if row.kind != NOISE]
    places = [index for index, row in enumerate(current) if row.kind != NOISE]
    new = [current[index] for index in places]
    shapes = [_normalised(row) for row in old], [_normalised(row) for row in new]
    gone, come = first_differences((old, new), shapes)
    if shapes[0] == shapes[1] and not gone & come:
        gone = come = crossed(old, new)
    pairs = [(i, j) for i, j in common(*shapes) if i not in gone or j not in come]
    places.append(len(current))
    merged: list[Row] = []
    old_start = start = 0
    for i, j in [*pairs, (len(old), len(places) - 1)]:
        # A removed row's line number belongs to the pinned source, which may have been edited since.
        merged += [Row(row.text, row.kind, change="-") for row in old[old_start:i]]
        merged += [row if row.kind == NOISE else row._replace(change="+") for row in current[start : places[j]]]
        merged += current[places[j] : places[j] + 1]
        old_start, start = i + 1, places[j] + 1
    return tuple(merged)
