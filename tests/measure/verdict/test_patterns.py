"""A failure says how many elements are wrong, which is worst, and what they have in common."""

import numpy as np
import pytest

import workbench as wb

SOURCE = """
__global__ void copy(const float* x, float* y) {
    int row = blockIdx.x, column = threadIdx.x, i = row * blockDim.x + column;
    if (!(WHERE)) y[i] = x[i]; else { FAULT; }
}
"""
X = np.random.default_rng(0).uniform(1, 2, (48, 64)).astype(np.float32)


def mismatch(where, fault, shape=X.shape, y=None):
    x = X.reshape(shape)
    module = wb.compile(SOURCE, defines={"WHERE": where, "FAULT": fault}, device="sim")
    y = wb.out(shape, x.dtype) if y is None else y
    return wb.check(module, wb.Case((x, y), grid=48, block=64, expect={"y": x})).mismatch


@pytest.mark.parametrize(
    ("where", "fault", "count", "pattern"),
    [
        ("row >= 45", "", 192, "the last 3 rows; all were never written"),
        ("column == 63", "y[i] = nanf(\"\")", 48, "the last column; all are NaN"),
        ("column % 16 == 0", "y[i] = 0", 192, "every 16th column, from 0; all are 0.0"),
        ("row / 16 == 1 && column / 16 == 2", "y[i] = 2 * x[i]", 256,
         "a 16 × 16 tile: rows 16 to 31, columns 32 to 47; all are 2 times the expected value"),
        ("row == column", "y[i] = x[i] + 1", 48, "the diagonal; all are off by +1"),
        ("true", "y[i] = 1 / (x[i] - x[i])", 3072, "all of them; all are infinite"),
        ("x[i] * 977 - floorf(x[i] * 977) < .01f", "y[i] = x[i ^ 1]", None, ""),
    ],
)  # fmt: skip
def test_in_a_matrix(where, fault, count, pattern):
    found = mismatch(where, fault)
    assert found.pattern == pattern
    assert count in (None, found.count)


def test_every_32nd():
    found = mismatch("i % 32 == 31", "", shape=X.size)
    assert found.pattern == "every 32nd element, from 31; all were never written"


def test_an_array_that_was_not_updated():
    found = mismatch("row == 47", "", y=np.zeros_like(X))
    assert found.pattern == "the last row; all still have their values from before the run"


def test_the_worst_is_named_beside_the_first():
    found = mismatch("i == 70 || i == 1000 || i == 3000", "y[i] = i == 1000 ? -5 : x[i] * 1.01f")
    assert (found.index, found.worst.index, found.count, found.size) == ((1, 6), (15, 40), 3, 3072)
    assert f"3 elements are wrong; worst: y[15, 40] is -5.0, expected {X[15, 40]!s}" in str(found)
