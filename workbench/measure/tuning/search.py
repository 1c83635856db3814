"""Which point to try next, when the budget does not cover them all.

A third of the budget samples the space at random. The rest goes where a Gaussian process, fitted to the times
so far, allows the lowest time. Seeded, so that the same times lead to the same search.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from workbench.measure.tuning.space import Axes
from workbench.measure.tuning.sweep import Trial, Values, point_key

Matrix = NDArray[np.float64]

_CANDIDATES = 4000
_OBSERVED = 300
_LENGTH_SCALES = (0.25, 0.5, 1.0, 2.0)
_NOISE = 0.01
_OPTIMISM = 1.5  # Standard deviations.


def _coordinates(points: Sequence[Values], axes: Axes) -> Matrix:
    """Numbers go by rank from 0 to 1, so that 64 is as near 128 as 512 is to 1024. Names are all equally far."""
    columns: list[list[float]] = []
    for name, values in axes.items():
        if any(isinstance(value, str) for value in values):
            columns += [[0.5 * (point[name] == value) for point in points] for value in values]
        else:
            rank = {value: place / max(len(values) - 1, 1) for place, value in enumerate(sorted(values))}
            columns.append([rank[point[name]] for point in points])
    return np.array(columns).T


def _covariance(a: Matrix, b: Matrix, scale: float) -> Matrix:
    """Matérn 3/2: a kernel's time has cliffs, which a smoother model would explain away."""
    squares = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T
    distance: Matrix = np.sqrt(3 * np.maximum(squares, 0)) / scale
    return (1 + distance) * np.exp(-distance)


class Search:
    """Hands out each point once. `exploring` of them are drawn at random; None keeps the grid's own order."""

    def __init__(self, points: Sequence[Values], axes: Axes, exploring: int | None) -> None:
        self._points = points
        self._exploring = exploring
        self._index = {point_key(point): index for index, point in enumerate(points)}
        order = range(len(points)) if exploring is None else np.random.default_rng(0).permutation(len(points))
        self._untried = dict.fromkeys(map(int, order))
        self._coordinates = _coordinates(points, axes)
        self._pending: set[int] = set()
        self._times: dict[int, tuple[str, float]] = {}
        self._failed: set[int] = set()

    @property
    def taken(self) -> int:
        return len(self._points) - len(self._untried)

    def covers(self, values: Values) -> bool:
        return point_key(values) in self._index

    def tell(self, trial: Trial) -> None:
        index = self._index[point_key(trial.knobs)]
        self._untried.pop(index, None)
        self._pending.discard(index)
        if trial.status != "ok":
            self._failed.add(index)
        elif trial.seconds and (index not in self._times or trial.seconds < self._times[index][1]):
            self._times[index] = trial.origin.card, trial.seconds

    def ask(self) -> Values | None:
        if not self._untried:
            return None
        guided = self._exploring is not None and self.taken >= self._exploring and len(self._times) > 1
        index = self._most_promising() if guided else next(iter(self._untried))
        del self._untried[index]
        self._pending.add(index)
        return self._points[index]

    def _scores(self) -> dict[int, float]:
        """Log time about its own card's mean, so that a fast card does not pass for a good point."""
        by_card = defaultdict(list)
        for card, seconds in self._times.values():
            by_card[card].append(np.log(seconds))
        scores = {index: float(np.log(s) - np.mean(by_card[card])) for index, (card, s) in self._times.items()}
        # A failure counts as mediocre, not as the worst: the best points often lie just inside a hardware limit.
        scores = dict.fromkeys(self._failed, float(np.quantile(list(scores.values()), 0.75))) | scores
        return dict(sorted(scores.items(), key=lambda item: item[1])[:_OBSERVED])

    def _most_promising(self) -> int:
        scores = self._scores()
        known, y = self._coordinates[list(scores)], np.array(list(scores.values()))
        y = (y - y.mean()) / (y.std() or 1.0)

        def gram(x: Matrix, scale: float) -> Matrix:
            return _covariance(x, x, scale) + _NOISE * np.eye(len(x))

        def surprise(scale: float) -> float:
            matrix = gram(known, scale)
            return float(y @ np.linalg.solve(matrix, y) + np.linalg.slogdet(matrix)[1])

        scale = min(_LENGTH_SCALES, key=surprise)
        candidates = np.fromiter(self._untried, int)
        if len(candidates) > _CANDIDATES:  # Those nearest the best so far, and a sample of the rest.
            nearest = np.argsort(np.abs(self._coordinates[candidates] - known[0]).sum(1))[: _CANDIDATES // 2]
            candidates = np.concatenate([candidates[nearest], candidates[: _CANDIDATES // 2]])
        places = self._coordinates[candidates]
        mean = _covariance(places, known, scale) @ np.linalg.solve(gram(known, scale), y)
        # Points in flight count as seen, or parallel trials would all crowd one spot.
        seen = self._coordinates[[*scores, *self._pending]]
        cross = _covariance(seen, places, scale)
        variance = 1 - (cross * np.linalg.solve(gram(seen, scale), cross)).sum(0)
        return int(candidates[np.argmin(mean - _OPTIMISM * np.sqrt(np.maximum(variance, 0)))])
