import dataclasses

import pytest

from tests.support import panels
from workbench.compiler.model import Resources
from workbench.measure.records import Origin
from workbench.measure.tuning.sweep import Sweep, Trial
from workbench.panels.charts import sweeps, trials


def figures(sweep):
    return {figure.title: figure for figure in sweeps.figures(sweep)}


def by_key(sweep):
    return {trials.key(trial): trial for trial in sweep.trials}


def test_the_fastest_trial_that_passed_leads_and_a_wrong_one_is_listed_with_no_time():
    sweep = panels.sweep()
    results = sweeps.results(sweep)
    assert "Fastest on Imaginary card: BLOCK=256, ITEMS=4, fast_math=true" in results.headline
    (table,) = results.tables
    assert by_key(sweep)[table.keys[0]].knobs == {"BLOCK": 256, "ITEMS": 4, "fast_math": True}
    last = dict(zip(table.columns, table.rows[-1], strict=True))
    assert (last["time"], last["verdict"], last["spills"]) == ("–", "wrong: y[0] differs", "0 B")


def test_one_plot_has_a_place_of_its_own_for_each_mark_and_none_for_a_failure():
    sweep = panels.sweep()
    (figure,) = sweeps.results(sweep).figures
    assert (figure.title, [series.name for series in figure.series]) == (
        "Time by BLOCK",
        ["ITEMS=1", "ITEMS=2", "ITEMS=4"],
    )
    assert "the best over fast_math" in figure.origin
    assert [mark.y for mark in figure.series[2].marks] == pytest.approx([30.4, 27.2, 20.8])
    marks = [mark for series in figure.series for mark in series.marks]
    assert len({mark.x for mark in marks}) == len(marks) == 11
    for mark in marks:
        trial = by_key(sweep)[mark.key]
        assert (trial.status, 1e6 * trial.seconds) == ("ok", mark.y)
        assert figure.x.labels[round(mark.x)] == str(trial.knobs["BLOCK"])
    assert [mark.y for mark in marks if mark.label == "fastest"] == [pytest.approx(20.8)]


def test_the_findings_weigh_each_knob_by_what_its_worst_value_costs():
    home = {"BLOCK": 128, "ITEMS": 1, "fast_math": False}
    # In µs, the best is 20.8; the cell's own is 52; the best at BLOCK=512 is 38.4, and at ITEMS=1 it is 35.2.
    spilling = Resources(32, 16, 8, 0, 0)
    sweep = changed(panels.sweep(), lambda trial: {"resources": spilling} if trial.knobs["ITEMS"] == 1 else {})
    assert sweeps.results(sweep, home).findings == (
        "It is 2.50× as fast as the cell's own BLOCK=128, ITEMS=1, fast_math=false.",
        "With BLOCK=512, even the best trial takes 1.85× as long.",
        "With ITEMS=1, even the best trial takes 1.69× as long. It has 24 B of spills; the fastest has no spills.",
        "With fast_math=false, even the best trial takes 1.25× as long.",
    )


def test_columns_sort_by_value_and_not_by_text():
    sweep = panels.sweep()
    (table,) = sweeps.results(sweep).tables
    listed = [by_key(sweep)[key] for key in table.keys]
    orders = {
        name: [listed[int(row)] for row in order.split()]
        for name, order in zip(table.columns, table.orders, strict=True)
    }
    assert [trial.knobs["BLOCK"] for trial in orders["BLOCK"]] == [64] * 6 + [128] * 6 + [256] * 6 + [512] * 6
    assert [trial.seconds for trial in orders["time"]] == sorted(t.seconds for t in sweep.trials if t.status == "ok")


def test_a_key_names_its_trial_in_whatever_order_they_end():
    sweep = panels.sweep()
    backwards = dataclasses.replace(sweep, trials=sweep.trials[::-1])
    rows = [dict(zip(t.keys, t.rows, strict=True)) for t in (sweeps.results(s).tables[0] for s in (sweep, backwards))]
    assert rows[0] == rows[1]


def test_the_frontier():
    frontier = figures(panels.sweep())["Speed against error"].series[-1]
    assert [(round(mark.x, 1), mark.y) for mark in frontier.marks] == [(20.8, 5e-7), (26.0, 4e-8)]


def test_a_sweep_in_which_all_failed_has_no_plot():
    results = sweeps.results(changed(panels.sweep(), lambda _: {"status": "fault", "message": "it trapped"}))
    assert (results.figures, results.headline) == ((), "Tried 24 of 24 points; 24 trials failed.")
    assert {row[-1] for row in results.tables[0].rows} == {"fault: it trapped"}


def changed(sweep, change):
    return dataclasses.replace(
        sweep, trials=tuple(dataclasses.replace(trial, **change(trial)) for trial in sweep.trials)
    )


def test_with_no_times_no_trial_is_named_fastest():
    sweep = changed(panels.sweep(), lambda _: {"timing": None, "origin": Origin("sim", "simulator", "sm_90")})
    assert "Fastest on" not in sweeps.results(sweep).headline
    assert list(figures(sweep)) == ["Registers by ITEMS"]
    assert not any("µs" in figure.y.title for figure in figures(sweep).values())


def test_unlike_cards_never_share_a_figure():
    other = dataclasses.replace(panels.CARD, card="Another card")
    sweep = changed(panels.sweep(), lambda trial: {"origin": other} if trial.knobs["BLOCK"] == 64 else {})
    results = sweeps.results(sweep)
    assert len(results.tables) == 2
    for figure in results.figures:
        (card,) = {by_key(sweep)[mark.key].origin.card for series in figure.series for mark in series.marks}
        assert card in figure.origin


def test_each_size_has_its_own_winner_plot_and_table():
    one = panels.sweep()
    small = changed(one, lambda trial: {"size": 64, "timing": panels.timed(1e-6 * trial.knobs["BLOCK"])})
    large = changed(one, lambda _: {"size": one.size})
    results = sweeps.results(dataclasses.replace(one, trials=small.trials + large.trials, sizes=(64, one.size)))
    assert "at 64: BLOCK=64," in results.headline
    assert "at 2²⁰: BLOCK=256," in results.headline
    assert [figure.title for figure in results.figures] == ["Time by BLOCK at 64", "Time by BLOCK at 2²⁰"]
    assert [len(table.rows) for table in results.tables] == [24, 24]


def test_a_build_that_failed_is_listed_with_its_cause():
    message = "cell.py, line 5: arange's range must be a power of 2\nIts whole report is in the error's .log."
    failed = Sweep({"B": (100,)}, (Trial({"B": 100}, "compile_error", panels.CARD, "k", message),), 1, None)
    (table,) = sweeps.results(failed).tables
    assert table.rows[0][-1] == "compile error: cell.py, line 5: arange's range must be a power of 2"
