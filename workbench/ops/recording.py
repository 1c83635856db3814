"""The measurements that ship with the package, so that a machine with no GPU can show real figures."""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass, field
from pathlib import Path

from workbench import serial
from workbench.errors import UnsupportedError
from workbench.measure.records import Ceilings, Origin, Point

SCHEMA = 1
SHIPPED = Path(__file__).with_name("recording.json")

_DIGITS = 4


@dataclass(frozen=True)
class Load:
    """The seconds to load all of one path's kernels at one size: for each, the median of so many `samples`."""

    path: str
    size: int
    seconds: float
    samples: int = 1


@dataclass(frozen=True)
class Series:
    """One comparison over its sizes. One with a `knob` holds only the path that the knob acts on.

    `method` is given where it is not that of the recording's origin.
    """

    operation: str
    dtype: str
    total_bytes: int
    points: tuple[Point, ...]
    loads: tuple[Load, ...] = ()
    data: str = "memory"
    batch: int | None = None
    knob: int | None = None
    method: str = ""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recording:
    """`overheads` are the workbench's own, in seconds, by what was timed."""

    origin: Origin
    compiler: str
    ceilings: Ceilings
    series: tuple[Series, ...]
    overheads: dict[str, float] = field(default_factory=dict)

    def find(self, operation: str, dtype: str, data: str = "memory") -> Series | None:
        """The series with default settings."""
        wanted = operation, dtype, data, None, None
        return next((s for s in self.series if (s.operation, s.dtype, s.data, s.batch, s.knob) == wanted), None)


def _rounded(number: str) -> float:
    return float(f"{float(number):.{_DIGITS}g}")


def dumps(recording: Recording) -> str:
    """A line for each point, so that two recordings can be compared with diff."""
    fields = json.loads(json.dumps(serial.to_json(recording)), parse_float=_rounded)
    text = json.dumps({"schema": SCHEMA, **fields}, separators=(",", ":"))
    for opening in ('{"operation":', '{"rival":', '"loads":', '"overheads":'):
        text = text.replace(opening, f"\n{opening}")
    return text + "\n"


def read(path: Path) -> Recording:
    try:
        data = json.loads(path.read_text(encoding="utf-8"))
        if not isinstance(data, dict) or data.get("schema") != SCHEMA:
            raise ValueError(f"this version reads schema {SCHEMA} only")
        return serial.from_json(Recording, data)
    except (OSError, ValueError) as error:
        raise UnsupportedError(f"The recording {path} cannot be read: {error}.") from None


@functools.cache
def shipped() -> Recording:
    return read(SHIPPED)
