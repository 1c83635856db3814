"""The card's performance counters, through CUPTI's three collectors. Only one of them can run at a time."""

from __future__ import annotations

from collections.abc import Callable

from workbench.runtime.backends.counters import CountersUnavailable, LaunchCounters, Place
from workbench.runtime.backends.cuda.cupti import patching, ranges, sampling
from workbench.runtime.backends.cuda.cupti.replay import Replay

_ByInstruction = list[dict[Place, dict[str, int]]]


def collect(replay: Replay) -> tuple[LaunchCounters, ...]:
    """For each launch. Raises `CountersUnavailable` if not even the counters of whole launches can be read."""
    metrics, notes = ranges.collect(replay), []

    def optional(subject: str, collector: Callable[[], _ByInstruction]) -> _ByInstruction:
        try:
            return collector()
        except CountersUnavailable as reason:
            notes.append(f"There are no {subject}. {reason}")
            return [{} for _ in replay.launches]

    cycles = sum(each["active_cycles"] for each in metrics)
    stalls = optional("stall samples", lambda: sampling.collect(replay, cycles))
    counts = optional("counts by instruction", lambda: patching.collect(replay))
    return tuple(LaunchCounters(*each, tuple(notes)) for each in zip(metrics, counts, stalls, strict=True))
