"""What measuring gives: plain frozen records. `serial.to_json` and `serial.from_json` store and read them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from workbench.measure import exports
from workbench.measure.summary import seconds, status_line, table
from workbench.simulator.counts import LineCounts, total

Status = Literal["ok", "wrong", "invalid", "compile_error", "fault", "timeout"]

# A problem size, as given to a case function. None where the case is fixed.
Size = int | float | str | tuple[int | float | str, ...] | None

_MOST_WARNED = 3
_OWN_COLUMNS = ("bytes_per_second", "flops_per_second", "baseline", "block", "shared")


@dataclass(frozen=True)
class Origin:
    """Where a figure came from. `recorded` is the date of a stored measurement, and None for a live one."""

    kind: Literal["gpu", "sim"]
    card: str  # "NVIDIA H100 80GB HBM3", or "simulator".
    arch: str
    driver: str | None = None
    method: str = ""
    recorded: str | None = None

    @property
    def simulated(self) -> bool:
        return self.kind == "sim"

    def __str__(self) -> str:
        parts = [self.card, self.arch, self.driver and f"driver {self.driver}", self.method]
        return " · ".join(filter(None, [*parts, self.recorded and f"recorded {self.recorded}"]))


@dataclass(frozen=True)
class Element:
    """One element of a result. The values are text, so that any dtype survives storing."""

    index: tuple[int, ...]
    got: str
    expected: str

    def describe(self, argument: str, unwritten: bool = False) -> str:
        got = "was never written" if unwritten else f"is {self.got}"
        return f"{argument}[{', '.join(map(str, self.index))}] {got}, expected {self.expected}"


@dataclass(frozen=True)
class Mismatch:
    """The first element outside the tolerance, and what is known of the others."""

    argument: str
    index: tuple[int, ...]
    got: str
    expected: str
    allowed: float
    count: int  # How many elements of this argument are outside it.
    unwritten: bool = False  # It still holds the poison of a `wb.out`.
    size: int | None = None  # How many were checked.
    worst: Element | None = None  # The one that is furthest outside.
    pattern: str = ""  # What they have in common.
    reason: str = ""  # What else may have made it fail.
    objection: str = ""  # What the case's `compare` said, if that is what failed it.
    finding: str = ""  # A race or an undefined value that the simulator found. With no `count`, no element is wrong.
    limits: str = ""  # Which of the case's limits it is over, or could not be held to.
    stale: str = ""  # Why nothing was run: the kernel is from before its cell's last run.

    @property
    def of_results(self) -> bool:
        """Whether anything is wrong beside the limits."""
        return bool(self.count or self.finding or self.objection)

    def __str__(self) -> str:
        if self.stale:
            return self.stale
        if self.limits:
            return f"{replace(self, limits='')}\nAnd " * self.of_results + self.limits
        if self.finding:
            return self.finding + f"\nAnd {replace(self, finding='')}" * bool(self.count)
        if self.objection:
            return f"{self.argument} fails compare: {self.objection}"
        text = Element(self.index, self.got, self.expected).describe(self.argument, self.unwritten)
        text += f" ± {self.allowed:.2g}" if self.allowed else ""
        text += f"; {self.count:,} elements are wrong" if self.count > 1 else ""
        text += f" ({self.pattern})" if self.pattern else ""
        if self.worst and self.worst.index != self.index and not self.unwritten:
            text += f"; worst: {self.worst.describe(self.argument)}"
        return text + (f"; {self.reason}" if self.reason else "")


NO_ELEMENT = Mismatch("", (), "", "", 0, 0)  # To fill in, for a failure that is no element's.


@dataclass(frozen=True, repr=False)
class Check:
    """A result held against its reference. With several outputs or rivals, each figure is the worst.

    `max_ulp` is in units of the result's own dtype. `modelled` marks a simulated run that used approximate
    instructions, whose last bits may differ from a GPU's. `tolerance_used` is the largest share of its tolerance that
    any element took, so above 1 is wrong; it is None under `compare`. `warnings` say what deserves a look.
    A case that has `limits` and expects nothing gives NaN for each error.
    """

    ok: bool
    max_abs: float
    rel_l2: float
    max_ulp: float
    mismatch: Mismatch | None = None
    modelled: bool = False
    rivals: dict[str, Check] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    tolerance_used: float | None = None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        if len(self.rivals) > 1 and not (self.mismatch and self.mismatch.stale):
            return "\n".join(f"{name}: {rival!r}" for name, rival in self.rivals.items())
        figures = f"max abs {self.max_abs:.3g}, relative L2 {self.rel_l2:.3g}, max {self.max_ulp:.3g} ulp"
        modelled = "; approximate instructions were modelled" if self.modelled else ""
        compared = not math.isnan(self.max_ulp)
        if self.mismatch and self.mismatch.limits:
            right = "the results are right, but " * (compared and not self.mismatch.of_results)
            verdict = f"WRONG: {right}{self.mismatch}"
        elif compared:
            verdict = f"{'ok' if self.ok else f'WRONG: {self.mismatch}'} ({figures}{modelled})"
        else:
            verdict = "ok (within the limits; no results were compared)" if self.ok else f"WRONG: {self.mismatch}"
        return "\n".join([verdict, *(f"Warning: {warning}" for warning in self.warnings)])


def shown_status(status: Status, check: Check | None) -> str:
    return "ok, with a warning" if status == "ok" and check is not None and check.warnings else status


def warning_lines(checks: Iterable[tuple[str, Check | None]]) -> list[str]:
    """The warnings of the first few checks that have any, each under its label."""
    warned = [(label, check.warnings) for label, check in checks if check is not None and check.warnings]
    lines = [f"Warning for {label}: {warning}" for label, warnings in warned[:_MOST_WARNED] for warning in warnings]
    return lines + [f"And warnings for {len(warned) - _MOST_WARNED:,} more."] * (len(warned) > _MOST_WARNED)


@dataclass(frozen=True)
class Timing:
    """Seconds on the device for one run: the median, between the lower and upper quartiles."""

    median: float
    low: float
    high: float
    samples: int

    @property
    def text(self) -> str:
        return f"{seconds(self.median)} ±{(self.high - self.low) / 2 / self.median:.1%}"


@dataclass(frozen=True)
class Point:
    """One rival at one size. `timing` is None in the simulator, and `check` where nothing is expected."""

    rival: str
    size: Size
    status: Status = "ok"
    message: str = ""
    timing: Timing | None = None
    check: Check | None = None
    bytes: int | None = None
    flops: int | None = None
    baseline: bool = False
    block: int | None = None  # Threads in a block, and dynamic shared bytes, of the rival's first launch.
    shared: int = 0
    counts: tuple[LineCounts, ...] = ()
    # These two speak of the module's own source. A case may also launch kernels from other sources.
    line: int | None = field(default=None, compare=False, repr=False)  # Where it faulted.
    own_counts: tuple[LineCounts, ...] | None = field(default=None, compare=False, repr=False)  # None: all are.

    @property
    def label(self) -> str:
        return self.rival if self.size is None else f"{self.rival} at {self.size}"

    @property
    def bytes_per_second(self) -> float | None:
        return self.bytes / self.timing.median if self.timing and self.bytes else None

    @property
    def flops_per_second(self) -> float | None:
        return self.flops / self.timing.median if self.timing and self.flops else None


@dataclass(frozen=True)
class Ceilings:
    """Measured on the card: a large copy (bytes read plus written a second), and FMA rates by dtype name."""

    copy: float
    flops: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class Bench(exports.Exports):
    """Rivals over sizes. `notes` say why any were `skipped`; `output` is what the kernels printed."""

    origin: Origin
    points: tuple[Point, ...]
    ceilings: Ceilings | None = None
    skipped: tuple[Size, ...] = ()
    notes: tuple[str, ...] = ()
    output: str = ""

    @property
    def ok(self) -> bool:
        return all(point.status == "ok" for point in self.points)

    @property
    def warnings(self) -> list[str]:
        """What the checks of the first few points warn of."""
        return warning_lines((point.label, point.check) for point in self.points)

    def _columns(self) -> exports.Columns:
        points = self.points
        totals = (total(point.counts) if point.counts else None for point in points)
        return {
            "size": [point.size for point in points],
            **exports.columns_of(points, exports.MEASURED | {name: name for name in _OWN_COLUMNS}),
            **exports.columns_of(totals, {name: name for name in exports.COUNTED}),
            **exports.columns_of([self] * len(points), exports.ORIGIN | {"recorded": "origin.recorded"}),
            **exports.columns_of(points, exports.REMARKS),
        }

    def __repr__(self) -> str:
        header = ["size", "rival", "time", "GB/s", "of copy", "GFLOP/s", "mean sectors/request", "bank conflicts"]
        copy = self.ceilings.copy if self.ceilings else None
        lines = table([*header, "relative L2", "status"], [_row(point, copy) for point in self.points])
        if self.ceilings:
            rates = (f", {name} FMA {rate / 1e9:,.0f} GFLOP/s" for name, rate in self.ceilings.flops.items())
            lines.append(f"Measured ceilings: copy {self.ceilings.copy / 1e9:,.0f} GB/s{''.join(rates)}.")
        return "\n".join([str(self.origin), *lines, *self.warnings, *self.notes])


def _row(point: Point, copy: float | None) -> list[str]:
    rate, flops = point.bytes_per_second, point.flops_per_second
    requests = sum(line.global_requests for line in point.counts)
    return [
        "" if point.size is None else str(point.size),
        point.rival,
        point.timing.text if point.timing else "",
        f"{rate / 1e9:,.1f}" if rate else "",
        f"{rate / copy:.0%}" if rate and copy else "",
        f"{flops / 1e9:,.1f}" if flops else "",
        f"{sum(line.global_sectors for line in point.counts) / requests:.2f}" if requests else "",
        f"{sum(line.bank_conflicts for line in point.counts):,}" if point.counts else "",
        "" if point.check is None else f"{point.check.rel_l2:.2g}",
        status_line(shown_status(point.status, point.check), point.message),
    ]
