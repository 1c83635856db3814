"""A GPU whose counters cannot be read: the simulator stands in, and one line says why."""

import pytest
from cuda import pathfinder

import workbench as wb
from benchmarks import profile_kernels as kernels
from workbench.cli import doctor
from workbench.options import resolve
from workbench.runtime.backends.cuda.cupti import library

pytestmark = pytest.mark.mockgpu

CLOSED, IN_USE = 35, 39  # CUPTI_ERROR_INSUFFICIENT_PRIVILEGES and CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED


class Refusing:
    def __init__(self, status):
        self.status = status

    def __getattr__(self, name):
        return lambda parameters: self.status


@pytest.fixture(autouse=True)
def in_this_process():
    wb.init(isolate="never")


def assert_stands_in(*words):
    found = wb.profile(kernels.module(), kernels.transpose_case, size=64)
    (note,) = found.notes
    assert all(word in note for word in words), note
    assert "\n" not in note
    assert repr(found).count(note) == 1
    assert (found.origin.kind, found.bound, found.metrics) == ("sim", None, {})
    assert [(each.kind, each.basis) for each in found.findings] == [("uncoalesced", "simulator")]
    assert wb.bench(kernels.module(), kernels.copy_case, sizes=[256]).points[0].timing


@pytest.mark.parametrize(
    ("status", "words"),
    [(CLOSED, ("closed to this user", "NVreg_RestrictProfilingToAdminUsers=0")), (IN_USE, ("Another profiler",))],
)
def test_counters_that_are_closed_or_in_use(monkeypatch, status, words):
    monkeypatch.setattr(library, "_library", lambda: Refusing(status))
    assert_stands_in(*words)


def test_cupti_is_missing(monkeypatch):
    load = pathfinder.load_nvidia_dynamic_lib

    def without_cupti(name):
        if name == "cupti":
            raise pathfinder.DynamicLibNotFoundError(name)
        return load(name)

    monkeypatch.setattr(pathfinder, "load_nvidia_dynamic_lib", without_cupti)
    monkeypatch.setattr(library, "_library", library._library.__wrapped__)
    assert_stands_in("is not found", "pip install 'cuda-toolkit[cupti]")


def test_the_panel_and_the_doctor_say_why(monkeypatch):
    monkeypatch.setattr(library, "_library", lambda: Refusing(CLOSED))
    panel = wb.panel(kernels.module()["transpose_naive"], kernels.transpose_case, sizes=[64])
    panel.set("measure:profile", True)
    shown = panel.wait().profiles
    assert shown.rivals[0].findings[0].cost == "from the simulator's counts"
    assert ["closed to this user" in note for note in shown.results.notes] == [True]
    said = doctor._try("CUPTI", resolve())
    assert (said.verdict, "closed to this user" in said.text) == ("note", True)
