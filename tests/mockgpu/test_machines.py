"""Machines unlike ours. Each runs in a process of its own, since a process meets its driver only once."""

import re
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.mockgpu

PRELUDE = """
import cupy as cp, numpy as np, workbench as wb
from cuda import bindings
from tests.support.kernels import SAXPY, saxpy_case
from tests.support.mockgpu import card, driver
from workbench import options, runtime
from workbench.runtime.dispatch import run_on_device

def awake():
    return [context.index for context in driver.contexts if context.created]

def saxpy(x, **options):
    wb.compile(SAXPY, **options)["saxpy"][1, 4](2, x, x, 4)
    return x
"""


def on_machine(program):
    """What the program printed, and what it was told."""
    done = subprocess.run([sys.executable, "-c", PRELUDE + textwrap.dedent(program)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines(), done.stderr


def test_a_driver_from_before_cuda_12_4_loads_a_module():
    printed, _ = on_machine("""
        card.DRIVER_VERSION, bindings.__version__ = 12020, "12.9.7"
        print(saxpy(cp.ones(4, np.float32)).tolist())
    """)
    assert printed == ["[3.0, 3.0, 3.0, 3.0]"]


def test_work_on_gpu_1_makes_no_context_on_gpu_0():
    printed, _ = on_machine("""
        from concurrent.futures import ThreadPoolExecutor

        def on_a_new_thread(function, *arguments):
            return ThreadPoolExecutor(1).submit(function, *arguments).result()

        def ones():
            cp.cuda.Device(1).use()
            return cp.ones(4, np.float32)

        module = wb.compile("__device__ float total; __global__ void add(const float* x) { total += *x; }")
        x = on_a_new_thread(ones)
        module["add"][1, 1](x)
        saxpy(x), wb.fwt(x), saxpy(x, device="sim"), saxpy(np.ones(4, np.float32), device=1, isolate="never")
        print(module.globals["total"], awake(), cp.cuda.runtime.getDevice())

        wb.init(device=1)
        print(wb.bench(wb.compile(SAXPY), saxpy_case(128), l2="warm").points[0].status)
        contexts = "__import__('sys').modules['tests.support.mockgpu.driver'].contexts"
        print(run_on_device(options.resolve(), eval, f"[each.index for each in {contexts} if each.created]"))
    """)
    assert printed == ["1.0 [1] 0", "ok", "[1]"]


@pytest.mark.parametrize("capability", [(6, 0), (7, 0)])
def test_a_card_that_cuda_13_dropped_gives_way_to_the_simulator(capability):
    printed, told = on_machine(f"""
        card.CAPABILITY = {capability}
        print(saxpy(np.ones(4, np.float32)).tolist(), awake())
        print(runtime.backend_for(options.resolve()).describe(options.resolve()))
        try:
            wb.compile(SAXPY, device=0)
        except wb.UnsupportedError as error:
            print(error)
    """)
    reason = f"NVIDIA Stand-in 0 (sm_{capability[0]}0) is too old for CUDA 13"
    assert printed[:2] == ["[3.0, 3.0, 3.0, 3.0] []", f"simulator ({reason})"]
    assert all(part in printed[2] for part in (reason, "requirements-cuda12.txt", "auto or sim"))
    assert f"{reason}: kernels run in the simulator" in told


def test_an_exclusive_card_is_used_from_this_process_alone():
    printed, told = on_machine("""
        from workbench.runtime import dispatch
        card.COMPUTE_MODE = 3
        print(bool(wb.check(wb.compile(SAXPY), saxpy_case(128))), saxpy(np.ones(4, np.float32))[0], dispatch._workers)
        card.HELD_ELSEWHERE = [1]
        try:
            saxpy(np.ones(4, np.float32), device=1)
        except wb.LaunchError as error:
            print(error)
    """)
    assert printed[0] == "True 3.0 {}"
    assert re.search('one process at a time.*isolate="never".*device="sim"', printed[1])
    assert (
        told.count('Stand-in 0 is in exclusive-process mode, so kernels run in this process, as under isolate="never"')
        == 1
    )


def test_a_librarys_status_in_a_baseline_is_the_baselines_error_unless_the_card_has_faulted():
    printed, _ = on_machine("""
        from tests.support.mockgpu.status import Status

        class CUBLASError(RuntimeError):
            __module__, status = "cupy_backends.cuda.libs.cublas", 13

        def refused(x):
            raise CUBLASError("CUBLAS_STATUS_EXECUTION_FAILED")

        def faulting(x):
            driver.contexts[0].fault = Status.ILLEGAL_ADDRESS
            refused(x)

        for baseline in (refused, faulting):
            case = saxpy_case(128, baselines={"gemm": baseline})
            print(wb.bench(wb.compile(SAXPY, isolate="never"), case, l2="warm").points[1].message.splitlines()[0])
    """)
    assert printed[0] == "The baseline 'gemm' raised CUBLASError: CUBLAS_STATUS_EXECUTION_FAILED"
    assert "an illegal memory access" in printed[1]
