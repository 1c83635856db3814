"""Runs each tutorial in a real kernel, then its exercise again with the solution that it gives."""

import json
import re

import nbformat
import pytest

from tests.support.examples import ROOT, assert_tutorial_runs, tutorial_script

TUTORIALS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def plain_text(notebook):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    return "\n".join(output.get("data", {}).get("text/plain", "") for output in outputs)


@pytest.mark.parametrize("script", [pytest.param(tutorial_script(path), id=path.stem) for path in TUTORIALS])
def test_it_runs_and_its_exercise_is_marked(script, device, tmp_path, monkeypatch):
    assert_tutorial_runs(script, device, tmp_path, monkeypatch)


@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_it_is_saved_with_outputs_from_a_real_card(path):
    notebook = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert re.search(r"NVIDIA H\d00", plain_text(notebook))
    assert not re.search(r"site-packages|/home/|/tmp/", json.dumps(notebook))
