"""What a simulated launch did, by source line."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields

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


def total(lines: Iterable[LineCounts], line: int | None = None) -> LineCounts:
    listed = list(lines)
    names = [field.name for field in fields(LineCounts) if field.name != "line"]
    return LineCounts(line, **{name: sum(getattr(each, name) for each in listed) for name in names})


def by_line(lines: Iterable[LineCounts]) -> tuple[LineCounts, ...]:
    """In order, with those of one line added up."""
    groups: dict[int | None, list[LineCounts]] = {}
    for each in lines:
        groups.setdefault(each.line, []).append(each)
    return tuple(total(groups[line], line) for line in sorted(groups, key=lambda line: (line is None, line)))
