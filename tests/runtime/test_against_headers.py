"""What we assume of the driver and of each architecture, held against NVIDIA's own headers."""

import re
from pathlib import Path

import pytest

import workbench as wb
from workbench.compiler.toolchain import toolkit
from workbench.runtime.backends.cuda import driver
from workbench.runtime.limits import limits


def header(name):
    found = (path for directory in toolkit.installed().include_dirs for path in Path(directory).rglob(name))
    if not (path := next(found, None)):
        pytest.skip(f"this CUDA has no {name}")
    return path.read_text()


def test_a_status_is_a_fault_if_cuda_h_says_that_the_context_is_lost():
    statuses = re.findall(r"/\*\*((?:(?!\*/).)*)\*/\s*CUDA_ERROR_\w+\s*= (\d+)", header("cuda.h"), re.DOTALL)
    assert len(statuses) > 80
    for comment, number in statuses:
        lost = re.search(
            r"terminated and relaunched|cannot be used anymore", " ".join(comment.replace("*", "").split())
        )
        error = driver.explain(driver.DriverError("", int(number)), "k")
        assert isinstance(error, wb.DeviceFault) == bool(lost), number


def test_a_status_of_cublas_is_not_read_as_the_drivers():
    from cuda import pathfinder

    pathfinder.load_nvidia_dynamic_lib("cublas")
    from cupy_backends.cuda.api.runtime import CUDARuntimeError
    from cupy_backends.cuda.libs.cublas import CUBLASError

    assert driver.status_of(CUBLASError(7)) is None
    assert driver.status_of(CUDARuntimeError(700)) == 700


def test_only_cufuncload_is_newer_than_the_oldest_driver():
    """`test_machines.py` shows that it is left out there."""
    since = {}
    for name, version in re.findall(r"PFN_(cu\w+?)_v(\d{4,})", header("cudaTypedefs.h")):
        since[name] = min(int(version), since.get(name, 99999))
    source = "".join(path.read_text() for path in Path(wb.__file__).parent.rglob("*.py"))
    used = set(re.findall(r"\bcu[A-Z]\w+", source)) & since.keys()
    assert {name for name in used if since[name] > 12000} == {"cuFuncLoad"}


def test_each_architectures_limits_are_those_of_arch_traits_h():
    known = {}
    for arch, body in re.findall(
        r"arch_traits<arch_id::(sm_\w+)>\(\) noexcept\s*\{(.*?)\n\}", header("arch_traits.h"), re.S
    ):
        base = re.search(r"::arch_traits<arch_id::(\w+)>", body)
        values = re.findall(r"__traits\.max_(\w+)\s*= (\d+)( \* 1024)?;", body)
        known[arch] = traits = (known[base[1]] if base else {}) | {name: int(value) for name, value, _ in values}
        ours = limits(arch)
        wanted = [traits[f"{name}_per_multiprocessor"] for name in ("threads", "blocks", "shared_memory")]
        assert [ours.threads, ours.blocks, ours.shared_kib] == wanted, arch
        assert ours.opt_in == ("shared_memory_per_block_optin" not in traits), arch
    assert {"sm_75", "sm_90", "sm_120"} <= known.keys()
