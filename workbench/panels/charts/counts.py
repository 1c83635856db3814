"""The simulator's counts, for the source's gutter and for the plot that stands where speed would."""

from __future__ import annotations

from collections.abc import Callable

from workbench.measure.records import Bench, Point
from workbench.panels import units
from workbench.panels.charts import axes
from workbench.panels.payload import Count, Figure, Mark, Series
from workbench.simulator.counts import LineCounts, total


def _sectors(counted: LineCounts) -> float | None:
    return counted.global_sectors / counted.global_requests if counted.global_requests else None


def _conflicts(counted: LineCounts) -> float | None:
    return counted.bank_conflicts / counted.shared_requests if counted.shared_requests else None


def _global_waste(counted: LineCounts) -> float | None:
    """Sectors moved over sectors needed. A wide access moves many in one request, and wastes none."""
    return counted.global_sectors / counted.needed_sectors if counted.needed_sectors else None


def _shared_waste(counted: LineCounts) -> float | None:
    taken = counted.shared_wavefronts
    return taken / (taken - counted.bank_conflicts) if taken else None


def _divergence(counted: LineCounts) -> float | None:
    return 100 * counted.divergent_branches / counted.branches if counted.branches else None


def _column(measure: Callable[[LineCounts], float | None]) -> Callable[[Point], str | None]:
    def cell(point: Point) -> str | None:
        value = measure(total(point.counts)) if point.counts else None
        return None if value is None else f"{value:,}" if isinstance(value, int) else units.figure(value)

    return cell


MEASURES: dict[str, Callable[[LineCounts], float | None]] = {
    "sectors/request": _sectors,
    "sectors/needed": _global_waste,
    "conflicts/request": _conflicts,
    "% divergent": _divergence,
    "global bytes": lambda counted: counted.global_bytes,
    "flops": lambda counted: counted.flops or None,
}
COLUMNS = {"mean " * name.endswith("/request") + name: _column(measure) for name, measure in MEASURES.items()}


def _last(bench: Bench) -> dict[str, Point]:
    """Each rival's last point that has counts: the largest size that was simulated."""
    return {point.rival: point for point in bench.points if point.counts}


def _global_detail(counted: LineCounts) -> list[str]:
    requests, sectors = counted.global_requests, counted.global_sectors
    detail = [
        f"{units.count(requests, 'global request')} for {counted.global_bytes:,} bytes touch "
        f"{units.count(sectors, 'sector')}, and need {counted.needed_sectors:,}"
    ]
    widest = {"load": counted.widest_load, "store": counted.widest_store}
    if requests > 1 and sectors != requests * max(widest.values()):
        worst = " and ".join(f"the worst {verb} touches {most}" for verb, most in widest.items() if most)
        detail.append(f"{units.figure(sectors / requests)} a request is an average" + f": {worst}" * bool(worst))
    return detail


def _shared_detail(counted: LineCounts) -> str:
    requests, conflicts = counted.shared_requests, counted.bank_conflicts
    mean = f", {units.figure(conflicts / requests)} a request on average" * (conflicts > 0 and requests > 1)
    return f"{units.count(requests, 'shared request')} with {units.count(conflicts, 'bank conflict')}{mean}"


def _count(point: Point, line: int, counted: LineCounts) -> Count:
    short, long = [], [units.count(counted.instructions, "warp instruction")]
    if (sectors := _sectors(counted)) is not None:
        short.append((f"{units.figure(sectors)} sect/req", (_global_waste(counted) or 1) > 2 and sectors > 2))
        long += _global_detail(counted)
    if (conflicts := _conflicts(counted)) is not None:
        short.append((f"{units.figure(conflicts)} confl", conflicts > 0))
        long.append(_shared_detail(counted))
    if divergence := _divergence(counted):
        short.append((f"{divergence:.{'2g' if divergence < 10 else '0f'}}% div", divergence >= 25))
        long.append(f"{counted.divergent_branches:,} of {counted.branches:,} branches diverge")
    if counted.flops:
        long.append(units.count(counted.flops, "flop"))
    where = "" if point.size is None else f" at {units.size(point.size)}"
    text = " · ".join(f"! {words}" if costly else words for words, costly in short)
    return Count(point.rival, line, text, f"{point.rival}{where}: {'; '.join(long)}.", any(c for _, c in short))


def gutter(bench: Bench) -> tuple[Count, ...]:
    return tuple(
        _count(point, counted.line, counted)
        for point in _last(bench).values()
        for counted in (point.counts if point.own_counts is None else point.own_counts)
        if counted.line is not None
    )


_PLOTTED = {"global": _global_waste, "shared": _shared_waste}


def _place(line: int, kind: str) -> str:
    """A pinned line that is gone has a negative number, and 0 stands for the whole run."""
    return kind if not line else f"{line}: {kind}" if line > 0 else f"old {-line}: {kind}"


def figure(bench: Bench, pinned: Bench | None = None) -> Figure | None:
    """A bar for each line that touches memory; or for each rival, if their lines are of different sources."""
    now = _last(bench)
    runs = now | {f"{rival} (pinned)": point for rival, point in (_last(pinned) if pinned else {}).items()}
    by_line = all(point.own_counts is None for point in runs.values())
    bars = {
        name: {
            (counted.line, kind): (value, _count(point, counted.line, counted).detail)
            for counted in (point.counts if by_line else [total(point.counts, 0)])
            for kind, measure in _PLOTTED.items()
            if counted.line is not None and (value := measure(counted)) is not None
        }
        for name, point in runs.items()
    }
    places = sorted({place for own in bars.values() for place in own}, key=lambda place: (place[0] < 0, place))
    if not now or not places:
        return None
    series = []
    for colour, (name, own) in enumerate(bars.items()):
        marks = (Mark(places.index(place), value, hover.replace("; ", "\n")) for place, (value, hover) in own.items())
        series.append(Series(name, tuple(marks), colour, "bars"))
    x = axes.categories("source line" if by_line else "over all lines", [_place(*place) for place in places])
    y = axes.linear("moved ÷ needed", (value for own in bars.values() for value, _ in own.values()))
    size = next(iter(now.values())).size
    origin = "counted by the simulator" + ("" if size is None else f" at size {units.size(size)}")
    return Figure("Memory traffic over what is needed", f"{origin}; 1 is no waste", x, y, tuple(series))
