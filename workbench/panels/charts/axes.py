"""Ranges and ticks. They are chosen here so that the live plots and the saved pictures agree."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from workbench.measure.records import Size
from workbench.panels import units
from workbench.panels.payload import Axis

_MOST_TICKS = 9


def _thinned(items: Sequence[Any], most: int = _MOST_TICKS) -> Sequence[Any]:
    return items[:: math.ceil(len(items) / most) or 1]


def linear(title: str, values: Iterable[float]) -> Axis:
    """From zero, so that heights compare."""
    top = max(values, default=0) or 1
    decade = 10.0 ** math.floor(math.log10(top / 5))
    step = next(decade * factor for factor in (1, 2, 5, 10) if top / (decade * factor) <= 6)
    ticks = tuple(index * step for index in range(math.floor(top * 1.12 / step) + 1))
    return Axis(title, -0.04 * top, top * 1.12, False, ticks, tuple(map(units.figure, ticks)))


def logarithmic(title: str, values: Iterable[float], decades: float = 0.4) -> Axis:
    """Covers the positive finite values, and at least so many decades."""
    logs = [math.log10(value) for value in values if 0 < value < math.inf] or [0.0]
    span = max(logs) - min(logs)
    margin = max(0.08, (decades - span) / 2, 0.08 * span)
    low, high = min(logs) - margin, max(logs) + margin
    factors = (1, 1.5, 2, 3, 5, 7) if high - low < 1.1 else (1, 2, 5) if high - low < 2.5 else (1,)
    steps = [(f, e) for e in range(math.floor(low), math.ceil(high) + 1) for f in factors]
    steps = list(_thinned([(f, e) for f, e in steps if low <= math.log10(f) + e <= high], 8))
    ticks = tuple(factor * 10.0**exponent for factor, exponent in steps)
    plain = low > -3 and high < 6
    labels = (units.figure(f * 10.0**e) if plain else f"{f}e{e}" for f, e in steps)
    return Axis(title, 10**low, 10**high, True, ticks, tuple(labels))


def _bounded(error: float) -> float:
    """Garbage can be wrong by 1e300, and an axis with margins beyond that would overflow."""
    return error and min(max(error, 1e-60), 1e60)


def errors(title: str, values: Sequence[float]) -> tuple[Axis, Callable[[float], float]]:
    """A logarithmic axis, with a labelled rung below for exact results and one above for non-finite ones.

    The function gives the height at which an error is drawn.
    """
    axis = logarithmic(title, (_bounded(value) for value in values if math.isfinite(value)), decades=1.2)
    if not any(0 < value < math.inf for value in values):
        axis = dataclasses.replace(axis, ticks=(), labels=())
    rung = (axis.high / axis.low) ** 0.08
    floor, roof = axis.low / rung, axis.high * rung
    if any(value == 0 for value in values):
        axis = Axis(title, floor / rung, axis.high, True, (floor, *axis.ticks), ("exact", *axis.labels))
    if not all(map(math.isfinite, values)):
        axis = Axis(title, axis.low, roof * rung**2, True, (*axis.ticks, roof), (*axis.labels, "NaN, ∞"))
    return axis, lambda error: (_bounded(error) or floor) if math.isfinite(error) else roof


def categories(title: str, labels: Sequence[str]) -> Axis:
    """Item `i` stands at `i`."""
    ticks = _thinned(range(len(labels)), 16 if all(len(label) < 5 for label in labels) else 8)
    return Axis(title, -0.5, len(labels) - 0.5, False, tuple(ticks), tuple(labels[tick] for tick in ticks))


def sizes(title: str, given: Iterable[Size]) -> tuple[Axis, dict[Size, float]]:
    """An axis for problem sizes, and where each one stands on it."""
    distinct = list(dict.fromkeys(given))
    numbers = sorted(size for size in distinct if isinstance(size, int | float) and 0 < size < math.inf)
    if len(numbers) < max(len(distinct), 2):
        axis = categories(title, [units.size(size) for size in distinct])
        return axis, {size: index for index, size in enumerate(distinct)}
    low, high = numbers[0], numbers[-1]
    doubling = all(isinstance(number, int) and number.bit_count() == 1 for number in numbers)
    ticks = tuple(_thinned(numbers, 16 if doubling else 7))
    powers = doubling and high >= 1024
    labels = tuple(units.power(2, tick.bit_length() - 1) if powers else str(tick) for tick in ticks)
    if doubling or high / low > 2 * len(numbers):
        pad = (high / low) ** 0.04
        axis = Axis(title, low / pad, high * pad, True, ticks, labels)
    else:
        pad = (high - low) * 0.04
        axis = Axis(title, low - pad, high + pad, False, ticks, labels)
    return axis, {number: number for number in numbers}
