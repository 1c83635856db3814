"""How busy a launch kept each unit of the card, and what taking work off some of them would save."""

from __future__ import annotations

import collections
import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from workbench.measure.profile.measured import Measured
from workbench.measure.profile.records import Bound, Instruction
from workbench.simulator.counts import SECTOR_BYTES

MEMORY = {
    "dram": "DRAM",
    "l2": "L2",
    "l2_atomic": "L2's busiest atomic unit",
    "l1": "L1 and shared memory",
    "load_store": "the load and store pipe",
}
COMPUTE = {
    "issue": "instruction issue",
    "alu": "the integer and logic pipe",
    "fma": "the float32 pipe",
    "fp64": "the float64 pipe",
    "special_function": "the pipe for conversions and special functions",
    "tensor": "the tensor cores",
}

BUSY = 0.6  # With no unit this busy, the time goes in waiting. Nsight Compute draws the line here too.
RAMP_SECONDS = 3e-6  # About what it takes a launch to fill the card and to drain.

_OPCODE = re.compile(r"(?:@\S+ )?(\S+)")


def opcode(instruction: Instruction) -> str:
    """With its modifiers, as in `LDG.E.128`."""
    found = _OPCODE.match(instruction.text)
    return found[1] if found else ""


def total(count: str, instructions: Iterable[Instruction]) -> int:
    return sum(getattr(each, count) or 0 for each in instructions)


@dataclass(frozen=True)
class Usage:
    """One launch on a card of so many `multiprocessors`, which copies `bandwidth` bytes a second."""

    launch: Measured
    multiprocessors: int
    bandwidth: float

    @property
    def seconds(self) -> float:
        return self.launch.counters["nanoseconds"] / 1e9

    @property
    def dram_read(self) -> float:
        return self.launch.counters.get("dram_bytes_read", 0)

    @property
    def dram_bytes(self) -> float:
        return self.dram_read + self.launch.counters.get("dram_bytes_written", 0)

    @property
    def active(self) -> float:
        """The share of the time for which a multiprocessor held any warp."""
        counters = self.launch.counters
        return counters["active_cycles"] / (counters["cycles"] * self.multiprocessors)

    @functools.cached_property
    def uses(self) -> dict[str, float]:
        """By unit, as a share of its peak. DRAM's peak is the measured rate of a copy."""
        counted = {unit: self.launch.counters.get(f"{unit}_use", 0) for unit in MEMORY | COMPUTE}
        return counted | {"dram": self.dram_bytes / self.seconds / self.bandwidth}

    @property
    def busiest(self) -> str:
        """L2 carries all of DRAM's traffic, so it counts only where it has clearly more to do."""
        unit = max(self.uses, key=self.uses.__getitem__)
        return "dram" if unit == "l2" and self.uses["dram"] >= 0.8 * self.uses["l2"] else unit

    @property
    def peak(self) -> float:
        return max(self.uses.values())

    @property
    def contended(self) -> bool:
        """Updates of a single address keep its atomic unit only a third busy."""
        return self.busiest == "l2_atomic" and self.peak >= 0.25

    @property
    def bound(self) -> Bound:
        if self.peak < BUSY and not self.contended:
            return "latency"
        return "memory" if self.busiest in MEMORY else "compute"

    @functools.cached_property
    def stalls(self) -> dict[str, float]:
        """By reason, the most common first, as shares of all the samples."""
        counts: collections.Counter[str] = collections.Counter()
        for each in self.launch.instructions:
            counts.update(each.stalls)
        return {reason: count / counts.total() for reason, count in counts.most_common() if count}

    def executed(self, opcodes: str = r"\w+") -> list[Instruction]:
        """The instructions that ran, of those whose opcodes start so."""
        pattern = re.compile(rf"(?:{opcodes})\b")
        return [each for each in self.launch.instructions if each.executed and pattern.match(opcode(each))]

    def share(self, count: str, instructions: Iterable[Instruction]) -> float:
        return total(count, instructions) / max(total(count, self.launch.instructions), 1)

    @functools.cached_property
    def sectors(self) -> int:
        """Of global and of local memory."""
        return max(total("sectors", self.launch.instructions) + total("local_sectors", self.launch.instructions), 1)

    def wavefront_use(self, wavefronts: float) -> float:
        """A multiprocessor's shared memory makes one pass a cycle."""
        return wavefronts / (self.launch.counters["cycles"] * self.multiprocessors)

    def without_sectors(self, sectors: float) -> dict[str, float]:
        """What the caches and DRAM would be spared by so many fewer."""
        share, uses = sectors / self.sectors, self.uses
        shared = self.wavefront_use(total("wavefronts", self.launch.instructions))
        left = (self.sectors - sectors) * SECTOR_BYTES
        return {
            "l1": share * max(uses["l1"] - shared, 0),
            "l2": share * uses["l2"],
            "dram": max(1 - left / max(self.dram_bytes, 1), 0) * uses["dram"],
        }

    def saving(self, spared: Mapping[str, float]) -> float:
        """The share of the time that would go if each unit's use fell by so much, and the busiest set the pace.

        It counts for less where no unit is busy, since most of the waiting would remain.
        """
        after = max(use - spared.get(unit, 0) for unit, use in self.uses.items())
        return (1 - after / self.peak) * (1 if self.contended else min(self.peak / BUSY, 1)) if self.peak else 0
