"""A new array library, language, dialect or argument works from a cell to a panel through its interface alone."""

import numpy as np
import pytest

import workbench as wb
from tests.support import toys
from tests.support.toys import Formula, Tape
from workbench import panels
from workbench.compiler import frontends
from workbench.compiler.frontends.python import capture, dialect
from workbench.runtime import interop
from workbench.runtime.relocations import Relocated

CASE = """
import numpy as np, workbench as wb
from tests.support.toys import Formula, Tape, statements

def case(n, K):
    return wb.Case((Tape("d", range(n)), wb.out(n, np.float64)), grid=1, block=n,
                   expect={"y": Tape("d", [K * i + 1 for i in range(n)])})
"""


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(interop, "LIBRARIES", [toys.Tapes(), *interop.LIBRARIES])
    monkeypatch.setitem(frontends.FRONT_ENDS, "formula", toys.Formulas())
    monkeypatch.setattr(dialect, "DIALECTS", [f"{toys.__name__}:STATEMENTS", *dialect.DIALECTS])
    monkeypatch.setattr(capture, "_INSTALLED", (*capture._INSTALLED, toys.__file__))  # As a compiler would be.


@pytest.fixture
def shown(monkeypatch):
    made = []
    monkeypatch.setattr(panels.KernelPanel, "show", lambda panel: made.append(panel))
    return made


def pane(payload, title):
    return next(each.rows for each in payload.kernels[0].panes if each.title == title)


def verdicts(payload):
    (table,) = payload.results.tables
    return [row[-1] for row in table.rows]


def test_a_new_front_end_and_array_library_reach_a_panel(device, shell, shown):
    cell = 'wb.panel(wb.compile(Formula("K * x + 1"), knobs={"K": [2, 5]}), case, [8, 32]).show()'
    shell.run_cell(CASE + cell).raise_error()
    (panel,) = shown
    first = panel.wait()
    assert "K * x + 1" in first.sources[0].rows
    assert "out[threadIdx.x] = K * x + 1" in pane(first, "Expanded")
    assert "DFMA" in pane(first, "SASS")
    assert verdicts(first) == ["ok", "ok"]

    panel.set("knob:K", 5)
    moved = panel.wait()
    assert "0d4014000000000000" in pane(moved, "PTX")
    assert verdicts(moved) == ["ok", "ok"]


def test_a_wrong_formula_is_found_wrong(shell):
    shell.run_cell(CASE).raise_error()
    assert not wb.check(wb.compile(Formula("K * x"), knobs={"K": 2}), shell.user_ns["case"], size=8).ok


def test_a_new_dialect_reaches_a_panel_from_py_kernel(device, shell, shown):
    shell.run_cell(CASE).raise_error()
    kernel = "@statements()\ndef line(x, y):\n    y[i] = K * x[i] + 1\n"
    shell.run_cell(f"%%py_kernel --knob K=2,5 --case case --sizes 8\n{kernel}").raise_error()
    (panel,) = shown
    panel.set("knob:K", 5)
    payload = panel.wait()
    assert not payload.status.error
    assert "0d4014000000000000" in pane(payload, "PTX")
    assert verdicts(payload) == ["ok"]


def test_a_new_library_is_launched_on_and_told_of_writes(device):
    kernel = wb.compile(Formula("x * x"))["formula"]
    for code in "fd":
        x, y = Tape(code, [1, 2, 3]), Tape(code, [0, 0, 0])
        kernel[1, 3](x, y)
        assert (list(y.items), x.writes, y.writes) == ([1, 4, 9], 0, 1)
    with pytest.raises(wb.LaunchError, match=r"Pass Tape\('f', y.items\)"):
        kernel[1, 3](Tape("f", [1, 2, 3]), Tape("d", [0, 0, 0]))


def test_the_kernel_library_answers_in_the_new_librarys_arrays(device):
    assert list(wb.fwt(Tape("f", [1, 2, 3, 4])).items) == [10, -2, -4, 0]


SPANS = """
struct Span { float *first, *end; };
__global__ void count(Span s) { for (float* p = s.first; p < s.end; p++) *p = s.end - p; }
"""


def test_a_new_relocation_is_filled_in_where_the_launch_runs(device):
    kernel, x = wb.compile(SPANS)["count"], np.zeros(6, np.float32)
    kernel[1, 1](Relocated(x[2:], toys.Span()))
    assert x.tolist() == [0, 0, 4, 3, 2, 1]
    with pytest.raises(wb.LaunchError, match="a 16-byte parameter"):
        wb.compile("__global__ void k(int n) {}")["k"][1, 1](Relocated(x, toys.Span()))


@pytest.mark.gpu
def test_a_new_relocation_is_filled_in_on_device_arrays():
    import cupy

    kernel = wb.compile(SPANS)["count"]
    for length in (3, 5):
        x = cupy.zeros(length, np.float32)
        kernel[1, 1](Relocated(x, toys.Span()))
        assert x.tolist() == list(range(length, 0, -1))
