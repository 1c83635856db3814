"""What the wrong elements of an array have in common, in words: where they are, and what they hold."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.measure.verdict.tolerance import magnitude, wide

Mask = NDArray[np.bool_]

SMALL = "only where the expected magnitude is"

_DENSE = 0.9  # In a region that is wrong, some elements are right by chance.
_FEWEST_ALIKE = 4
_MOST_VALUES = 1 << 20


def _ordinal(number: int) -> str:
    return f"{number}{'th' if 10 < number % 100 < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _along(wrong: Mask, noun: str) -> str | None:
    """Describes places on one axis. "" stands for all of it, and None for no pattern."""
    length, count = wrong.size, int(np.count_nonzero(wrong))
    first, last = int(wrong.argmax()), length - 1 - int(wrong[::-1].argmax())
    span = last - first + 1
    if count == 1 and length > 1:
        return f"the last {noun}" if last == length - 1 else f"{noun} {first}"
    if count >= _DENSE * span:
        if span == length or (count < span and span >= 0.98 * length):
            return ""
        if first == 0 or last == length - 1:
            return f"the {'last' if first else 'first'} {span:,} {noun}s"
        return f"{noun}s {first} to {last}"
    edges = np.flatnonzero(np.diff(wrong, prepend=False, append=False))
    starts, widths = edges[::2], edges[1::2] - edges[::2]
    if starts.size == 2 and first == 0 and last == length - 1 and widths[0] == widths[1]:
        return f"the first and the last {noun if widths[0] == 1 else f'{widths[0]} {noun}s'}"
    period, width = int(np.gcd.reduce(starts - first)), int(widths.max())
    if starts.size < 3 or period <= width or count < _DENSE * width * math.ceil(span / period):
        return None
    end = f" to {last}" if last + period < length else ""
    every = f"every {_ordinal(period)} {noun}" if width == 1 else f"{width} of every {period} {noun}s"
    return f"{every}, from {first}{end}"


def _block(wrong: Mask) -> str | None:
    """Where the wrong elements are the crossings of some places on each axis."""
    axes = range(wrong.ndim)
    hit = [np.asarray(wrong.any(axis=tuple(other for other in axes if other != axis))) for axis in axes]
    counts = [int(np.count_nonzero(each)) for each in hit]
    if np.count_nonzero(wrong) < _DENSE * math.prod(counts):
        return None
    nouns = [*(f"axis-{axis} slice" for axis in axes[:-2]), "row", "column"]
    places = [_along(each, noun) for each, noun in zip(hit, nouns, strict=True)]
    if None in places:
        return None
    solid = all(place and "every" not in place for place in places[-2:])
    small = all(1 < count <= length / 2 for count, length in zip(counts[-2:], wrong.shape[-2:], strict=True))
    tile = f"a {counts[-2]} × {counts[-1]} tile: " if solid and small else ""
    return tile + ", ".join(filter(None, places))


def _lines(wrong: Mask) -> str | None:
    """Where they are a matrix's diagonal, or whole rows together with whole columns."""
    if np.count_nonzero(wrong) == np.count_nonzero(wrong.diagonal()) >= _DENSE * min(wrong.shape):
        return "the diagonal"
    rows, columns = wrong.mean(axis=1) >= _DENSE, wrong.mean(axis=0) >= _DENSE
    if not (rows.any() and columns.any()) or wrong[~rows][:, ~columns].any():
        return None
    places = [_along(rows, "row"), _along(columns, "column")]
    return f"all of {places[0]}, and all of {places[1]}" if all(places) else None


def where(wrong: Mask) -> str:
    """`wrong` has the array's shape. Gives "" if the places have no pattern."""
    if (count := np.count_nonzero(wrong)) == wrong.size:
        return "all of them" if count > 1 else ""
    flat = _along(wrong.reshape(-1), "element")
    if count == 1:
        return flat if flat == "the last element" else ""
    if sum(length > 1 for length in wrong.shape) < 2:
        return flat or ""
    return _block(wrong) or (_lines(wrong) if wrong.ndim == 2 else None) or flat or ""


@np.errstate(all="ignore")
def what(got: NDArray[Any], reference: NDArray[Any], wrong: Mask, unchanged: int, blank: bool) -> list[str]:
    """The arrays are flat. `unchanged` of the wrong elements are as before the run, which for a `blank` is poison."""
    values = got[wrong]
    if (count := values.size) == 1:
        return ["it still has its value from before the run"] if unchanged and not blank else []

    def some(number: int, one: str, several: str) -> list[str]:
        return [f"{'all' if number == count else f'{number:,}'} {one if number == 1 else several}"] if number else []

    if unchanged == count and not blank:
        return ["all still have their values from before the run"]
    poisoned = unchanged if blank else 0
    found = some(poisoned, "was never written", "were never written")
    if got.dtype.kind not in "biu":
        found += some(max(int(np.count_nonzero(np.isnan(values))) - poisoned, 0), "is NaN", "are NaN")
        found += some(int(np.count_nonzero(np.isinf(values))), "is infinite", "are infinite")
    if found or count < _FEWEST_ALIKE:
        return found
    if (values == values[0]).all():
        found.append(f"all are {values[0]}")
    elif count <= _MOST_VALUES:
        found += _relation(wide(values), wide(reference[wrong]))
    if count < wrong.size <= _MOST_VALUES:
        sizes = magnitude(reference)
        limit = sizes[wrong].max()
        if np.count_nonzero(sizes > limit) >= max(wrong.size / 10, 8) and count >= np.count_nonzero(sizes <= limit) / 2:
            found.append(f"{SMALL} {limit:.2g} or less")
    return found


def _relation(have: NDArray[Any], want: NDArray[Any]) -> list[str]:
    """One factor, or one offset, that accounts for nearly all of each error."""
    if have.dtype.kind == "c" or want.dtype.kind == "c":
        return []
    factor, offset, slack = np.median(have / want), np.median(have - want), abs(have - want) / 20
    if (abs(have - factor * want) <= slack).all():
        return [f"all are {factor:.6g} times the expected value"]
    return [f"all are off by {offset:+.3g}"] if (abs(have - offset - want) <= slack).all() else []
