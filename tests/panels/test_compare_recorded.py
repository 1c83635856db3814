"""`%fwt_compare` with no GPU, on a real recording: what is on screen belongs to the widgets' values."""

import pytest
from bs4 import BeautifulSoup

from tests.support import recorded
from workbench import options
from workbench.ops import compare, recording
from workbench.ops.comparison import MODEL_WIDTHS, Comparison
from workbench.panels import units
from workbench.panels.compare import ComparePanel
from workbench.panels.views import static


@pytest.fixture(autouse=True)
def sample(monkeypatch):
    monkeypatch.setattr(recording, "shipped", recorded.sample)


def opened(*arguments, **asked):
    panel = ComparePanel(Comparison(*arguments, **asked), options.resolve({"device": "sim"}))
    panel.wait()
    return panel


def plotted(payload, title):
    """By curve, its heights."""
    figures = (figure for figure in payload.results.figures if figure.title.startswith(title))
    return {s.name: [mark.y for mark in s.marks] for figure in figures for s in figure.series if s.style != "limit"}


def tabled(payload, column):
    tables = (table for table in payload.results.tables if column in table.columns)
    return [row[table.columns.index(column)] for table in tables for row in table.rows]


def timed(payload):
    """The paths that have a speed in the plot or in the table."""
    in_table = (path for path in ("fwt", "tc") if set(tabled(payload, f"{path.upper()} ms")) - {"–"})
    return {*plotted(payload, "Speed"), *in_table}


def loaded(payload):
    facts = ((kernel, fact) for kernel in payload.kernels for fact in kernel.facts)
    return {kernel.name.split(":")[0] for kernel, fact in facts if fact.label == "load" and fact.value != "–"}


def test_with_fewer_slices_plot_and_table_agree_and_the_pin_names_its_own():
    panel = opened("fwt", "float64", [256])
    panel.act("pin")
    panel.set("compare:knob", 4)
    payload = panel.wait()
    errors = plotted(payload, "Error")
    assert errors["tc (pinned)"][0] < 1e-15 < 1e-11 < errors["tc"][0]
    assert tabled(payload, "TC error") == [units.error(errors["tc"][0])]
    assert "times recorded" in payload.results.tables[0].title
    assert "errors simulated" in payload.results.tables[0].title
    assert payload.pinned == "dtype=float64, slices=7"


@pytest.mark.parametrize(
    ("control", "value", "speeds", "loads"),
    [
        ("compare:batch", 7, set(), {"fwt", "tc"}),  # Seven rows take the same kernels.
        ("compare:knob", 4, {"fwt"}, {"fwt"}),
        ("option:arch", "sm_80", set(), set()),
        ("option:gpu_max_reg", 40, set(), set()),
    ],
)
def test_no_time_of_another_setting_is_on_screen_even_while_the_panel_works(control, value, speeds, loads):
    panel, seen = opened("fwt", "float64", [256]), []
    assert timed(panel.payload) == loaded(panel.payload) == {"fwt", "tc"}
    panel.subscribe(seen.append)
    panel.set(control, value)
    payload = panel.wait()
    assert len(seen) > 1
    assert all(timed(each) == speeds and loaded(each) <= loads for each in seen)
    assert loaded(payload) == loads
    assert f"={value}" in " ".join([payload.results.headline, *payload.results.notes])
    assert list(plotted(payload, "Error")) == ["fwt", "tc"]
    panel.act("reset")
    assert timed(panel.wait()) == loaded(panel.payload) == {"fwt", "tc"}


def test_a_build_that_fails_leaves_no_load_time():
    panel = opened("fwt", "float64", [256])
    panel.set("option:compiler_flags", "--no-such-flag")
    payload = panel.wait()
    assert (bool(payload.status.error), timed(payload), loaded(payload)) == (True, set(), set())


def test_tc_has_no_figures_where_it_does_not_exist():
    panel = opened("fwt", "bfloat16", [256])
    panel.set("option:arch", "sm_75")
    payload = panel.wait()
    assert (timed(payload), list(plotted(payload, "Error")), tabled(payload, "TC error")) == (set(), ["fwt"], ["–"])
    assert any("needs the mma of sm_80" in note for note in payload.results.notes)


def test_data_in_l2_has_its_own_times_beside_a_copys_and_is_not_simulated_again(monkeypatch):
    panel = opened("fwt", "float64", [256])
    errors = plotted(panel.payload, "Error")
    monkeypatch.delattr(compare, "simulate")
    panel.set("compare:data", "L2")
    payload, series = panel.wait(), recorded.sample().find("fwt", "float64", "L2")
    points = {rival: recorded.point(series, rival, 256) for rival in ("fwt", "tc", "copy")}
    speeds = plotted(payload, "Speed in L2 (recorded)")
    assert speeds == {rival: [pytest.approx(point.bytes_per_second / 1e9)] for rival, point in points.items()}
    assert float(*tabled(payload, "copy µs")) == pytest.approx(points["copy"].timing.median * 1e6, rel=5e-3)
    assert (plotted(payload, "Error"), payload.results.problems) == (errors, ())
    assert "8 MiB" in payload.results.notes[-1]


def test_an_operation_with_no_view_in_l2_goes_back_to_memory(monkeypatch):
    monkeypatch.setattr(compare, "shown", lambda *_: {})
    panel = opened("fwt", "float64", [256], data="L2")
    panel.set("compare:operation", "ozaki_gemm")
    payload = panel.wait()
    assert ("compare:data" in [control.id for control in payload.controls], payload.status.error) == (False, "")


def test_model_widths_are_picked_from_a_menu_and_spaced_evenly(monkeypatch):
    monkeypatch.setattr(compare, "shown", lambda *_: {})
    monkeypatch.setattr(compare, "SIMULATOR_SECONDS", -1)
    panel = opened("fwt", "bfloat16", [256])
    panel.set("compare:preset", "model-widths")
    payload = panel.wait()
    widgets = {control.label: control.value for control in payload.controls}
    assert (widgets["lengths"], widgets["sizes"]) == ("model-widths", "3072,5120,11008,13824,14336,28672")
    speed = payload.results.figures[0]
    assert (speed.x.labels, [mark.x for mark in speed.series[0].marks]) == (tuple(map(str, MODEL_WIDTHS)), [0, 1])
    assert "The recording lacks these sizes: 11008, 13824, 14336, 28672." in payload.results.notes


def test_the_sizes_on_offer_are_those_that_the_recording_has(monkeypatch):
    monkeypatch.setattr(compare, "shown", lambda *_: {})
    assert opened("fwt", "float64", [2**20]).payload.results.notes[-1] == "The recorded sizes are 256,3072,5120,32768."


def test_with_no_script_each_listing_stands_beside_its_like():
    page = BeautifulSoup(static.html(opened("fwt", "bfloat16", [256]).payload), "html.parser")
    rows = [[cell.b.text for cell in row.find_all("td")] for row in page.select("tr:has(.wb-listing)")]
    assert rows == [["Source"] * 2, ["PTX"] * 2, ["SASS"] * 2]
