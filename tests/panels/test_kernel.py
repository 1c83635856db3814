import runpy
import threading

import numpy as np
import pytest

import workbench as wb
from tests.support.panels import CUPY, EXP, EXP_CASE, HUNGRY, defined
from workbench import compiler, panels
from workbench.options import OPTIONS
from workbench.panels import inspection
from workbench.panels.code import listings

exp_case = defined(EXP_CASE, "exp_case")


@pytest.fixture
def module():
    return wb.compile(EXP + 'static_assert(BLOCK != 64, "too narrow");', knobs={"BLOCK": [256, 64, 128, 512]})


def widgets(payload):
    return {control.label: control for control in payload.controls}


def facts(payload):
    return {fact.label: fact for fact in payload.kernels[0].facts}


def listing(payload, title):
    return next(pane.rows for pane in payload.kernels[0].panes if pane.title == title)


def test_registers_and_ptx_come_first_and_sass_follows(module):
    panel = wb.panel(module)
    assert facts(panel.payload)["registers"].value == str(module["exp_map"].resources.registers)
    assert "ex2.approx" in listing(panel.payload, "PTX")
    assert listing(panel.payload, "SASS") is None
    whole = panel.wait()
    (load,) = (row for row in listings.decode(listing(whole, "SASS")) if row.text.startswith("LDG"))
    assert load.line == 3
    assert load.live > 0
    assert (whole.status.activity, facts(whole)["load"].value) == ("", "–")


def test_large_code_is_shown_before_its_live_registers_are_known(module, monkeypatch):
    monkeypatch.setattr(inspection, "_SMALL_CUBIN", 0)
    panel, seen = wb.panel(module), []
    panel.subscribe(lambda payload: seen.append(listing(payload, "SASS")))
    panel.wait()
    assert [listings.decode(rows)[0].live is None for rows in dict.fromkeys(filter(None, seen))] == [True, False]


def test_widgets_suit_their_values_and_cover_the_option_table():
    knobs = {"N": [4, 1, 2], "T": ["float", "double"], "ON": [True, False]}
    made = widgets(wb.panel(wb.compile("__global__ void k(T* x) { *x = ON ? N : 0; }", knobs=knobs)).payload)
    assert made.keys() == {*knobs, *OPTIONS}
    kinds = {"N": "slider", "T": "select", "ON": "switch", "fast_math": "switch", "arch": "select"}
    assert {name: made[name].kind for name in kinds} == kinds
    assert (made["N"].choices, made["N"].value, made["gpu_max_reg"].value) == (("1", "2", "4"), "4", "auto")


def test_a_move_is_a_preview_and_shows_what_it_implies(module):
    panel = wb.panel(module)
    before = listing(panel.wait(), "SASS")
    panel.set("option:fast_math", "on")
    assert panel.payload.status.stale == "all"
    after = panel.wait()
    assert listing(after, "SASS") != before
    assert (widgets(after)["ftz"].value, after.status.stale) == ("on", "")
    assert not module.options.fast_math
    panel.set("option:ftz", "off")
    panel.wait()
    assert (panel.module.options.fast_math, panel.module.options.ftz) == (True, False)


def test_the_latest_move_wins_and_a_value_seen_before_is_not_built_again(module, monkeypatch):
    panel, built, entered, release = wb.panel(module), [], threading.Event(), threading.Event()
    build = compiler.build

    def held(request):
        built.append(request.knobs["BLOCK"])
        entered.set()
        release.wait(30)
        return build(request)

    monkeypatch.setattr(compiler, "build", held)
    panel.set("knob:BLOCK", "128")
    entered.wait(30)
    panel.set("knob:BLOCK", "64")
    panel.set("knob:BLOCK", "512")
    release.set()
    assert panel.wait().status.error == ""
    assert (built, panel.module.knobs) == ([128, 512], {"BLOCK": 512})
    panel.set("knob:BLOCK", "256")
    assert panel.module is module
    assert built == [128, 512]


def test_a_failed_build_keeps_the_last_good_one_in_sight(module):
    panel = wb.panel(module)
    panel.set("knob:BLOCK", 64)
    failed = panel.wait()
    assert "too narrow" in failed.status.error
    assert (failed.status.error_line, failed.status.stale, widgets(failed)["BLOCK"].value) == (5, "all", "64")
    assert panel.module is module
    panel.act("reset")
    assert panel.wait().status.error == ""


@pytest.mark.parametrize(
    ("control", "value", "message"),
    [
        ("option:gpu_max_reg", "9999", "gpu_max_reg cannot be '9999'"),
        ("option:nope", "1", "no option 'nope'"),
        ("knob:BLOCK", "3", "Give one of 256, 64, 128, 512"),
        ("knob:NOPE", "3", "no widget"),
    ],
)
def test_a_bad_value_is_refused_in_place(module, control, value, message):
    panel = wb.panel(module)
    panel.set(control, value)
    assert message in panel.payload.status.error
    assert panel.payload.status.stale == ""


def test_a_pin_shows_the_change_in_resources():
    module = wb.compile(HUNGRY, knobs={"N": 48})
    panel = wb.panel(module)
    panel.act("pin")
    panel.set("option:gpu_max_reg", "32")
    payload = panel.wait()
    assert payload.pinned == "gpu_max_reg=auto"
    assert facts(payload)["registers"].change == f"−{module['hungry'].resources.registers - 32}"
    assert facts(payload)["spills"].warn
    assert any(row.change == "+" and row.kind == listings.SPILL for row in listings.decode(listing(payload, "SASS")))


def test_keep_rebinds_only_a_build_that_matches_the_widgets(module):
    bound = []
    link = panels.CellLink("old", lambda knobs, options: f"{knobs['BLOCK'].current} {options}", bound.append)
    panel = panels.KernelPanel(module, cell=link)
    panel.set("knob:BLOCK", "64")
    assert "keep" not in panel.wait().actions
    with pytest.raises(wb.OptionError, match="no action 'keep'"):
        panel.act("keep")
    panel.set("knob:BLOCK", "128")
    panel.set("option:lto", "on")
    panel.set("option:lto", "off")
    panel.set("option:fmad", "off")
    panel.wait()
    assert panel.act("keep") == {"old": "old", "line": "128 {'fmad': False}"}
    assert [each.knobs for each in bound] == [{"BLOCK": 128}]
    assert not any(control.changed for control in panel.payload.controls)


def test_a_case_is_run_again_at_each_move_and_for_the_pin(device, module):
    panel = wb.panel(module, exp_case, sizes=[1024, 4096])
    panel.act("pin")
    panel.set("knob:BLOCK", "128")
    panel.set("option:fast_math", "on")
    payload = panel.wait()
    first, error = payload.results.figures
    assert first.title.startswith("Speed") == (device == "gpu")
    assert (facts(payload)["load"].value != "–") == (device == "gpu")
    assert facts(payload)["occupancy"].detail.startswith("block 128")
    fast, exact = error.series
    assert (fast.name, exact.name) == ("exp_map", "exp_map (pinned)")
    assert fast.marks[-1].y > 2 * exact.marks[-1].y


def test_a_slip_in_the_case_is_raised_in_its_cell_and_shown_afterwards(module):
    def case(n, BLOCK):
        return exp_case(n // (BLOCK - 256) and n, BLOCK)

    panel = wb.panel(module, case, sizes=[512])
    with pytest.raises(ZeroDivisionError):
        panel.start()
    (problem,) = panel.wait().results.problems
    assert problem.startswith("ZeroDivisionError")
    assert "in case, line" in problem


def test_tune_tries_knobs_and_options_and_loads_a_trial(device, module):
    panel = panels.KernelPanel(module, case=exp_case, sizes=[1024], where="BLOCK < 256")
    panel.set("tune:options", "fast_math=off,on")
    panel.act("tune")
    sweep = panel.wait().sweep
    assert sweep.headline.startswith("Tried 4 of 4 points; 2 trials failed.")
    assert ("Fastest on" in sweep.headline) == (device == "gpu")
    (table,) = sweep.tables
    panel.act("load", table.keys[[row[:2] for row in table.rows].index(("128", "true"))])
    panel.wait()
    assert (panel.module.knobs, panel.module.options.fast_math) == ({"BLOCK": 128}, True)
    assert panel.act("save_csv")["text"].count("compile_error") == 2


def test_a_cancelled_sweep_goes_on_where_it_stopped(module):
    panel = panels.KernelPanel(module, case=exp_case, sizes=[512], where="BLOCK > 64")
    panel.wait()

    def cancel_once(payload):
        if payload.status.progress and "cancel" in payload.actions and not stopped:
            stopped.append(payload.status.progress)
            threading.Thread(target=panel.act, args=["cancel"]).start()

    stopped = []
    panel.subscribe(cancel_once)
    panel.act("tune")
    assert panel.wait().sweep.notes == ("Stopped. Tune goes on from here.",)
    panel.act("tune")
    sweep = panel.wait().sweep
    assert sweep.headline.startswith("Tried 3 of 3")
    assert sweep.notes[0].startswith("Resumed")


def test_one_kernel_of_a_module_and_a_module_with_none():
    module = wb.compile("__global__ void a() {}\n__global__ void b() {}")
    assert [kernel.name for kernel in wb.panel(module["b"]).wait().kernels] == ["b"]
    assert "No kernels" in str(wb.panel(wb.compile("__device__ int count;")))


def test_what_is_not_a_module_is_refused(module):
    with pytest.raises(wb.OptionError, match="shows a module from"):
        wb.panel(EXP)
    with pytest.raises(wb.OptionError, match="no case"):
        wb.panel(module, sizes=[1])


@pytest.mark.filterwarnings("ignore:cupyx.jit.rawkernel is experimental")
def test_a_python_kernel_waits_for_its_types_then_links_python_to_cpp_ptx_and_sass(tmp_path):
    (file := tmp_path / "scale.py").write_text(CUPY)
    module = wb.compile(runpy.run_path(file)["scale"], knobs={"SCALE": [2, 3]})
    panel = wb.panel(module)
    panel.set("knob:SCALE", "3")
    assert "waiting for its types" in panel.wait().kernels[0].panes[0].note
    module["scale"][1, 32](np.ones(32, np.float32), np.int32(32))
    payload = panel.wait()
    assert payload.sources[0].language == "python"
    assert [pane.title for pane in payload.kernels[0].panes] == ["C++", "PTX", "SASS"]
    for title, text in (("C++", "3"), ("PTX", "0f40400000"), ("SASS", "FMUL")):
        assert any(row.line == 7 and text in row.text for row in listings.decode(listing(payload, title))), title
