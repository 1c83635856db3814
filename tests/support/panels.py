"""Sources and made-up records for the panel's tests. The card's name says that nothing here was measured."""

import itertools

from workbench.compiler.model import Resources
from workbench.measure.records import Bench, Ceilings, Check, Origin, Point, Timing
from workbench.measure.tuning.sweep import Sweep, Trial

MARKUP = "</script><img src=x onerror=alert(1)>"
CARD = Origin("gpu", "Imaginary card", "sm_90", "1.0", "made up for a test")

EXP = """\
__global__ void exp_map(const float* x, float* y, int n) {
    int i = blockIdx.x * BLOCK + threadIdx.x;
    if (i < n) y[i] = expf(x[i]);
}
"""

EXP_CASE = """\
import numpy as np, workbench as wb

def exp_case(n, BLOCK):
    x = np.random.default_rng(0).uniform(-20, 20, n).astype(np.float32)
    return wb.Case({"x": x, "y": wb.out(n, np.float32), "n": n}, grid=wb.cdiv(n, BLOCK), block=BLOCK,
                   expect={"y": np.exp(x.astype(np.float64))})
"""

TRANSPOSE = """\
__global__ void transpose(const float* in, float* out, int n) {
    __shared__ float tile[32][32 + PAD];
    int x = blockIdx.x * 32, y = blockIdx.y * 32;
    tile[threadIdx.y][threadIdx.x] = in[(y + threadIdx.y) * n + x + threadIdx.x];
    __syncthreads();
    out[(x + threadIdx.y) * n + y + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
"""

TRANSPOSE_CASE = """\
import numpy as np, workbench as wb

def transpose_case(n):
    a = np.arange(n * n, dtype=np.float32).reshape(n, n)
    return wb.Case((a, wb.out((n, n), np.float32), n), grid=(n // 32, n // 32), block=(32, 32), expect={"out": a.T})
"""

# Every one of N sums is needed at each step, so a cap on registers makes it spill.
HUNGRY = """\
__global__ void hungry(float* x, int steps) {
    float sums[N];
    for (int i = 0; i < N; i++) sums[i] = x[i * 32 + threadIdx.x];
    for (int step = 0; step < steps; step++)
        for (int i = 0; i < N; i++) sums[i] = sums[i] * sums[(i + 1) % N] + 1;
    for (int i = 0; i < N; i++) x[i * 32 + threadIdx.x] = sums[i];
}
"""

CUPY = """\
from cupyx import jit

@jit.rawkernel()
def scale(x, n):
    i = jit.blockIdx.x * jit.blockDim.x + jit.threadIdx.x
    if i < n:
        x[i] *= SCALE
"""


def defined(source, name):
    namespace = {}
    exec(source, namespace)
    return namespace[name]


def timed(seconds):
    return Timing(seconds, seconds * 0.98, seconds * 1.03, 20)


def checked(error, ok=True):
    return Check(ok, max_abs=error, rel_l2=error, max_ulp=2)


def bench(origin=CARD):
    """`quick` moves 8 bytes an element at 2 TB/s after 3 µs; `sloppy` takes twice that, and is wrong at 2^24."""
    points = []
    for size in (1 << bits for bits in range(12, 25, 2)):
        seconds, wrong = 3e-6 + 8 * size / 2e12, size == 1 << 24
        points.append(Point("quick", size, timing=timed(seconds), check=checked(4e-8), bytes=8 * size))
        status, check = ("wrong", checked(0.5, ok=False)) if wrong else ("ok", checked(6e-7))
        points.append(Point("sloppy", size, status, "y[3] differs" * wrong, timed(2 * seconds), check, 8 * size))
    return Bench(origin, tuple(points), Ceilings(copy=2.5e12))


def sweep():
    """The fastest trial that passes is BLOCK=256, ITEMS=4, fast_math on. A wrong one is faster still."""
    space = {"BLOCK": (64, 128, 256, 512), "ITEMS": (1, 2, 4), "fast_math": (False, True)}
    trials = []
    for block, items, fast in itertools.product(*space.values()):
        knobs = {"BLOCK": block, "ITEMS": items, "fast_math": fast}
        seconds = 1e-6 * (20 + abs(block - 256) / 16 + 24 / items) * (0.8 if fast else 1)
        resources = Resources(12 + 4 * items, 0, 0, 0, 0)
        if (block, items) == (512, 4):
            trials.append(
                Trial(knobs, "wrong", CARD, "k", "y[0] differs", timed(15e-6), checked(0.3, False), resources)
            )
        else:
            trials.append(Trial(knobs, "ok", CARD, "k", "", timed(seconds), checked(5e-7 if fast else 4e-8), resources))
    return Sweep(space, tuple(trials), len(trials), 1 << 20)


# It ends at once if UNTIL is 0, and never otherwise. For the simulator alone.
SPIN = "__global__ void spin(volatile int* flag) {\n    while (*flag < UNTIL) {}\n}"
SPIN_CASE = """
import numpy as np, workbench as wb
spin_case = wb.Case((np.zeros(1, np.int32),), grid=1, block=1, expect={"flag": 0})
"""
