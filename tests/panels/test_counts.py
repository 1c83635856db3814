"""The chart, gutter and table of the simulator's counts, on one warp whose counts are worked out by hand."""

import numpy as np
import pytest

import workbench as wb
from workbench.panels.charts import plots


def shown(body, element="float", block=32):
    m = wb.compile(f"__global__ void k(const {element}* x, {element}* y) {{\n{body}\n}}", device="sim")
    arrays = np.ones(2048, np.float32), np.zeros(2048, np.float32)
    return plots.results(wb.bench(m, wb.Case(arrays, grid=1, block=block)))


def bars(results):
    figure = results.figures[0]
    return {figure.x.labels[int(mark.x)]: mark.y for mark in figure.series[0].marks}


@pytest.mark.parametrize(
    ("element", "read", "waste"),
    [
        ("float", "threadIdx.x", 1),
        ("float4", "threadIdx.x", 1),  # 16 sectors a request, all of them full.
        ("float", "0", 1),  # No request can move less than one.
        ("float", "threadIdx.x + 1", (5 + 4) / (4 + 4)),
        ("float", "32 * threadIdx.x", (32 + 4) / (4 + 4)),
        ("float", "8 * (threadIdx.x / 8)", (4 + 4) / (1 + 4)),  # Four words, which one sector could hold.
    ],
)
def test_a_bar_is_sectors_moved_over_sectors_needed(element, read, waste):
    assert bars(shown(f"y[threadIdx.x] = x[{read}];", element)) == {"2: global": waste}


@pytest.mark.parametrize(
    ("element", "stride", "waste"), [("float", 1, 1), ("float", 4, 4), ("float4", 1, 1), ("float4", 2, 2)]
)
def test_a_shared_bar_is_passes_taken_over_passes_needed(element, stride, waste):
    body = f"""__shared__ {element} tile[128];
        tile[{stride} * threadIdx.x] = x[threadIdx.x];
        __syncthreads();
        y[threadIdx.x] = tile[{stride} * (threadIdx.x ^ 1)];"""
    assert bars(shown(body, element))["3: shared"] == waste


def test_an_average_is_called_one():
    results = shown("y[32 * threadIdx.x] = x[threadIdx.x];")
    (count,) = (each for each in results.counts if each.text)
    assert count.text == "! 18 sect/req"
    assert "touch 36 sectors, and need 8; 18 a request is an average" in count.detail
    assert "the worst load touches 4 and the worst store touches 32" in count.detail
    (table,) = results.tables
    row = dict(zip(table.columns, table.rows[0], strict=True))
    assert (row["mean sectors/request"], row["sectors/needed"]) == ("18", "4.5")


def test_requests_that_are_all_alike_are_no_average():
    (count,) = (each for each in shown("y[threadIdx.x] = x[threadIdx.x];", block=64).counts if each.text)
    assert (count.text, count.warn) == ("4 sect/req", False)
    assert "average" not in count.detail
