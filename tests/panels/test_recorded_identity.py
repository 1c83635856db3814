"""Which edits to a case make it another case, for a recording."""

import importlib
import linecache
import sys

import numpy as np
import pytest

import workbench as wb
from workbench.panels.recorded.identity import identify

TORCH = pytest.mark.needs("torch")
RECORD = "import dataclasses\n@dataclasses.dataclass\nclass C:\n    n: int = 1\n    def f(self): return 5\nX = C()"
LAYER = """import torch
class Scale(torch.nn.Module):
    def __init__(self, by): super().__init__(); self.by = by
    def forward(self, x): return x * self.by
X = torch.nn.Sequential(Scale(1), torch.nn.MaxPool1d(2), torch.nn.ReLU())"""
OPERATOR = """import torch
@torch.library.custom_op("identity_test::f", mutates_args=())
def X(x: torch.Tensor) -> torch.Tensor: return x + 1"""


@pytest.fixture(scope="module")
def module():
    return wb.compile("__global__ void idle() {}")


@pytest.fixture
def of(module, tmp_path, monkeypatch):
    """The identity of a case that reads the X of some code."""
    monkeypatch.chdir(tmp_path)

    def identity(code):
        text = f"import numpy as np\n{code}\ndef case(): return X\n"
        monkeypatch.setitem(linecache.cache, name := f"<cell {hash(text)}>", (0, None, text.splitlines(True), name))
        exec(compile(text, name, "exec"), scope := {"__name__": "lesson"})
        found = identify(module, None, scope["case"], [None])
        assert found.unreadable == ""
        return found

    return identity


@pytest.mark.parametrize(
    ("code", "old", "new"),
    [
        ("X = np.full(8, 1.0); X[0] = -np.inf", "1.0", "1e-40"),
        ("X = np.full(8, 1.0); X[0] = -3e38", "1.0", "2.0"),
        ("X = np.zeros(8); X[0] = np.nan", "[0]", "[1]"),
        ("X = np.ones((4, 4), order='C')", "'C'", "'F'"),
        ("X = np.arange(4)", "arange(4)", "arange(4)[::-1].copy()"),
        ("np.savez('z.npz', a=np.arange(4)); X = np.load('z.npz')", "arange(4)", "arange(5)"),
        ("X = {'a': 1}.keys()", "'a'", "'b'"),
        (RECORD, "C()", "C(2)"),
        (RECORD, "return 5", "return 6"),
        ("import enum\nclass X(enum.Enum):\n    A = 1", "= 1", "= 2"),
        ("import collections\nX = collections.namedtuple('P', 'a b')(1, 2)", "'a b'", "'b a'"),
        ("class X:\n    _n = 1\n    def __len__(self): return 3", "= 1", "= 2"),
        ("class X:\n    _n = 1\n    def __len__(self): return 3", "return 3", "return 4"),
        pytest.param(LAYER, "Scale(1)", "Scale(100)", marks=TORCH),
        pytest.param(LAYER, "x * self.by", "x / self.by", marks=TORCH),
        pytest.param(LAYER, "Pool1d(2)", "Pool1d(4)", marks=TORCH),
        pytest.param(LAYER, "ReLU()", "Softmax(0)", marks=TORCH),
        pytest.param(OPERATOR, "x + 1", "x + 2", marks=TORCH),
    ],
)
def test_an_edit_shows_and_running_it_again_does_not(of, code, old, new):
    recorded = of(code)
    assert of(f"\n# Run again.\n{code}").change_from(recorded) == ""
    assert of(code.replace(old, new)).change_from(recorded)


def test_a_file_counts_by_its_contents_and_not_by_where_the_notebook_is(of, tmp_path, monkeypatch):
    code = "import os\nHERE = os.path.abspath('data')\ndef X(): return HERE, np.load('x.npy')"
    np.save("x.npy", np.arange(4))
    recorded = of(code)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    np.save("x.npy", np.arange(4))
    assert of(code).change_from(recorded) == ""
    np.save("x.npy", np.arange(1, 5))
    assert of(code).change_from(recorded)


def test_a_module_that_is_edited_and_reloaded_is_another(module, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "lesson_cases.py").write_text("def case(): return 1\n")
    cases = importlib.import_module("lesson_cases")
    recorded = identify(module, None, cases.case, [None])
    (tmp_path / "lesson_cases.py").write_text("def case(): return 1000\n")
    importlib.reload(cases)
    del sys.modules["lesson_cases"]
    assert identify(module, None, cases.case, [None]).change_from(recorded)
