"""Counts what the hardware would do, by source line."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from workbench.simulator.counts import LineCounts
from workbench.simulator.operations import Op
from workbench.simulator.threads import Group, Threads
from workbench.simulator.values import Array

_SECTOR_BITS = 5
_BANK_BYTES, _BANKS = 4, 32
_ABSENT = -1


def _distinct(rows: Array) -> tuple[Array, Array]:
    """Each row sorted, and where in it a value first appears."""
    rows = np.sort(rows, axis=1)
    first = rows != _ABSENT
    first[:, 1:] &= rows[:, 1:] != rows[:, :-1]
    return rows, first


def sectors(group: Group, offsets: Array) -> int:
    if len(offsets) == 1:
        return len(group.warps)
    return int(np.count_nonzero(_distinct(group.by_warp(offsets >> _SECTOR_BITS, _ABSENT))[1]))


def bank_conflicts(group: Group, offsets: Array, width: int) -> int:
    """The banks serve 128 bytes a wavefront: a warp's words, half a warp's 8 bytes or a quarter's 16.

    Those lanes need as many wavefronts as the busiest bank has different words wanted from it.
    """
    if len(offsets) == 1:
        return 0
    width = max(width, _BANK_BYTES)
    lanes = _BANK_BYTES * _BANKS // width
    words, first = _distinct(group.by_warp(offsets >> width.bit_length() - 1, _ABSENT).reshape(-1, lanes))
    banks = (words & lanes - 1) + np.arange(0, words.size, lanes)[:, None]
    wavefronts = np.bincount(banks[first], minlength=words.size).reshape(-1, lanes).max(axis=1)
    return int(wavefronts.sum() - np.count_nonzero(wavefronts))


class Tally:
    def __init__(self) -> None:
        self._lines: defaultdict[int | None, Counter[str]] = defaultdict(Counter)

    def instruction(self, threads: Threads, op: Op) -> None:
        if op.instruction is None:
            return
        counts, group = self._lines[op.line or threads.frame.line], threads.group
        counts["instructions"] += len(group.warps)
        if op.flops:
            chosen = op.guard(threads) if op.guard and not op.control else np.ones(1, bool)
            counts["flops"] += op.flops * int(np.count_nonzero(chosen)) * (group.size // len(chosen))

    def branch(self, threads: Threads, choice: Array) -> None:
        counts, group = self._lines[threads.line], threads.group
        counts["branches"] += len(group.warps)
        if len(choice) > 1:
            differs = (choice[1:] != choice[:-1]) & (group.rows[1:] == group.rows[:-1])
            counts["divergent_branches"] += len(np.unique(group.rows[1:][differs]))

    def access(self, line: int | None, space: str, group: Group, offsets: Array, width: int) -> None:
        if space == "global":
            self._lines[line].update(
                global_requests=len(group.warps),
                global_sectors=sectors(group, offsets),
                global_bytes=width * group.size,
            )
        elif space == "shared":
            conflicts = bank_conflicts(group, offsets, width)
            self._lines[line].update(shared_requests=len(group.warps), bank_conflicts=conflicts)

    def counts(self) -> tuple[LineCounts, ...]:
        lines = sorted(self._lines, key=lambda line: (line is None, line))
        return tuple(LineCounts(line, **self._lines[line]) for line in lines)
