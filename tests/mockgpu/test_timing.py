"""Timing, held against the stand-in's clock: each figure must be the known cost of the work, and nothing else."""

import numpy as np
import pytest

import workbench as wb
from tests.support.kernels import SAXPY, saxpy_case
from tests.support.mockgpu import card

pytestmark = pytest.mark.mockgpu


def exactly(value):
    return pytest.approx(value, rel=1e-6)


@pytest.fixture(scope="module")
def saxpy():
    return wb.compile(SAXPY)


def test_a_time_is_the_kernels_alone(saxpy):
    """The events, the hold, the copies that restore `y`, and the host's time to queue a launch all cost something."""
    points = wb.bench(saxpy, saxpy_case, sizes=[128, 1024], l2="warm").points
    for point in points:
        timing, expected = point.timing, card.kernel_seconds(threads=point.size)
        assert (timing.low, timing.median, timing.high) == exactly((expected,) * 3)
        assert point.bytes_per_second == exactly(8 * point.size / expected)
    assert len(points) == 2


def test_a_cold_time_has_the_misses_of_both_arrays_and_not_the_flush(saxpy):
    (point,) = wb.bench(saxpy, saxpy_case(1024), l2="cold").points
    assert point.timing.median == exactly(card.kernel_seconds(threads=1024, missed_bytes=2 * 4096))


def test_a_sequence_is_timed_whole_with_no_gap_between_its_launches(saxpy):
    case = wb.Case((2, np.ones(64, "f4"), np.ones(64, "f4"), 64), run=[wb.Launch("saxpy", 1, n) for n in (32, 64)])
    (point,) = wb.bench(saxpy, case, l2="warm").points
    assert point.timing.median == exactly(card.kernel_seconds(32) + card.kernel_seconds(64))


def test_a_baseline_is_timed_like_a_kernel(saxpy):
    case = saxpy_case(256, baselines={"two kernels": lambda a, x, y, n: y + a * x})
    _, baseline = wb.bench(saxpy, case, l2="warm").points
    assert baseline.timing.median == exactly(2 * card.kernel_seconds(256))


def test_the_ceilings_are_the_cards(saxpy):
    result = wb.bench(saxpy, saxpy_case(128))
    assert result.ceilings.copy == exactly(card.BYTES_PER_SECOND)
    assert result.ceilings.flops == exactly(card.FLOPS)
    assert (result.origin.kind, result.origin.card, result.origin.arch) == ("gpu", card.name(0), "sm_90")


def test_timing_in_this_process_ignores_the_callers_stream(cp, saxpy):
    with wb.using(isolate="never"), cp.cuda.Stream(non_blocking=True):
        (point,) = wb.bench(saxpy, saxpy_case(128), l2="warm").points
    assert point.timing.median == exactly(card.kernel_seconds(128))


def test_tuning_picks_the_least_cost():
    def case(BLOCK):
        return saxpy_case(130, BLOCK)

    sweep = wb.tune(wb.compile(SAXPY, knobs={"BLOCK": [128, 32, 64]}), case, l2="warm")
    threads = {128: 256, 32: 160, 64: 192}
    times = {trial.knobs["BLOCK"]: trial.timing.median for trial in sweep.trials}
    assert times == exactly({block: card.kernel_seconds(count) for block, count in threads.items()})
    assert sweep.best.knobs == {"BLOCK": 32}
