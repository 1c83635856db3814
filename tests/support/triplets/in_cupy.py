"""The kernels of in_cpp.cu, as a user of CuPy would write them."""

import warnings

import cupy as cp
from cupyx import jit

warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental", FutureWarning)

TILE = 8


@jit.rawkernel()
def saxpy(a, x, y):
    for i in range(jit.grid(1), x.size, jit.gridsize(1)):
        y[i] = a * x[i] + y[i]


@jit.rawkernel()
def matmul(a, b, c):
    left = jit.shared_memory(cp.float32, TILE * TILE)
    right = jit.shared_memory(cp.float32, TILE * TILE)
    x, y = cp.int32(jit.threadIdx.x), cp.int32(jit.threadIdx.y)
    column, row = jit.grid(2)
    total = cp.float32(0)
    for start in range(0, a.shape[1], TILE):
        left[y * TILE + x] = a[row, start + x] if row < a.shape[0] and start + x < a.shape[1] else 0
        right[y * TILE + x] = b[start + y, column] if column < b.shape[1] and start + y < b.shape[0] else 0
        jit.syncthreads()
        for k in range(TILE):
            total += left[y * TILE + k] * right[k * TILE + x]
        jit.syncthreads()
    if row < c.shape[0] and column < c.shape[1]:
        c[row, column] = total


@jit.rawkernel(device=True)
def warp_sum(value):
    offset = 16
    while offset > 0:
        value += jit.shfl_down_sync(0xFFFFFFFF, value, cp.uint32(offset))
        offset //= 2
    return value


@jit.rawkernel()
def total(x, out):
    i = jit.grid(1)
    value = warp_sum(x[i] if i < x.size else 0)
    if jit.laneid() == 0:
        jit.atomic_add(out, 0, value)


@jit.rawkernel()
def histogram(x, bins):
    i = jit.grid(1)
    if i < x.size:
        jit.atomic_add(bins, x[i] >> 4, 1)


@jit.rawkernel()
def collatz(x, steps):
    i = jit.grid(1)
    if i >= x.size:
        return
    value, count = x[i], 0
    while True:
        if value == 1:
            break
        value = 3 * value + 1 if value % 2 else value // 2
        count += 1
    steps[i] = count


@jit.rawkernel()
def reverse(x):
    staged = jit.shared_memory(cp.int32, None)
    staged[jit.threadIdx.x] = x[jit.threadIdx.x]
    jit.syncthreads()
    x[jit.threadIdx.x] = staged[x.size - 1 - jit.threadIdx.x]


@jit.rawkernel(mode="numpy")
def rotate(z, w, negate):
    i = jit.threadIdx.x
    if i < z.size:
        z[i] = -z[i] * w if negate else z[i] * w


@jit.rawkernel()
def halves(x, shift, y):
    if jit.threadIdx.x < x.size:
        y[jit.threadIdx.x] = x[jit.threadIdx.x] + shift


@jit.rawkernel()
def copy3(x, y):
    i, j, k = jit.threadIdx.z, jit.threadIdx.y, jit.threadIdx.x
    y[i, j, k] = x[i, j, k]


@jit.rawkernel()
def fill(x, value):
    x[jit.grid(1)] = value


@jit.rawkernel(device=True)
def square(x):
    return x * x
