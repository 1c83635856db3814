"""The counts by source line."""

import json

import numpy as np
import pytest

import workbench as wb
from tests.support import corpus


def counts_of(kernel, grid, block, *arguments):
    (point,) = wb.bench(kernel, wb.Case(arguments, grid=grid, block=block)).points
    return {counts.line: counts for counts in point.counts}


def totals(name, *fields):
    x = np.zeros(corpus.PROFILED_ELEMENTS, np.float32)
    lines = counts_of(corpus.build(corpus.PROFILED)[name], *corpus.PROFILED_SHAPE, x, x.copy()).values()
    return tuple(sum(getattr(counts, field) for counts in lines) for field in fields)


@pytest.fixture(autouse=True)
def in_the_simulator():
    wb.init(device="sim", isolate="never")


NSIGHT = json.loads(corpus.PROFILE.read_text())["kernels"]
METRICS = {
    "global_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_{}.sum",
    "global_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_{}.sum",
    "shared_requests": "smsp__inst_executed_op_shared_{}.sum",
    "bank_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{}.sum",
}


@pytest.mark.parametrize("name", NSIGHT)
def test_counts_equal_nsight_computes(name):
    measured = tuple(sum(NSIGHT[name][metric.format(kind)] for kind in ("ld", "st")) for metric in METRICS.values())
    assert totals(name, *METRICS) == measured


ROWS = corpus.PROFILED_ELEMENTS // 32  # Each is one request to load and one to store.


@pytest.mark.parametrize(
    ("name", "sectors", "conflicts"),
    [("transpose_naive", 4 + 32, 0), ("transpose_tiled", 4 + 4, 31), ("transpose_padded", 4 + 4, 0)],
)
def test_transposes_by_the_rules(name, sectors, conflicts):
    expected = 2 * ROWS, sectors * ROWS, conflicts * ROWS, 8 * corpus.PROFILED_ELEMENTS
    assert totals(name, "global_requests", "global_sectors", "bank_conflicts", "global_bytes") == expected


def test_each_line_gets_its_own_counts():
    source = """__global__ void k(const float* x, float* y, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i >= n) return;
        float v = x[2 * i];
        v = fmaf(v, v, 1.0f);
        y[i] = v;
    }"""
    lines = counts_of(wb.compile(source)["k"], 2, 64, np.ones(200, np.float32), np.zeros(100, np.float32), 100)
    assert (lines[3].branches, lines[3].divergent_branches) == (4, 1)
    assert (lines[4].global_requests, lines[4].global_sectors, lines[4].global_bytes) == (4, 25, 400)
    assert {line: counts.flops for line, counts in lines.items() if counts.flops} == {5: 200}
    assert (lines[6].global_requests, lines[6].global_sectors) == (4, 13)


def test_threads_meet_again_after_a_loop_of_uneven_length():
    source = """__global__ void k(int* y) {
        int v = threadIdx.x + 1;
        while (v != 1) v = v & 1 ? 3 * v + 1 : v / 2, atomicAdd(y + 64, 1);
        y[threadIdx.x] = __popc(__activemask());
    }"""
    y = np.zeros(65, np.int32)
    kernel = wb.compile(source)["k"]
    kernel[1, 64](y)
    assert (y[:64] == 32).all()
    assert counts_of(kernel, 1, 64, y)[4].global_requests == 2
