"""What a simulated launch did, by source line."""

from __future__ import annotations

from dataclasses import dataclass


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
