// The four kernels of simulator.py, in CUDA C++. simulator_numba.py has the same four for Numba.

__global__ void saxpy(const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = 2.0f * x[i] + 1.0f;
}

// y (rows x 16) = x (rows x 64) times the transpose of its own first 16 rows: the work a thread is fixed.
__global__ void matmul(const float* x, float* y) {
    __shared__ float a[16][16], b[16][16];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.x * 16 + ty;
    float sum = 0;
    for (int k0 = 0; k0 < 64; k0 += 16) {
        a[ty][tx] = x[row * 64 + k0 + tx];
        b[ty][tx] = x[tx * 64 + k0 + ty];
        __syncthreads();
        for (int k = 0; k < 16; ++k) sum += a[ty][k] * b[k][tx];
        __syncthreads();
    }
    y[row * 16 + tx] = sum;
}

__global__ void reduction(const float* x, float* y) {
    __shared__ float sums[256];
    int t = threadIdx.x;
    sums[t] = x[blockIdx.x * 256 + t];
    __syncthreads();
    for (int gap = 128; gap > 0; gap /= 2) {
        if (t < gap) sums[t] += sums[t + gap];
        __syncthreads();
    }
    if (t == 0) y[blockIdx.x] = sums[0];
}

// x holds points of the plane, in pairs.
__global__ void mandelbrot(const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, steps = 0;
    float c_re = x[2 * i], c_im = x[2 * i + 1], re = 0, im = 0;
    for (; steps < 100 && re * re + im * im < 4; ++steps) {
        float next = re * re - im * im + c_re;
        im = 2 * re * im + c_im;
        re = next;
    }
    y[i] = steps;
}
