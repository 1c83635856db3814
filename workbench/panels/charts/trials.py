"""A sweep's trials as a sortable table."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.measure.records import shown_status
from workbench.measure.tuning.sweep import Sweep, Trial
from workbench.panels import units
from workbench.panels.charts import counts, plots
from workbench.panels.controls import spell
from workbench.panels.payload import Table

_MOST_PASSED, _MOST_FAILED = 200, 100
_LONGEST_REASON = 200


def key(trial: Trial) -> str:
    """Names the trial whatever its place, which changes as others end."""
    return trial.label


def passed_seconds(trial: Trial) -> float | None:
    """The time of a trial that failed says nothing, so it is never shown."""
    return trial.seconds if trial.status == "ok" else None


def spill_bytes(trial: Trial) -> int | None:
    return trial.resources.spill_stores + trial.resources.spill_loads if trial.resources else None


def counted(name: str) -> Callable[[Trial], float | None]:
    return lambda trial: counts.MEASURES[name](trial.counts) if trial.counts else None


def _verdict(trial: Trial) -> str:
    if trial.status == "ok":
        return shown_status(trial.status, trial.check) if trial.check is not None else "ran, unchecked"
    reason = trial.message.partition("\n")[0]
    return f"{plots.failure(trial)}: {textwrap.shorten(reason, _LONGEST_REASON, placeholder=' …')}"


@dataclass(frozen=True)
class _Column:
    """`of` gives the value that it sorts by, or None."""

    of: Callable[[Trial], Any]
    text: Callable[[Any], str] = str


def _knob(name: str) -> _Column:
    return _Column(lambda trial: (isinstance(value := trial.knobs[name], str), value), lambda pair: spell(pair[1]))


def _ordered(number: float) -> float:
    return math.inf if math.isnan(number) else number


_COLUMNS = {
    "time": _Column(passed_seconds, units.duration),
    "registers": _Column(lambda t: t.resources.registers if t.resources else None),
    "spills": _Column(spill_bytes, "{:,} B".format),
    "occupancy": _Column(lambda t: t.occupancy.fraction if t.occupancy else None, "{:.0%}".format),
    "mean sect/req": _Column(counted("sectors/request"), units.figure),
    "mean confl/req": _Column(counted("conflicts/request"), units.figure),
    "relative L2": _Column(lambda t: None if t.check is None else _ordered(t.check.rel_l2), units.error),
    "verdict": _Column(_verdict),
}


def table(sweep: Sweep, trials: Sequence[Trial], origin: str, cost: Callable[[Trial], float]) -> Table:
    """Those that passed come first, with the least `cost` at the top."""
    passed = sorted((trial for trial in trials if trial.status == "ok"), key=cost)
    shown = [*passed[:_MOST_PASSED], *[trial for trial in trials if trial.status != "ok"][:_MOST_FAILED]]
    rivals = [("run", _Column(lambda trial: trial.rival or None))] * (len({t.rival for t in shown} - {""}) > 1)
    listed = [*((name, _knob(name)) for name in sweep.space), *rivals, *_COLUMNS.items()]
    names, cells, orders = [], [], []
    for name, column in listed:
        values = {row: value for row, trial in enumerate(shown) if (value := column.of(trial)) is not None}
        if values:
            names.append(name)
            cells.append([column.text(values[row]) if row in values else "–" for row in range(len(shown))])
            orders.append(" ".join(map(str, sorted(values, key=values.__getitem__))))
    title = (
        "The trials" if len(shown) == len(trials) else f"{len(shown)} of the {len(trials):,} trials (the CSV has all)"
    )
    rows = tuple(zip(*cells, strict=True))
    return Table(f"{title}, {origin}", tuple(names), rows, True, tuple(map(key, shown)), tuple(orders))
