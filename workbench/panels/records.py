"""What `wb.bench`, `wb.tune` and `wb.profile` give back, as a panel with nothing to move."""

from __future__ import annotations

import dataclasses
from collections import Counter
from typing import Any

from workbench.measure.exports import Exports
from workbench.measure.profile.records import Profile
from workbench.measure.records import Bench
from workbench.measure.tuning.sweep import Sweep
from workbench.panels.charts import plots, profiles, sweeps
from workbench.panels.payload import Payload


def payload(record: Bench | Sweep | Profile) -> Payload:
    if isinstance(record, Profile):
        shown = profiles.shown(record.rivals or {record.rival: record}, {}, {})
        return Payload("Profile", (record.origin.arch, record.origin.card), profiles=shown)
    if isinstance(record, Sweep):
        return Payload("Sweep", (", ".join(record.space),), sweep=sweeps.results(record))
    results = plots.results(record)
    # One size makes a poor curve, so there the table leads. What the kernels printed is in the cell already.
    single = len({point.size for point in record.points}) == 1
    tables = tuple(dataclasses.replace(table, open=single or not results.figures) for table in results.tables)
    results = dataclasses.replace(results, tables=tables, counts=(), output="")
    return Payload("Bench", (record.origin.arch, record.origin.card), results=results)


def figures(record: Exports) -> dict[str, Any]:
    """By title. Where several cards or sizes give one title, each has its origin after it."""
    from workbench.panels.views.figures import plotly_figure

    if isinstance(record, Profile):
        return {each.title: plotly_figure(each) for each in payload(record).profiles.results.figures}
    assert isinstance(record, Bench | Sweep)
    drawn = plots.results(record).figures if isinstance(record, Bench) else sweeps.figures(record)
    titles = Counter(figure.title for figure in drawn)
    return {f.title if titles[f.title] == 1 else f"{f.title} ({f.origin})": plotly_figure(f) for f in drawn}
