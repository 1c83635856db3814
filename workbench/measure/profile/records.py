"""What profiling gives: plain frozen records. `serial.to_json` and `serial.from_json` store and read them."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from workbench.measure import exports
from workbench.measure.records import Origin, Size
from workbench.measure.summary import seconds
from workbench.simulator.counts import WarpAccess

Bound = Literal["memory", "compute", "latency"]
Kind = Literal[
    "uncoalesced",
    "bank_conflicts",
    "spills",
    "fp64",
    "divergence",
    "atomics",
    "reread",
    "occupancy",
    "small_grid",
    "barrier",
]
Basis = Literal["counters", "simulator", "sass"]

COUNTS = ("executed", "threads", "sectors", "ideal_sectors", "wavefronts", "ideal_wavefronts")
BASES = {"counters": "", "simulator": "from the simulator's counts", "sass": "from the compiled code"}


@dataclass(frozen=True, kw_only=True)
class Counts:
    """Totals over the grid. A count is None where nothing measured it.

    A sector is 32 bytes of global memory, and a wavefront is one pass through shared memory's 32 banks. The ideal is
    the fewest that could carry the bytes asked for. `stalls` has the samples of warps that were here, by what each
    was waiting for; "selected" means that it was running. `stalls.REASONS` explains them.
    """

    executed: int | None = None  # By warps.
    threads: int | None = None  # The threads that were active in those.
    sectors: int | None = None
    ideal_sectors: int | None = None
    wavefronts: int | None = None
    ideal_wavefronts: int | None = None
    stalls: dict[str, int] = field(default_factory=dict)

    @property
    def samples(self) -> int:
        return sum(self.stalls.values())


@dataclass(frozen=True)
class Instruction(Counts):
    """One SASS instruction. `function` is "" in the kernel itself, and else the symbol of a function that it calls.

    `target` is the offset to which it branches, and `enabled_threads` are those of `threads` whose predicate held.
    """

    offset: int
    text: str
    line: int | None = None
    function: str = ""
    target: int | None = None
    enabled_threads: int | None = None
    local_sectors: int | None = None


@dataclass(frozen=True)
class Line(Counts):
    """One line of the source, in the user's numbering. None gathers the code that has no line there."""

    line: int | None


def by_line(parts: Iterable[Instruction | Line]) -> tuple[Line, ...]:
    """In order, with those of one line added up."""
    groups: dict[int | None, list[Counts]] = {}
    for part in parts:
        groups.setdefault(part.line, []).append(part)
    return tuple(_total(line, groups[line]) for line in sorted(groups, key=lambda line: (line is None, line)))


def _total(line: int | None, parts: Sequence[Counts]) -> Line:
    stalls: collections.Counter[str] = collections.Counter()
    for part in parts:
        stalls.update(part.stalls)
    known = {name: [value for part in parts if (value := getattr(part, name)) is not None] for name in COUNTS}
    sums = {name: sum(values) if values else None for name, values in known.items()}
    return Line(line, **sums, stalls=dict(stalls.most_common()))


@dataclass(frozen=True)
class Finding:
    """One cause of lost time. `line` is None where it belongs to the whole kernel.

    `cost` estimates the share of the profile's time that mending it would save, and is None with no hardware counters.
    """

    kind: Kind
    line: int | None
    evidence: str
    advice: str
    cost: float | None = None
    kernel: str = ""
    basis: Basis = "counters"

    @property
    def message(self) -> str:
        cost = "" if self.cost is None else f"That costs about {self.cost:.0%} of the time."
        return " ".join(filter(None, [self.evidence, cost, self.advice]))

    def __str__(self) -> str:
        place = "whole kernel" if self.line is None else f"line {self.line}"
        return f"{self.kind}, {place}{f' ({BASES[self.basis]})' * bool(BASES[self.basis])}: {self.message}"


@dataclass(frozen=True)
class Roofline:
    """The work of one run beside the card's ceilings. Its point is at `intensity` and `rate`.

    `flops` and `ceilings` (flops a second) go by arithmetic: "float16", "float32", "float64" and "tensor".
    `origins` says where each ceiling came from, and under "memory" the `bandwidth` (bytes a second).
    """

    seconds: float
    dram_bytes: int
    flops: dict[str, int]
    bandwidth: float
    ceilings: dict[str, float]
    origins: dict[str, str]

    @property
    def intensity(self) -> float | None:
        """Flops for each byte of DRAM traffic. None for a kernel with no arithmetic, or no traffic."""
        return sum(self.flops.values()) / self.dram_bytes if self.dram_bytes and any(self.flops.values()) else None

    @property
    def rate(self) -> float:
        return sum(self.flops.values()) / self.seconds


@dataclass(frozen=True)
class LaunchProfile:
    """One launch. `own` is False for a kernel from another source, whose lines are not the module's.

    With no hardware counters, `seconds` and `bound` are None, and `metrics` and `instructions` are empty.
    `accesses` come from the simulator: for each load or store, the request that wasted the most.
    """

    kernel: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    own: bool = True
    lines: tuple[Line, ...] = ()
    instructions: tuple[Instruction, ...] = ()
    seconds: float | None = None
    bound: Bound | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    accesses: tuple[WarpAccess, ...] = ()


@dataclass(frozen=True, repr=False)
class Profile(exports.Exports):
    """One rival at one size. Over several `launches`, `metrics` are totals, or means weighted by time.

    `summary` is one sentence on what limits it, and `done` says that it is near its ceiling. `notes` say what could not
    be collected, and why. Where a case has several rivals this is the first, and `rivals` has each of them.
    """

    origin: Origin
    rival: str
    size: Size
    launches: tuple[LaunchProfile, ...]
    findings: tuple[Finding, ...] = ()
    summary: str = ""
    done: bool = False
    bound: Bound | None = None
    seconds: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    roofline: Roofline | None = None
    notes: tuple[str, ...] = ()
    rivals: dict[str, Profile] = field(default_factory=dict)

    @property
    def lines(self) -> Mapping[int | None, Line]:
        """By line of the module's own source, over all the launches."""
        own = (line for launch in self.launches if launch.own for line in launch.lines)
        return {line.line: line for line in by_line(own)}

    def _each(self) -> list[Profile]:
        return list(self.rivals.values()) or [self]

    def _columns(self) -> exports.Columns:
        rows = [(each, launch, line) for each in self._each() for launch in each.launches for line in launch.lines]
        reasons = sorted({reason for *_, line in rows for reason in line.stalls})
        found = [
            [f for f in each.findings if f.kernel == launch.kernel and f.line is not None and f.line == line.line]
            for each, launch, line in rows
        ]
        return {
            "rival": [each.rival for each, _, _ in rows],
            "size": [each.size for each, _, _ in rows],
            "launch": [next(i for i, other in enumerate(each.launches) if other is launch) for each, launch, _ in rows],
            "kernel": [launch.kernel for _, launch, _ in rows],
            **exports.columns_of((line for *_, line in rows), {name: name for name in ("line", *COUNTS)}),
            "samples": [line.samples if reasons else None for *_, line in rows],
            **{f"stall_{reason}": [line.stalls.get(reason, 0) for *_, line in rows] for reason in reasons},
            "findings": [" ".join(finding.kind for finding in findings) for findings in found],
            "message": [" ".join(finding.message for finding in findings) for findings in found],
            **exports.columns_of((each for each, _, _ in rows), exports.ORIGIN),
        }

    def _text(self) -> list[str]:
        label = self.rival if self.size is None else f"{self.rival} at {self.size}"
        several = len({launch.kernel for launch in self.launches}) > 1
        return [
            f"{label}: {'' if self.seconds is None else f'{seconds(self.seconds)}. '}{self.summary}",
            *(f"{n}. {f'{each.kernel}: ' * several}{each}" for n, each in enumerate(self.findings, 1)),
        ]

    def __repr__(self) -> str:
        profiles = self._each()
        notes = dict.fromkeys(note for each in profiles for note in each.notes)
        return "\n".join([str(self.origin), *(line for each in profiles for line in each._text()), *notes])
