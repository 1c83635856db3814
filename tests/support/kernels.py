"""Small kernels and cases that tests of several layers share."""

import numpy as np

import workbench as wb

SAXPY = """
__global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
"""

# Ends by itself: about `cycles` of the GPU's clock, even if it is preempted and resumes on an SM whose clock is behind.
DELAY = """
__device__ void delay(long long cycles) {
    for (long long last = clock64(), now; cycles > 0; last = now) cycles -= max((now = clock64()) - last, 0LL);
}
"""
SPIN = DELAY + "__global__ void spin(long long cycles, int* done) { delay(cycles); *done = 1; }"


def k(body, **options):
    """The kernel `k(float* o)` with this body."""
    return wb.compile(f"__global__ void k(float* o) {{ {body} }}", **options)["k"]


def saxpy_case(n, BLOCK=128, **more):
    rng = np.random.default_rng(n)
    x, y = rng.standard_normal((2, n)).astype(np.float32)
    expect = {"y": y.astype(np.float64) + 2 * x.astype(np.float64)}
    return wb.Case({"a": 2, "x": x, "y": y, "n": n}, grid=wb.cdiv(n, BLOCK), block=BLOCK, expect=expect, **more)


# MODE 1 is wrong, 2 faults, 3 does not compile, 4 is launched with too large a block; the others pass.
MIXED = """
static_assert(MODE != 3, "no such mode");
__global__ void mixed(float* o) {
    assert(MODE != 2);
    o[threadIdx.x] = MODE == 1 ? 0 : 1;
}
"""


def mixed_case(MODE):
    return wb.Case((wb.out(32, np.float32),), grid=1, block=2048 if MODE == 4 else 32, expect={"o": 1})
