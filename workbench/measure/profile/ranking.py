"""Which findings are worth telling, and in what order."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable

from workbench.measure.profile.records import Finding

LEAST_SHARE = 0.1


def ranked(weighed: Iterable[tuple[float, Finding]]) -> list[tuple[float, Finding]]:
    """The heaviest first. A weight is a share of the whole run, and those of one kind at one line add up.

    A kind that weighs under `LEAST_SHARE` is left out. Lines with under that share of their kind become one finding.
    """
    kinds: dict[str, dict[tuple[str, int | None], tuple[float, Finding]]] = collections.defaultdict(dict)
    for weight, found in sorted(weighed, key=lambda pair: -pair[0]):
        so_far, first = kinds[found.kind].get((found.kernel, found.line), (0, found))
        kinds[found.kind][found.kernel, found.line] = so_far + weight, first
    kept = []
    for lines in kinds.values():
        if (whole := sum(weight for weight, _ in lines.values())) < LEAST_SHARE:
            continue
        kept += [pair for pair in lines.values() if pair[0] >= LEAST_SHARE * whole]
        minor = [pair for pair in lines.values() if 0 < pair[0] < LEAST_SHARE * whole]
        if (together := sum(weight for weight, _ in minor)) >= LEAST_SHARE * whole:
            first, others = minor[0][1], len(minor) - 1
            evidence = f"{first.evidence} The same holds at {others} other place{'s' * (others > 1)}."
            kept.append((together, dataclasses.replace(first, evidence=evidence)))
    return sorted(kept, key=lambda pair: -pair[0])
