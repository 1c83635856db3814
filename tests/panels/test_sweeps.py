import dataclasses

import pytest

from tests.support import panels
from workbench.measure.records import Origin
from workbench.panels.charts import sweeps


def figures(sweep):
    return {figure.title: figure for figure in sweeps.results(sweep).figures}


def test_the_fastest_trial_that_passed_leads_and_a_wrong_one_never_does():
    sweep = panels.sweep()
    results = sweeps.results(sweep)
    assert "Fastest on Imaginary card: BLOCK=256, ITEMS=4, fast_math=true" in results.headline
    (table,) = results.tables
    assert sweep.trials[int(table.keys[0])].knobs == {"BLOCK": 256, "ITEMS": 4, "fast_math": True}
    assert table.rows[-1][-1] == "wrong: y[0] differs"
    best = figures(sweep)["Time by BLOCK"].series[1]
    assert [mark.y for mark in best.marks] == pytest.approx([30.4, 27.2, 20.8, 38.4])


def test_the_heat_map_and_the_frontier():
    drawn = figures(panels.sweep())
    cells = {(mark.x, mark.y): mark for mark in drawn["Least µs by BLOCK and ITEMS"].series[0].marks}
    assert cells[2, 2].z == pytest.approx(20.8)
    assert (cells[3, 2].z, cells[3, 2].failure) == (None, "wrong")
    frontier = drawn["Speed against error"].series[-1]
    assert [(round(mark.x, 1), mark.y) for mark in frontier.marks] == [(20.8, 5e-7), (26.0, 4e-8)]


def changed(sweep, change):
    return dataclasses.replace(
        sweep, trials=tuple(dataclasses.replace(trial, **change(trial)) for trial in sweep.trials)
    )


def test_with_no_times_no_trial_is_named_fastest():
    sweep = changed(panels.sweep(), lambda _: {"timing": None, "origin": Origin("sim", "simulator", "sm_90")})
    assert "Fastest on" not in sweeps.results(sweep).headline
    assert "Registers by BLOCK" in figures(sweep)
    assert not any("µs" in figure.y.title for figure in figures(sweep).values())


def test_unlike_cards_never_share_a_figure():
    other = dataclasses.replace(panels.CARD, card="Another card")
    sweep = changed(panels.sweep(), lambda trial: {"origin": other} if trial.knobs["BLOCK"] == 64 else {})
    results = sweeps.results(sweep)
    assert len(results.tables) == 2
    for figure in results.figures:
        (card,) = {sweep.trials[int(mark.key)].origin.card for series in figure.series for mark in series.marks}
        assert card in figure.origin
