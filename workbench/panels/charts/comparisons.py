"""A comparison of the library's paths as plots and a table, which draw on the same figures."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from workbench.measure.records import Bench, Point, Size
from workbench.ops import compare, l2
from workbench.ops.comparison import L2, Comparison
from workbench.panels import units
from workbench.panels.charts import plots
from workbench.panels.payload import Figure, Results, Table

_RECORDED = " (recorded)"


@dataclass(eq=False)
class Figures:
    """What is known of a comparison. With no GPU, `bench` is recorded, and errors are computed in `simulated`."""

    asked: Comparison
    bench: Bench | None = None
    simulated: Bench | None = None
    remark: str = ""
    in_notebook: bool = False  # A recorded bench is the notebook's own, and not the shipped one.

    @property
    def recorded(self) -> bool:
        return bool(self.bench and self.bench.origin.recorded)

    def errors(self) -> Bench | None:
        """Simulated ones, then recorded ones (so labelled) for sizes that the simulator skipped."""
        if self.simulated is None:
            return None if self.recorded and self.asked.kind.simulated else self.bench
        skipped = tuple(p for p in (self.bench.points if self.bench else ()) if p.size in self.simulated.skipped)
        if self.bench and not self.simulated.points:
            return dataclasses.replace(self.bench, points=skipped)
        rest = (dataclasses.replace(point, rival=point.rival + _RECORDED, baseline=True) for point in skipped)
        return dataclasses.replace(self.simulated, points=(*self.simulated.points, *rest))


def _error_cell(point: Point | None, timed: Point | None) -> str:
    failure = next(filter(None, (plots.failure(each) for each in (point, timed) if each)), "")
    if point is None or point.check is None:
        return f"– {failure}".strip()
    return f"{units.error(point.check.rel_l2)}{_RECORDED * point.rival.endswith(_RECORDED)} {failure}".strip()


def _table(figures: Figures) -> Table | None:
    asked, bench, errors = figures.asked, figures.bench, figures.errors()
    timed = {(point.size, point.rival): point for point in (bench.points if bench else ())}
    checked = {(p.size, p.rival.removesuffix(_RECORDED)): p for p in (errors.points if errors else ())}
    times = {row.size: row for row in compare.table(bench)} if bench else {}
    paths, names = asked.kind.paths, [path.upper() if len(path) < 4 else path for path in asked.kind.paths]
    unit, scale, rivals = compare.time_columns(asked)

    def speeds(size: Size) -> list[str]:
        ms, speedup = (times[size].ms, times[size].speedup) if size in times else ({}, None)
        cells = [f"{ms[rival] * scale:#.3g}".rstrip(".") if rival in ms else "–" for rival in rivals]
        return [*cells, f"{speedup:.2f}×" if speedup else "–"] if times else []

    rows = tuple(
        (units.size(size), *speeds(size), *(_error_cell(checked.get((size, p)), timed.get((size, p))) for p in paths))
        for size in asked.sizes
        if any((size, path) in timed or (size, path) in checked for path in paths)
    )
    origins = {
        what: plots.provenance(each.origin)
        for what, each in (("times", bench), ("errors", errors))
        if each and each.points
    }
    if not rows:
        return None
    alike = len(origins) > 1 and len(set(origins.values())) == 1
    origin = origins["times"] if alike else "; ".join(f"{what} {where}" for what, where in origins.items())
    timing = [*(f"{name} {unit}" for name in (*names, *rivals[len(paths) :])), f"{names[1]} speed-up"] if times else []
    columns = (asked.kind.size_label, *timing, *(f"{name} error" for name in names))
    return Table(f"By {asked.kind.size_label}, {origin}", columns, rows, open=True)


def _for_dtype(bench: Bench, dtype: str) -> Bench:
    """Without the FMA ceilings of other types."""
    if bench.ceilings is None:
        return bench
    flops = {name: peak for name, peak in bench.ceilings.flops.items() if name == dtype}
    return dataclasses.replace(bench, ceilings=dataclasses.replace(bench.ceilings, flops=flops))


def _figures(now: Figures, pin: Figures | None) -> tuple[Figure, ...]:
    asked, label = now.asked, now.asked.kind.size_label
    sizes = sorted({*asked.sizes, *(pin.asked.sizes if pin else ())})
    # Model widths such as 13824 and 14336 would overlap on a numeric axis, so they are spaced evenly, as names.
    named = bool(asked.kind.named_sizes) and any(size.bit_count() > 1 for size in sizes)

    def place(size: Size) -> Size:
        return str(size) if named else size

    def placed(bench: Bench) -> Bench:
        points = (dataclasses.replace(point, size=place(point.size)) for point in bench.points)
        return dataclasses.replace(bench, points=tuple(points))

    axis, speed, error = [place(size) for size in sizes], None, None
    if now.bench:
        pinned = placed(pin.bench) if pin and pin.bench else None
        speed = plots.speed_figure(placed(_for_dtype(now.bench, asked.dtype)), pinned, label, axis)
    if speed and asked.data == L2:
        speed = dataclasses.replace(speed, title=speed.title.replace("Speed", "Speed in L2"))
    if errors := now.errors():
        old = pin and pin.errors()
        error = plots.error_figure(placed(errors), placed(old) if old else None, label, axis)
    return tuple(figure for figure in (speed, error) if figure)


def _method(asked: Comparison, bench: Bench) -> str:
    """What was timed, and for data in memory, where to see more."""
    if asked.data == L2:
        most = max((point.bytes or 0) // 2 for point in bench.points if point.rival == l2.COPY)
        return f"Arrays of up to {units.figure(most / 2**20)} MiB, each beside its copy: {bench.origin.method}."
    if asked.kind.recorded_in_l2:
        return (
            "A path at the copy ceiling is waiting for memory. To see its arithmetic, put the data in L2 (--data L2)."
        )
    return ""


def results(now: Figures, pin: Figures | None) -> Results:
    """Where the recording has no times at all, the headline says why."""
    bench, benches = now.bench, [bench for bench in (now.bench, now.simulated) if bench]
    notes, headline = [now.remark], ""
    if bench and now.recorded and not bench.points:
        headline = " ".join(["No speed is shown, since no GPU is in use here.", *bench.notes])
        benches = benches[1:]
    elif now.recorded:
        recorded = "times" if now.asked.kind.simulated else "times and errors"
        notes.append(
            f"The {recorded} were recorded with this notebook."
            if now.in_notebook
            else f"No GPU is in use here, so nothing was timed: the {recorded} are the shipped recording's."
        )
    notes += [note for each in benches for note in each.notes]
    if bench and any(point.timing for point in bench.points):
        notes.append(_method(now.asked, bench))
    table = _table(now)
    return Results(
        headline=headline,
        figures=_figures(now, pin),
        tables=(table,) if table else (),
        notes=tuple(filter(None, dict.fromkeys(notes))),
        problems=tuple(text for each in benches for text in plots.problems(each)),
    )
