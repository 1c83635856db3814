"""A `Bench` as figures and a table. A speed is drawn only from points that a GPU timed."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from workbench.measure.records import Bench, Check, Origin, Point, Size, shown_status
from workbench.measure.tuning.sweep import Trial
from workbench.panels import units
from workbench.panels.charts import axes, counts
from workbench.panels.payload import Axis, Figure, Mark, Results, Series, Table

_MOST_PROBLEMS = 4


@dataclass(frozen=True)
class _Curve:
    name: str
    colour: int
    pinned: bool
    points: tuple[Point, ...]

    def series(self, mark: Callable[[Point], Mark | None]) -> Series:
        marks = sorted(filter(None, map(mark, self.points)), key=lambda each: each.x)
        return Series(self.name, tuple(marks), self.colour, "pinned" if self.pinned else "line")


@dataclass(frozen=True)
class _Rate:
    """A measure of speed. `of` turns a point and a time into it."""

    title: str
    of: Callable[[Point, float], float]
    ceilings: dict[str, float]


def provenance(origin: Origin) -> str:
    if origin.simulated:
        return f"simulated from {origin.arch} PTX"
    when = f"recorded {origin.recorded} on" if origin.recorded else "measured on"
    return f"{when} {origin.card}" + (f", driver {origin.driver}" if origin.driver else "")


def _curves(bench: Bench, pinned: Bench | None) -> list[_Curve]:
    """A pinned curve takes its rival's colour. A baseline is the same in both, so it is drawn once."""
    before = [point for point in pinned.points if not point.baseline] if pinned else []
    colours = list(dict.fromkeys(point.rival for point in (*bench.points, *before)))
    curves = []
    for points, is_pinned in ((bench.points, False), (before, True)):
        for rival in dict.fromkeys(point.rival for point in points):
            own = tuple(point for point in points if point.rival == rival)
            name = f"{rival} (pinned)" if is_pinned else rival
            curves.append(_Curve(name, colours.index(rival), is_pinned, own))
    return curves


def failure(point: Point | Trial) -> str:
    return "" if point.status == "ok" else point.status.replace("_", " ")


def tolerance_used(check: Check | None) -> str | None:
    """The share of its tolerance that the worst element took: the figure that decides the verdict."""
    if check is None or not check.tolerance_used or math.isinf(share := check.tolerance_used):
        return None
    return f"{100 * share:.2g}%" if share < 0.995 else f"{units.figure(share)}×"


def _rate(bench: Bench, timed: Sequence[Point]) -> _Rate:
    """FLOP/s for work that arithmetic bounds, GB/s for work that memory bounds, and else plain time."""
    copy = bench.ceilings.copy if bench.ceilings else None
    peaks = bench.ceilings.flops if bench.ceilings else {}
    have_bytes = all(point.bytes for point in timed)
    if all(point.flops for point in timed):
        intensity = max((p.flops or 0) / (p.bytes or 1) for p in timed)
        ridge = peaks["float32"] / copy if copy and "float32" in peaks else 10
        if not have_bytes or intensity > ridge / 2:
            limits = {f"{name} FMA ceiling": peak / 1e12 for name, peak in peaks.items()}
            return _Rate("TFLOP/s", lambda point, seconds: (point.flops or 0) / seconds / 1e12, limits)
    if have_bytes:
        limits = {"copy ceiling": copy / 1e9} if copy else {}
        return _Rate("GB/s", lambda point, seconds: (point.bytes or 0) / seconds / 1e9, limits)
    return _Rate("µs", lambda _, seconds: seconds * 1e6, {})


def limit(name: str, value: float, x: Axis, index: int) -> Series:
    return Series(name, (Mark(x.low, value), Mark(x.high, value)), index, "limit")


def speed_figure(
    bench: Bench, pinned: Bench | None = None, size_title: str = "size", to_come: Sequence[Size] = ()
) -> Figure | None:
    if pinned and pinned.origin.card != bench.origin.card:
        pinned = None  # The figure names one card.
    curves = _curves(bench, pinned)
    timed = [point for curve in curves for point in curve.points if point.timing]
    if not any(point.timing for point in bench.points):
        return None
    rate = _rate(bench, timed)
    x, places = axes.sizes(size_title, [*to_come, *(point.size for curve in curves for point in curve.points)])
    values = [rate.of(point, point.timing.median) for point in timed if point.timing]
    if rate.title == "µs":
        y = axes.logarithmic("µs (lower is faster)", values)
    else:
        y = axes.linear(rate.title, [*values, *rate.ceilings.values()])

    def mark(point: Point) -> Mark:
        if not (timing := point.timing):
            return Mark(places[point.size], y.low * 1.1 if y.log else 0, "not timed", failure(point))
        low, high = sorted((rate.of(point, timing.low), rate.of(point, timing.high)))
        value = rate.of(point, timing.median)
        speed = "" if y.log else f"{units.figure(value)} {rate.title}, "
        hover = f"{units.size(point.size)}: {speed}{units.duration(timing.median)}"
        return Mark(places[point.size], value, hover, failure(point), low, high)

    limits = [limit(f"{name} {units.figure(top)}", top, x, i) for i, (name, top) in enumerate(rate.ceilings.items())]
    title = "Speed (recorded)" if bench.origin.recorded else "Speed"
    return Figure(title, provenance(bench.origin), x, y, (*(c.series(mark) for c in curves), *limits))


def error_figure(
    bench: Bench, pinned: Bench | None = None, size_title: str = "size", to_come: Sequence[Size] = ()
) -> Figure | None:
    curves = _curves(bench, pinned)
    checks = [point.check for curve in curves for point in curve.points if point.check is not None]
    if not checks:
        return None
    x, places = axes.sizes(size_title, [*to_come, *(point.size for curve in curves for point in curve.points)])
    y, height = axes.errors("relative L2 error", [check.rel_l2 for check in checks])

    def mark(point: Point) -> Mark | None:
        if (check := point.check) is None:
            return None
        hover = f"{units.size(point.size)}: {units.error(check.rel_l2)}, at most {units.figure(check.max_ulp)} ulp"
        hover += f", {share} of the tolerance" if (share := tolerance_used(check)) else ""
        return Mark(places[point.size], height(check.rel_l2), hover, failure(point))

    origin = provenance(bench.origin)
    if pinned and pinned.origin.card != bench.origin.card:
        origin += f"; pinned: {provenance(pinned.origin)}"
    if any(check.modelled for check in checks):
        origin += "; approximate instructions are modelled"
    title = "Error against the reference" + (" (recorded)" if bench.origin.recorded else "")
    return Figure(title, origin, x, y, tuple(curve.series(mark) for curve in curves))


def _spread(point: Point) -> str | None:
    timing = point.timing
    return f"±{50 * (timing.high - timing.low) / timing.median:.1f}%" if timing else None


_COLUMNS: dict[str, Callable[[Point], str | None]] = {
    "time": lambda p: units.duration(p.timing.median) if p.timing else None,
    "spread": _spread,
    "GB/s": lambda p: units.figure(p.bytes_per_second / 1e9) if p.bytes_per_second else None,
    "TFLOP/s": lambda p: units.figure(p.flops_per_second / 1e12) if p.flops_per_second else None,
    "relative L2": lambda p: None if p.check is None else units.error(p.check.rel_l2),
    "max abs": lambda p: None if p.check is None else units.error(p.check.max_abs),
    "max ulp": lambda p: None if p.check is None else units.figure(p.check.max_ulp),
    **counts.COLUMNS,
    "status": lambda p: failure(p) or (shown_status(p.status, p.check) if p.check is not None else "ran, unchecked"),
}


def _table(bench: Bench, pinned: Bench | None) -> Table:
    named = [(curve.name, point) for curve in _curves(bench, pinned) for point in curve.points]
    used = {name: cell for name, cell in _COLUMNS.items() if any(cell(point) for _, point in named)}
    rows = ((name, units.size(p.size), *(cell(p) or "–" for cell in used.values())) for name, p in named)
    method = f": {bench.origin.method}" if bench.origin.method and not bench.origin.simulated else ""
    return Table(f"The figures, {provenance(bench.origin)}{method}", ("run", "size", *used), tuple(rows))


def problems(bench: Bench) -> Iterator[str]:
    """One for each way in which a rival failed, however many sizes it failed at in that way."""
    alike: dict[tuple[str, str, str], list[Point]] = {}
    for point in bench.points:
        if point.status != "ok":
            how = "" if point.status == "wrong" else str(point.line or re.sub(r"\d[\d,]*", "", point.message))
            alike.setdefault((point.rival, point.status, how), []).append(point)
    groups = list(alike.values())
    for first, *rest in groups[:_MOST_PROBLEMS]:
        where = "" if first.size is None else f" at {units.size(first.size)}"
        where += f" and {units.count(len(rest), 'more size')}" * bool(rest)
        yield f"{first.rival}{where}: {failure(first)}. {first.message}".strip()
    if left := sum(map(len, groups[_MOST_PROBLEMS:])):
        yield f"And {units.count(left, 'more failed point')}: see the table."


def results(bench: Bench, pinned: Bench | None = None, to_come: Sequence[Size] = ()) -> Results:
    """The axes leave room for the sizes `to_come`."""
    speed = speed_figure(bench, pinned, to_come=to_come)
    counted = counts.figure(bench, pinned)
    figures = (speed or counted, error_figure(bench, pinned, to_come=to_come), counted if speed else None)
    notes = list(bench.notes)
    if bench.origin.simulated:
        notes.insert(0, "Nothing was timed: the simulator gives results and counts, never a speed.")
    return Results(
        figures=tuple(filter(None, figures)),
        tables=(_table(bench, pinned),) if bench.points else (),
        counts=counts.gutter(bench),
        notes=tuple(notes),
        problems=tuple(problems(bench)),
        warnings=tuple(bench.warnings),
        output=bench.output,
    )
