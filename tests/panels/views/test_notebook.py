"""`workbench run`. The browser tests open its pages."""

import subprocess
import sys

import pytest

from workbench import cli

nbformat = pytest.importorskip("nbformat")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(*sources):
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources))), "a.ipynb")


def test_a_failing_cell_ends_the_run_and_the_page_keeps_what_ran(tmp_path, capsys):
    write("print('<b>' + 'ran')", "1 / 0", "print('nev' + 'er')")
    before = (tmp_path / "a.ipynb").read_bytes()
    assert cli.main(["run", "a.ipynb"]) == 1
    assert "Code cell 2 failed. ZeroDivisionError" in capsys.readouterr().err
    page = (tmp_path / "a.html").read_text()
    assert "&lt;b&gt;ran" in page
    assert "ZeroDivisionError" in page
    assert "never" not in page
    assert (tmp_path / "a.ipynb").read_bytes() == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_notebook_with_a_byte_order_mark_opens(tmp_path, encoding):
    write("größe")
    (tmp_path / "a.ipynb").write_text((tmp_path / "a.ipynb").read_text("utf-8"), encoding)
    assert cli.main(["run", "a.ipynb", "--no-execute"]) == 0
    assert "größe" in (tmp_path / "a.html").read_text("utf-8")


def test_a_run_that_is_told_to_stop_ends_quietly(tmp_path):
    write("import os, signal, time; os.kill(int(os.environ['JPY_PARENT_PID']), signal.SIGTERM); time.sleep(60)")
    done = subprocess.run([sys.executable, "-m", "workbench", "run", "a.ipynb"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (cli.INTERRUPTED, "")
    assert not (tmp_path / "a.html").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.ipynb"], "No such file"),
        (["text.ipynb"], "not a Jupyter notebook"),
        (["list.ipynb"], "not a Jupyter notebook"),
        (["version.ipynb"], "not a Jupyter notebook"),
        (["a.ipynb", "-o", "a.ipynb"], "must not replace a notebook"),
        (["a.ipynb", "-o", "nowhere/a.html"], "no file can be written there"),
    ],
)
def test_a_bad_path_is_refused_before_anything_runs(tmp_path, capsys, words, message):
    write("open('ran', 'w')")
    (tmp_path / "text.ipynb").write_text("hello")
    (tmp_path / "list.ipynb").write_text("[]")
    (tmp_path / "version.ipynb").write_text('{"nbformat": 4.0, "nbformat_minor": 4, "metadata": {}, "cells": []}')
    assert cli.main(["run", *words]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()
