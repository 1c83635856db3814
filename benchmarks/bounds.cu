// Kernels on which bounds.py measures the cost of check_out_of_bound.

// Bound by device memory.
__global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

// Shared atomics, in a grid-stride loop. It needs 256 threads a block.
__global__ void histogram(const int* keys, int* bins, int n) {
    __shared__ int own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(&own[keys[i]], 1);
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

// Two shared loads to each multiply, in blocks of 1024 threads. `n` is a multiple of 32.
__global__ void matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float left[32][32], right[32][32];
    int x = threadIdx.x, y = threadIdx.y, row = 32 * blockIdx.y + y, column = 32 * blockIdx.x + x;
    float sum = 0;
    for (int start = 0; start < n; start += 32) {
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 32; ++k) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

// A copy by pointers that are picked at run time, so each access is tested against every array.
struct Arrays {
    float* of[2];
};
__global__ void untraced(Arrays arrays, int target, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) arrays.of[target][i] = arrays.of[1 - target][i];
}
