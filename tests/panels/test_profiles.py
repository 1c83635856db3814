"""The panel's profiles: on the simulator's counts, and on counters that were recorded on a GPU."""

import csv
import io
import threading

import numpy as np
import pytest

import workbench as wb
from benchmarks import profile_kernels as kernels
from tests.support import counters
from tests.support.kernels import MIXED, mixed_case
from tests.support.panels import MARKUP
from workbench import worker
from workbench.panels import profiling, records
from workbench.panels.charts import profiles, roofline
from workbench.panels.code import listings
from workbench.panels.payload import Profiles
from workbench.panels.views import static

COLUMN = kernels.PLANTED["a column of a tile"]


def gram_panel():
    module = wb.compile(kernels.SOURCE, knobs={"MENDED": [False, True]}, arch="sm_90")
    return wb.panel(module["gram"], COLUMN.case, sizes=[1024, 2048])


@pytest.fixture
def recorded(monkeypatch):
    counters.replay(monkeypatch, lambda _, knobs: "a column of a tile" + ", mended" * knobs["MENDED"])
    panel = gram_panel()
    panel.set("measure:profile", True)
    return panel


def test_the_tick_box_profiles_the_last_size_without_running_the_case_again():
    panel = gram_panel()
    bench = panel.bench
    assert (panel.wait().profiles, panel.profile) == (Profiles(), None)
    panel.set("measure:profile", "on")
    (shown,) = panel.wait().profiles.rivals
    assert panel.bench is bench
    assert (shown.title, panel.profile.size) == ("gram at 2¹¹", 2048)
    (finding,) = shown.findings
    assert (finding.title, finding.line, finding.cost) == ("Bank conflicts", COLUMN.line, "from the simulator's counts")
    (kernel,) = shown.kernels
    assert (kernel.lines, kernel.code, panel.payload.profiles.results.figures) == ((), (), ())
    worst = kernel.accesses[0]
    assert (worst.line, worst.space) == (COLUMN.line, "shared")
    assert len({int(offset) // 4 % 32 for offset in worst.offsets.split()}) == 1
    assert f"Bank conflicts, line {COLUMN.line}" in str(panel)
    panel.set("measure:profile", "off")
    assert (panel.wait().profiles, panel.profile) == (Profiles(), None)


SPREAD = "__global__ void spread(float* y, int stride) { y[threadIdx.x * stride] = 0; }"


def spread_panel(*strides):
    launches = [wb.Launch("spread", 1, 32, args=("y", stride)) for stride in strides]
    return wb.panel(wb.compile(SPREAD), wb.Case({"y": wb.out(1024, "f4")}, run=launches))


def test_a_pin_from_an_earlier_cell_is_profiled_on_its_own_case():
    earlier, later = spread_panel(32), spread_panel(1)
    earlier.wait()
    earlier.act("pin")
    later.succeed(earlier)
    later.set("measure:profile", True)
    assert later.wait().profiles.rivals[0].mended == ("Uncoalesced access",)


@pytest.mark.parametrize("strides", [(32, 1), (1, 32)])
def test_of_two_launches_the_picture_is_of_the_wasteful_one(strides):
    panel = spread_panel(*strides)
    panel.set("measure:profile", True)
    assert panel.wait().profiles.rivals[0].kernels[0].accesses[0].cost.startswith("32 sectors")
    rows = csv.DictReader(io.StringIO(panel.profile.to_csv()))
    assert [row["launch"] for row in rows if row["sectors"] == "32"] == [str(strides.index(32))]


def test_a_pin_from_before_the_tick_is_profiled_and_compared():
    panel = gram_panel()
    panel.wait()
    panel.act("pin")
    panel.set_all({"knob:MENDED": True, "measure:profile": True})
    shown = panel.wait().profiles
    assert (shown.rivals[0].findings, shown.rivals[0].mended) == ((), ("Bank conflicts",))
    assert [(row[0], row[-1]) for row in shown.results.tables[0].rows] == [
        ("gram", ""),
        ("gram (pinned)", "bank_conflicts"),
    ]
    panel.act("pin")
    panel.set("knob:MENDED", False)
    assert panel.wait().profiles.rivals[0].findings[0].new


def test_heat_is_at_the_rows_whose_samples_it_holds(recorded):
    payload = recorded.wait()
    (heat,) = payload.profiles.rivals[0].kernels
    code = counters.collected("a column of a tile").launches[0].instructions
    samples, hottest = sum(each.samples for each in code), max(code, key=lambda each: each.samples)
    rows = [row for row in listings.decode(payload.kernels[0].panes[-1].rows) if row.address is not None]
    shown = max(heat.code, key=lambda each: each.share)
    assert (rows[shown.at].address, shown.share) == (hottest.offset, pytest.approx(hottest.samples / samples, abs=1e-4))
    on_line = sum(each.samples for each in code if each.line == COLUMN.line) / samples
    (line,) = (each for each in heat.lines if each.at == COLUMN.line)
    assert line.share == pytest.approx(on_line, abs=1e-4)
    assert "shared" in line.detail
    assert f"{on_line:.0%} of samples" in static.html(payload)
    assert heat.accesses[0].cost == "32 passes through the 32 banks, where 1 would do"


def test_other_code_than_that_which_was_profiled_gets_no_heat():
    (heat,) = profiles.shown({"gram": counters.profile("a column of a tile")}, {}, {"gram": ()}).rivals[0].kernels
    assert heat.code == ()
    assert heat.lines


def test_the_roofline_has_the_kernel_its_pin_and_the_ceilings(recorded):
    recorded.wait()
    recorded.act("pin")
    recorded.set("knob:MENDED", True)
    shown = recorded.wait().profiles
    now, old, *limits = shown.results.figures[0].series
    assert [each.name.rsplit(" ", 1)[0] for each in limits[1:]] == ["FP32", "FP64", "tensor cores"]
    for series, name in ((now, "a column of a tile, mended"), (old, "a column of a tile")):
        profile = counters.profile(name)
        assert series.marks[0].y == pytest.approx(2 * 32 * COLUMN.large / profile.seconds / 1e12)
    assert (old.name, old.style) == ("gram (pinned)", "pinned")
    slope, bandwidth = limits[0].marks, counters.collected("copy 26").ceilings.copy
    assert [mark.y / mark.x for mark in slope] == pytest.approx([bandwidth / 1e12] * 2)
    assert shown.rivals[0].facts[0].change.startswith("was ")
    rows = list(csv.DictReader(io.StringIO(recorded.act("save_profile")["text"])))
    assert sum(int(row["samples"]) for row in rows) > 10_000


def test_kernels_with_no_flops_stand_under_the_slope_by_their_share_of_a_copy():
    rivals = {name: counters.profile(name) for name in kernels.TRANSPOSES}
    figure = roofline.figure(rivals, {})
    for series, profile in zip(figure.series, rivals.values(), strict=False):
        (mark,) = series.marks
        assert (mark.x, "none") == (figure.x.ticks[0], figure.x.labels[0])
        assert mark.y / (mark.x * profile.roofline.bandwidth / 1e12) == pytest.approx(profile.metrics["dram_use"])
        assert figure.y.low < mark.y < figure.y.high


def test_a_profile_that_ends_a_cell_has_its_findings_and_roofline():
    profile = counters.profile("no tiles")
    payload = records.payload(profile)
    assert payload.profiles.rivals[0].findings[0].title == "Data read again"
    assert list(profile.figures()) == ["Roofline"]


def test_a_kernel_that_failed_has_no_profile_and_a_wrong_one_has():
    panel = wb.panel(wb.compile(MIXED, knobs={"MODE": [1, 2]}), mixed_case)
    panel.set("measure:profile", True)
    assert len(panel.wait().profiles.rivals) == 1
    panel.set("knob:MODE", 2)
    shown = panel.wait().profiles
    assert (shown.rivals, shown.results.notes) == ((), ("There is no profile, since no kernel ran.",))
    assert "save_profile" not in panel.payload.actions


def test_the_last_profile_stays_dimmed_and_cancel_stops_the_next(monkeypatch):
    panel, began, real = gram_panel(), threading.Event(), profiling.profile_rival
    panel.set("measure:profile", True)
    panel.wait()

    def endless(*_):
        began.set()
        while True:
            worker.check_cancelled()
            threading.Event().wait(0.01)

    monkeypatch.setattr(profiling, "profile_rival", endless)
    panel.set("knob:MENDED", True)
    assert began.wait(60)
    assert (panel.payload.status.activity, panel.payload.profiles.stale) == ("Profiling", True)
    assert panel.payload.profiles.rivals[0].findings
    panel.act("cancel")
    stopped = panel.wait()
    assert (stopped.status.activity, stopped.profiles.rivals) == ("", ())
    assert stopped.profiles.results.problems == ("Stopped before the profile was finished.",)
    monkeypatch.setattr(profiling, "profile_rival", real)
    panel.act("rerun")
    assert panel.wait().profiles.rivals[0].findings == ()


def test_a_rivals_name_stays_text():
    case = wb.Case((np.ones(256, "f4"), np.ones(256, "f4")), run={MARKUP: wb.Launch("copy", 1, 256)})
    panel = wb.panel(kernels.module()["copy"], case)
    panel.set("measure:profile", True)
    page = static.html(panel.wait())
    assert "Profile of &lt;/script" in page
    assert "<img src=x" not in page


def test_a_panel_with_no_case_has_no_tick_box():
    panel = wb.panel(kernels.module()["copy"])
    panel.set("measure:profile", True)
    assert "no widget" in panel.wait().status.error
