import dataclasses
import json
import math

import pytest

from tests.support import panels
from workbench.measure.records import Bench, Ceilings, Origin, Point
from workbench.panels.charts import plots
from workbench.panels.payload import to_json
from workbench.panels.views import svg
from workbench.simulator.counts import LineCounts

SIMULATOR = Origin("sim", "simulator", "sm_90")


def series(figure):
    return {each.name: each for each in figure.series}


def test_speed_is_bytes_over_time_under_the_measured_ceiling():
    speed, _ = plots.results(panels.bench()).figures
    assert (speed.y.title, speed.origin) == ("GB/s", "measured on Imaginary card, driver 1.0")
    last = series(speed)["quick"].marks[-1]
    assert (last.x, last.y) == (2**24, pytest.approx(8 * 2**24 / (3e-6 + 8 * 2**24 / 2e12) / 1e9))
    assert [mark.y for mark in series(speed)["copy ceiling 2,500"].marks] == [2500, 2500]


def test_a_failed_point_is_labelled_in_both_plots_and_explained():
    results = plots.results(panels.bench())
    for figure in results.figures:
        assert [mark.failure for mark in series(figure)["sloppy"].marks] == [""] * 6 + ["wrong"]
    assert results.problems == ("sloppy at 2²⁴: wrong. y[3] differs",)


@pytest.mark.parametrize(("flops", "title"), [(100, "GB/s"), (10**6, "TFLOP/s")])
def test_work_is_plotted_against_what_bounds_it(flops, title):
    point = Point("k", 64, timing=panels.timed(1e-6), bytes=1000, flops=flops)
    figure = plots.speed_figure(Bench(panels.CARD, (point,), Ceilings(3e12, {"float32": 60e12})))
    assert figure.y.title == title


def test_a_recording_says_so():
    figure = plots.speed_figure(panels.bench(dataclasses.replace(panels.CARD, recorded="2026-01-02")))
    assert figure.title == "Speed (recorded)"
    assert figure.origin.startswith("recorded 2026-01-02 on Imaginary card")


def test_a_pin_adds_its_curves_but_not_another_cards_times():
    assert "quick (pinned)" in series(plots.speed_figure(panels.bench(), panels.bench()))
    other = panels.bench(dataclasses.replace(panels.CARD, card="Another card"))
    assert "quick (pinned)" not in series(plots.speed_figure(panels.bench(), other))


def test_the_simulator_gives_counts_and_no_speed():
    counted = LineCounts(
        3,
        10,
        global_requests=2,
        global_sectors=64,
        needed_sectors=8,
        global_bytes=256,
        branches=4,
        divergent_branches=1,
    )
    results = plots.results(Bench(SIMULATOR, (Point("k", 64, check=panels.checked(0), counts=(counted,)),)))
    assert [figure.title for figure in results.figures] == [
        "Memory traffic over what is needed",
        "Error against the reference",
    ]
    assert results.figures[0].series[0].marks[0].y == 8
    assert [(count.line, count.text, count.warn) for count in results.counts] == [
        (3, "! 32 sect/req · ! 25% div", True)
    ]
    assert not {"time", "GB/s"} & set(results.tables[0].columns)


@pytest.mark.parametrize("errors", [[0], [0, 1e-7], [math.nan, 1e-7], [math.inf], [1e-300, 1e300], [0, math.nan]])
@pytest.mark.parametrize("sizes", [[None, None], [(2, 3), (4, 5)], [0, 10], [100, 200], [0.5, 1.5], ["a", 1]])
def test_any_error_at_any_size_lands_inside_the_axes(errors, sizes):
    points = tuple(Point("k", size, check=panels.checked(error)) for size, error in zip(sizes, errors, strict=False))
    figure = plots.error_figure(Bench(SIMULATOR, points))
    for mark in figure.series[0].marks:
        assert figure.x.low < mark.x < figure.x.high
        assert figure.y.low < mark.y < figure.y.high
    assert ("exact" in figure.y.labels) == (0 in errors)
    json.dumps(to_json(figure), allow_nan=False)
    assert "nan" not in svg.picture(figure).replace("at most nan", "")
