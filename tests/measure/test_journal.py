"""Several writers of one file."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import workbench as wb

# Every trial is written at once, and none needs a build of its own, so that the writes are many and close.
WRITER = """
import numpy as np, workbench as wb
from workbench.measure.tuning import journal
journal._WRITING_SHARE = float("inf")
m = wb.compile("__global__ void k(float* y) { *y = 2; }")
def write(values, **keywords):
    case = lambda N: wb.Case((wb.out(1, np.float32),), grid=1, block=1, expect={"y": 2})
    return wb.tune(m, case, knobs={"N": values}, save="sweep.json", **keywords)
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("workbench.measure.tuning.journal._WRITING_SHARE", 1)  # To be put back afterwards.
    exec(WRITER, namespace := {})
    return namespace["write"]


def saved(sweep=None):
    return sorted(trial.knobs["N"] for trial in (sweep or wb.load_sweep("sweep.json")).trials)


def test_two_threads_lose_no_trial(write):
    together = threading.Barrier(2, timeout=60)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda first: write(range(first, 24, 2), on_progress=lambda _: together.wait()), (0, 1)))
    assert (saved(), os.listdir()) == (list(range(24)), ["sweep.json"])


def test_two_processes_lose_no_trial(write):
    environment = {**os.environ, "PYTHONPATH": str(Path(wb.__file__).parents[1])}
    text = WRITER + "write(range(1, 24, 2), on_progress=lambda _: input('.'))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", text], env=environment, **pipes) as other:
        write(range(0, 24, 2), on_progress=lambda _: other.stdout.read(1) and other.stdin.write(b"\n"))
    assert (other.returncode, saved(), os.listdir()) == (0, list(range(24)), ["sweep.json"])


def test_a_point_that_both_measured_has_one_trial_and_keeps_the_other(write):
    both = []

    def meanwhile(sweep):
        if sweep.done == 1:  # Either point may be built first.
            both.append(1 - sweep.trials[0].knobs["N"])
            write([*both, 2])

    write([0, 1], on_progress=meanwhile)
    assert saved() == [0, 1, 2]
    assert [saved(each) for each in wb.load_sweep("sweep.json").superseded] == [both]


def test_a_file_that_is_deleted_midway_is_written_whole(write):
    write([0, 1, 2], on_progress=lambda sweep: os.unlink("sweep.json"))
    assert saved() == [0, 1, 2]


def test_a_file_that_comes_to_hold_something_else_is_left_alone(write):
    with pytest.warns(UserWarning, match="cannot be saved"):
        assert write([0, 1], on_progress=lambda _: Path("sweep.json").write_text("mine")).done == 2
    assert Path("sweep.json").read_text() == "mine"


def test_a_shared_file_has_the_space_of_all_its_writers(write):
    write([1, 2, 3])
    write([3, 4])
    saved = wb.load_sweep("sweep.json")
    assert (sorted(saved.space["N"]), saved.done, saved.planned) == ([1, 2, 3, 4], 4, 4)
