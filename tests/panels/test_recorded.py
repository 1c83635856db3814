"""A recorded notebook, read with a kernel and no GPU."""

import json
import re

import nbformat
import pytest

import workbench as wb
from tests.support.examples import ipython
from tests.support.recorded_notebook import AMPLIFY, CARD, CASES, EXP_MAP, HEADER, RIVALS, figure, sample, saved_panel
from workbench.panels.payload import to_json
from workbench.panels.views import display

SPEED = "Speed (recorded)"
NAMES = {EXP_MAP: "first", AMPLIFY: "second", RIVALS: "third"}


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Runs the sample up to a cell, with edits of (cell, old, new), and gives that cell's panel."""
    monkeypatch.setenv("WB_DEVICE", "sim")
    monkeypatch.setattr("workbench.measure.runs.SIMULATOR_BUDGET_SECONDS", 0)
    request = {"content": {"allow_stdin": False}}
    monkeypatch.setattr(display, "_execute_request", lambda: request)
    with ipython(tmp_path, monkeypatch) as shell:

        def run(last, *edits, notebook=None, send_metadata=True):
            cells = (notebook or sample()).cells
            for index, old, new in edits:
                assert old in cells[index].source
                cells[index].source = cells[index].source.replace(old, new)
            for index in dict.fromkeys([CASES, HEADER, *[EXP_MAP] * (last == RIVALS), last]):
                request["metadata"] = {**cells[index].metadata, "cellId": cells[index].id} if send_metadata else {}
                shell.run_cell(cells[index].source).raise_error()
            return shell.user_ns[NAMES[last]]

        run.shell = shell
        yield run


def speed(panel):
    return figure(to_json(panel.wait()), SPEED)


def first_note(panel):
    return panel.wait().results.notes[0]


@pytest.mark.parametrize("cell", NAMES)
def test_the_cards_speeds_outlast_running_the_cell(read, cell):
    panel, saved = read(cell), saved_panel(sample().cells[cell])
    assert speed(panel) == figure(saved, SPEED)
    assert CARD in speed(panel)["origin"]
    assert panel.payload.recording == saved["recording"]
    assert panel.payload.results.counts
    (load,) = (fact for fact in panel.payload.kernels[0].facts if fact.label == "load")
    assert load.detail == f"recorded on {CARD}"
    assert (panel.bench.origin.card, panel.bench.origin.recorded) == (CARD, "2027-01-02")


def test_a_knob_and_an_option_move_through_the_recording_beside_the_pin(read):
    panel = read(EXP_MAP)
    (before,) = (each.timing.median for each in panel.bench.points if each.size == 2**22)
    error = panel.bench.points[-1].check.rel_l2
    panel.act("pin")
    panel.set_all({"knob:BLOCK": 64, "option:fast_math": True})
    assert panel.bench.points[-1].timing.median > 1.5 * before  # The card cannot start such small blocks so fast.
    assert panel.bench.points[-1].check.rel_l2 > 2 * error
    assert [each["name"] for each in speed(panel)["series"]][:2] == ["exp_map", "exp_map (pinned)"]


def test_the_profile_is_the_cards(read):
    panel = read(EXP_MAP)
    panel.set("measure:profile", True)
    assert (panel.profile.origin.card, panel.profile.origin.recorded) == (CARD, "2027-01-02")
    assert panel.profile.metrics["dram_bytes_read"] == pytest.approx(4 * 2**22, rel=0.05)
    assert "recorded 2027-01-02" in panel.payload.profiles.rivals[0].origin


@pytest.mark.parametrize(
    ("moves", "cause"),
    [
        ({"option:gpu_max_reg": 32}, "gpu_max_reg=32"),
        ({"option:debug": True}, "debug=on"),  # And not the bounds check that it implies.
        ({"option:arch": "sm_80"}, "arch=sm_80"),
        ({"option:check_out_of_bound": True}, "check_out_of_bound=on"),
        ({"knob:BLOCK": 128, "knob:EACH": 4}, "(BLOCK=128|EACH=4)"),  # --where leaves it out.
    ],
)
def test_a_setting_that_was_not_recorded_has_no_speed_and_reset_brings_it_back(read, moves, cause):
    panel = read(EXP_MAP)
    panel.set_all(moves)
    assert speed(panel) is None
    assert re.fullmatch(
        f"The speeds recorded on {CARD} are not shown: nothing was recorded with {cause}.", first_note(panel)
    )
    assert panel.payload.recording == ""
    assert panel.bench.origin.simulated
    panel.act("reset")
    assert speed(panel)


@pytest.mark.parametrize(
    ("cell", "edit", "cause"),
    [
        (EXP_MAP, (EXP_MAP, "expf(", "__expf("), "the source has been edited"),
        (EXP_MAP, (HEADER, "+ threadIdx.x", "+ (threadIdx.x ^ 1)"), "a header or linked file has changed"),
        (EXP_MAP, (EXP_MAP, "--panel", "-D SPARE=1 --panel"), "the macros or template arguments have changed"),
        (EXP_MAP, (EXP_MAP, "2**22", "2**21"), "the sizes have changed"),
        (EXP_MAP, (CASES, "block=BLOCK,", "block=BLOCK, bytes=n,"), "the case, or something that it reads"),
        (EXP_MAP, (CASES, "LOW, GAIN = -20", "LOW, GAIN = -10"), "the case, or something that it reads"),
        (EXP_MAP, (CASES, "default_rng(0)", "default_rng(1)"), "the case, or something that it reads"),
        (AMPLIFY, (CASES, "-20, 3.0", "-20, 4.0"), "a variable or function that the kernel reads has changed"),
        (AMPLIFY, (CASES, "linspace(0, 1,", "linspace(1, 0,"), "the data has changed"),
        (AMPLIFY, (CASES, "grid=2, block=128", "grid=1, block=256"), "the case, or something that it reads"),
        (RIVALS, (EXP_MAP, "expf(", "__expf("), "the case, or something that it reads"),
        (RIVALS, (EXP_MAP, "--panel", "--fast-math --panel"), "the case, or something that it reads"),
    ],
)
def test_an_edit_drops_the_speeds_and_says_why(read, cell, edit, cause):
    panel = read(cell, edit)
    assert speed(panel) is None
    assert first_note(panel).startswith(f"The speeds recorded on {CARD} are not shown: {cause}")
    assert panel.payload.recording == ""


@pytest.mark.parametrize(
    ("cell", "edit"),
    [
        (EXP_MAP, (EXP_MAP, "{\n", "{  \r\n")),
        (EXP_MAP, (EXP_MAP, "\n}", "\n}\n\n")),
        (EXP_MAP, (HEADER, "\n", "\r\n")),
        (EXP_MAP, (EXP_MAP, "64,128,[256]", "[64],128,256")),
        (EXP_MAP, (EXP_MAP, "--panel", "--arch sm_90 --launch-timeout 30 --panel")),
        (EXP_MAP, (CASES, '"""The exponential of n floats."""', "# No docstring now.\n")),
        (AMPLIFY, (AMPLIFY, "\n", "\r\n")),
        (AMPLIFY, (CASES, "dtype=np.float32))", "dtype=np.float32)) * np.float32(1 + 2**-23)")),
    ],
)
def test_what_cannot_change_a_speed_keeps_it(read, cell, edit):
    assert speed(read(cell, edit))


def test_a_later_cell_that_changes_the_case_drops_the_speeds_of_the_next_run(read):
    panel = read(EXP_MAP)
    read.shell.run_cell("LOW = 0; data.cache_clear()")
    panel.set("knob:BLOCK", 64)
    assert "the case, or something that it reads" in first_note(panel)


def test_a_client_that_sends_no_metadata_finds_the_notebook_beside_it(read, tmp_path):
    assert speed(read(EXP_MAP, send_metadata=False)) is None
    nbformat.write(sample(), tmp_path / "lesson.ipynb")
    (tmp_path / "broken.ipynb").write_text('{"cells": [{"recordings": ')
    assert speed(read(EXP_MAP, send_metadata=False))
    edited = read(EXP_MAP, (EXP_MAP, "expf(", "__expf("), send_metadata=False)
    assert speed(edited) is None
    assert not any("recorded" in note for note in edited.payload.results.notes)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda stored: stored.update(schema=2), "schema 2, and this version reads schema 1"),
        (lambda stored: stored.pop("identity"), "Recording is incomplete"),
        (lambda stored: [point.update(data="AAAA") for point in stored.points], "Error -3"),
        (lambda stored: stored.identity.update(moments=[[]]), None),
    ],
)
def test_a_damaged_recording_costs_only_its_speeds(read, damage, cause):
    notebook = sample()
    damage(notebook.cells[AMPLIFY].metadata.workbench.recordings[0])
    panel = read(AMPLIFY, notebook=notebook)
    assert speed(panel) is None
    assert panel.bench.ok
    assert (cause or "the data has changed") in first_note(panel)


def test_an_exported_panel_takes_its_recorded_views_along(read, tmp_path):
    (stored,) = sample().cells[EXP_MAP].metadata.workbench.recordings
    assert json.dumps(stored.views)[1:-1] in read(EXP_MAP).export(tmp_path / "panel.html").read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("BLOK=64", "BLOK is no knob or init option. Did you mean BLOCK?"),
        ("BLOCK=96", "BLOCK cannot be '96'. Give one of 64, 128, 256."),
        ("fast_math=maybe", "fast_math cannot be 'maybe'"),
        ("fast_math", "Write it as in: fast_math=off,on"),
        ("dump_ptx=on", "dump_ptx changes neither the code nor its speed"),
    ],
)
def test_a_bad_record_flag_is_refused_with_no_gpu_too(read, words, cause):
    with pytest.raises(wb.OptionError) as refusal:
        read(EXP_MAP, (EXP_MAP, "fast_math=off,on", words))
    assert cause in str(refusal.value)
