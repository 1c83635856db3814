"""A profile with no hardware counters: the simulator's counts by line, and the findings that they support."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.measure import timing
from workbench.measure.plan import Plan
from workbench.measure.profile.records import LaunchProfile, Line, Profile
from workbench.measure.records import Size
from workbench.measure.runs import run
from workbench.options import Options
from workbench.runtime.backends import counting


def profile_rival(
    plan: Plan, rival: str, size: Size, options: Options, on_event: Callable[[Any], None] | None = None
) -> Profile:
    """`options` may name a GPU whose counters are closed. The caller adds the note that says so."""
    options = counting(options)
    evaluation = plan.evaluation(rival, options, counts=True)
    counts = run(plan, evaluation, None, on_event).report.counts
    lines = tuple(Line(each.line, executed=each.instructions, sectors=each.global_sectors) for each in counts)
    launches = (LaunchProfile(s.entry.name, s.shape.grid, s.shape.block, lines=lines) for s in evaluation.job.steps[:1])
    return Profile(timing.origin_of(options), rival, size, tuple(launches))
