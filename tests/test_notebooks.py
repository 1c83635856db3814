"""Runs each tutorial in a real kernel, then its exercise again with the solution that it gives."""

import json
import os
import re
from pathlib import Path

import nbformat
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
TUTORIALS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_tutorial = pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)


def tagged(notebook, tag):
    (cell,) = (cell for cell in notebook.cells if tag in cell.metadata.get("tags", ()))
    return cell


def verdict(cell):
    last = cell.outputs[-1]
    return last.ename if last.output_type == "error" else last.data["text/plain"]


def plain_text(notebook):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    return "\n".join(output.get("data", {}).get("text/plain", "") for output in outputs)


@each_tutorial
def test_it_runs_and_its_exercise_is_marked(path, device, tmp_path, monkeypatch):
    monkeypatch.setenv("WB_DEVICE", "sim" if device == "sim" else os.environ.get("WB_DEVICE") or "0")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])))
    notebook = nbformat.read(path, as_version=4)
    solution = re.search(r"```\w+\n(.*?)```", tagged(notebook, "solution").source, re.DOTALL)[1]
    unsolved = tagged(notebook, "mark")
    notebook.cells += [nbformat.v4.new_code_cell(source) for source in (solution, unsolved.source)]

    this_python = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    NotebookClient(notebook, this_python, timeout=300).execute(cwd=str(tmp_path), cleanup_kc=True)

    for cell in notebook.cells:
        if "raises-exception" in cell.metadata.get("tags", ()):
            assert re.fullmatch(r"(Compile|OutOfBounds|UndefinedVariable)Error|DeviceFault", verdict(cell))
    assert not verdict(unsolved).startswith("ok")
    assert verdict(notebook.cells[-1]).startswith("ok (")


@each_tutorial
def test_it_is_saved_with_outputs_from_a_real_card(path):
    notebook = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert re.search(r"NVIDIA H\d00", plain_text(notebook))
    assert not re.search(r"site-packages|/home/|/tmp/", json.dumps(notebook))
