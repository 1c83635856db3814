"""Empty grids, strided views, null pointers and changing grids, on the checked path and again on the fast one."""

import gc

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from tests.support.kernels import SAXPY

ROWS = """
__global__ void rows(const float* x, const float* bias, float* y, int down, int across) {
    int i = blockIdx.x * down + threadIdx.x * across;
    y[blockIdx.x * blockDim.x + threadIdx.x] = x[i] + (bias ? *bias : 0);
}
__global__ void mark(float* y, int step) { y[int(threadIdx.x) * step] = 1; }
"""


@pytest.fixture
def xp(device):
    if device == "sim":
        return np
    import cupy

    return cupy


def test_an_empty_grid_launches_nothing_and_is_still_checked(xp):
    saxpy, x, y = wb.compile(SAXPY)["saxpy"], xp.ones(4, np.float32), xp.zeros(4, np.float32)
    for grid in (0, 1, 0, (3, 0), wb.cdiv(0, 256)):
        saxpy[grid, 4](2.0, x, y, 4)
    assert y.tolist() == [2] * 4
    with pytest.raises(wb.LaunchError, match="got a float64 array"):
        saxpy[0, 4](2.0, x.astype(np.float64), y, 4)


def test_an_empty_grid_in_a_case(device):
    def case(n, grid):
        x = np.ones(n, np.float32)
        return wb.Case((2.0, x, x.copy(), n), grid=grid, block=4, expect={"y": 3 * x})

    m = wb.compile(SAXPY)
    assert wb.bench(m, lambda n: case(n, wb.cdiv(n, 4)), sizes=[0, 4]).ok
    with pytest.raises(wb.LaunchError, match=r"the grid is empty, and none of the case's arrays is.*wb\.cdiv"):
        wb.check(m, case(4, 0))


def test_a_grid_that_rounds_down_to_nothing_is_no_trial_to_win_a_sweep():
    m = wb.compile("__global__ void fill(int* y) { y[blockIdx.x * B + threadIdx.x] = 1; }", knobs={"B": [32, 128]})
    sweep = wb.tune(m, lambda n, B: wb.Case((wb.out(n, np.int32),), grid=n // B, block=B), size=64)
    assert [trial.status for trial in sweep.trials] == ["ok", "invalid"]


@pytest.mark.needs("torch")
def test_a_grid_is_read_anew_from_a_tensor():
    import torch

    count = wb.compile("__global__ void count(int* y) { atomicAdd(y, 1); }")["count"]
    blocks, y = torch.tensor(0), np.zeros(1, np.int32)
    for _ in range(3):
        blocks += 1
        count[blocks, 1](y)
        count[(1, blocks), 1](y)
    assert y[0] == 2 * (1 + 2 + 3)


def test_a_view_needs_the_callers_word_that_the_kernel_takes_strides(xp):
    rows, whole = wb.compile(ROWS)["rows"], np.arange(48, dtype=np.float32).reshape(6, 8)
    x = xp.asarray(whole)
    for cut in (np.s_[:3, :4], np.s_[1::2, ::2], np.s_[5:2:-1, 4:]):
        y, steps = xp.zeros((3, 4), np.float32), [stride // 4 for stride in whole[cut].strides]
        rows[3, 4](wb.strided(x[cut]), None, y, *steps)
        assert y.tolist() == whole[cut].tolist()
        with pytest.raises(wb.LaunchError, match=r"ascontiguousarray\(x\), or wb\.strided\(x\)"):
            rows[3, 4](x[cut], None, y, *steps)
    with pytest.raises(wb.LaunchError, match="got a float64 array"):
        rows[3, 4](wb.strided(x.astype(np.float64)), None, y, 8, 1)
    with pytest.raises(wb.LaunchError, match=r"wb\.strided\(3\).*needs an array"):
        rows[3, 4](wb.strided(3), None, y, 8, 1)


def test_a_written_view_leaves_its_gaps_alone(xp):
    mark, y = wb.compile(ROWS)["mark"], xp.full(7, 5, np.float32)
    mark[1, 2](wb.strided(y[1::3]), 3)
    assert y.tolist() == [5, 1, 5, 5, 1, 5, 5]


def test_a_view_in_a_case(device):
    x = np.arange(12, dtype=np.float32).reshape(4, 3).T
    case = wb.Case((wb.strided(x), None, wb.out((3, 4), np.float32), 1, 3), grid=3, block=4, reference=lambda x: x)
    assert wb.check(wb.compile(ROWS)["rows"], case).ok


def test_a_null_pointer_may_come_and_go(xp):
    rows, x, y = wb.compile(ROWS)["rows"], xp.ones(2, np.float32), xp.zeros(2, np.float32)
    for bias, wanted in 2 * [(None, 1), (xp.full(1, 4, np.float32), 5)]:
        rows[1, 2](x, bias, y, 0, 1)
        assert y.tolist() == [wanted] * 2


@pytest.mark.parametrize(("dtype", "large"), [("bfloat16", 1e39), ("float8_e4m3fn", 500.0)])
def test_a_narrow_float_is_rounded_and_never_overflows(xp, dtype, large):
    m = wb.compile("__global__ void put(T a, float* y) { *y = float(a); }", knobs={"T": getattr(ml_dtypes, dtype)})
    y = xp.zeros(1, np.float32)
    for given, wanted in [(1.0, 1), (-2.501, -2.5)]:
        m["put"][1, 1](given, y)
        assert y.tolist() == [wanted]
    with pytest.raises(wb.LaunchError, match="too large"):
        m["put"][1, 1](large, y)


@pytest.mark.mockgpu
def test_a_new_grid_or_an_earlier_type_is_one_call_to_the_driver():
    import cupy

    from tests.support.mockgpu import driver

    count = wb.compile("__global__ void count(int* y, void* unused) { atomicAdd(y, 1); }")["count"]
    y, others = cupy.zeros(1, np.int32), [None, cupy.zeros(1, np.int8), cupy.zeros(1)]
    for other in others:
        count[1, 1](y, other)
    before = driver.thread.calls
    for grid in range(2, 8):
        count[grid, 1](y, others[grid % 3])
    assert driver.thread.calls - before == 6
    assert y.tolist() == [3 + sum(range(2, 8))]


@pytest.mark.mockgpu
@pytest.mark.parametrize("warm", [False, True])
def test_a_module_is_unloaded_only_outside_a_capture_and_never_after_one(monkeypatch, warm):
    import cupy

    from tests.support.mockgpu import driver

    y, stream, unloaded = cupy.zeros(1, np.float32), cupy.cuda.Stream(non_blocking=True), []
    gc.collect()
    captured, dropped = (wb.compile(ROWS)["mark"] for _ in range(2))
    for kernel in [dropped, captured][: 1 + warm]:
        kernel[1, 1](y, 0)
    monkeypatch.setattr(driver, "unload", unloaded.append)
    cupy.cuda.runtime.stream_at(stream.ptr).capturing = True
    del dropped, kernel
    gc.collect()
    captured[1, 1](y, 0, stream=stream)
    assert not unloaded
    del captured
    gc.collect()
    wb.compile(ROWS)["mark"][1, 1](y, 0)
    assert len(unloaded) == 1
