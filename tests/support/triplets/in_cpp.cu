// The kernels of in_cupy.py and in_numba.py. An array's shape comes as arguments, after the others.
#include <cuda_fp16.h>

constexpr int TILE = 8;

__global__ void saxpy(float a, const float* x, float* y, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = a * x[i] + y[i];
}

__global__ void matmul(const float* a, const float* b, float* c, int rows, int inner, int columns) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
    float total = 0;
    for (int start = 0; start < inner; start += TILE) {
        left[y][x] = row < rows && start + x < inner ? a[row * inner + start + x] : 0;
        right[y][x] = column < columns && start + y < inner ? b[(start + y) * columns + column] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; ++k) total += left[y][k] * right[k][x];
        __syncthreads();
    }
    if (row < rows && column < columns) c[row * columns + column] = total;
}

__device__ double warp_sum(double value) {
    for (int offset = 16; offset > 0; offset /= 2) value += __shfl_down_sync(0xffffffff, value, offset);
    return value;
}

__global__ void total(const double* x, double* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    double value = warp_sum(i < n ? x[i] : 0);
    if (threadIdx.x % 32 == 0) atomicAdd(out, value);
}

__global__ void histogram(const unsigned char* x, int* bins, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&bins[x[i] >> 4], 1);
}

__global__ void collatz(const long long* x, int* steps, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int count = 0;
    for (long long value = x[i]; value != 1; ++count) value = value % 2 ? 3 * value + 1 : value / 2;
    steps[i] = count;
}

__global__ void reverse(int* x, int n) {
    extern __shared__ int staged[];
    staged[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = staged[n - 1 - threadIdx.x];
}

__global__ void rotate(double2* z, double2 w, bool negate, int n) {
    int i = threadIdx.x;
    double sign = negate ? -1 : 1;
    if (i < n) z[i] = {sign * (z[i].x * w.x - z[i].y * w.y), sign * (z[i].x * w.y + z[i].y * w.x)};
}

__global__ void halves(const __half* x, __half shift, __half* y, int n) {
    if (threadIdx.x < n) y[threadIdx.x] = x[threadIdx.x] + shift;
}
