"""Counts what the hardware would do, by source line."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from workbench.simulator.access import Access, Provenance
from workbench.simulator.counts import SECTOR_BYTES, LineCounts, by_line
from workbench.simulator.group import Group
from workbench.simulator.machine import requests
from workbench.simulator.memory.regions import Region
from workbench.simulator.values import Array


def diverging(group: Group, choice: Array) -> int:
    """How many warps have threads that go different ways."""
    if len(choice) == 1:
        return 0
    differs = (choice[1:] != choice[:-1]) & (group.rows[1:] == group.rows[:-1])
    return len(np.unique(group.rows[1:][differs]))


class Tally:
    """The few counts that every simulated bench shows. A profile's are in `trace.Trace`."""

    def __init__(self) -> None:
        self._lines: defaultdict[int | None, Counter[str]] = defaultdict(Counter)

    def instruction(self, op: Provenance, line: int | None, group: Group, flops: int) -> None:
        counts = self._lines[line]
        counts["instructions"] += len(group.warps)
        counts["flops"] += flops

    def branch(self, line: int | None, group: Group, choice: Array) -> None:
        self._lines[line].update(branches=len(group.warps), divergent_branches=diverging(group, choice))

    def access(
        self, op: Provenance, line: int | None, access: Access, region: Region, group: Group, offsets: Array
    ) -> None:
        if region.space == "global":
            counts, (touched, needed) = self._lines[line], requests.sectors(group, offsets, access.width)
            counts.update(
                global_requests=len(group.warps),
                global_sectors=int(touched.sum()),
                needed_sectors=int(needed.sum()),
                global_bytes=access.width * group.size,
                global_atomics=group.size * (access.verb == "updates"),
            )
            widest = "widest_load" if access.verb == "reads" else "widest_store"
            counts[widest] = max(counts[widest], int(touched.max()))
        elif region.space == "shared":
            taken, needed, _ = requests.wavefronts(group, offsets, access.width, access.verb == "reads")
            self._lines[line].update(
                shared_requests=len(group.warps),
                shared_wavefronts=int(taken.sum()),
                bank_conflicts=int((taken - needed).sum()),
            )

    def bulk_copy(self, line: int | None, copies: int, sectors: int, size: int) -> None:
        """The traffic of TMA copies in global memory, each of which counts as one request."""
        needed = min(max(-(-size // SECTOR_BYTES), copies), sectors)
        self._lines[line].update(
            global_requests=copies, global_sectors=sectors, needed_sectors=needed, global_bytes=size
        )

    def counts(self) -> tuple[LineCounts, ...]:
        return by_line(LineCounts(line, **counted) for line, counted in self._lines.items())
