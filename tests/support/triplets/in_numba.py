"""The kernels of in_cpp.cu, as a user of Numba would write them."""

from numba import cuda, float32, float64, int32

TILE = 8


@cuda.jit
def saxpy(a, x, y):
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        y[i] = a * x[i] + y[i]


@cuda.jit
def matmul(a, b, c):
    left = cuda.shared.array((TILE, TILE), float32)
    right = cuda.shared.array((TILE, TILE), float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    column, row = cuda.grid(2)
    total = float32(0)
    for start in range(0, a.shape[1], TILE):
        left[y, x] = a[row, start + x] if row < a.shape[0] and start + x < a.shape[1] else 0
        right[y, x] = b[start + y, column] if column < b.shape[1] and start + y < b.shape[0] else 0
        cuda.syncthreads()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        cuda.syncthreads()
    if row < c.shape[0] and column < c.shape[1]:
        c[row, column] = total


@cuda.jit(device=True)
def warp_sum(value):
    offset = 16
    while offset > 0:
        value += cuda.shfl_down_sync(0xFFFFFFFF, value, offset)
        offset //= 2
    return value


@cuda.jit
def total(x, out):
    i = cuda.grid(1)
    value = warp_sum(x[i] if i < x.size else float64(0))
    if cuda.laneid == 0:
        cuda.atomic.add(out, 0, value)


@cuda.jit
def histogram(x, bins):
    i = cuda.grid(1)
    if i < x.size:
        cuda.atomic.add(bins, x[i] >> 4, 1)


@cuda.jit
def collatz(x, steps):
    i = cuda.grid(1)
    if i >= x.size:
        return
    value, count = x[i], 0
    while True:
        if value == 1:
            break
        value = 3 * value + 1 if value % 2 else value // 2
        count += 1
    steps[i] = count


@cuda.jit
def reverse(x):
    staged = cuda.shared.array(0, int32)
    staged[cuda.threadIdx.x] = x[cuda.threadIdx.x]
    cuda.syncthreads()
    x[cuda.threadIdx.x] = staged[x.size - 1 - cuda.threadIdx.x]


@cuda.jit
def rotate(z, w, negate):
    i = cuda.threadIdx.x
    if i < z.size:
        z[i] = -z[i] * w if negate else z[i] * w


@cuda.jit
def halves(x, shift, y):
    if cuda.threadIdx.x < x.size:
        y[cuda.threadIdx.x] = x[cuda.threadIdx.x] + shift


@cuda.jit
def copy3(x, y):
    i, j, k = cuda.threadIdx.z, cuda.threadIdx.y, cuda.threadIdx.x
    y[i, j, k] = x[i, j, k]


@cuda.jit
def fill(x, value):
    x[cuda.grid(1)] = value


@cuda.jit(device=True)
def square(x):
    return x * x
