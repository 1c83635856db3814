"""The same mistakes in Numba and CuPy, where a report must use Python's names."""

import warnings

import numpy as np
from cupyx import jit
from numba import cuda, int32

warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental")
BUG = 0


# : race=staging
# = x[::-1]
@cuda.jit
def numba_reverse(x, y):
    staging = cuda.shared.array(64, int32)
    t = cuda.threadIdx.x
    staging[t] = x[t]  # !
    if not BUG:
        cuda.syncthreads()
    y[t] = staging[63 - t]  # !


# : grid=2 race=bins
# = np.bincount(x % 16, minlength=16)
@cuda.jit
def numba_histogram(x, bins):
    index = x[cuda.grid(1)] % 16
    if BUG:
        bins[index] += 1  # !
    else:
        cuda.atomic.add(bins, index, 1)


# : undefined=padded
# = np.convolve(x, [1, 1])[:64]
@cuda.jit
def numba_halo(x, y):
    padded = cuda.shared.array(65, int32)
    t = cuda.threadIdx.x
    padded[t + 1] = x[t]
    if t == 0 and not BUG:
        padded[0] = 0
    cuda.syncthreads()
    y[t] = padded[t] + padded[t + 1]  # !


# : divergent=
# = x
@cuda.jit
def numba_barrier_for_one_warp(x, y):
    t = cuda.threadIdx.x
    if t < 32 or not BUG:
        cuda.syncthreads()  # !
    y[t] = x[t]


# : race=staging
# = x[::-1]
@jit.rawkernel()
def cupy_reverse(x, y):
    staging = jit.shared_memory(np.int32, 64)
    t = jit.threadIdx.x
    staging[t] = x[t]  # !
    if not BUG:
        jit.syncthreads()
    y[t] = staging[63 - t]  # !


# : grid=2 race=total
# = x.sum()
@jit.rawkernel()
def cupy_sum(x, total):
    if BUG:
        total[0] += x[jit.grid(1)]  # !
    else:
        jit.atomic_add(total, 0, x[jit.grid(1)])
