"""Diffs two listings, ignoring register numbers, labels and branch addresses."""

from __future__ import annotations

import re
from collections.abc import Sequence

from workbench.panels.code.listings import LABEL, NOISE, Row

# The table of a longest common subsequence takes a bit for each pair of rows: this is 128 MB.
_MOST_PAIRS = 2**30

_NORMALISATIONS = (
    (re.compile(r"\s*//.*|\.reuse"), ""),
    (re.compile(r"(%(?:rd|rs|fd|r|f|p|hh|h)|\bU?[RP]|\bS?B)\d+\b"), r"\1"),
    (re.compile(r"[$.]L_+\w+"), "label"),
    (re.compile(r"\b_Z[\w$]+"), "symbol"),
    (re.compile(r"\b((?:BRA|BSSY|CALL|RET|JMP|LEPC)\b.*)0x[0-9a-f]+"), r"\1address"),
)


def _normalised(row: Row) -> str:
    if row.kind == LABEL and not row.text.endswith(":"):
        return "function"
    text = row.text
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
    pairs = common([_normalised(row) for row in old], [_normalised(current[index]) for index in places])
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
