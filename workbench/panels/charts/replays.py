"""A recording's speeds and errors, beside the simulator's counts of the same build."""

from __future__ import annotations

import dataclasses

from workbench.measure.records import Bench
from workbench.panels.charts import counts, plots
from workbench.panels.payload import Results


def results(recorded: Bench, simulated: Bench | None, pinned: Bench | None, pinned_counts: Bench | None) -> Results:
    """The simulator may find what the card did not, such as a race. A pinned build may have no recording."""
    shown = plots.results(recorded, pinned)
    shown = dataclasses.replace(shown, problems=tuple(f"On the card, {each}" for each in shown.problems))
    if simulated is None:
        return shown
    live, counted = plots.results(simulated, pinned_counts), counts.figure(simulated, pinned_counts)
    return dataclasses.replace(
        shown,
        figures=(*shown.figures, *filter(None, [counted])),
        tables=(*shown.tables, *live.tables),
        counts=live.counts,
        problems=(*(f"In the simulator, {each}" for each in live.problems), *shown.problems),
        warnings=live.warnings or shown.warnings,
        output=live.output or shown.output,
    )
