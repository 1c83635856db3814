"""A right elementwise result passes, and fails once any typical element of it is spoiled."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.support.verdicts import EVERY, F16, F64

SOURCE = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
__global__ void map(const T* x, T* y, int function, int spoiled, double factor) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    double v = x[i], results[] = {v / 3, cbrt(v), v / (1 + fabs(v)), v + fabs(v) / 7};
    y[i] = T(results[function] * (i == spoiled ? factor : 1));
}
"""
FUNCTIONS = [lambda v: v / 3, np.cbrt, lambda v: v / (1 + abs(v)), lambda v: v + abs(v) / 7]
SPREADS = {
    "logarithmic": lambda rng, n, low, high: 10 ** rng.uniform(low, high, n),
    "normal": lambda rng, n, low, high: 10 ** min(low + 2, high - 1) * rng.standard_normal(n),
    "two scales": lambda rng, n, low, high: rng.choice([10**low, 10**high], n) * rng.uniform(0.5, 1, n),
    "one outlier": lambda rng, n, low, high: np.append(10**low * rng.uniform(1, 2, n - 1), 10**high),
    "mostly masked": lambda rng, n, low, high: np.where(np.arange(n) % 4, 10**high, 10**low * rng.uniform(1, 2, n)),
}


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(EVERY), st.sampled_from(sorted(SPREADS)), st.booleans(), st.integers(0, 2**32))
def test_one_spoiled_element_fails(dtype, spread, signed, seed):
    rng = np.random.default_rng(seed)
    reach = {F16: 3.5, F64: 300}.get(dtype, 36)
    n, function = 32 * int(rng.choice([1, 4, 32, 256])), int(rng.integers(len(FUNCTIONS)))
    x = SPREADS[spread](rng, n, *np.sort(rng.uniform(-reach, reach, 2)))
    x = (x * rng.choice([-1, 1], n) if signed else x).astype(dtype)
    expected = FUNCTIONS[function](x.astype(np.float64).astype(np.longdouble))
    # Any but the smallest twentieth, where normal data is near zero.
    spoiled = int(rng.choice(np.argsort(abs(expected))[n // 20 + 1 :]))
    factor = 1 + rng.choice([-1, 1]) * (0.1 if dtype.itemsize == 2 else 0.01)
    module = wb.compile(SOURCE, knobs={"T": dtype}, device="sim")

    def check(factor):
        arguments = x, wb.out(n, dtype), function, spoiled, factor
        return wb.check(module, wb.Case(arguments, grid=n // 32, block=32, expect={"y": expected}))

    assert check(1.0).ok
    mismatch = check(factor).mismatch
    assert (mismatch.index, mismatch.count) == ((spoiled,), 1)
