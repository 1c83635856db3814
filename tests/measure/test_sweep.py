import csv
import io
import json
import math
import os
from pathlib import Path

import pytest

import workbench as wb
from tests.support.released import assert_holds
from workbench.measure.records import Check, Origin, Timing
from workbench.measure.tuning.sweep import Sweep, Trial

SAMPLE = Path(__file__).with_name("sweep_schema_1.json")


def trial(value, seconds, error=0.0, card="H100", status="ok", message=""):
    timing, check = Timing(seconds, seconds, seconds, 9), Check(status == "ok", error, error, error)
    return Trial({"K": value}, status, Origin("gpu", card, "sm_90"), "k", message, timing, check)


def sweep(*trials):
    return Sweep({"K": tuple(t.knobs["K"] for t in trials)}, trials, len(trials), size=(2, 3))


def test_a_wrong_trial_never_wins_however_fast():
    assert sweep(trial(1, 3.0), trial(2, 1.0, status="wrong"), trial(3, 2.0)).best.knobs == {"K": 3}


def test_unlike_cards_are_not_ranked_together():
    mixed = sweep(trial(1, 3.0), trial(2, 1.0, card="H200"), trial(3, 2.0))
    assert mixed.best is None
    assert {card: [t.knobs["K"] for t in mixed.ranked(card)] for card in mixed.cards} == {"H100": [3, 1], "H200": [2]}


def test_the_frontier_keeps_what_nothing_beats_twice():
    found = sweep(trial(1, 1.0, 1e-3), trial(2, 2.0, 1e-2), trial(3, 3.0, 1e-6), trial(4, 4.0, 1e-6))
    assert [t.knobs["K"] for t in found.frontier("H100")] == [1, 3]


def test_json_keeps_every_value_and_its_type(tmp_path):
    found = sweep(trial(True, 1.0), trial(1, 2.0), trial(1.0, 3.0, math.inf, status="wrong"), trial("nan", 4.0))
    found.to_json(tmp_path / "s.json")
    loaded = wb.load_sweep(tmp_path / "s.json")
    assert loaded == found
    assert [type(t.knobs["K"]) for t in loaded.trials] == [bool, int, float, str]
    with pytest.raises(wb.WorkbenchError, match="has no source"):
        _ = loaded.best.module


def test_csv_keeps_text_as_text():
    text = sweep(trial("=1+1", 2.0, message='-a, "b"\nc'), trial(-4, 3.0)).to_csv()
    first, second = csv.DictReader(io.StringIO(text))
    assert (first["K"], first["message"], first["seconds"], first["card"]) == ("'=1+1", '\'-a, "b"\nc', "2.0", "H100")
    assert second["K"] == "-4"


def test_a_schema_1_file_opens_whole():
    loaded = wb.load_sweep(SAMPLE)
    statuses = {trial.knobs["MODE"]: trial.status for trial in loaded.trials}
    assert statuses == dict(enumerate(["ok", "wrong", "fault", "compile_error", "invalid", "ok"]))
    assert (loaded.best.knobs, loaded.best.origin.card) == ({"MODE": 0}, "NVIDIA H200")
    assert_holds(json.loads(loaded.to_json()), json.loads(SAMPLE.read_text()))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:50], "cannot be read as a sweep"),
        (lambda text: text.replace('"schema": 1', '"schema": 2'), "has schema 2"),
        (
            lambda text: text.replace('"status": "ok"', '"status": "fine"'),
            r"Sweep\.trials\[0\]\.status cannot be 'fine'",
        ),
        (lambda text: text.replace('"planned"', '"plans"'), "incomplete.*planned"),
    ],
)
def test_a_damaged_file_is_refused_by_place(tmp_path, change, message):
    (tmp_path / "s.json").write_text(change(sweep(trial(1, 1.0)).to_json()))
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.load_sweep(tmp_path / "s.json")


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing/sweep\.csv"):
        sweep(trial(1, 1.0)).to_csv(tmp_path / "missing" / "sweep.csv")


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), newline="") as reader:
        text = sweep(trial(1, 1.0)).to_csv(pipe)
        assert reader.read() == text
    assert pipe.is_fifo()
