// Kernels with one bad access each. A comment names the kernel on the line of that access.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

__global__ void write_past_end(float* o) {
    o[threadIdx.x] = 1.0f;  // write_past_end
}

__global__ void read_before_start(const float* x, float* o) {
    int i = threadIdx.x;
    o[i] = x[i] - x[i - 1];  // read_before_start
}

__global__ void missing_tail_test(const double* x, double* o, int width) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column < width) o[column] = x[row * width + column];  // missing_tail_test
}

__global__ void vector_tail(const float* x, float* o) {
    float4 v = reinterpret_cast<const float4*>(x)[threadIdx.x];  // vector_tail
    o[threadIdx.x] = v.x + v.y + v.z + v.w;
}

__global__ void histogram(const int* keys, int* bins) {
    atomicAdd(&bins[keys[threadIdx.x]], 1);  // histogram
}

__global__ void half_atomic(__half* o, int at) {
    atomicAdd(&o[threadIdx.x + at], __float2half(1.0f));  // half_atomic
}

__global__ void shared_far(float* o, int stride) {
    __shared__ float tile[64];
    tile[threadIdx.x * stride] = 1.0f;  // shared_far
    __syncthreads();
    o[threadIdx.x] = tile[0];
}

__global__ void dynamic_shared(float* o) {
    extern __shared__ float pool[];
    pool[threadIdx.x] = 1.0f;  // dynamic_shared
    __syncthreads();
    o[threadIdx.x] = pool[threadIdx.x ^ 1];
}

__device__ __noinline__ float fetch(const float* p, int i) {
    return p[i];  // in_function
}
__global__ void in_function(const float* a, const float* b, float* o) {
    o[threadIdx.x] = fetch(a, threadIdx.x) + fetch(b, threadIdx.x + 1);
}

struct Span {
    float* data;
    int size;
    __device__ float& operator[](int i) const { return data[i]; }
};
__global__ void in_struct(Span s) {
    if (threadIdx.x <= s.size) s[threadIdx.x] = 2.0f;  // in_struct
}

__global__ void async_copy(const float* x, float* o) {
    __shared__ __align__(16) float stage[128];
    __pipeline_memcpy_async(&stage[4 * threadIdx.x], &x[4 * threadIdx.x], 16);  // async_copy
    __pipeline_commit();
    __pipeline_wait_prior(0);
    if (threadIdx.x < 8) o[threadIdx.x] = stage[4 * threadIdx.x];
}

__global__ void null_pointer(float* o) {
    o[threadIdx.x + 3] = 1.0f;  // null_pointer
}

__device__ int table[16];
__global__ void variable(int* o, int at) {
    table[threadIdx.x + at] = o[threadIdx.x];  // variable
}

__constant__ float weights[8] = {1, 2, 3, 4, 5, 6, 7, 8};
__global__ void constant(float* o) {
    o[threadIdx.x] = weights[threadIdx.x];  // constant
}

__global__ void into_neighbour(float* left, float* right) {
    right[threadIdx.x] = 1.0f;
    left[threadIdx.x + 1] = 2.0f;  // into_neighbour
}

__global__ void shared_neighbour(float* o) {
    __shared__ float first[32], second[32];
    second[threadIdx.x] = 1.0f;
    first[threadIdx.x + 1] = 2.0f;  // shared_neighbour
    __syncthreads();
    o[threadIdx.x] = first[threadIdx.x | 1] + second[31 - threadIdx.x];
}

__global__ void chosen(float* a, float* b, int flip) {
    float* p = (threadIdx.x ^ flip) & 1 ? a : b;
    p[threadIdx.x] = 1.0f;  // chosen
}

__global__ void through_memory(float* o) {
    __shared__ float* volatile kept;
    if (threadIdx.x == 0) kept = o;
    __syncthreads();
    kept[threadIdx.x] = 1.0f;  // through_memory
}

__global__ void shared_through_memory(float* o) {
    __shared__ float* volatile kept;
    __shared__ float tile[32];
    if (threadIdx.x == 0) kept = tile;
    __syncthreads();
    kept[threadIdx.x + 4000 * (threadIdx.x == 5)] = 1.0f;  // shared_through_memory
    __syncthreads();
    o[threadIdx.x] = tile[0];
}

__global__ void local_array(float* o, int at) {
    float own[8];
    for (int i = 0; i < 8; ++i) own[i] = o[i];
    o[threadIdx.x] = own[threadIdx.x + at];  // local_array
}

__global__ void matrix_rows(unsigned* o) {
    __shared__ __align__(16) __half rows[15][8];
    if (threadIdx.x < 15) rows[threadIdx.x][0] = __float2half(1.0f);
    __syncwarp();
    unsigned a, b, at = __cvta_generic_to_shared(rows[threadIdx.x]);
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];" : "=r"(a), "=r"(b) : "r"(at));  // matrix_rows
    o[threadIdx.x] = a + b;
}

__global__ void fragment(float* o, int stride) {
    nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> c;
    nvcuda::wmma::fill_fragment(c, 1.0f);
    nvcuda::wmma::store_matrix_sync(o, c, stride, nvcuda::wmma::mem_row_major);  // fragment
}

__global__ void then_assert(const int* x) {
    int value = x[threadIdx.x];  // then_assert
    assert(value == 1);
}

__global__ void runaway_search(const int* x, int* o, int limit) {
    int i = 0;
#pragma unroll 1
    while (i < limit && x[i] != 7) ++i;  // runaway_search
    *o = i;
}
