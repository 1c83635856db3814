"""One array held against its reference, element by element: the figures, and which elements are wrong."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from workbench.measure.verdict.tolerance import (
    Floats,
    Positions,
    Scale,
    arithmetic,
    default_rtol,
    finfo,
    magnitude,
    shared_noise,
    wide,
)

T = TypeVar("T")

_CHUNK = 1 << 16  # The temporaries of one chunk stay in the CPU's cache.
_NONE: Positions = np.empty(0, np.int64)


class _Part(NamedTuple):
    max_abs: float
    squared_error: float
    squared_reference: float
    max_ulp: float
    used: float  # The largest share of its tolerance that an element took, the doubtful ones aside.
    worst: int  # Where that was.
    doubtful: Positions


class Elements:
    """`got` and `reference` are flat. With `bound`, that is every element's tolerance, and integers get none.

    Otherwise an element that misses the default tolerance is `doubtful` if cancellation could explain it, which
    counts as wrong until `allow` says otherwise. Cancellation explains no error above `ceiling`, the tolerance of the
    largest element, unless the array `reduces` a larger one: then all its elements may be near zero. An array
    that the kernel left `untouched` has had no rounding.
    """

    def __init__(
        self,
        got: NDArray[Any],
        reference: NDArray[Any],
        *,
        bound: float | None = None,
        reduces: bool = False,
        untouched: bool = False,
    ) -> None:
        self.got, self.reference, self.dtype, self.reduces = got, reference, got.dtype, reduces
        self.exact = got.dtype.kind in "biu"
        self._bound = 0.0 if self.exact else bound
        self.largest = max(_over_chunks(got.size, lambda chunk: _largest(reference[chunk])), default=0.0)
        self.rtol = 0.0 if self.exact else default_rtol(got.dtype)
        self.ceiling = self.rtol * self.largest
        # Extreme values are scaled to near 1, so that their squares neither overflow nor vanish.
        ordinary = 1e-60 < self.largest < 1e60
        self._unit = 1.0 if ordinary else 2.0 ** min(max(math.frexp(self.largest)[1], -1000), 1000)
        self._wrong = np.zeros(got.size, np.bool_)
        self._parts = parts = _over_chunks(got.size, self._part)

        error, norm = sum(part.squared_error for part in parts), sum(part.squared_reference for part in parts)
        self.rel_l2 = math.sqrt(error / norm) if norm else math.inf if error else 0.0
        self.max_abs = max((part.max_abs for part in parts), default=0.0)
        self.max_ulp = max((part.max_ulp for part in parts), default=0.0)

        self.doubtful = np.concatenate([_NONE, *(part.doubtful for part in parts)])
        self.errors = self.allowed = np.empty(0)  # Of the doubtful elements.
        if self.doubtful.size:
            self.errors, sizes, _ = _errors(got[self.doubtful], reference[self.doubtful])
            self.allowed = self._tolerance(sizes)
            self.allow(self.scale.tail_floor(got, reference, self.doubtful))
            rounded = not untouched and self.rel_l2 < self.rtol / 3
            self.allow(self.scale.noise_floor(self.dtype, shared_noise(got, reference, self.doubtful), rounded=rounded))

    @functools.cached_property
    def scale(self) -> Scale:
        return Scale.of(self.reference, self.largest)

    def allow(self, tolerance: float | Floats) -> None:
        """Widens the tolerance of the doubtful elements."""
        self.allowed = np.maximum(self.allowed, tolerance)

    @property
    def unsettled(self) -> NDArray[np.bool_]:
        """Which of the doubtful elements miss their tolerance."""
        return self.errors > self.allowed

    @property
    def surely_wrong(self) -> int:
        return int(np.count_nonzero(self._wrong)) if any(part.used > 1 for part in self._parts) else 0

    def wrong(self) -> NDArray[np.bool_]:
        mask = self._wrong.copy()
        mask[self.doubtful] = self.unsettled
        return mask

    @np.errstate(all="ignore")
    def worst(self) -> tuple[float, int]:
        """The largest share of its tolerance that an element took, and its position. Above 1 is wrong."""
        candidates = [(part.used, part.worst) for part in self._parts]
        if self.doubtful.size:
            # The elements that just passed would have had the wider tolerance too, had they needed it.
            candidates = [each for each in candidates if each[0] > 1]
            shares = self.errors / self.allowed
            candidates.append((float(shares.max()), int(self.doubtful[shares.argmax()])))
        return max(candidates, key=lambda each: (each[0], -each[1]), default=(0.0, 0))

    def tolerance_at(self, position: int) -> float:
        if self._bound is not None:
            return self._bound
        if (among := np.flatnonzero(self.doubtful == position)).size:
            return float(self.allowed[among[0]])
        return float(self._tolerance(np.nan_to_num(magnitude(self.reference[position : position + 1]), posinf=0))[0])

    @functools.cached_property
    def _floor(self) -> float:
        return self.scale.floor(self.dtype, self.reference.dtype)

    def _tolerance(self, sizes: Floats) -> Floats:
        tolerance = sizes * self.rtol
        return np.maximum(tolerance, self._floor, out=tolerance)

    @np.errstate(all="ignore")
    def _part(self, chunk: slice) -> _Part:
        error, size, max_abs = _errors(self.got[chunk], self.reference[chunk])
        if not max_abs:
            return _Part(0.0, 0.0, _squared(size, self._unit), 0.0, 0.0, chunk.start, _NONE)
        doubtful = _NONE
        if self._bound is None:
            shares = self._tolerance(size)
            np.divide(error, shares, out=shares)
            if shares[worst := int(shares.argmax())] > 1:
                doubtful = self._sift(chunk, error, size, shares)
                worst = int(shares.argmax())
            used = float(shares[worst])
        else:
            np.greater(error, self._bound, out=self._wrong[chunk])
            # An exact result has no share to take: its worst element is the one that is furthest off.
            used, worst = max_abs / self._bound if self._bound else 1 + max(max_abs, 1), int(error.argmax())
        max_ulp = max_abs if self.exact else float((error / _spacing(size, self.dtype)).max())
        squares = _squared(error, self._unit), _squared(size, self._unit)
        return _Part(max_abs, *squares, max_ulp, used, chunk.start + worst, chunk.start + doubtful)

    def _sift(self, chunk: slice, error: Floats, size: Floats, shares: Floats) -> Positions:
        """Marks the elements that are surely wrong, clears the `shares` of the others, and gives the doubtful ones."""
        missed = np.flatnonzero(shares > 1)
        possible = error[missed] <= self.ceiling
        if self.reduces:  # Two whole numbers are more likely indices or counts than sums that cancel.
            whole = (magnitude(self.got[chunk][missed]) % 1 == 0) & (size[missed] % 1 == 0)
            possible |= np.isfinite(error[missed]) & ~whole
        self._wrong[chunk][missed[~possible]] = True
        missed = missed[possible]
        shares[missed] = 0
        # Under `ftz`, or after 1 / inf, a value near the bottom of float32's range or float64's comes out as zero.
        underflow = 1024 * float(finfo(arithmetic(self.dtype)).tiny)
        flushed: NDArray[np.bool_] = (self.got[chunk][missed] == 0) & (size[missed] <= min(underflow, self.ceiling))
        return missed[~flushed]


def _over_chunks(size: int, function: Callable[[slice], T]) -> list[T]:
    chunks = [slice(start, start + _CHUNK) for start in range(0, size, _CHUNK)]
    if len(chunks) < 8:
        return list(map(function, chunks))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        return list(pool.map(function, chunks))


def _largest(reference: NDArray[Any]) -> float:
    size = np.abs(reference if reference.dtype == np.float32 else wide(reference))
    largest = float(size.max())
    return largest if math.isfinite(largest) else float(size.max(initial=0.0, where=np.isfinite(size)))


def _errors(got: NDArray[Any], reference: NDArray[Any]) -> tuple[Floats, Floats, float]:
    """Each error, each finite magnitude, and the largest error. A NaN or infinity that differs is infinitely wrong."""
    # A bool goes by its byte, or the poison of a `wb.out` would pass for true.
    got = got.view(np.uint8) if got.dtype.kind == "b" else got
    have, want = wide(got), wide(reference)
    error, size = magnitude(have - want), magnitude(want)
    if got.dtype.kind in "iu" and reference.dtype.kind in "biu":
        # Past 2**53, float64 cannot tell neighbours apart.
        error = np.where(got != reference, np.maximum(error, 1.0), 0.0)
    if not math.isfinite(max_abs := float(error.max())):
        agree = (have == want) | (np.isnan(have) & np.isnan(want))
        error = np.where(agree, 0.0, np.where(np.isfinite(error), error, np.inf))
        size = np.where(np.isfinite(size), size, 0.0)
        max_abs = float(error.max())
    return error, size, max_abs


def _squared(values: Floats, unit: float) -> float:
    scaled = values if unit == 1 else values / unit
    return float(np.einsum("i,i", scaled, scaled))


def _spacing(size: Floats, dtype: np.dtype[Any]) -> Floats:
    """The gap between neighbouring values of `dtype` at each magnitude."""
    info = finfo(dtype)
    spacing: Floats = (size.view(np.uint64) & np.uint64(0x7FF << 52)).view(np.float64)
    spacing *= float(info.eps)
    return np.maximum(spacing, float(info.smallest_subnormal), out=spacing)
