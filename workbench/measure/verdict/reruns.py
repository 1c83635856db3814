"""Tells cancellation from error, by running the kernel again on inputs that are moved a little.

If every input moves by a random share `d` of itself, an element moves by about `d` times the size of the terms that
made it, however far they cancelled. That size takes the place of the element's own magnitude in its tolerance.

The inputs move by thousands of ulps, and the response is scaled back. So what is measured belongs to the problem: the
kernel's own noise, from an unstable formula or a race, is scaled back with it, and cannot pay for itself.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.measure.verdict.elements import Elements
from workbench.measure.verdict.inputs import Inputs
from workbench.measure.verdict.tolerance import Floats, arithmetic_rtol, both_ways, finfo, magnitude, sample, wide
from workbench.runtime.job import Job

Rerun = Callable[[Job], Mapping[str, NDArray[Any]]]  # Gives each array, flat and by name.

_FEWEST, _BEFORE_GIVING_UP, _MOST = 2, 4, 10
_REPEATS = 3
_PEAK = 4  # The largest element of a normal array, over the size of its terms.
_HOPELESS = 30  # Further reruns would not widen a tolerance by this factor.
_FEW_ELEMENTS = 32
_BFLOAT16_EPS = 2.0**-7


def _step(eps: float) -> float:
    """Halfway, in digits, between rounding and curvature. A narrow type has no room for that, and gets a few ulps."""
    return 2 * math.sqrt(eps) if eps < _BFLOAT16_EPS else min(4 * eps, 0.5)


class _Response:
    """How the unsettled elements of one array move, and a sample of all its elements after them."""

    def __init__(self, elements: Elements, step: float) -> None:
        self.elements = elements
        self.eps = float(finfo(elements.dtype).eps)
        self._deviation = step / math.sqrt(12)
        self._open = elements.unsettled
        self._errors = elements.errors[self._open]
        self._own, self._others = slice(self._errors.size), slice(self._errors.size, None)
        self._positions = np.concatenate([elements.doubtful[self._open], sample(elements.got.size)])
        self._first = wide(elements.got[self._positions])
        self._low = self._high = np.full((2, self._positions.size), np.nan)
        self._unsteadiness = np.zeros(self._positions.size)

    def add(self, result: NDArray[Any]) -> None:
        """A NaN or an infinity is passed over."""
        values = wide(result[self._positions])
        parts = np.where(np.isfinite(values), [values.real, values.imag], np.nan)
        self._low, self._high = np.fmin(self._low, parts), np.fmax(self._high, parts)

    def repeat(self, result: NDArray[Any]) -> None:
        """Takes a run that should have come out as the first did."""
        values = wide(result[self._positions])
        change = np.nan_to_num(magnitude(values - self._first), nan=np.inf)
        self._unsteadiness = np.maximum(self._unsteadiness, np.where(np.isfinite(self._first), change, 0.0))

    @property
    def _terms(self) -> Floats:
        spread: Floats = np.hypot(*(self._high - self._low))
        return np.nan_to_num(spread / (2 * self._deviation), posinf=0.0)

    @property
    def responds(self) -> bool:
        return bool(self._terms.any())

    def _shown_rtol(self, terms: Floats) -> float:
        """The share of their terms by which elements in general are off, beyond their last rounding."""
        want = wide(self.elements.reference[self._positions[self._others]])
        errors = self._first[self._others] - want
        known = (terms > 0) & np.isfinite(errors)
        if np.count_nonzero(known) < _FEW_ELEMENTS:
            return 0.0
        errors, want, terms = errors[known], want[known], terms[known]
        last_rounding = self.eps / 2 * magnitude(want)
        return min(float(np.quantile((way - last_rounding) / terms, 0.99)) for way in both_ways(errors, want))

    def _narrow_tolerance(self, terms: Floats) -> Floats:
        """For a result in 16 bits or fewer, whose arithmetic may have been as narrow.

        Its `rtol` of the terms would excuse too much: an ulp of x is 13% of exp(x) at -18 in bfloat16. So that is
        granted only where values of one scale cancel, or where the other elements show such errors too.
        """
        elements, scale, own = self.elements, self.elements.scale, terms[self._own]
        few = elements.got.size < _FEW_ELEMENTS
        if few and (elements.reduces or scale.signed):
            limit = math.inf
        else:
            limit = scale.bulk if scale.compact and scale.signed else 0.0
        sizes = magnitude(elements.reference[self._positions[self._own]])
        granted = elements.rtol * np.minimum(own, np.maximum(limit, 3 * sizes))
        shown = min(16 * self._shown_rtol(terms[self._others]), 2 * elements.rtol)
        return np.maximum(granted, shown * np.maximum(own, 2 * sizes))

    def _tolerance(self) -> Floats:
        elements, terms = self.elements, self._terms
        usual, own = arithmetic_rtol(elements.dtype), terms[self._own]
        # A narrow type's inputs move by too few ulps to drown a race's noise, so its runs must repeat exactly.
        narrow = self._narrow_tolerance(terms) if elements.rtol > usual and not self._unsteadiness.any() else 0.0
        tolerance: Floats = np.minimum(np.maximum(_PEAK * usual * own, narrow), elements.ceiling)
        if elements.reduces:
            # With no ceiling, the tolerance must stay far below the spread that it came from.
            tolerance = np.maximum(tolerance, np.clip(narrow, usual * own, max(self._deviation / 8, usual) * own))
        return np.where(self._unsteadiness[self._own] <= 2 * tolerance, tolerance, 0.0)

    def decided(self, runs: int) -> bool:
        shares = self._errors / np.maximum(self._tolerance(), self.elements.allowed[self._open])
        return bool(shares.max() <= 0.5 or (runs >= _BEFORE_GIVING_UP and np.median(shares) > _HOPELESS))

    def settle(self) -> None:
        tolerance = np.zeros(self._open.size)
        tolerance[self._open] = self._tolerance()
        self.elements.allow(tolerance)


@np.errstate(all="ignore")
def settle(arrays: Mapping[str, Elements], inputs: Inputs, rerun: Rerun) -> set[str]:
    """Widens the tolerance of each element that cancels. Gives the names of the arrays that responded to arrays."""
    if not (given := inputs.epsilons) and not inputs.scalars:
        return set()
    epsilons = given | {min(float(finfo(each.dtype).eps), _BFLOAT16_EPS) for each in arrays.values()}
    step = _step(max(epsilons))
    responses = {name: _Response(elements, step) for name, elements in arrays.items()}

    # An ulp's nudge draws an unstable formula's rounding afresh. Only where it is far below the tolerance, though.
    nudge = len(epsilons) == 1 and max(epsilons) < 1e-6 and inputs.fractional
    # A few sums, with no ceiling over them, could come out alike once by chance.
    for seed in range(_REPEATS if any(each.reduces for each in arrays.values()) else 1):
        results = rerun(inputs.moved(2 * max(epsilons) if nudge else 0, _MOST + 1 + seed))
        for name, response in responses.items():
            response.repeat(results[name])
    for runs in range(1, _MOST + 1):
        results = rerun(inputs.moved(step, runs))
        for name, response in responses.items():
            response.add(results[name])
        if runs >= _FEWEST and all(response.decided(runs) for response in responses.values()):
            break
    for response in responses.values():
        response.settle()
    return {name for name, response in responses.items() if given and response.responds}
