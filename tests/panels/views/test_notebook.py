"""`workbench run`. The browser tests open its pages."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from workbench import cli
from workbench.panels.payload import MIME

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
    assert "never" not in BeautifulSoup(page, "html.parser").main.text
    assert (tmp_path / "a.ipynb").read_bytes() == before


def saved(*cells):
    """The page of a notebook that is written by hand, as other tools write them: with no regard for the schema."""
    Path("a.ipynb").write_text(json.dumps({"nbformat": 4, "nbformat_minor": 0, "metadata": {}, "cells": cells}))
    assert cli.main(["run", "a.ipynb", "--no-execute"]) == 0
    return BeautifulSoup(Path("a.html").read_text(), "html.parser")


def markdown(source):
    return {"cell_type": "markdown", "metadata": {}, "id": "not an id", "source": source}


def displayed(data):
    output = {"output_type": "display_data", "data": data}
    return {"cell_type": "code", "metadata": {}, "source": "x", "outputs": [output]}


@pytest.mark.parametrize(
    ("address", "reason"),
    [
        ("https://example.invalid/a.png", "on the network"),
        ("absent.png", "there is no file"),
        ("attachment:absent.png", "no such attachment"),
        ("a.ipynb", "not a picture"),
    ],
)
def test_a_picture_that_cannot_be_had_is_a_link_and_a_warning(capsys, address, reason):
    page = saved(markdown(f"![a chart]({address})"))
    assert (page.main.img, page.main.a["href"], page.main.a.text) == (None, address, "a chart")
    assert reason in capsys.readouterr().err


@pytest.mark.parametrize(
    "html",
    [
        "</div></div></main>",
        "<details>",
        "<!-- open",
        "<plaintext>",
        "<textarea>",
        "<script>",
        "<style>",
        "<table><td>",
    ],
)
def test_a_cells_stray_tags_stay_in_that_cell(html):
    page = saved(markdown(html), displayed({"text/html": html}), markdown("after"))
    assert [cell.text.strip() for cell in page.main.find_all("div", recursive=False)][2:] == ["after"]


def test_nothing_in_a_notebook_runs_or_leaves_the_page():
    html = '<meta http-equiv="refresh" content="0"><a href=" javascript:f()" onclick="f()">a</a><script>f()</script>'
    page = saved(markdown(html), displayed({"text/html": html}), displayed({"application/javascript": "f()"}))
    assert "f()" not in str(page.main)
    assert page.main.meta is None


@pytest.mark.parametrize("data", [{"text/plain": ""}, {"text/plain": "", MIME: {"schema": 1, "widget": True}}])
def test_a_live_panels_widget_leaves_nothing(data):
    assert saved(displayed(data)).select(".jp-OutputArea-child") == []


def test_html_that_only_a_script_fills_gives_way_to_the_text():
    page = saved(displayed({"text/html": "<div id=a></div><script>draw()</script>", "text/plain": "Chart(...)"}))
    assert page.select_one(".jp-RenderedText").text.strip() == "Chart(...)"


@pytest.mark.parametrize(("source", "formula"), [("$x$", True), ("`$x$`, \\$1, \\$2", False)])
def test_mathjax_comes_only_with_a_formula(source, formula):
    assert (len(str(saved(markdown(source)))) > 2_000_000) == formula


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
