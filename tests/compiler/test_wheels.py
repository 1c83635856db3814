"""NVIDIA's wheels, after pip has moved some of them and left the others."""

import pytest

from workbench import options
from workbench.compiler.cpp import unit
from workbench.compiler.toolchain import diagnostics, nvcc, toolkit, wheels
from workbench.runtime.api import make_request

ONE_RELEASE = {
    "cuda-bindings": "13.5.1",
    "cuda-toolkit": "13.0.2",
    **dict.fromkeys(("nvidia-cuda-nvcc", "nvidia-nvvm", "nvidia-cuda-crt", "nvidia-cuda-nvrtc"), "13.0.88"),
    "nvidia-cuda-runtime": "13.0.96",
}
LINE = "pip install 'cuda-toolkit[nvrtc,cudart,cccl,nvjitlink,nvcc,crt,nvvm]==13.0.2'"


@pytest.fixture
def versions(monkeypatch):
    monkeypatch.setattr(wheels, "installed", (present := dict(ONE_RELEASE)).get)
    toolkit.find_program.cache_clear()
    yield present
    toolkit.find_program.cache_clear()


@pytest.mark.parametrize(("release", "chosen"), [("13.0", True), ("12.8", False)])
def test_a_system_toolkit_of_nvrtcs_release_stands_in_for_mixed_wheels(
    versions, release, chosen, tmp_path, monkeypatch
):
    (program := tmp_path / "bin/nvcc").parent.mkdir()
    program.write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release {release}, V{release}.1'")
    program.chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert wheels.mismatch() is None
    versions["nvidia-cuda-crt"] = "13.4.92"
    assert (toolkit.find_program("nvcc") == str(program)) == chosen


@pytest.mark.needs("g++")
def test_an_error_from_mixed_wheels_gives_the_line_that_keeps_pytorchs_release(versions):
    chosen = options.resolve({"arch": "sm_90", "nvcc_path": toolkit.find_program("nvcc")})
    if not wheels.holds(chosen.nvcc_path):
        pytest.skip("this nvcc is not a wheel's")
    versions["nvidia-cuda-nvcc"] = "13.5.37"
    prepared = unit.prepare(make_request("#error broken\n__global__ void k() {}", chosen))
    error = diagnostics.compile_error(prepared, nvcc.compile_unit(prepared, "ptx"))
    assert "nvidia-cuda-nvcc 13.5, nvidia-nvvm 13.0" in str(error)
    assert str(error).endswith(LINE)


def test_under_cuda_12_the_toolkits_own_disassembler_comes_first(versions, tmp_path, monkeypatch):
    versions |= {"cuda-bindings": "12.9.7", "nvidia-cuda-nvrtc-cu12": "12.8.93"}
    (tmp_path / "bin").mkdir()
    for name in ("nvcc", "nvdisasm"):
        (tmp_path / "bin" / name).write_text("#!/bin/sh\necho 'release 12.8'")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert toolkit.find_program("nvdisasm") == str(tmp_path / "bin/nvdisasm")
