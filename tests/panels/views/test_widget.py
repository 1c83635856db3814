import copy
import subprocess
import sys

import ipywidgets
import pytest

import workbench as wb
from tests.support.panels import EXP, EXP_CASE, defined


@pytest.fixture
def panel():
    module = wb.compile(EXP, knobs={"BLOCK": [32, 64, 128], "SPARE": [1, 2]}, build_ahead=False)
    made = wb.panel(module, defined(EXP_CASE, "exp_case"), sizes=[256])
    yield made
    made.widget.close()
    made.wait()


def test_assigning_some_knobs_moves_those_and_the_trait_stays_whole(panel):
    panel.widget.knobs = {"BLOCK": 64}
    assert panel.widget.knobs == {"BLOCK": 64, "SPARE": 1}
    assert [point.block for point in panel.bench.points] == [64]
    assert panel.module.knobs == panel.widget.knobs


def test_an_observer_hears_each_move_once_and_may_wait_for_its_numbers(panel):
    heard = []
    panel.widget.observe(lambda change: heard.append((change.old["BLOCK"], panel.bench.points[0].block)), "knobs")
    panel.set("knob:BLOCK", "128")
    panel.widget.knobs = {"BLOCK": 64}
    panel.act("reset")
    assert heard == [(32, 128), (128, 64), (64, 32)]


def test_a_slider_can_drive_a_knob(panel):
    slider = ipywidgets.SelectionSlider(options=[32, 64, 128])
    ipywidgets.dlink((slider, "value"), (panel.widget, "knobs"), lambda value: {"BLOCK": value})
    slider.value = 128
    assert panel.bench.points[0].block == 128


def test_linked_options_follow_each_other_with_what_they_imply(panel):
    other = wb.panel(panel.module)
    ipywidgets.link((panel.widget, "options"), (other.widget, "options"))
    for on in (True, False):
        panel.set("option:fast_math", on)
        other.wait()
        assert (other.module.options.fast_math, other.widget.options["ftz"]) == (on, on)
    assert "reset" not in other.payload.actions
    other.widget.close()


@pytest.mark.parametrize(
    ("trait", "value", "message"),
    [
        ("knobs", {"BLOCK": 64, "BLOK": 1}, "no knob 'BLOK'. It has BLOCK, SPARE"),
        ("knobs", {"SPARE": 2, "BLOCK": 33}, "Give one of 32, 64, 128"),
        ("options", {"fastmath": True}, "Did you mean fast_math"),
        ("options", {"fast_math": True, "gpu_max_reg": 2}, "gpu_max_reg cannot be 2"),
    ],
)
def test_a_bad_entry_is_refused_and_nothing_moves(panel, trait, value, message):
    before = panel.widget.knobs, panel.widget.options
    with pytest.raises(wb.OptionError, match=message):
        setattr(panel.widget, trait, value)
    assert (panel.widget.knobs, panel.widget.options) == panel.settings() == before


def test_a_change_in_place_is_refused_and_a_copy_is_a_plain_dict(panel):
    with pytest.raises(wb.OptionError, match="Assign one"):
        panel.widget.knobs["BLOCK"] = 64
    with pytest.raises(wb.OptionError, match="Assign one"):
        panel.widget.options.update(fast_math=True)
    copy.deepcopy(panel.widget.knobs)["BLOCK"] = 64
    assert panel.widget.knobs["BLOCK"] == 32
    panel.widget.knobs |= {"BLOCK": 128}
    assert panel.bench.points[0].block == 128


def test_none_unsets_an_option(panel):
    for value, shown in ((40, 40), (None, 0)):
        panel.widget.options = {"gpu_max_reg": value}
        assert (panel.widget.options["gpu_max_reg"], panel.wait().status.error) == (shown, "")


def test_a_script_may_end_while_its_widget_is_at_work():
    script = """
import atexit, threading, workbench as wb
exiting = threading.Event()
def case(B):
    exiting.wait()
    raise ValueError
panel = wb.panel(wb.compile("__global__ void k() {}", knobs={"B": [1]}), case)
print(panel.widget)
atexit.register(lambda: (exiting.set(), print(panel.wait().results.problems[0][:10])))
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120, check=True)
    assert (ended.stderr, ended.stdout.split()[-1]) == ("", "ValueError")
    assert ended.stdout.startswith("<Widget of the panel k: it needs its kernel.")
