"""Holds each tutorial to what the course promises a student, and the index to the tutorials.

A tutorial tags three cells: its `exercise`, the `mark` that checks it, and the Markdown that folds away its `solution`.
`wrong/` has a tempting wrong answer to each exercise. `needs` in a notebook's metadata names what it needs installed.
"""

import json
import re
from pathlib import Path
from typing import NamedTuple

import nbformat
import pytest

from tests.support.examples import PLANNED_ERROR, ROOT, assert_planned_errors, run_notebook, tagged, verdict
from workbench.panels.payload import MIME

INDEX = ROOT / "notebooks/00_index.ipynb"
TUTORIALS = {
    path.name: nbformat.read(path, as_version=4) for path in sorted(INDEX.parent.glob("*.ipynb")) if path != INDEX
}
LINK = re.compile(r"\[([^\]]+)\]\((\w+\.ipynb)\)")
REJECTED = re.compile(f"WRONG: |({PLANNED_ERROR})$")
DROPPED = re.compile("The speeds recorded on|This cell's recording|The recording (has no|lacks)")
SIMULATED = "--device sim"

each_tutorial = pytest.mark.parametrize("name", TUTORIALS, ids=lambda name: Path(name).stem)


class Answer(NamedTuple):
    """What a student puts in the exercise's cell, and the marking cell that they run next."""

    cell: nbformat.NotebookNode
    mark: nbformat.NotebookNode


class Run(NamedTuple):
    device: str
    notebook: nbformat.NotebookNode
    answers: dict[str, Answer]


def _runs():
    for name, notebook in TUTORIALS.items():
        needs = pytest.mark.needs(*notebook.metadata.get("needs", ()))
        yield pytest.param((name, "sim"), id=f"sim-{Path(name).stem}", marks=needs)
        yield pytest.param((name, "gpu"), id=f"gpu-{Path(name).stem}", marks=[needs, pytest.mark.gpu])


@pytest.fixture(scope="module", params=list(_runs()))
def run(request, tmp_path_factory):
    """One kernel runs the tutorial as it is saved, and then each answer. A bad answer follows one that passed."""
    name, device = request.param
    notebook = nbformat.read(INDEX.with_name(name), as_version=4)
    solution = re.search(r"```\w+\n(.*?)```", tagged(notebook, "solution").source, re.DOTALL)[1]
    sources = {
        "solution": solution,
        "wrong": (Path(__file__).parent / "wrong" / name).with_suffix(".txt").read_text(),
        "solution again": solution,
        "broken": f"{solution}\nthis line does not compile\n",
    }

    def may_raise(source):
        return nbformat.v4.new_code_cell(source, metadata={"tags": ["raises-exception"]})

    mark = tagged(notebook, "mark").source
    answers = {kind: Answer(may_raise(source), may_raise(mark)) for kind, source in sources.items()}
    lesson = len(notebook.cells)
    notebook.cells += [cell for answer in answers.values() for cell in answer]
    with pytest.MonkeyPatch.context() as patch:
        run_notebook(notebook, device, tmp_path_factory.mktemp("tutorial"), patch)
    del notebook.cells[lesson:]
    return Run(device, notebook, answers)


def errors(cell):
    return [f"{output.ename}: {output.evalue}" for output in cell.outputs if output.output_type == "error"]


def panels(notebook):
    for cell in notebook.cells:
        yield from ((cell, output.data[MIME]) for output in cell.get("outputs", ()) if MIME in output.get("data", {}))


def prose(notebook):
    return "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")


def title(name):
    return TUTORIALS[name].cells[0].source.partition("\n")[0].removeprefix("# ")


def test_the_cells_that_are_meant_to_fail_do(run):
    assert_planned_errors(run.notebook.cells)


def test_the_exercise_fails_as_handed_out(run):
    assert REJECTED.match(verdict(tagged(run.notebook, "mark")))


def test_the_solution_passes(run):
    for cell, mark in (run.answers["solution"], run.answers["solution again"]):
        assert errors(cell) + errors(mark) == []
        assert verdict(mark).startswith("ok (")


def test_the_tempting_wrong_answer_builds_and_fails(run):
    cell, mark = run.answers["wrong"]
    assert errors(cell) == []
    assert REJECTED.match(verdict(mark))


def test_the_exercise_fails_after_a_compile_error(run):
    cell, mark = run.answers["broken"]
    assert verdict(cell) in ("CompileError", "SyntaxError")
    assert REJECTED.match(verdict(mark))


def test_each_panel_with_a_case_shows_a_speed(run):
    """An exercise is there to be edited. A whole program, or a cell that asks for the simulator, is never timed."""
    speed = "Speed (recorded)" if run.device == "sim" else "Speed"
    for cell, panel in panels(run.notebook):
        results = panel.get("results", {})
        untimed = any(flag in cell.source.partition("\n")[0] for flag in ("--run", SIMULATED))
        if results and not untimed and "exercise" not in cell.metadata.get("tags", ()):
            assert speed in [figure["title"] for figure in results.get("figures", ())], cell.source
            notes = [*panel.get("notes", ()), *results.get("notes", ())]
            assert list(filter(DROPPED.match, notes)) == [], cell.source


@each_tutorial
def test_it_is_saved_with_outputs_from_a_real_card(name):
    notebook = TUTORIALS[name]
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    for cell, panel in panels(notebook):
        assert SIMULATED in cell.source or re.search(r"NVIDIA H\d00", " ".join(panel["context"])), cell.source
    outputs = json.dumps([cell.get("outputs") for cell in notebook.cells])
    assert not re.search("no GPU found|No NVIDIA GPU was found|site-packages|/home/|/tmp/", outputs)


@each_tutorial
def test_it_is_at_most_3_mb(name):
    assert INDEX.with_name(name).stat().st_size <= 3_000_000


@each_tutorial
def test_its_links_and_pictures_lead_somewhere(name):
    notebook = TUTORIALS[name]
    assert {target for _, target in LINK.findall(prose(notebook))} <= {*TUTORIALS, INDEX.name}
    for cell in notebook.cells:
        assert set(re.findall(r"attachment:([\w.-]+)", cell.source)) == set(cell.get("attachments", ()))


def test_the_index_lists_each_tutorial_once_by_its_title():
    listed = LINK.findall(prose(nbformat.read(INDEX, as_version=4)))
    assert sorted(listed) == sorted((title(name), name) for name in TUTORIALS)


@each_tutorial
def test_its_next_link_follows_the_index(name):
    listed = LINK.findall(prose(nbformat.read(INDEX, as_version=4)))
    place = [target for _, target in listed].index(name)
    assert re.findall(f"^Next: {LINK.pattern}", prose(TUTORIALS[name]), re.MULTILINE) == listed[place + 1 : place + 2]
