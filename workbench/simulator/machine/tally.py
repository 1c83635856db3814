"""Counts what the hardware would do, by source line."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from workbench.simulator.counts import LineCounts, by_line
from workbench.simulator.group import Group
from workbench.simulator.values import WARP, Array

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


def _extra_wavefronts(cells: Array, banks: int) -> int:
    """Each row is lanes that are served together. They need a wavefront for each cell in their busiest bank."""
    cells, first = _distinct(cells)
    places = (cells & banks - 1) + np.arange(len(cells))[:, None] * banks
    wavefronts = np.bincount(places[first], minlength=len(cells) * banks).reshape(-1, banks).max(axis=1)
    return int(wavefronts.sum() - np.count_nonzero(wavefronts))


def _in_pairs(cells: Array) -> Array:
    """The warps in which each lane asks for the same as its neighbour, or each as the next but one."""
    paired = np.zeros(len(cells), bool)
    for distance in (1, 2):
        partners = cells[:, np.arange(WARP) ^ distance]
        paired |= ((cells == partners) | (cells == _ABSENT) | (partners == _ABSENT)).all(axis=1)
    return paired


def bank_conflicts(group: Group, offsets: Array, width: int, loading: bool) -> int:
    """The banks serve 128 bytes a wavefront: a warp's words, half a warp's 8 bytes or a quarter's 16.

    A wide load whose lanes pair up is served twice as many lanes at a time.
    """
    if len(offsets) == 1:
        return 0
    width = max(width, _BANK_BYTES)
    lanes = _BANK_BYTES * _BANKS // width
    cells = group.by_warp(offsets >> width.bit_length() - 1, _ABSENT)
    if lanes == WARP or not loading:
        return _extra_wavefronts(cells.reshape(-1, lanes), lanes)
    paired = _in_pairs(cells)
    apart, together = cells[~paired].reshape(-1, lanes), cells[paired].reshape(-1, 2 * lanes)
    return _extra_wavefronts(apart, lanes) + _extra_wavefronts(together, lanes)


class Tally:
    def __init__(self) -> None:
        self._lines: defaultdict[int | None, Counter[str]] = defaultdict(Counter)

    def instruction(self, line: int | None, group: Group, flops: int) -> None:
        counts = self._lines[line]
        counts["instructions"] += len(group.warps)
        counts["flops"] += flops

    def branch(self, line: int | None, group: Group, choice: Array) -> None:
        counts = self._lines[line]
        counts["branches"] += len(group.warps)
        if len(choice) > 1:
            differs = (choice[1:] != choice[:-1]) & (group.rows[1:] == group.rows[:-1])
            counts["divergent_branches"] += len(np.unique(group.rows[1:][differs]))

    def access(self, line: int | None, space: str, group: Group, offsets: Array, width: int, loading: bool) -> None:
        if space == "global":
            self._lines[line].update(
                global_requests=len(group.warps),
                global_sectors=sectors(group, offsets),
                global_bytes=width * group.size,
            )
        elif space == "shared":
            conflicts = bank_conflicts(group, offsets, width, loading)
            self._lines[line].update(shared_requests=len(group.warps), bank_conflicts=conflicts)

    def counts(self) -> tuple[LineCounts, ...]:
        return by_line(LineCounts(line, **counted) for line, counted in self._lines.items())
