"""A `Sweep` as figures and a table. A trial's key is its place in `Sweep.trials`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from workbench.measure.records import shown_status
from workbench.measure.tuning.sweep import Sweep, Trial
from workbench.panels import units
from workbench.panels.charts import axes, counts, plots
from workbench.panels.controls import spell
from workbench.panels.payload import Axis, Figure, Mark, Results, Series, Table

_MOST_KNOBS = 3
_MOST_MARKS = 600
_MOST_ROWS = 150


@dataclass(frozen=True)
class _Measure:
    """What a figure plots. With `lowest`, a line joins the best trial that passed at each value."""

    name: str
    unit: str
    of: Callable[[Trial], float | None]
    lowest: bool = False


_TIME = _Measure("Time", "µs (lower is faster)", lambda t: t.seconds and t.seconds * 1e6, lowest=True)
_REGISTERS = _Measure("Registers", "registers a thread", lambda t: t.resources.registers if t.resources else None)
_OCCUPANCY = _Measure("Occupancy", "percent", lambda t: 100 * t.occupancy.fraction if t.occupancy else None)


def _counting(name: str) -> Callable[[Trial], float | None]:
    return lambda trial: counts.MEASURES[name](trial.counts) if trial.counts else None


_UNTIMED = (
    _Measure("Sectors", "for each global request", _counting("sectors/request")),
    _Measure("Bank conflicts", "for each shared request", _counting("conflicts/request")),
    _OCCUPANCY,
    _REGISTERS,
)


class _Drawing:
    """The figures of one kind of card's trials: times from unlike cards never share an axis."""

    def __init__(self, sweep: Sweep, trials: Sequence[tuple[int, Trial]]) -> None:
        self.sweep = sweep
        # Where there are too many to draw, the fastest are the ones worth seeing.
        self.trials = sorted(trials, key=lambda item: item[1].seconds or math.inf)[:_MOST_MARKS]
        size = "" if sweep.size is None else f", size {units.size(sweep.size)}"
        self.origin = plots.provenance(trials[0][1].origin) + size
        self.rivals = list(dict.fromkeys(trial.rival for _, trial in trials if trial.rival)) or [""]
        varied = (name for name, values in sweep.space.items() if len(values) > 1)
        self.knobs = sorted(varied, key=lambda name: -len(sweep.space[name])) or list(sweep.space)

    def _labels(self, knob: str) -> list[str]:
        tried = (trial.knobs[knob] for _, trial in self.trials if knob in trial.knobs)
        return list(dict.fromkeys(map(spell, (*self.sweep.space[knob], *tried))))

    def _mark(self, key: int, trial: Trial, x: float, y: float, z: float | None = None) -> Mark:
        figures = [units.duration(trial.seconds)] if trial.seconds else []
        figures += [f"error {units.error(trial.check.rel_l2)}"] if trial.check is not None else []
        figures += [f"{trial.resources.registers} registers"] if trial.resources else []
        hover = f"{settings(self.sweep, trial)}\n{', '.join(figures)}".strip()
        return Mark(x, y, hover, plots.failure(trial), z=z, key=str(key))

    def _series(self, marks: Sequence[tuple[Trial, Mark]]) -> Iterator[Series]:
        for colour, rival in enumerate(self.rivals):
            own = tuple(mark for trial, mark in marks if (trial.rival or self.rivals[0]) == rival)
            yield Series(rival if len(self.rivals) > 1 else "trials", own, colour, "points")

    def _baselines(self, x: Axis) -> list[Series]:
        timed = ((p.rival, p.timing.median * 1e6) for p in self.sweep.baselines if p.timing and p.status == "ok")
        return [plots.limit(name, value, x, index) for index, (name, value) in enumerate(timed)]

    def by_knob(self, knob: str, measure: _Measure) -> Figure:
        labels = self._labels(knob)
        x = axes.categories(knob, labels)
        limits = self._baselines(x) if measure is _TIME else []
        values = [value for _, trial in self.trials if (value := measure.of(trial))]
        values += [limit.marks[0].y for limit in limits]
        y = (axes.logarithmic if measure is _TIME else axes.linear)(measure.unit, values)
        nothing = y.low * 1.05 if y.log else 0
        marks = [
            (trial, self._mark(key, trial, labels.index(spell(trial.knobs[knob])), measure.of(trial) or nothing))
            for key, trial in self.trials
        ]
        series = list(self._series(marks))
        if measure.lowest:
            best = {mark.x: mark for _, mark in reversed(marks) if not mark.failure}
            series.append(Series("fastest that passed", tuple(best[at] for at in sorted(best)), len(series)))
        return Figure(f"{measure.name} by {knob}", self.origin, x, y, (*series, *limits))

    def heat_map(self) -> Figure:
        across, up = self.knobs[:2]
        columns, rows = self._labels(across), self._labels(up)
        cells: dict[tuple[int, int], Mark] = {}
        for key, trial in sorted(self.trials, key=lambda item: item[1].status != "ok"):
            place = columns.index(spell(trial.knobs[across])), rows.index(spell(trial.knobs[up]))
            time = _TIME.of(trial) if trial.status == "ok" else None
            cells.setdefault(place, self._mark(key, trial, *place, time))
        x, y = axes.categories(across, columns), axes.categories(up, rows)
        series = Series("trial", tuple(cells.values()), style="cells")
        return Figure(f"Least µs by {across} and {up}", f"{self.origin}; darker is faster", x, y, (series,))

    def against_error(self) -> Figure | None:
        checked = [(k, t, t.seconds * 1e6, t.check.rel_l2) for k, t in self.trials if t.seconds and t.check is not None]
        if not checked:
            return None
        x = axes.logarithmic(_TIME.unit, (time for _, _, time, _ in checked))
        y, height = axes.errors("relative L2 error", [error for _, _, _, error in checked])
        marks = [(trial, self._mark(key, trial, time, height(error))) for key, trial, time, error in checked]
        frontier = {id(trial) for trial in self.sweep.frontier(checked[0][1].origin.card)}
        line = Series("frontier", tuple(mark for trial, mark in marks if id(trial) in frontier), len(self.rivals))
        return Figure("Speed against error", self.origin, x, y, (*self._series(marks), line))

    def figures(self) -> Iterator[Figure | None]:
        if not any(trial.timing for _, trial in self.trials):
            telling = [each for each in _UNTIMED if len({each.of(trial) for _, trial in self.trials} - {None}) > 1]
            measures = list(dict.fromkeys([_REGISTERS, *telling, _OCCUPANCY]))[: max(2, len(telling))]
            yield from (self.by_knob(knob, measure) for knob in self.knobs[:2] for measure in measures)
            return
        yield from (self.by_knob(knob, _TIME) for knob in self.knobs[:_MOST_KNOBS])
        yield self.heat_map() if len(self.knobs) > 1 else None
        yield self.against_error()


def settings(sweep: Sweep, trial: Trial) -> str:
    return ", ".join(f"{name}={spell(trial.knobs[name])}" for name in sweep.space)


def _counted(name: str) -> Callable[[Trial], str | None]:
    def cell(trial: Trial) -> str | None:
        value = _counting(name)(trial)
        return None if value is None else units.figure(value)

    return cell


def _status(trial: Trial) -> str:
    if trial.status == "ok":
        return shown_status(trial.status, trial.check)
    return f"{plots.failure(trial)}: {trial.message.partition(chr(10))[0]:.90}"


_COLUMNS: dict[str, Callable[[Trial], str | None]] = {
    "time": lambda t: units.duration(t.seconds) if t.seconds else None,
    "relative L2": lambda t: None if t.check is None else units.error(t.check.rel_l2),
    "of tolerance": lambda t: plots.tolerance_used(t.check),
    "registers": lambda t: str(t.resources.registers) if t.resources else None,
    "spill bytes": lambda t: f"{t.resources.spill_stores:,}" if t.resources and t.resources.spill_stores else None,
    "occupancy": lambda t: f"{t.occupancy.fraction:.0%}" if t.occupancy else None,
    **{name: _counted(name) for name in ("sectors/request", "conflicts/request")},
    "status": _status,
}


def _table(sweep: Sweep, trials: Sequence[tuple[int, Trial]]) -> Table:
    timed = any(trial.timing for _, trial in trials)
    if timed:
        trials = sorted(trials, key=lambda item: (item[1].status != "ok", item[1].seconds or math.inf))
    shown = trials[:_MOST_ROWS]
    columns = {name: cell for name, cell in _COLUMNS.items() if any(cell(trial) for _, trial in shown)}
    if len({trial.rival for _, trial in shown} - {""}) > 1:
        columns = {"run": lambda trial: trial.rival, **columns}
    rows = (
        (*(spell(trial.knobs[name]) for name in sweep.space), *(cell(trial) or "–" for cell in columns.values()))
        for _, trial in shown
    )
    some = f"The first {len(shown)} of {len(trials):,} trials" if len(trials) > len(shown) else "The trials"
    title = f"{some}{', fastest first' * timed}, {plots.provenance(trials[0][1].origin)}"
    return Table(title, (*sweep.space, *columns), tuple(rows), not timed, tuple(str(key) for key, _ in shown))


def _verdict(sweep: Sweep) -> Iterator[str]:
    failed = sum(trial.status != "ok" for trial in sweep.trials)
    yield f"Tried {sweep.done:,} of {units.count(sweep.planned, 'point')}; {units.count(failed, 'trial')} failed."
    for card in sweep.cards:
        best = sweep.ranked(card)[0]
        yield f"Fastest on {card}: {settings(sweep, best)} ({best.rival}, {units.duration(best.seconds or 0)})."
    if not any(trial.timing for trial in sweep.trials):
        yield "Nothing was timed, so no trial is named the fastest."


def results(sweep: Sweep) -> Results:
    cards: dict[str, list[tuple[int, Trial]]] = {}
    for key, trial in enumerate(sweep.trials):
        cards.setdefault(trial.origin.card, []).append((key, trial))
    return Results(
        headline=" ".join(_verdict(sweep)),
        figures=tuple(figure for trials in cards.values() for figure in _Drawing(sweep, trials).figures() if figure),
        tables=tuple(_table(sweep, trials) for trials in cards.values()),
        notes=sweep.notes,
        warnings=tuple(sweep.warnings),
    )
