"""The default tolerance: `rtol` of each element's own magnitude, and floors for the elements near zero."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from workbench.runtime.binding.dtypes import is_float

Floats = NDArray[np.float64]
Positions = NDArray[np.int64]

# By the result's real dtype. Narrower floats get twice their epsilon.
RTOL = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 1.6e-2}

finfo: Callable[[np.dtype[Any]], Any] = ml_dtypes.finfo

_SAMPLE = 4096
_FEWEST_DISTINCT = 8
_FEWEST_WITNESSES = 6
_ENOUGH_TO_TELL = 48


@functools.cache
def default_rtol(dtype: np.dtype[Any]) -> float:
    info = finfo(dtype)
    return RTOL.get(info.dtype.name, 2 * float(info.eps))


def is_inexact(dtype: np.dtype[Any]) -> bool:
    return is_float(dtype) or dtype.kind == "c"


def arithmetic(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which such a result is usually computed: float32, for the narrower ones."""
    return np.dtype(np.float64 if finfo(dtype).bits > 32 else np.float32)


def arithmetic_rtol(dtype: np.dtype[Any]) -> float:
    return default_rtol(arithmetic(dtype))


def wide(values: NDArray[Any]) -> NDArray[Any]:
    """At least float64; a long-double reference keeps its precision."""
    return values.astype(
        np.promote_types(values.dtype, np.float64) if values.dtype.kind in "fc" else np.float64, copy=False
    )


def magnitude(values: NDArray[Any]) -> Floats:
    return np.asarray(np.abs(wide(values)), np.float64)


@functools.lru_cache(maxsize=16)
def sample(size: int) -> Positions:
    """The same positions every time. They are scattered, since a stride could fall in step with the rows."""
    positions = np.arange(size) if size <= _SAMPLE else np.sort(np.random.default_rng(0).integers(0, size, _SAMPLE))
    positions.flags.writeable = False
    return positions


def both_ways(errors: NDArray[Any], reference: NDArray[Any]) -> list[Floats]:
    """The errors signed four ways. Rounding is as often positive in each; a wrong offset or factor is not."""
    upward, outward = errors.real, (errors * np.conj(np.sign(reference))).real
    return [upward, -upward, outward, -outward]


@dataclass(frozen=True, eq=False)
class Scale:
    """How the finite, non-zero elements of a reference are spread. `values` is a sample of them.

    `bulk` is about the largest element of normal data, but is taken from the small ones, so no outlier moves it.
    It is `compact` if small elements are rare, as they are where values of one scale happen to cancel. `plateau` is the
    size of the larger elements, if they are of one scale and the result has both signs, as an activation's has.
    """

    largest: float
    values: NDArray[Any]
    median: float = 0.0
    bulk: float = 0.0
    compact: bool = False
    signed: bool = False
    plateau: float = 0.0

    @classmethod
    def of(cls, reference: NDArray[Any], largest: float) -> Scale:
        values = wide(reference[sample(reference.size)])
        values = values[np.isfinite(values) & (values != 0)]
        if not values.size:
            return cls(largest, values)
        distinct, repeats = np.unique(magnitude(values), return_counts=True)
        # A mask's fill value may be most of the array, and says nothing of the rest.
        sizes = np.repeat(distinct, np.minimum(repeats, math.ceil(distinct.size / 100)))
        count, varied = sizes.size, distinct.size >= _FEWEST_DISTINCT
        hundredth, tenth, median = map(float, sizes[[max(count // 100, min(count // 10, 3)), count // 10, count // 2]])
        upper, top = map(float, sizes[[count * 3 // 4, count * 9 // 10]])
        compact = varied and tenth >= median / 100 and hundredth >= median / 1e5
        signed = values.dtype.kind == "c" or bool(values.min() < 0 < values.max())
        plateau = upper if signed and varied and top <= (4 if count >= 64 else 16) * upper else 0.0
        return cls(largest, values, median, min(40 * tenth, largest), compact, signed, plateau)

    def floor(self, dtype: np.dtype[Any], reference: np.dtype[Any]) -> float:
        """The error that any element may have."""
        floats = [dtype, reference] if is_inexact(reference) else [dtype]
        subnormal = max(float(finfo(each).smallest_subnormal) for each in floats)
        cancellation = arithmetic_rtol(dtype) * self.bulk if self.compact else 0.0
        return max(2 * subnormal, cancellation)

    def tail_floor(self, got: NDArray[Any], reference: NDArray[Any], missed: Positions) -> float:
        """The error allowed for an activation's tail: GELU's 1 + erf(x) rounds it to multiples of an ulp of 1.

        That shows as shared noise only on enough elements, in a result that is not rounded to a narrower type
        afterwards, and against a reference that was not rounded in nearly the same way. Otherwise it is granted,
        unless many elements that are smaller than those which `missed` are accurate.
        """
        eps, sizes = float(finfo(arithmetic(got.dtype)).eps), magnitude(self.values)
        floor = 16 * eps * min(self.plateau, 4.0)
        alike = is_inexact(reference.dtype) and finfo(reference.dtype).eps >= eps
        telling = np.count_nonzero((4 * eps < sizes) & (sizes < eps / arithmetic_rtol(got.dtype)))
        if not floor or (finfo(got.dtype).eps == eps and not alike and telling >= _ENOUGH_TO_TELL):
            return 0.0
        # A reference that rounds alike agrees with most of a tail, so only what is below any tail can be a witness.
        edge = min(np.median(magnitude(reference[missed[sample(missed.size)]])), floor / 256 if alike else math.inf)
        errors, _, sizes = _errors_at(got, reference, sample(got.size))
        smaller = (sizes > 0) & (sizes <= edge)
        accurate = np.count_nonzero(abs(errors[smaller]) <= default_rtol(got.dtype) * sizes[smaller])
        return 0.0 if accurate >= max(2, sizes.size / 25, np.count_nonzero(smaller) * 2 / 3) else floor

    def noise_floor(self, dtype: np.dtype[Any], noise: float, *, rounded: bool) -> float:
        """The error that any element may have, in a result whose small elements share this much noise.

        A missing term of either sign looks like noise too. So a narrow type's own `rtol` counts only for a result that
        looks `rounded`: one that as a whole is as accurate as a few roundings leave it.
        """
        own, usual = default_rtol(dtype), arithmetic_rtol(dtype)
        granted = own if rounded else usual
        # An activation's tail may be half the array, which puts `bulk` far below the rounding of 1 + tanh(x).
        tail = max(granted, 16 * usual) * min(self.plateau, 1.0)
        limit = min(max((granted if self.compact else usual) * self.bulk, tail), own * self.largest)
        return min(10 * noise, limit) if noise <= limit / 2 else 0.0

    def blind_floor(self, dtype: np.dtype[Any]) -> float:
        """The error that any element may have where reruns can tell nothing. A wide range gets none."""
        return arithmetic_rtol(dtype) * min(self.largest, 8 * self.median) if self.largest < 1e3 * self.median else 0.0


@np.errstate(all="ignore")
def _errors_at(got: NDArray[Any], reference: NDArray[Any], at: Positions) -> tuple[NDArray[Any], NDArray[Any], Floats]:
    """The signed errors, the expected values, and their magnitudes."""
    want = wide(reference[at])
    return wide(got[at]) - want, want, magnitude(want)


@np.errstate(all="ignore")
def shared_noise(got: NDArray[Any], reference: NDArray[Any], missed: Positions) -> float:
    """The size of the noise that all the small elements have, going by those that `missed` their `rtol`; or 0.

    Rounding before a cancellation leaves errors of one size, and of both signs, on every small element. A stray
    element, a wrong row, a flush to zero and an offset do not, and an error that grows with the element outgrows it.
    """
    errors, want, sizes = _errors_at(got, reference, missed[sample(missed.size)])
    witnesses = np.flatnonzero(magnitude(errors) < sizes / 4)
    if witnesses.size < _FEWEST_WITNESSES:
        return 0.0
    if min(np.count_nonzero(way > 0) for way in both_ways(errors[witnesses], want[witnesses])) < witnesses.size / 8:
        return 0.0
    smaller = witnesses[sizes[witnesses] <= np.median(sizes[witnesses])]
    noise, rtol = float(np.quantile(magnitude(errors[smaller]), 0.75)), default_rtol(got.dtype)

    errors, _, sizes = _errors_at(got, reference, sample(got.size))
    peers = (noise < sizes) & (sizes < noise / rtol / 2)  # On these, that much noise would show.
    shown = np.count_nonzero(magnitude(errors[peers]) > rtol * sizes[peers])
    return noise if shown + 1 >= np.count_nonzero(peers) / 4 else 0.0
