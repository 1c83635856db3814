"""What a warp's request costs: sectors of global memory, and wavefronts through shared memory's banks.

Each function takes the byte offsets of a group's threads, and answers for each of its warps.
"""

from __future__ import annotations

import numpy as np

from workbench.simulator.counts import BANK_BYTES, BANKS, SECTOR_BYTES
from workbench.simulator.group import Group
from workbench.simulator.values import WARP, Array

ABSENT = -1


def _distinct(rows: Array) -> tuple[Array, Array]:
    """Each row sorted, and where in it a value first appears."""
    rows = np.sort(rows.astype(np.int32), axis=1)  # Twice as quick. No two lanes' cells lie 2^32 apart.
    first = rows != ABSENT
    first[:, 1:] &= rows[:, 1:] != rows[:, :-1]
    return rows, first


def touched(group: Group, offsets: Array, unit: int) -> Array:
    """How many aligned pieces of `unit` bytes the offsets fall in."""
    if len(offsets) == 1:
        return np.ones(len(group.warps), np.int64)
    return np.asarray(_distinct(group.by_warp(offsets >> unit.bit_length() - 1, ABSENT))[1].sum(axis=1))


def sectors(group: Group, offsets: Array, width: int) -> tuple[Array, Array]:
    """The sectors touched, and the fewest that could hold the bytes. Lanes at one address share theirs."""
    if len(offsets) == 1:
        return (np.ones(len(group.warps), np.int64),) * 2
    cells, first = _distinct(group.by_warp(offsets >> width.bit_length() - 1, ABSENT))
    needed = -(-first.sum(axis=1) * width // SECTOR_BYTES)
    cells >>= max(SECTOR_BYTES // width, 1).bit_length() - 1
    first[:, 1:] &= cells[:, 1:] != cells[:, :-1]
    return first.sum(axis=1), needed


def _in_busiest_bank(cells: Array, banks: int) -> Array:
    """Each row is lanes that are served together. They need a wavefront for each cell in their busiest bank."""
    cells, first = _distinct(cells)
    places = (cells & banks - 1) + np.arange(len(cells))[:, None] * banks
    return np.asarray(np.bincount(places[first], minlength=len(cells) * banks).reshape(-1, banks).max(axis=1))


def _in_pairs(cells: Array) -> Array:
    """The warps in which each lane asks for the same as its neighbour, or each as the next but one."""
    paired = np.zeros(len(cells), bool)
    for distance in (1, 2):
        partners = cells[:, np.arange(WARP) ^ distance]
        paired |= ((cells == partners) | (cells == ABSENT) | (partners == ABSENT)).all(axis=1)
    return paired


def wavefronts(group: Group, offsets: Array, width: int, loading: bool) -> tuple[Array, Array, Array]:
    """The wavefronts taken, those that the width alone needs, and how many lanes are served together.

    The banks serve 128 bytes a wavefront: a warp's words, half a warp's 8 bytes or a quarter's 16. A wide load whose
    lanes pair up is served twice as many lanes at a time.
    """
    warps, width = len(group.warps), max(width, BANK_BYTES)
    taken, needed, together = np.ones(warps, np.int64), np.ones(warps, np.int64), np.full(warps, WARP)
    if len(offsets) == 1:
        return taken, needed, together
    banks = BANK_BYTES * BANKS // width
    cells = group.by_warp(offsets >> width.bit_length() - 1, ABSENT)
    ways: list[tuple[slice | Array, int]] = [(slice(None), banks)]
    if banks < WARP and loading:
        paired = _in_pairs(cells)
        ways = [(~paired, banks), (paired, 2 * banks)]
    for which, lanes in ways:
        each = _in_busiest_bank(cells[which].reshape(-1, lanes), banks).reshape(-1, WARP // lanes)
        taken[which], needed[which], together[which] = each.sum(axis=1), (each > 0).sum(axis=1), lanes
    return taken, needed, together
