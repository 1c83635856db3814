"""Reads and runs the manual's examples and the tutorials. A script is a list of `[mark, code]`."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell

from workbench.cli import notebooks

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NEEDS_A_GPU = "needs a GPU"
PLANNED_ERROR = r"(Compile|Launch|OutOfBounds|UndefinedVariable)Error|DeviceFault"


def page_script(page):
    """A comment above a block is its mark: `needs a GPU`, `needs g++`, `raises SomeError` or `not run: reason`."""
    script = []
    for mark, language, code in BLOCK.findall(page.read_text()):
        if mark.startswith("not run: "):
            continue
        if language == "python" or code.startswith("%"):
            script.append([mark, code])
        elif language == "sh":
            script += [[mark, line] for line in code.splitlines() if line.startswith("workbench ")]
    return script


def page_cases(scripts):
    """For each page's name, a case without the examples that need a GPU, and one with them if there are any."""
    for name, script in scripts.items():
        marks = {mark for mark, _ in script}
        needs = [mark.removeprefix("needs ") for mark in marks - {NEEDS_A_GPU} if mark.startswith("needs ")]
        needed = pytest.mark.needs(*sorted(needs))
        if marks - {NEEDS_A_GPU}:
            yield pytest.param([step for step in script if step[0] != NEEDS_A_GPU], id=name, marks=needed)
        if NEEDS_A_GPU in marks:
            yield pytest.param(script, id=f"{name}-gpu", marks=[needed, pytest.mark.gpu])


def _import_this_checkout(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])))


@contextlib.contextmanager
def ipython(directory, monkeypatch):
    """A shell in this process, with `np`, `wb` and the magics."""
    monkeypatch.chdir(directory)
    monkeypatch.setenv("IPYTHONDIR", str(directory / ".ipython"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(directory / ".config"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # The shell replaces it.
    _import_this_checkout(monkeypatch)
    InteractiveShell.clear_instance()
    try:
        shell = InteractiveShell.instance()
        shell.run_cell("%load_ext workbench\nimport numpy as np, workbench as wb").raise_error()
        yield shell
    finally:
        InteractiveShell.clear_instance()


def assert_page_runs(script, directory, monkeypatch):
    with ipython(directory, monkeypatch) as shell:
        for mark, code in script:
            if code.startswith("workbench "):
                command = [sys.executable, "-m", *shlex.split(code, comments=True)]
                done = subprocess.run(command, capture_output=True, text=True)
                assert (done.returncode != 0) == mark.startswith("raises "), f"{code}\n{done.stdout}{done.stderr}"
                continue
            result = shell.run_cell(code)
            error = result.error_before_exec or result.error_in_exec
            expected = mark.removeprefix("raises ") if mark.startswith("raises ") else "NoneType"
            assert type(error).__name__ == expected, f"{code}\n{error}"


def tagged(notebook, tag):
    (cell,) = (cell for cell in notebook.cells if tag in cell.metadata.get("tags", ()))
    return cell


def verdict(cell):
    """The last thing that a cell showed: its error's name, or else its result as text."""
    last = cell.outputs[-1] if cell.outputs else {}
    return last.get("ename") or last.get("data", {}).get("text/plain", "")


def run_notebook(notebook, device, directory, monkeypatch):
    """Runs it in place, with its recordings. Only a cell tagged `raises-exception` may raise."""
    monkeypatch.setenv("WB_DEVICE", "sim" if device == "sim" else os.environ.get("WB_DEVICE") or "0")
    _import_this_checkout(monkeypatch)
    assert notebooks.execute(notebook, directory) is None


def assert_planned_errors(cells):
    for cell in cells:
        if "raises-exception" in cell.metadata.get("tags", ()):
            assert re.fullmatch(PLANNED_ERROR, verdict(cell)), cell.source


def assert_tutorial_runs(script, device, directory, monkeypatch):
    """The script is a tutorial's code cells, marked by their tags, then its solution and a `solved` check of that."""
    cells = [nbformat.v4.new_code_cell(code, metadata={"tags": mark.split()}) for mark, code in script]
    notebook = nbformat.v4.new_notebook(cells=cells)
    run_notebook(notebook, device, directory, monkeypatch)
    assert_planned_errors(notebook.cells)
    assert not verdict(tagged(notebook, "mark")).startswith("ok")
    assert verdict(tagged(notebook, "solved")).startswith("ok (")
