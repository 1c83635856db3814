from pathlib import Path

from workbench.compiler.toolchain import toolkit


def test_a_sound_installation(workbench, monkeypatch):
    monkeypatch.setenv("WB_FAST_MATH", "1")
    status, report, _ = workbench("doctor")
    rows = [line.split() for line in report.splitlines()]
    assert status == 0, report
    assert ["ok", "NVRTC", toolkit.installed().name.split()[1], toolkit.installed().path] in rows
    assert ["fast_math", "on", "WB_FAST_MATH"] in rows
    assert ["ftz", "on", "implied", "by", "fast_math"] in rows


def test_each_fault_comes_with_its_fix(workbench, monkeypatch):
    Path("file").touch()
    for name, value in {"WB_CACHE_DIR": "file/cache", "WB_NVCC_PATH": "/absent/nvcc", "WB_DEVICE": "999"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(toolkit, "find_program", lambda name: None)
    status, report, _ = workbench("doctor")
    assert status == 1
    assert "Needs fixing: GPU, nvdisasm, nvcc, cache, trial." in report
    for fix in ("Set device to auto", "pip install nvidia-cuda-nvdisasm", "WB_NVCC_PATH: there is no", "set cache_dir"):
        assert fix in report


def test_a_bad_option_does_not_stop_the_other_checks(workbench, monkeypatch):
    monkeypatch.setenv("WB_CPP_STANDARD", "20abc")
    status, report, _ = workbench("doctor")
    assert status == 1
    assert "WB_CPP_STANDARD: cpp_standard cannot be '20abc'" in report
    assert "Needs fixing: options." in report
