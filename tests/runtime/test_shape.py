import numpy as np
import pytest

import workbench as wb
from tests.support.kernels import k
from workbench.compiler.model import Entry, Resources
from workbench.runtime.shape import checked_shape

OUT = np.zeros(1, np.float32)


@pytest.mark.parametrize(
    ("grid", "block", "extra", "message"),
    [
        (-1, 1, {}, r"grid\.x is -1"),
        (1, 0, {}, r"block\.x is 0"),
        (2.5, 1, {}, r"wb\.cdiv"),
        ((1, 65536), 1, {}, r"grid\.y is 65536; it must be from 1 to 65535"),
        ((1, 1, 1, 1), 1, {}, "one to three whole numbers"),
        (1, (64, 32), {}, "2048 threads, and the most is 1024"),
        (1, (1, 1, 65), {}, r"block\.z is 65"),
        (1, 1, {"shared": -1}, "shared must be"),
        (1, 1, {"shared": 300 * 1024}, r"232448 bytes \(227 KiB\) that a block can have on sm_90"),
        (3, 1, {"cluster": 2}, "not a whole number of clusters"),
    ],
)
def test_refusals(grid, block, extra, message):
    with pytest.raises(wb.LaunchError, match=message):
        k("o[0] = 1;", arch="sm_90")[grid, block](OUT, **extra)


def test_the_brackets_take_a_grid_and_a_block():
    kernel = k("o[0] = 1;")
    with pytest.raises(wb.LaunchError, match="shared= and stream= go after"):
        kernel[1, 1, 0, 0]
    with pytest.raises(wb.LaunchError, match=r"k\[grid, block\]"):
        kernel(OUT)


def test_too_many_registers_are_explained():
    entry = Entry("heavy", "heavy", Resources(162, 0, 0, 0, 0))
    checked_shape(entry, "sm_90", 1, 384)
    with pytest.raises(wb.LaunchError, match=r"512 threads of 162 registers.*at most 384 threads.*gpu_max_reg=128"):
        checked_shape(entry, "sm_90", 1, 512)


def test_launch_bounds_hold():
    kernel = wb.compile("__global__ void __launch_bounds__(64) f(float* o) { *o = 1; }")["f"]
    with pytest.raises(wb.LaunchError, match="more than the 64 of its __launch_bounds__"):
        kernel[1, 65](OUT)


def test_clusters_need_hopper():
    with pytest.raises(wb.LaunchError, match="clusters need sm_90"):
        k("o[0] = 1;", arch="sm_80")[2, 1](OUT, cluster=2)


def test_large_dynamic_shared_memory_opts_in(device):
    o = np.zeros(1, np.float32)
    body = "extern __shared__ float s[]; s[24575 - threadIdx.x] = 4; __syncthreads(); o[0] = s[24575];"
    k(body)[1, 1](o, shared=96 * 1024)
    assert o[0] == 4


COOPERATIVE = """
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__global__ void ranks(int* o) { o[blockIdx.x] = cg::this_cluster().block_rank(); }
__global__ void rotate(int* a, int* b) {
    a[blockIdx.x] = blockIdx.x;
    cg::this_grid().sync();
    b[blockIdx.x] = a[(blockIdx.x + 1) % gridDim.x];
}
"""


@pytest.mark.gpu
def test_clusters_and_cooperative_launches():
    m = wb.compile(COOPERATIVE)
    a, b = np.zeros((2, 32), np.int32)
    for cluster in (4, 16):
        m["ranks"][32, 1](a, cluster=cluster)
        assert a.tolist() == [i % cluster for i in range(32)]
    m["rotate"][32, 1](a, b, cooperative=True)
    assert b.tolist() == [*range(1, 32), 0]
    with pytest.raises(wb.LaunchError, match="all its blocks resident at once"):
        m["rotate"][10**6, 1](a, b, cooperative=True)
