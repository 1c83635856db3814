"""The kernels of simulator_kernels.cu, for Numba's simulator. simulator.py runs them."""

import os

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

from numba import cuda, float32


@cuda.jit
def saxpy(x, y):
    i = cuda.grid(1)
    y[i] = 2 * x[i] + 1


@cuda.jit
def matmul(x, y):
    a = cuda.shared.array((16, 16), float32)
    b = cuda.shared.array((16, 16), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    row = cuda.blockIdx.x * 16 + ty
    total = 0.0
    for k0 in range(0, 64, 16):
        a[ty, tx] = x[row * 64 + k0 + tx]
        b[ty, tx] = x[tx * 64 + k0 + ty]
        cuda.syncthreads()
        for k in range(16):
            total += a[ty, k] * b[k, tx]
        cuda.syncthreads()
    y[row * 16 + tx] = total


@cuda.jit
def reduction(x, y):
    sums = cuda.shared.array(256, float32)
    t = cuda.threadIdx.x
    sums[t] = x[cuda.blockIdx.x * 256 + t]
    cuda.syncthreads()
    gap = 128
    while gap > 0:
        if t < gap:
            sums[t] += sums[t + gap]
        cuda.syncthreads()
        gap //= 2
    if t == 0:
        y[cuda.blockIdx.x] = sums[0]


@cuda.jit
def mandelbrot(x, y):
    i = cuda.grid(1)
    c_re, c_im = x[2 * i], x[2 * i + 1]
    re = im = float32(0)
    steps = 0
    while steps < 100 and re * re + im * im < 4:
        re, im = re * re - im * im + c_re, 2 * re * im + c_im
        steps += 1
    y[i] = steps
