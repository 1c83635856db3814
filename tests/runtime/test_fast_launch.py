"""Launches on device arrays."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from tests.support.kernels import SAXPY, SPIN

pytestmark = pytest.mark.gpu

A_WHILE = 2 * 10**8


@pytest.fixture
def cp():
    import cupy

    return cupy


@pytest.fixture
def saxpy():
    return wb.compile(SAXPY)["saxpy"]


def test_repeated_launches_take_new_arguments(cp, saxpy):
    x, y, z = cp.ones(8, np.float32), cp.zeros(8, np.float32), cp.zeros(8, np.float32)
    saxpy[1, 8](2.0, x, y, 8)
    saxpy[1, 8](3.0, x, z, 4)
    saxpy[1, 8](1, x, y, np.int64(2))
    assert y.tolist() == [3, 3, 2, 2, 2, 2, 2, 2]
    assert z.tolist() == [3, 3, 3, 3, 0, 0, 0, 0]


def test_a_repeated_launch_is_checked_like_the_first(cp, saxpy):
    x, y = cp.ones(8, np.float32), cp.zeros(8, np.float32)
    saxpy[1, 8](2.0, x, y, 8)
    odd = cp.ndarray((2,), np.float32, cp.zeros(16, np.uint8).data + 1)
    for arguments, message in [
        ((2.0, x.astype(np.float64), y, 8), "got a float64 array"),
        ((2.0, x[::2], y, 4), r"cp\.ascontiguousarray"),
        ((2.0, odd, y, 2), "past a multiple of 4"),
        ((2.0, x, y, 2**31), "outside the range"),
        ((1e39, x, y, 8), "too large"),
        ((2.0, x, y), "takes 4 arguments"),
    ]:
        with pytest.raises(wb.LaunchError, match=message):
            saxpy[1, 8](*arguments)
    assert y.tolist() == [2] * 8


def test_a_repeated_launch_takes_a_new_struct(cp):
    source = "struct P { char a; double b; }; __global__ void k(char c, P p, double* y) { *y += c + p.a * p.b; }"
    launch, y = wb.compile(source)["k"][1, 1], cp.zeros(1)
    records = np.array([(2, 0.5), (3, 10.0)], np.dtype([("a", "i1"), ("b", "f8")], align=True))
    for record in records:
        launch(100, record, y)
    with pytest.raises(wb.LaunchError):
        launch(100, np.zeros(1, [("x", "f8"), ("y", "f8"), ("z", "f8")])[0], y)
    assert y.tolist() == [231]


def test_threads_may_launch_at_once(cp, saxpy):
    x, ys = cp.ones(8, np.float32), [cp.zeros(8, np.float32) for _ in range(4)]

    def work(i):
        for _ in range(500):
            saxpy[1, 8](float(i), x, ys[i], 8)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert [float(y[0]) for y in ys] == [0, 500, 1000, 1500]


@pytest.mark.parametrize("explicit", [False, True])
def test_a_launch_is_queued_on_the_callers_stream(cp, explicit):
    spin, done, stream = wb.compile(SPIN)["spin"], cp.zeros(1, np.int32), cp.cuda.Stream(non_blocking=True)
    cp.cuda.Device().synchronize()
    for _ in range(2):
        with cp.cuda.Stream.null if explicit else stream:
            spin[1, 1](A_WHILE, done, stream=stream if explicit else None)
        assert (stream.done, cp.cuda.Stream.null.done) == (False, True)
        stream.synchronize()


@pytest.mark.needs("torch")
def test_arrays_of_two_libraries_are_ordered_both_ways(cp):
    import torch

    spin = wb.compile(SPIN)["spin"]
    relay = wb.compile("__global__ void f(int* to, const int* from) { *to = *from + 1; }")["f"]
    flag, result = torch.zeros(1, dtype=torch.int32, device="cuda"), cp.zeros(1, np.int32)
    relay[1, 1](result, flag)
    spin[1, 1](1, cp.zeros(1, np.int32))
    cp.cuda.Device().synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cp.cuda.Stream(non_blocking=True):
        spin[1, 1](A_WHILE, flag)
        relay[1, 1](result, flag)
        flag.zero_()
        assert result.tolist() == [2]


@pytest.mark.needs("torch")
def test_torch_tensors_on_either_side():
    import torch

    source = "#include <cuda_bf16.h>\n__global__ void f(__nv_bfloat16* o) { o[threadIdx.x] = float(threadIdx.x); }"
    kernel = wb.compile(source)["f"]
    for place in ("cpu", "cuda"):
        t = torch.zeros(2, 2, dtype=torch.bfloat16, device=place)
        kernel[1, 4](t)
        assert t.tolist() == [[0, 1], [2, 3]]
        with pytest.raises(wb.LaunchError, match=r"o\.contiguous\(\)"):
            kernel[1, 4](t.T)
        with pytest.raises(wb.LaunchError, match=r"o\.to\(torch\.bfloat16\)"):
            kernel[1, 4](t.float())


@pytest.mark.parametrize("protocol", [("__cuda_array_interface__",), ("__dlpack__", "__dlpack_device__")])
def test_foreign_device_arrays_are_not_copied(cp, saxpy, protocol):
    class Foreign:
        def __init__(self, array):
            self.__dict__.update({name: getattr(array, name) for name in protocol})

    y = cp.zeros(4, np.float32)
    saxpy[1, 4](2.0, cp.ones(4, np.float32), Foreign(y), 4)
    assert y.tolist() == [2] * 4


@pytest.mark.parametrize("isolate", ["auto", "always", "never"])
def test_host_and_device_arrays_mix(cp, saxpy, isolate):
    host, on_device = np.ones(4, np.float32), cp.ones(4, np.float32)
    with wb.using(isolate=isolate):
        saxpy[1, 4](2.0, host, on_device, 4)
        saxpy[1, 4](2.0, on_device, host, 4)
    assert (on_device.tolist(), host.tolist()) == ([3] * 4, [7] * 4)


def test_isolate_always_keeps_a_fault_from_device_arrays(cp):
    kernel = wb.compile("__global__ void f(float* o, float* p) { *o += 1; *p = 1; }")["f"]
    o = cp.zeros(1, np.float32)
    kernel[1, 1](o, cp.zeros(1, np.float32))
    with wb.using(isolate="always"), pytest.raises(wb.DeviceFault, match="illegal memory access"):
        kernel[1, 1](o, None)
    assert o.tolist() == [1]


def test_a_fault_in_this_process_says_what_to_do():
    program = """if True:
        import contextlib, cupy as cp, workbench as wb
        f = wb.compile("__global__ void f(float* o, long i) { o[i] = 1; }")["f"]
        o = cp.zeros(1, "f4")
        f[1, 1](o, 2**40)
        with contextlib.suppress(Exception):
            cp.cuda.Device().synchronize()
        f[1, 1](o, 0)
    """
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    for part in ("DeviceFault", "restarted", "check_out_of_bound", 'isolate="always"'):
        assert part in said


def test_a_notebook_is_told_of_a_fault_that_another_library_met():
    program = """if True:
        from IPython import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell("%load_ext workbench\\nimport cupy as cp")
        shell.run_cell("%%cuda_kernel --quiet\\n__global__ void f(float* o, long i) { o[i] = 1; }")
        shell.run_cell("o = cp.zeros(1, 'f4'); f[1, 1](o, 0); o.get(); 1 / 0")
        shell.run_cell("f[1, 1](o, 2**40); o.get()")
    """
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert said.count("DeviceFault: The last kernel") == 1
