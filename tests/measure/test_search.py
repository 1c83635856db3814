import itertools
import math
import statistics

import numpy as np

from workbench.measure.records import Origin, Timing
from workbench.measure.tuning.search import Search
from workbench.measure.tuning.sweep import Trial

AXES = {"A": (1, 2, 4, 8, 16, 32, 64, 128), "B": tuple(range(8)), "C": (1, 2, 3, 4), "T": ("float", "half")}
POINTS = [dict(zip(AXES, values, strict=True)) for values in itertools.product(*AXES.values())]


def search(cost, budget, slowdown=lambda: ("card", 1)):
    searching, found = Search(POINTS, AXES, budget // 3), []
    for _ in range(budget):
        found.append(point := searching.ask())
        card, factor = slowdown()
        seconds = cost(point) * factor
        timing = Timing(seconds, seconds, seconds, 1) if math.isfinite(seconds) else None
        searching.tell(Trial(point, "ok" if timing else "invalid", Origin("gpu", card, "sm_90"), timing=timing))
    return found


def landscape(seed):
    """A bowl with a ridge of coupled knobs, and a region that cannot launch."""
    a, b, c = np.random.default_rng(seed).uniform(0, (7, 7, 3))

    def cost(point):
        da, db = math.log2(point["A"]) - a, point["B"] - b
        bowl = 1 + 0.1 * da**2 + 0.05 * (da + db) ** 2 + 0.2 * abs(point["C"] - 1 - c) + 0.3 * (point["T"] == "float")
        return math.inf if point["A"] * point["C"] > 200 else bowl

    return cost


def rank_of_the_find(cost, found):
    return sum(cost(point) < min(map(cost, found)) for point in POINTS)


def test_a_search_beats_drawing_at_random():
    # The best of 36 random draws from 512 has, on average, 13 better points.
    assert statistics.mean(rank_of_the_find(cost, search(cost, 36)) for cost in map(landscape, range(8))) < 2


def test_a_slow_card_does_not_mislead_it():
    cards = itertools.cycle([("fast", 1), ("slow", 20)])
    ranks = [rank_of_the_find(cost, search(cost, 36, lambda: next(cards))) for cost in map(landscape, range(8))]
    assert statistics.mean(ranks) < 4


def test_no_point_is_tried_twice():
    assert len({tuple(point.values()) for point in search(landscape(0), 100)}) == 100
