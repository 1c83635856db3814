// Correct kernels that a careless bounds check would take for wrong, or would break.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

struct Pair {
    const float* in;
    int n;
    float* out;
};
__global__ void in_struct(Pair p) {
    if (threadIdx.x < p.n) p.out[threadIdx.x] = 2 * p.in[threadIdx.x];
}

struct Rows {
    float* row[3];
};
__global__ void indexed_struct(Rows r) { r.row[threadIdx.x % 3][threadIdx.x / 3] = threadIdx.x; }

__constant__ float weights[4] = {1, 2, 3, 4};
__device__ float offsets[4] = {10, 20, 30, 40};
__device__ float* cursor = offsets + 1;
__global__ void variables(float* o) {
    o[threadIdx.x] = weights[threadIdx.x] + offsets[threadIdx.x] + cursor[1] + "abcd"[threadIdx.x];
}

__device__ __noinline__ float total(const float* p, int n) {
    float sum = 0;
    for (int i = 0; i < n; ++i) sum += p[i];
    return sum;
}
__global__ void every_space(const float* x, float* o) {
    __shared__ float tile[4];
    __shared__ const float* volatile kept[5];
    float own[4];
    for (int i = 0; i < 4; ++i) own[i] = 5;
    tile[threadIdx.x % 4] = 6;
    const float* const choices[5] = {x, own, tile, offsets, weights};
    kept[threadIdx.x] = choices[threadIdx.x];
    __syncthreads();
    o[threadIdx.x] = total(kept[threadIdx.x], 4) + total(own, 2) + total(threadIdx.x & 1 ? own : x, 1);
}

__global__ void ping_pong(float* a, float* b, int turns) {
    for (int turn = 0; turn < turns; ++turn) {
        b[threadIdx.x] = a[threadIdx.x ^ 1] + 1;
        __syncthreads();
        float* t = a;
        a = b;
        b = t;
    }
}

__global__ void pointer_games(const char* x, const char* y, char* o, long long n) {
    const char* end = x + n;
    for (const char* p = end; p != x;) {
        --p;
        o[p - x] = *p + y[end - 1 - p];
    }
}

__global__ void narrow_atomic(unsigned char* o) {
    unsigned char* byte = o + threadIdx.x;
    atomicAdd(reinterpret_cast<unsigned*>(size_t(byte) & ~size_t(3)), 1u << 8 * (size_t(byte) & 3));
}

__global__ void predicated(const float* x, float* o, int n) {
    float v = -1;
    asm("{ .reg .pred p; setp.lt.s32 p, %2, %3; @p ld.f32 %0, [%1]; }"
        : "+f"(v) : "l"(x + threadIdx.x), "r"(threadIdx.x), "r"(n));
    o[threadIdx.x] = v;
}

__global__ void chase(const long long* next, long long* o) {
    long long at = 0;
    asm("{ .reg .b64 t; mad.lo.s64 t, %2, 8, %1; ld.s64 t, [t]; mov.b64 %0, t; }"
        : "=l"(at) : "l"(next), "l"((long long)threadIdx.x));
    o[threadIdx.x] = next[at];
}

__device__ int depth(const int* own, const int* x, int n) {
    int mine[2] = {own[0] + x[n], own[1]};
    return n ? depth(mine, x, n - 1) + mine[n & 1] - mine[n & 1] : mine[0];
}
__global__ void recursive(const int* x, int* o) {
    int zero[2] = {0, 0};
    o[threadIdx.x] = depth(zero, x, threadIdx.x);
}

__device__ __noinline__ float first(const float* p) { return p[0]; }
__device__ __noinline__ float last(const float* p) { return p[3]; }
__device__ float (*pickers[2])(const float*) = {first, last};
__global__ void indirect(const float* x, float* o) { o[threadIdx.x] = pickers[threadIdx.x & 1](x); }

__global__ void prints(const int* x, int* o) {
    printf("%s %d\n", "got", x[threadIdx.x]);
    o[threadIdx.x] = x[threadIdx.x];
}

__global__ void zero_fill(const float* x, float* o, int n) {
    __shared__ __align__(16) float stage[128];
    int at = 4 * threadIdx.x, bytes = 4 * max(0, min(4, n - at));
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"((unsigned)__cvta_generic_to_shared(stage + at)), "l"(x + at), "r"(bytes) : "memory");
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    o[threadIdx.x] = stage[threadIdx.x];
}

// Only the first eight lanes give rows; the addresses of the rest lie outside.
__global__ void idle_lanes(unsigned* o) {
    __shared__ __align__(16) unsigned rows[8][4];
    rows[threadIdx.x / 4][threadIdx.x % 4] = threadIdx.x;
    __syncwarp();
    unsigned a, at = __cvta_generic_to_shared(rows) + 16 * threadIdx.x;
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(a) : "r"(at) : "memory");
    o[threadIdx.x] = a;
}

// Each matrix ends with its array, short of a whole last stride.
__global__ void fragments(const __half* a, const __half* b, float* o) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 32, 8, 16, __half, row_major> x;
    fragment<matrix_b, 32, 8, 16, __half, col_major> y;
    fragment<accumulator, 32, 8, 16, float> z;
    fill_fragment(z, 0.0f);
    load_matrix_sync(x, a, 32);
    load_matrix_sync(y, b, 16);
    mma_sync(z, x, y, z);
    store_matrix_sync(o, z, 8, mem_row_major);
}

__global__ void many_registers(const float* x, float* o) {
    float v[48];
#pragma unroll
    for (int i = 0; i < 48; ++i) v[i] = x[threadIdx.x + i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 48; ++i) o[48 * threadIdx.x + i] = v[47 - i];
}
