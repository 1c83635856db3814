"""A `Sweep` as the Tune view: which trial is best, which knobs decided that, one plot, and the table of trials."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.measure.tuning.sweep import Sweep, Trial
from workbench.panels import controls, units
from workbench.panels.charts import axes, plots
from workbench.panels.charts.trials import counted, key, passed_seconds, spill_bytes, table
from workbench.panels.controls import spell
from workbench.panels.payload import COLOURS, Figure, Mark, Results, Series

_MATTERS = 1.03  # A ratio of times below this is within what two runs of one kernel differ by.
_MOST_SPREAD = 0.4  # Of the space between two ticks, for the marks that share one.


@dataclass(frozen=True)
class _Measure:
    name: str
    unit: str
    of: Callable[[Trial], float | None]
    higher_is_better: bool = False

    def cost(self, trial: Trial) -> float:
        return (self.of(trial) or 0) * (-1 if self.higher_is_better else 1)


_TIME = _Measure("Time", "µs (lower is faster)", lambda t: (seconds := passed_seconds(t)) and seconds * 1e6)
_SPILLS = _Measure("Spills", "bytes", spill_bytes)
_OCCUPANCY = _Measure("Occupancy", "percent", lambda t: 100 * t.occupancy.fraction if t.occupancy else None, True)
# With no times, the first of these in which the trials differ is plotted.
_UNTIMED = (
    _Measure("Bank conflicts", "for each shared request, on average", counted("conflicts/request")),
    _Measure("Sectors", "moved ÷ needed", counted("sectors/needed")),
    _SPILLS,
    _OCCUPANCY,
    _Measure("Warp instructions", "executed", lambda t: t.counts.instructions if t.counts else None),
    _Measure("Registers", "for each thread", lambda t: t.resources.registers if t.resources else None),
)


def settings(sweep: Sweep, trial: Trial) -> str:
    return ", ".join(f"{name}={spell(trial.knobs[name])}" for name in sweep.space)


def _value(trial: Trial, axis: str | None) -> str:
    """Of a knob; with None, the rival."""
    return trial.rival if axis is None else spell(trial.knobs[axis])


def _resources(trial: Trial) -> dict[str, str]:
    used, filled = trial.resources, trial.occupancy
    return {
        "occupancy": f"{filled.fraction:.0%} occupancy (limit: {filled.limiter})" if filled else "",
        "registers": units.count(used.registers, "register") if used else "",
        "spills": (f"{spill_bytes(trial):,} B of spills" if spill_bytes(trial) else "no spills") if used else "",
    }


class _Trials:
    """Those of one size and one kind of card: only such times share an axis. `several`: the sweep has other sizes."""

    def __init__(self, sweep: Sweep, trials: Sequence[Trial], *, several: bool) -> None:
        self.sweep, self.trials = sweep, trials
        self.at = f" at {units.size(sweep.size)}" if several else ""
        size = "" if sweep.size is None else f", size {units.size(sweep.size)}"
        self.origin = plots.provenance(trials[0].origin) + size
        passed = [trial for trial in trials if trial.status == "ok"]
        self.timed = any(trial.timing for trial in passed)
        telling = (each for each in _UNTIMED if len({each.of(trial) for trial in passed} - {None}) > 1)
        self.measure = _TIME if self.timed else next(telling, _UNTIMED[-1])
        self.ranked = sorted((t for t in passed if self.measure.of(t) is not None), key=self.measure.cost)
        self.rivals = len({trial.rival for trial in self.ranked}) > 1
        varied = [name for name in sweep.space if len(self._best_by(name)) > 1]
        self.knobs = sorted(varied, key=self._effect, reverse=True)

    def _best_by(self, *axes: str | None) -> dict[tuple[str, ...], Trial]:
        """The best trial at each combination of these knobs' values, the best first."""
        best: dict[tuple[str, ...], Trial] = {}
        for trial in self.ranked:
            best.setdefault(tuple(_value(trial, axis) for axis in axes), trial)
        return best

    def _effect(self, knob: str) -> float:
        """What its worst value costs, however the other knobs are then set."""
        first, *_, last = self._best_by(knob).values()
        return self.measure.cost(last) - self.measure.cost(first)

    def _labels(self, axis: str | None) -> list[str]:
        listed = () if axis is None else map(spell, controls.in_order(self.sweep.space[axis]))
        return list(dict.fromkeys([*listed, *(_value(trial, axis) for trial in self.trials if trial.status == "ok")]))

    def _mark(self, trial: Trial, x: float, y: float) -> Mark:
        figures = [units.duration(trial.seconds or 0)] * self.timed + list(filter(None, _resources(trial).values()))
        label = "fastest" if self.timed and trial is self.ranked[0] else ""
        return Mark(x, y, "\n".join([settings(self.sweep, trial), *figures]), key=key(trial), label=label)

    def figure(self) -> Figure | None:
        """By the knob that matters most, with a line for each value of the next. No two marks share a place."""
        if not self.ranked:
            return None
        across = (self.knobs or list(self.sweep.space))[0]
        few = [name for name in self.knobs[1:] if len(self._best_by(name)) <= len(COLOURS)]
        split: list[str | None] = [None] if self.rivals else [*few[:1]]
        best, labels = self._best_by(across, *split), self._labels(across)
        lines = [line for line in itertools.product(*map(self._labels, split)) if any(at[1:] == line for at in best)]
        step = min(0.1, _MOST_SPREAD / len(lines))
        series = []
        for colour, line in enumerate(lines):
            aside = step * (colour - (len(lines) - 1) / 2)
            own = ((at, best[label, *line]) for at, label in enumerate(labels) if (label, *line) in best)
            marks = tuple(self._mark(trial, at + aside, self.measure.of(trial) or 0) for at, trial in own)
            name = "".join(f"{axis}={text}" if axis else text for axis, text in zip(split, line, strict=True))
            series.append(Series(name or self.ranked[0].rival, marks, colour))
        x = axes.categories(across, labels)
        timed = ((p.rival, p.timing.median * 1e6) for p in self.sweep.baselines if p.timing and p.status == "ok")
        series += [plots.limit(name, value, x, index) for index, (name, value) in enumerate(timed) if self.timed]
        values = [mark.y for each in series for mark in each.marks]
        y = axes.logarithmic(self.measure.unit, values, 0.2) if self.timed else axes.linear(self.measure.unit, values)
        rest = [name for name in self.knobs if name not in (across, *split)]
        origin = self.origin + f"; each point is the best over {', '.join(rest)}" * bool(rest)
        return Figure(f"{self.measure.name} by {across}{self.at}", origin, x, y, tuple(series))

    def against_error(self) -> Figure | None:
        checked = [(t, self.measure.of(t) or 0, t.check.rel_l2) for t in self.ranked if t.check is not None]
        if not self.timed or not checked:
            return None
        x = axes.logarithmic(_TIME.unit, (time for _, time, _ in checked))
        y, height = axes.errors("relative L2 error", [error for _, _, error in checked])
        marks = {key(trial): self._mark(trial, time, height(error)) for trial, time, error in checked}
        frontier = tuple(marks[key(trial)] for trial in self.sweep.frontier(self.ranked[0].origin.card))
        series = Series("trials", tuple(marks.values()), 0, "points"), Series("frontier", frontier, 1)
        return Figure(f"Speed against error{self.at}", self.origin, x, y, series)

    def winner(self) -> str:
        best = self.ranked[0]
        time = units.duration(best.seconds or 0)
        return f"Fastest on {best.origin.card}{self.at}: {settings(self.sweep, best)} ({best.rival}, {time})."

    def _slower(self, trial: Trial) -> float:
        return self.measure.cost(trial) / self.measure.cost(self.ranked[0])

    def findings(self, home: Mapping[str, Any]) -> Iterator[str]:
        """`home` has the knobs' values in the cell."""
        if len(self.ranked) < 2:
            return
        if not self.timed:
            if self.knobs and self._effect(self.knobs[0]):
                yield self._untimed_finding(self.knobs[0])
            return
        best, worst = self.ranked[0], self.ranked[-1]
        own = next((t for t in self.ranked if home and t.knobs == home and t.rival == best.rival), None)
        if own and self._slower(own) >= _MATTERS:
            yield f"It is {self._slower(own):.2f}× as fast as the cell's own {settings(self.sweep, own)}."
        if ties := sum(self._slower(trial) < _MATTERS for trial in self.ranked[1:]):
            yours = ", the cell's own among them" if own and own is not best and self._slower(own) < _MATTERS else ""
            yield f"Within {_MATTERS - 1:.0%} of it: {units.count(ties, 'other trial')}{yours}."
        idle = []
        for knob in self.knobs:
            (value,), trial = [*self._best_by(knob).items()][-1]
            if self._slower(trial) < _MATTERS:
                idle.append(knob)
            else:
                slower = f"{self._slower(trial):.2f}× as long"
                yield f"With {knob}={value}, even the best trial takes {slower}{_handicaps(trial, best)}."
        if idle and self._slower(worst) >= _MATTERS:
            yield f"Any value of {' or '.join(idle)} can come within {_MATTERS - 1:.0%}."

    def _untimed_finding(self, knob: str) -> str:
        first, *_, last = self._best_by(knob).values()
        best, other = (units.figure(self.measure.of(trial) or 0) for trial in (first, last))
        return (
            f"{self.measure.name}: the best is {best} {self.measure.unit}, at {settings(self.sweep, first)}. "
            f"{knob} matters most: with {knob}={_value(last, knob)} the best is {other}."
        )


def _handicaps(trial: Trial, best: Trial) -> str:
    """Where its resources are worse than the best trial's, as the rest of a sentence."""
    worse = {
        "occupancy": _OCCUPANCY.cost(trial) > _OCCUPANCY.cost(best),
        "spills": _SPILLS.cost(trial) > _SPILLS.cost(best),
    }
    ours, theirs = (" and ".join(_resources(each)[name] for name in worse if worse[name]) for each in (trial, best))
    return f". It has {ours}; the fastest has {theirs}" if ours else ""


def _groups(sweep: Sweep) -> Iterator[_Trials]:
    for one in map(sweep.at, sweep.sizes) if sweep.sizes else [sweep]:
        cards: dict[str, list[Trial]] = {}
        for trial in one.trials:
            cards.setdefault(trial.origin.card, []).append(trial)
        yield from (_Trials(one, trials, several=bool(sweep.sizes)) for trials in cards.values())


def _headline(sweep: Sweep, groups: Iterable[_Trials]) -> Iterator[str]:
    failed = sum(trial.status != "ok" for trial in sweep.trials)
    yield f"Tried {sweep.done:,} of {units.count(sweep.planned, 'point')}; {units.count(failed, 'trial')} failed."
    winners = [group.winner() for group in groups if group.timed]
    yield from winners or ["Nothing was timed, so no trial is named the fastest."] * (failed < len(sweep.trials))


def results(sweep: Sweep, home: Mapping[str, Any] | None = None) -> Results:
    groups = list(_groups(sweep))
    return Results(
        headline=" ".join(_headline(sweep, groups)),
        findings=tuple(
            f"{group.at.strip().capitalize()}: {text}" if group.at else text
            for group in groups
            for text in group.findings(home or {})
        ),
        figures=tuple(filter(None, (group.figure() for group in groups))),
        tables=tuple(table(sweep, group.trials, group.origin, group.measure.cost) for group in groups),
        notes=sweep.notes,
        warnings=tuple(sweep.warnings),
    )


def figures(sweep: Sweep) -> list[Figure]:
    """The Tune view's, and speed against error."""
    return [figure for group in _groups(sweep) for figure in (group.figure(), group.against_error()) if figure]
