"""`workbench record NOTEBOOK`."""

import nbformat
import pytest

from tests.support.examples import ROOT
from tests.support.recorded_notebook import figure, saved_panel
from workbench.cli import notebooks
from workbench.panels.payload import MIME
from workbench.panels.recorded import stored

CASE = """%load_ext workbench
import numpy as np, workbench as wb

def twice(n, BLOCK):
    x = np.arange(n, dtype=np.float32)
    return wb.Case((x, wb.out(n, np.float32)), grid=n // BLOCK, block=BLOCK, expect={"y": 2 * x})"""
KERNEL = """
__global__ void scale(const float* x, float* y) {
    static_assert(BLOCK != 128, "not 128");
    int i = blockIdx.x * BLOCK + threadIdx.x;
    y[i] = 2 * x[i];
}"""


@pytest.fixture
def lesson(tmp_path, monkeypatch):
    """Writes a notebook of these cells, after the one that defines the case."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")

    def write(*sources):
        cells = [nbformat.v4.new_code_cell(source, metadata={"tags": ["mine"]}) for source in (CASE, *sources)]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), path := tmp_path / "a lesson.ipynb")
        return path

    return write


@pytest.mark.gpu
def test_what_the_card_measured_is_shown_where_there_is_none(workbench, lesson, tmp_path):
    flags = "--knob BLOCK=32,[64],128,256 --record 'BLOCK=32,128 ftz=off,on' --case twice --sizes 256,1024"
    path = lesson(f"%%cuda_kernel {flags}{KERNEL}", "%%cuda_kernel\n__global__ void idle() {}")
    status, output, errors = workbench("record", path)
    assert (status, errors) == (0, "")
    assert (
        "scale: 3 points, 3 timed; it is wrong or fails at 2 of its settings\n  idle: 1 point, none timed\n" in output
    )

    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    cell = notebook.cells[1]
    (recording,) = map(stored.read, stored.in_cell(cell.metadata))
    assert [each.settings for each in recording.points] == [
        {"BLOCK": "32"},
        {"BLOCK": "32", "ftz": "on"},
        {"BLOCK": "64"},
    ]
    assert recording.controls["knob:BLOCK"] == ("32", "128", "64")  # The view of 128 is its compile error.
    assert cell.metadata.tags == ["mine"]
    assert all(output.metadata == {} for output in cell.outputs)
    saved = saved_panel(cell)
    assert {each["id"]: each["value"] for each in saved["controls"] if each.get("changed")} == {}
    assert recording.card in figure(saved, "Speed (recorded)")["origin"]

    assert notebooks.execute(notebook, tmp_path, variables={"WB_DEVICE": "sim"}) is None
    assert figure(saved_panel(cell), "Speed (recorded)") == figure(saved, "Speed (recorded)")
    assert notebooks.execute(notebook, tmp_path) is None
    assert figure(saved_panel(cell), "Speed")["origin"].startswith("measured on")
    assert saved_panel(cell)["recording"] == recording.id


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (
            f"%%cuda_kernel --knob BLOCK=32..256 --knob N=1..20:1 --case twice --sizes 256{KERNEL}",
            "scale has 80 points to record, and the most is 64: BLOCK has 4, N has 20 values. "
            "Name fewer on the cell's first line, as in --record 'N=1,20', or rule some out with --where.",
        ),
        (
            "sizes = (n for n in (32, 64))\n"
            "case = lambda: wb.Case((), grid=next(sizes), block=1)\n"
            "wb.panel(wb.compile('__global__ void idle() {}'), case).show()",
            "idle cannot be recorded: its case reads sizes, a generator,",
        ),
        (
            "kept = {}\n"
            "case = lambda: wb.Case((), grid=kept.setdefault('grid', 1), block=1)\n"
            "wb.panel(wb.compile('__global__ void idle() {}'), case).show()",
            "its case changes a variable that it reads",
        ),
        ("1 / 0", "Code cell 2 failed. ZeroDivisionError"),
    ],
    ids=["too many points", "a case with no identity", "a case that changes", "an error"],
)
def test_a_failure_leaves_the_notebook_as_it_was(workbench, lesson, source, cause):
    before = (path := lesson(source)).read_bytes()
    status, _, errors = workbench("record", path)
    assert (status, path.read_bytes()) == (1, before)
    assert cause in errors


@pytest.mark.gpu
def test_panels_in_a_loop_and_one_shown_again_all_keep_their_speeds(workbench, lesson, tmp_path):
    loop = f"""for on in (False, True):
    panel = wb.panel(wb.compile({KERNEL!r}, knobs={{"BLOCK": 32}}, fast_math=on), twice, [64])
    panel.show()"""
    path = lesson(loop, "panel")
    assert workbench("record", path)[0] == 0
    notebook = nbformat.read(path, as_version=4)

    def speeds():
        return [figure(output.data[MIME], "Speed (recorded)") for cell in notebook.cells for output in cell.outputs]

    assert len(saved := speeds()) == 3
    assert all(saved)
    assert notebooks.execute(notebook, tmp_path, variables={"WB_DEVICE": "sim"}) is None
    assert speeds() == saved


@pytest.mark.gpu
def test_skipped_cells_keep_their_outputs_and_widgets_their_state(workbench, lesson):
    path = lesson("import ipywidgets\n_ = ipywidgets.interact(lambda n: print(n), n=3)", "train()")
    notebook = nbformat.read(path, as_version=4)
    notebook.metadata.widgets = {}
    notebook.cells[2].update(
        metadata={"tags": ["skip-execution"]}, outputs=[nbformat.v4.new_output("stream", text="1")]
    )
    nbformat.write(notebook, path)
    assert workbench("record", path)[0] == 0
    after = nbformat.read(path, as_version=4)
    assert after.cells[2] == notebook.cells[2]
    view = after.cells[1].outputs[0].data["application/vnd.jupyter.widget-view+json"]
    assert view.model_id in after.metadata.widgets["application/vnd.jupyter.widget-state+json"].state


@pytest.mark.gpu
def test_what_the_author_saves_meanwhile_is_not_overwritten(workbench, lesson):
    path = lesson("_ = open('a lesson.ipynb', 'a').write('\\n\\n')")
    before = path.read_text()
    assert workbench("record", path)[0] == 0
    assert path.read_text() == before + "\n\n"
    assert nbformat.read(path.with_name("a lesson.recorded.ipynb"), as_version=4).cells[1].execution_count == 2


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["--device", "sim"], 1, "Recording needs a GPU"),
        (["missing.ipynb"], 2, "missing.ipynb cannot be read"),
        (["-o", "page.html"], 2, "it takes the name of an .ipynb file"),
        (["-o", "nowhere/copy.ipynb"], 2, "cannot be written"),
        (["--dtype", "float16"], 2, "are for the library"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(workbench, lesson, words, status, cause):
    before = (path := lesson("open('ran', 'w')")).read_bytes()
    done = workbench("record", path, *words)
    assert (done[0], path.read_bytes(), path.with_name("ran").exists()) == (status, before, False)
    assert cause in done[2]
