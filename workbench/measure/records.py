"""What measuring gives: plain frozen records. `serial.to_json` and `serial.from_json` store and read them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from workbench.measure import summary
from workbench.simulator.counts import LineCounts

Status = Literal["ok", "wrong", "invalid", "compile_error", "fault", "timeout"]

# A problem size, as given to a case function. None where the case is fixed.
Size = int | float | str | tuple[int | float | str, ...] | None


@dataclass(frozen=True)
class Origin:
    """Where a figure came from. `recorded` is the date of a stored measurement, and None for a live one."""

    kind: Literal["gpu", "sim"]
    card: str  # "NVIDIA H100 80GB HBM3", or "simulator".
    arch: str
    driver: str | None = None
    method: str = ""
    recorded: str | None = None


@dataclass(frozen=True)
class Mismatch:
    """The first element outside the tolerance. The values are text, so that any dtype survives storing."""

    argument: str
    index: tuple[int, ...]
    got: str
    expected: str
    allowed: float
    count: int  # How many elements of this argument are outside it.
    unwritten: bool = False  # It still holds the poison of a `wb.out`.

    def __str__(self) -> str:
        return summary.describe_mismatch(self)


@dataclass(frozen=True, repr=False)
class Check:
    """A result held against its reference. With several outputs or rivals, each figure is the worst.

    `max_ulp` is in units of the result's own dtype. `modelled` marks a simulated run that used approximate
    instructions, whose last bits may differ from a GPU's.
    """

    ok: bool
    max_abs: float
    rel_l2: float
    max_ulp: float
    mismatch: Mismatch | None = None
    modelled: bool = False
    rivals: dict[str, Check] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return summary.describe_check(self)


@dataclass(frozen=True)
class Timing:
    """Seconds on the device for one run: the median, between the lower and upper quartiles."""

    median: float
    low: float
    high: float
    samples: int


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
class Bench:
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

    def __repr__(self) -> str:
        return summary.describe_bench(self)
