"""Figures and sentences that findings share, whether they come from counters or from the simulator."""

from __future__ import annotations

from workbench.runtime.limits import WARP, Occupancy, round_up
from workbench.simulator.counts import SECTOR_BYTES

VERBS = {"reads": "load from", "writes": "store to", "updates": "atomic on"}
# What a warp's request does: each takes the actual count, and then the ideal.
SECTORS_TOUCHED = f"touches {{}} sectors of {SECTOR_BYTES} bytes, where {{}} would hold its data."
PASSES_TAKEN = "takes {} passes through shared memory's banks, where {} would do."
_LIMITERS = {"blocks": "the number of blocks", "threads": "the block's size"}


def figure(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0") if value < 100 else f"{value:,.0f}"


def amount(size: float) -> str:
    unit, scale = next((each for each in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)) if size >= each[1]), ("B", 1))
    return f"{figure(size / scale)} {unit}"


def partial_warps(threads: int) -> str:
    return f"A block has {threads} of the {round_up(threads, WARP)} threads that its warps could hold."


def resident_warps(fits: Occupancy) -> str:
    limiter = _LIMITERS.get(fits.limiter, fits.limiter)
    return f"A multiprocessor holds at most {fits.warps} of its {fits.max_warps} warps, limited by {limiter}."
