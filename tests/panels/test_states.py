"""However a panel's work ends, it comes to rest, and shows why."""

import contextlib
import dataclasses
import os
import random
import signal
import sys
import threading
import time

import numpy as np
import pytest

import workbench as wb
from tests.support.panels import EXP, EXP_CASE, SPIN, SPIN_CASE, defined
from workbench import compiler, panels
from workbench.panels import activity, inspection
from workbench.panels.code import listings

PATIENCE = 120

exp_case = defined(EXP_CASE, "exp_case")


def when(panel, condition):
    """An event that is set once a payload meets the condition."""
    met = threading.Event()
    panel.subscribe(lambda payload: condition(payload) and met.set())
    return met


@pytest.fixture(autouse=True)
def nothing_ahead():
    wb.init(build_ahead=False)


@pytest.mark.parametrize(("tile", "reason"), [(64, "4096 threads"), (2048, "block.x is 2048"), (0, "block.x is 0")])
def test_a_block_that_cannot_launch_is_an_error_in_place(device, tile, reason):
    module = wb.compile("__global__ void k(int* y) { *y = 1; }", knobs={"TILE": [4, tile]})
    panel = wb.panel(
        module, lambda n, TILE: wb.Case((wb.out(1, np.int32),), grid=n, block=(TILE, TILE)), sizes=[1, 2, 3]
    )
    panel.wait()
    panel.set("knob:TILE", tile)
    payload = panel.wait()
    (problem,) = payload.results.problems
    assert reason in problem.replace(",", "")
    assert (payload.status.activity, payload.status.stale) == ("", "")
    panel.set("knob:TILE", 4)
    assert panel.wait().results.problems == ()


@pytest.mark.parametrize("broken", ["disassemble", "view"])
def test_an_error_that_nothing_expected_is_shown_and_the_panel_recovers(monkeypatch, broken):
    panel = wb.panel(wb.compile(EXP, knobs={"BLOCK": [32, 64]}))
    panel.wait()
    with monkeypatch.context() as patch:
        patch.setattr(inspection.Inspection, broken, lambda *_: [][0])
        panel.set("knob:BLOCK", 64)
        status = panel.wait().status
        assert (status.activity, status.error.partition(":")[0]) == ("", "IndexError")
    panel.act("rerun")
    assert (panel.wait().status.error, panel.module.knobs) == ("", {"BLOCK": 64})
    assert panel.payload.kernels[0].panes[-1].rows


def test_a_case_function_that_exits_or_never_returns_costs_only_its_own_run():
    entered = threading.Event()

    def case(n, BLOCK):
        if BLOCK == 64:
            sys.exit("no more")
        while BLOCK == 128:
            entered.set()
        return exp_case(n, BLOCK)

    panel = wb.panel(wb.compile(EXP, knobs={"BLOCK": [32, 64, 128, 256]}), case, sizes=[256])
    panel.wait()
    panel.set("knob:BLOCK", 64)
    assert panel.wait().results.problems[0].startswith("SystemExit: no more")
    panel.set("knob:BLOCK", 128)
    assert entered.wait(PATIENCE)
    panel.act("cancel")
    assert panel.wait().results.problems == ("Stopped before every size had run.",)
    panel.set("knob:BLOCK", 256)
    assert panel.bench.ok


def test_moving_away_from_an_endless_loop_ends_it_and_so_does_an_interrupt_of_wait():
    panel = wb.panel(wb.compile(SPIN, knobs={"UNTIL": [0, 1]}), defined(SPIN_CASE, "spin_case"))
    panel.wait()
    spinning = when(panel, lambda payload: "line 2" in payload.status.activity)
    panel.set("knob:UNTIL", 1)
    assert spinning.wait(PATIENCE)
    panel.set("knob:UNTIL", 0)
    assert panel.wait().results.problems == ()

    spinning.clear()
    panel.set("knob:UNTIL", 1)
    assert spinning.wait(PATIENCE)
    threading.Timer(0.2, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        panel.wait()
    payload = panel.wait()
    assert payload.results.problems[0].startswith("Stopped before every size had run: spin was at line 2.")
    assert payload.status.error_line == 2


def test_cancel_names_the_line_however_soon_the_job_ends(monkeypatch):
    panel = wb.panel(wb.compile(SPIN, knobs={"UNTIL": [0, 1]}), defined(SPIN_CASE, "spin_case"))
    panel.wait()
    spinning = when(panel, lambda payload: "line 2" in payload.status.activity)
    panel.set("knob:UNTIL", 1)
    assert spinning.wait(PATIENCE)
    queue, drop = panel._measuring, panel._measuring.drop

    def drop_and_let_it_end(*, at_once=False):
        drop(at_once=at_once)
        if at_once:
            time.sleep(1)  # The panel's lock is held, so there is no later payload to wait for.

    monkeypatch.setattr(queue, "drop", drop_and_let_it_end)
    panel.act("cancel")
    assert panel.wait().results.problems[0].startswith("Stopped before every size had run: spin was at line 2.")


def test_a_build_can_be_cancelled_and_tried_again(monkeypatch):
    panel, entered, release = wb.panel(wb.compile(EXP, knobs={"BLOCK": [32, 96]})), threading.Event(), threading.Event()
    build = compiler.build
    monkeypatch.setattr(compiler, "build", lambda request: (entered.set(), release.wait(PATIENCE), build(request))[2])
    panel.set("knob:BLOCK", 96)
    assert entered.wait(PATIENCE)
    panel.act("cancel")
    assert dataclasses.astuple(panel.payload.status)[:4] == ("", None, "all", "The build was stopped.")
    release.set()
    panel.wait()
    if panel.payload.status.error:  # Unless the build had been cached, and came all the same.
        panel.act("rerun")
    assert (panel.wait().status.error, panel.module.knobs) == ("", {"BLOCK": 96})


def test_an_interrupt_passes_over_a_panel_that_could_not_be_made():
    module = wb.compile("template <class T> __global__ void k(T* y) {}")
    with pytest.raises(ZeroDivisionError) as kept:  # As a notebook keeps its last traceback, and the panel in it.
        wb.panel(module, lambda: 1 / 0)
    activity.stop_all()
    assert any(isinstance(entry.locals.get("self"), panels.KernelPanel) for entry in kept.traceback)


def test_a_build_that_fails_has_no_bench():
    panel = wb.panel(wb.compile(WALKED, knobs=KNOBS), exp_case, SIZES)
    assert panel.bench.ok
    panel.set("knob:MODE", 3)
    assert panel.bench is None


def test_a_fault_is_told_once_and_marked_at_its_line():
    module = wb.compile(EXP.replace("if (i < n) ", ""), knobs={"BLOCK": 64})
    panel = wb.panel(module, exp_case, sizes=[64, 100, 200, 300])
    payload = panel.wait()
    (problem,) = payload.results.problems
    assert problem.startswith("exp_map at 100 and 2 more sizes: fault. exp_map, line 3")
    assert payload.status.error_line == 3


def test_kernels_from_another_source_mark_and_count_none_of_these_lines():
    other = wb.compile("\n__global__ void far(float* y) {\n  y[32 * threadIdx.x] = 1;\n}")["far"]
    own = wb.compile("__global__ void near(float* y) {\n  y[threadIdx.x] = 1;\n  \n}")
    theirs, ours, beyond = wb.Launch(other, 1, 32), wb.Launch("near", 1, 32), wb.Launch(other, 1, 64)
    rivals = {"theirs": theirs, "ours": ours, "both": [theirs, ours], "faulty": beyond}
    payload = wb.panel(own, wb.Case((np.zeros(1024, np.float32),), run=rivals)).wait()
    counted = {(count.rival, count.line, count.text) for count in payload.results.counts if count.text}
    assert counted == {("ours", 2, "4 sect/req"), ("both", 2, "4 sect/req")}
    assert (len(payload.results.problems), payload.status.error_line) == (1, None)
    bars = {series.name: [mark.y for mark in series.marks] for series in payload.results.figures[0].series}
    assert bars == {"theirs": [32 / 4], "ours": [4 / 4], "both": [(32 + 4) / 8]}


def test_each_size_is_drawn_as_it_comes_on_axes_that_stay():
    panel = wb.panel(wb.compile(EXP, knobs={"BLOCK": [32, 64]}), exp_case, sizes=[64, 128, 256])
    panel.wait()
    drawn = []
    panel.subscribe(lambda payload: payload.status.stale or drawn.append(payload.results.figures[-1]))
    panel.set("knob:BLOCK", 64)
    panel.wait()
    assert list(dict.fromkeys(len(figure.series[0].marks) for figure in drawn)) == [1, 2, 3]
    assert len({figure.x for figure in drawn}) == 1


def test_a_template_with_no_instantiation_beside_others_has_a_note():
    source = "template <int A> __global__ void a(int* y) { *y = A; }\ntemplate <int B> __global__ void b(int* y) {}"
    notes = wb.panel(wb.compile(source, instantiate=["a<1>"])).payload.notes
    assert [note.partition(".")[0] for note in notes] == ["b is a template with no instantiation"]


# A seeded walk

WALKED = """\
__global__ void scaled(const float* x, float* y, int n) {
    int i = blockIdx.x * BLOCK + threadIdx.x;
    if (i < n || MODE == 2) y[i] = expf(x[i]) * (MODE == 1 ? 2 : 1);
}
static_assert(MODE != 3, "no such mode");
"""
KNOBS = {"BLOCK": [32, 64, 2048], "MODE": [0, 1, 2, 3]}  # Right, wrong, out of bounds and not C++.
OPTIONS = {"fast_math": ["on", "off"], "ftz": ["on", "off"], "gpu_max_reg": ["24", "auto", "7"]}
SIZES = [100, 300]


def step(panel, draw):
    kind = draw.choice(["knob", "knob", "knob", "option", "button", "button", "cancel", "interrupt"])
    if kind in ("knob", "option"):
        name, values = draw.choice(list({"knob": KNOBS, "option": OPTIONS}[kind].items()))
        panel.set(f"{kind}:{name}", draw.choice(values))
    elif kind == "interrupt":
        activity.stop_all()
    else:
        action = "cancel" if kind == "cancel" else draw.choice(["pin", "unpin", "tune", "load", "reset"])
        keys = [key for table in panel.payload.sweep.tables for key in table.keys]
        with contextlib.suppress(wb.OptionError):  # It is not on offer just now.
            panel.act(action, keys[draw.randrange(99) % len(keys)] if keys and action == "load" else "")


def on_show(payload):
    """Without what a pin adds."""
    (kernel,) = payload.kernels
    rows = [
        [row._replace(change=" ") for row in listings.decode(pane.rows) if row.change != "-"] for pane in kernel.panes
    ]
    facts = [(fact.label, fact.value) for fact in kernel.facts if fact.label != "compile"]
    table = [row for table in payload.results.tables for row in table.rows if "pinned" not in row[0]]
    return (
        rows,
        facts,
        [[cell for cell in row if cell != "–"] for row in table],
        payload.results.counts,
        payload.results.problems,
        payload.status.error_line,
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("PANEL_WALKS", 2))))
def test_after_each_step_of_a_random_walk_it_rests_and_shows_what_a_fresh_compile_gives(seed):
    draw, fresh = random.Random(seed), {}
    panel = panels.KernelPanel(wb.compile(WALKED, knobs=KNOBS), exp_case, SIZES, where="BLOCK < 99")
    panel.wait()
    for _ in range(20):
        for _ in range(draw.choice([1, 1, 2, 4])):  # The later ones fall on a panel that is at work.
            step(panel, draw)
            time.sleep(draw.choice([0, 0.02, 0.1]))
        payload = panel.wait()
        assert (payload.status.activity, "cancel" in payload.actions, panel.working) == ("", False, False)
        if "stopped" in " ".join([payload.status.error, *payload.results.problems]).lower():
            panel.act("rerun")
            payload = panel.wait()

        shown = {control.label: control.value for control in payload.controls}
        knobs, options = {name: int(shown[name]) for name in KNOBS}, {name: shown[name] for name in OPTIONS}
        if knobs["MODE"] == 3:
            assert (payload.status.stale, payload.status.error_line) == ("all", 5)
            continue
        if (key := repr((knobs, options))) not in fresh:
            other = wb.panel(wb.compile(WALKED, knobs=knobs, **options), exp_case, SIZES)
            with contextlib.suppress(wb.WorkbenchError):
                other.start()
            fresh[key] = on_show(other.wait())
        assert payload.status.stale == ""
        assert on_show(payload) == fresh[key]
