import sys
from pathlib import Path

import pytest

from workbench.cli import doctor
from workbench.compiler.toolchain import toolkit, wheels


def only_trials(monkeypatch, *names):
    monkeypatch.setattr(doctor, "_TRIALS", {name: doctor._TRIALS[name] for name in names})


@pytest.mark.needs("g++")
def test_a_sound_installation_runs_a_kernel_of_each_compiler(workbench, monkeypatch):
    monkeypatch.setenv("WB_FAST_MATH", "1")
    status, report, _ = workbench("doctor")
    rows = [line.split() for line in report.splitlines()]
    assert status == 0, report
    assert ["ok", "NVRTC", toolkit.installed().name.split()[1], toolkit.installed().path] in rows
    ran = [row[1] for row in rows if row[:1] == ["ok"] and row[2] == "trial" and "run" in row]
    assert ran == ["NVRTC", "nvcc", "CuPy", "Numba", *["Triton"] * bool(wheels.installed("triton"))]
    assert ["fast_math", "on", "WB_FAST_MATH"] in rows
    assert ["ftz", "on", "implied", "by", "fast_math"] in rows


def test_each_fault_comes_with_its_fix(workbench, monkeypatch):
    Path("file").touch()
    for name, value in {"WB_CACHE_DIR": "file/cache", "WB_NVCC_PATH": "/absent/nvcc", "WB_DEVICE": "999"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(toolkit, "find_program", lambda name: None)
    status, report, _ = workbench("doctor")
    assert status == 1
    assert "Needs fixing: GPU, nvdisasm, nvcc, cache." in report
    for fix in ("Set device to auto", "pip install nvidia-cuda-nvdisasm", "WB_NVCC_PATH: there is no", "set cache_dir"):
        assert fix in report


def test_a_bad_option_does_not_stop_the_other_checks(workbench, monkeypatch):
    monkeypatch.setenv("WB_CPP_STANDARD", "20abc")
    status, report, _ = workbench("doctor")
    assert status == 1
    assert "WB_CPP_STANDARD: cpp_standard cannot be '20abc'" in report
    assert "Needs fixing: options." in report


def test_an_option_that_breaks_every_build_is_named(workbench, monkeypatch):
    only_trials(monkeypatch, "NVRTC")
    monkeypatch.setenv("WB_COMPILER_FLAGS", "-Dint=?")
    status, report, _ = workbench("doctor")
    assert status == 1
    assert "Fix: workbench config unset compiler_flags; unset WB_COMPILER_FLAGS" in report


def test_a_package_that_is_there_and_broken_is_installed_again(workbench, monkeypatch):
    only_trials(monkeypatch, "Numba")
    monkeypatch.setitem(sys.modules, "numba", None)
    monkeypatch.delitem(sys.modules, "workbench.cli.doctor.total_in_numba", raising=False)
    status, report, _ = workbench("doctor")
    assert status == 1
    assert f"--force-reinstall --no-deps numba-cuda=={wheels.installed('numba-cuda')} numba==" in report
