"""The roofline: a profile's arithmetic rate against its flops for each byte of DRAM, under the card's limits."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from workbench.measure.profile.records import Profile, Roofline
from workbench.panels import units
from workbench.panels.charts import axes
from workbench.panels.payload import Figure, Mark, Series

_TERA = 1e12
_NAMES = {"float32": "FP32", "float64": "FP64", "tensor": "tensor cores", "float16": "FP16"}
_LEAST_INTENSITY = 0.1
_DASHES = (3, 4, 0, 1, 2)  # The colour of a limit picks its dashes. The slope is solid.


def _mark(work: Roofline, leftmost: float) -> Mark:
    """A kernel with no arithmetic stands at the left edge, as far under the slope as it is under a copy's speed."""
    speed = work.dram_bytes / work.seconds
    hover = f"{units.duration(work.seconds)}\nDRAM at {speed / work.bandwidth:.0%} of the copy ceiling"
    if work.intensity is None:
        return Mark(leftmost, max(speed, work.bandwidth / 100) * leftmost / _TERA, f"{hover}\nno flops")
    rates = (
        f"{_NAMES[name]} {units.figure(flops / work.seconds / _TERA)} TFLOP/s" for name, flops in work.flops.items()
    )
    return Mark(work.intensity, work.rate / _TERA, "\n".join([hover, *rates]))


def figure(rivals: Mapping[str, Profile], pinned: Mapping[str, Profile]) -> Figure | None:
    """None with no hardware counters. A pinned profile from another card is left out."""
    first = next((each for each in rivals.values() if each.roofline), None)
    if first is None or first.roofline is None:
        return None
    colours = {name: colour for colour, name in enumerate({**rivals, **pinned})}
    works = [
        (name, each.roofline, old)
        for old, profiles in enumerate((rivals, pinned))
        for name, each in profiles.items()
        if each.roofline and each.origin.card == first.origin.card
    ]
    card = max((work for _, work, _ in works), key=lambda work: work.flops.get("tensor", 0))
    half = any("float16" in work.flops for _, work, _ in works)
    ceilings = {name: card.ceilings[name] for name in _NAMES if name in card.ceilings and (half or name != "float16")}
    top = max(ceilings.values())
    intensities = [work.intensity for _, work, _ in works if work.intensity]
    leftmost = min([_LEAST_INTENSITY, *(each / 4 for each in intensities)])
    x = axes.logarithmic("flops for each byte of DRAM traffic", [leftmost, 3 * top / card.bandwidth, *intensities])
    if len(intensities) < len(works):
        ticks = [(tick, label) for tick, label in zip(x.ticks, x.labels, strict=True) if tick > 3 * leftmost]
        x = dataclasses.replace(x, ticks=(leftmost, *dict(ticks)), labels=("none", *dict(ticks).values()))
    points = [
        Series(name + " (pinned)" * old, (_mark(work, leftmost),), colours[name], "pinned" if old else "points")
        for name, work, old in works
    ]
    heights = [card.bandwidth * leftmost / _TERA, top / _TERA, *(each.marks[0].y for each in points)]
    slope = (Mark(at, at * card.bandwidth / _TERA, card.origins["memory"]) for at in (x.low, top / card.bandwidth))
    limits = [Series(f"DRAM {units.figure(card.bandwidth / _TERA)} TB/s", tuple(slope))]
    for name, rate in ceilings.items():
        roof = (Mark(at, rate / _TERA, card.origins[name]) for at in (rate / card.bandwidth, x.high))
        limits.append(Series(f"{_NAMES[name]} {units.figure(rate / _TERA)}", tuple(roof)))
    limits = [
        dataclasses.replace(each, colour=dash, style="limit") for dash, each in zip(_DASHES, limits, strict=False)
    ]
    return Figure("Roofline", str(first.origin), x, axes.logarithmic("TFLOP/s", heights), (*points, *limits))
