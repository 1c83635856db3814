"""Runs the examples of the README and the manual, each page top to bottom in one IPython shell.

A comment on the line above a block marks it: `needs a GPU`, `raises SomeError`, or `not run: reason`.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NEEDS_A_GPU = "needs a GPU"


def examples(page):
    for mark, language, code in BLOCK.findall(page.read_text()):
        if mark.startswith("not run: "):
            continue
        if language == "python" or code.startswith("%"):
            yield mark, code
        elif language == "sh":
            yield from ((mark, line) for line in code.splitlines() if line.startswith("workbench "))


def cases():
    for page in PAGES:
        marks = [mark for mark, _ in examples(page)]
        if set(marks) - {NEEDS_A_GPU}:
            yield pytest.param(page, False, id=page.stem)
        if NEEDS_A_GPU in marks:
            yield pytest.param(page, True, id=f"{page.stem}-gpu", marks=pytest.mark.gpu)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / ".ipython"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # The shell replaces it.
    InteractiveShell.clear_instance()
    made = InteractiveShell.instance()
    made.run_cell("%load_ext workbench\nimport numpy as np, workbench as wb").raise_error()
    yield made
    InteractiveShell.clear_instance()


@pytest.mark.parametrize(("page", "with_gpu"), list(cases()))
def test_examples_run(shell, page, with_gpu):
    for mark, code in examples(page):
        if mark == NEEDS_A_GPU and not with_gpu:
            continue
        if code.startswith("workbench "):
            command = [sys.executable, "-m", *shlex.split(code, comments=True)]
            done = subprocess.run(command, capture_output=True, text=True)
            assert (done.returncode != 0) == mark.startswith("raises "), f"{code}\n{done.stdout}{done.stderr}"
            continue
        result = shell.run_cell(code)
        error = result.error_before_exec or result.error_in_exec
        expected = mark.removeprefix("raises ") if mark.startswith("raises ") else "NoneType"
        assert type(error).__name__ == expected, f"{code}\n{error}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text()))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
