"""What a simulated launch did, by source line."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Literal

from workbench.compiler.bounds.message import Verb

SECTOR_BYTES = 32
BANK_BYTES, BANKS = 4, 32


@dataclass(frozen=True)
class LineCounts:
    """Totals over the grid. A request is one warp's execution of one instruction.

    `line` is in the user's numbering, or None for code that has no line there.
    """

    line: int | None
    instructions: int = 0  # Warp-level executions.
    global_requests: int = 0
    global_sectors: int = 0  # 32-byte sectors touched.
    global_bytes: int = 0  # Bytes that the threads asked for.
    shared_requests: int = 0
    bank_conflicts: int = 0  # Wavefronts beyond those that the access width needs.
    branches: int = 0
    divergent_branches: int = 0
    flops: int = 0
    needed_sectors: int = 0  # The fewest that could hold the bytes of each request.
    shared_wavefronts: int = 0  # Passes through the banks, the conflicts included.
    global_atomics: int = 0  # By thread, not by warp.
    # Not totals: the most sectors of any one request. An atomic counts as a store, and a bulk copy as neither.
    widest_load: int = 0
    widest_store: int = 0


_MAXIMA = ("widest_load", "widest_store")


def total(lines: Iterable[LineCounts], line: int | None = None) -> LineCounts:
    listed = list(lines)
    names = [field.name for field in fields(LineCounts) if field.name not in ("line", *_MAXIMA)]
    sums = {name: sum(getattr(each, name) for each in listed) for name in names}
    maxima = {name: max((getattr(each, name) for each in listed), default=0) for name in _MAXIMA}
    return LineCounts(line, **sums, **maxima)


def by_line(lines: Iterable[LineCounts]) -> tuple[LineCounts, ...]:
    """In order, with those of one line added up."""
    groups: dict[int | None, list[LineCounts]] = {}
    for each in lines:
        groups.setdefault(each.line, []).append(each)
    return tuple(total(groups[line], line) for line in sorted(groups, key=lambda line: (line is None, line)))


@dataclass(frozen=True)
class WarpAccess:
    """One warp's request. `offsets` has each lane's byte in the array, or None for a lane that takes no part.

    `moved` is its sectors or, in shared memory, its wavefronts, and `ideal` the fewest that could carry its bytes.
    Shared memory serves `together` neighbouring lanes at a time.
    """

    line: int | None
    space: Literal["global", "shared"]
    verb: Verb
    array: str
    width: int
    offsets: tuple[int | None, ...]
    moved: int
    ideal: int
    together: int


@dataclass(frozen=True)
class AccessCounts:
    """The requests of one kind that one line makes of one array, by so many PTX `instructions`."""

    worst: WarpAccess
    instructions: int
    requests: int
    threads: int
    moved: int
    ideal: int
    # Of the first block's loads or atomics: how many, and how many were at an address that it had already used so.
    sampled: int = 0
    block_repeats: int = 0
    thread_repeats: int = 0  # The very same thread had.
    # Of atomics. In shared memory, each block's addresses are its own.
    warp_repeats: int = 0  # Lanes at an address that another lane of the same request has.
    addresses: int = 0
    busiest: int = 0  # The updates of one address.


@dataclass(frozen=True)
class LineWork:
    """One line's PTX instructions, as warps executed them. `threads` is the lanes that were active in those."""

    line: int | None
    executed: int = 0
    threads: int = 0
    reached: int = 0  # The executions of its most executed instruction.
    branches: int = 0
    divergent_branches: int = 0
    idled: int = 0  # Lanes that sat out an instruction, on any line, since a warp split here.
    fp64: int = 0
    fp64_conversions: int = 0
    local_loads: int = 0
    local_stores: int = 0


@dataclass(frozen=True)
class LaunchCounts:
    """What the first `blocks` of a launch did. With 0, it is what the first block had done when it was stopped."""

    blocks: int
    lines: tuple[LineWork, ...]
    accesses: tuple[AccessCounts, ...]
