#include <cuda_bf16.h>
#include <mma.h>

#include "corpus.cuh"

using namespace nvcuda;

#define R4(v) "r"(v[0]), "r"(v[1]), "r"(v[2]), "r"(v[3])
#define SUMS(kind, v) kind(v[0]), kind(v[1]), kind(v[2]), kind(v[3])

template <class T> __device__ void words(const T* x, u32* w, int count) {
    for (int i = 0; i < count; ++i) w[i] = in((const u32*)x, i);
}

//: x=normal*6 y=*8 block=32 absolute=4e-3 modelled
KERNEL mma_fp16_k8(const __half* x, float* y) {
    u32 w[3], h[2] = {};
    float d[4] = {1, 2, 3, 4};
    words(x, w, 3);
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : SUMS("+f", d) : "r"(w[0]), "r"(w[1]), "r"(w[2]));
    asm("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3}, {%4}, {%0,%1};"
        : "+r"(h[0]), "+r"(h[1]) : "r"(w[0]), "r"(w[1]), "r"(w[2]));
    out(y, d[0], d[1], d[2], d[3], __ushort_as_half(h[0]), __ushort_as_half(h[0] >> 16), __ushort_as_half(h[1]),
        __ushort_as_half(h[1] >> 16));
}

//: x=bits*2 y=*4
KERNEL mma_int8_k16(const u32* x, int* y) {
    int d[4] = {id(), -id(), 0, 0};
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.u8.s32 {%0,%1}, {%4}, {%5}, {%0,%1};"
        "mma.sync.aligned.m8n8k32.row.col.s32.s4.u4.s32 {%2,%3}, {%4}, {%5}, {%2,%3};"
        : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) : "r"(in(x, 0)), "r"(in(x, 1)));
    out(y, d[0], d[1], d[2], d[3]);
}

//: x=bits*4 y=*8
KERNEL load_matrices(const u32* x, u32* y) {
    __shared__ uint4 rows[64];
    rows[rank()] = ((const uint4*)x)[rank()];
    __syncthreads();
    u32 r[8], row = __cvta_generic_to_shared(rows + rank() * 5 % 64);
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];" : SUMS("=r", r) : "r"(row));
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];" : "=r"(r[4]), "=r"(r[5]) : "r"(row));
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(r[6]) : "r"(row));
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(r[7]) : "r"(r[1]));
    out(y, r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7]);
}

template <int M, int N, int K, class Element, class Sum, class LayoutA, class LayoutB, class T>
__device__ void product(const T* x, Sum* y, wmma::layout_t layout) {
    wmma::fragment<wmma::matrix_a, M, N, K, Element, LayoutA> a;
    wmma::fragment<wmma::matrix_b, M, N, K, Element, LayoutB> b;
    wmma::fragment<wmma::accumulator, M, N, K, Sum> c;
    wmma::fill_fragment(c, Sum(1));
    wmma::load_matrix_sync(a, x, 32);
    wmma::load_matrix_sync(b, x + 32, 32);
    wmma::mma_sync(c, a, b, c);
    for (int i = 0; i < c.num_elements; ++i) c.x[i] = c.x[i] + c.x[i];
    wmma::store_matrix_sync(y, c, layout == wmma::mem_row_major ? N : M, layout);
}

using Rows = wmma::row_major;
using Columns = wmma::col_major;

//: x=normal*33 y=768 block=32 absolute=2e-5 modelled
KERNEL wmma_fp16(const __half* x, float* y) {
    product<16, 16, 16, __half, float, Rows, Columns>(x, y, wmma::mem_row_major);
    product<32, 8, 16, __half, float, Columns, Rows>(x, y + 256, wmma::mem_col_major);
    product<8, 32, 16, __half, float, Rows, Rows>(x, y + 512, wmma::mem_row_major);
}

//: x=small*33 y=256 block=32 modelled
KERNEL wmma_fp16_sums(const __half* x, __half* y) {
    product<16, 16, 16, __half, __half, Columns, Columns>(x, y, wmma::mem_col_major);
}

//: x=bits*33 y=768 block=32
KERNEL wmma_int8(const signed char* x, int* y) {
    product<16, 16, 16, signed char, int, Rows, Columns>(x, y, wmma::mem_row_major);
    product<32, 8, 16, signed char, int, Rows, Rows>(x, y + 256, wmma::mem_row_major);
    product<8, 32, 16, signed char, int, Columns, Columns>(x, y + 512, wmma::mem_col_major);
}

template <class T> constexpr bool is_void = false;
template <> constexpr bool is_void<void> = true;

// Which element lands where is unspecified, but kernels that scale rows in registers depend on it.
template <class Use, int M, int N, int K, class Element, class Layout, class T>
__device__ float* spill(const T* x, float* y) {
    wmma::fragment<Use, M, N, K, Element, Layout> f;
    if constexpr (is_void<Layout>) wmma::load_matrix_sync(f, x, 32, wmma::mem_row_major);
    else wmma::load_matrix_sync(f, x, 32);
    for (int i = 0; i < f.num_elements; ++i) y[32 * i + id()] = f.x[i];
    return y + 32 * f.num_elements;
}

template <int M, int N, int K, class Element, class T>
__device__ float* spill_operands(const T* x, float* y) {
    y = spill<wmma::matrix_a, M, N, K, Element, Rows>(x, y);
    y = spill<wmma::matrix_a, M, N, K, Element, Columns>(x, y);
    y = spill<wmma::matrix_b, M, N, K, Element, Rows>(x, y);
    return spill<wmma::matrix_b, M, N, K, Element, Columns>(x, y);
}

template <class Element, class T>
__device__ void spill_shapes(const T* x, float* y) {
    spill_operands<8, 32, 16, Element>(x, spill_operands<32, 8, 16, Element>(x, spill_operands<16, 16, 16, Element>(x, y)));
}

template <class T>
__device__ void spill_sums(const T* x, float* y) {
    y = spill<wmma::accumulator, 16, 16, 16, T, void>(x, y);
    y = spill<wmma::accumulator, 32, 8, 16, T, void>(x, y);
    spill<wmma::accumulator, 8, 32, 16, T, void>(x, y);
}

//: x=ramp*32 y=*192 block=32
KERNEL wmma_layout_fp16(const __half* x, float* y) { spill_shapes<__half>(x, y); }

//: x=bits*32 y=*112 block=32
KERNEL wmma_layout_int8(const signed char* x, float* y) { spill_shapes<signed char>(x, y); }

//: x=ramp*32 y=*24 block=32
KERNEL wmma_layout_fp32_sums(const float* x, float* y) { spill_sums(x, y); }

//: x=ramp*32 y=*24 block=32
KERNEL wmma_layout_fp16_sums(const __half* x, float* y) { spill_sums(x, y); }

#if __CUDA_ARCH__ >= 800
//: x=normal*32 y=*112 block=32
KERNEL wmma_layout_bf16(const __nv_bfloat16* x, float* y) { spill_shapes<__nv_bfloat16>(x, y); }

//: x=ramp*32 y=*16 block=32
KERNEL wmma_layout_tf32(const float* x, float* y) { spill_operands<16, 16, 8, wmma::precision::tf32>(x, y); }

//: x=normal*33 y=256 block=32 absolute=2e-5 modelled
KERNEL wmma_bf16(const __nv_bfloat16* x, float* y) {
    product<16, 16, 16, __nv_bfloat16, float, Rows, Rows>(x, y, wmma::mem_row_major);
}

//: x=normal*33 y=256 block=32 absolute=2e-5 modelled
KERNEL wmma_tf32(const float* x, float* y) {
    product<16, 16, 8, wmma::precision::tf32, float, Rows, Columns>(x, y, wmma::mem_row_major);
}

//: x=normal*10 y=64 block=32
KERNEL wmma_fp64(const double* x, double* y) { product<8, 8, 4, double, double, Rows, Columns>(x, y, wmma::mem_row_major); }

#define MMA(shape, types, kind, d, w)                                                                       \
    asm("mma.sync.aligned." shape ".row.col." types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
        : SUMS(kind, d) : R4(w), "r"(w[4]), "r"(w[5]))

//: x=normal*12 y=*4 block=128 absolute=4e-6 modelled
KERNEL mma_fp16(const __half* x, float* y) {
    u32 w[6];
    float d[4] = {0, 0, 0.1f, -7.3f};
    words(x, w, 6);
    MMA("m16n8k16", "f32.f16.f16.f32", "+f", d, w);
    out(y, d[0], d[1], d[2], d[3]);
}

//: x=normal*12 y=*4 absolute=4e-6 modelled
KERNEL mma_bf16(const __nv_bfloat16* x, float* y) {
    u32 w[6];
    float d[4] = {0, 0, 0.1f, -7.3f};
    words(x, w, 6);
    MMA("m16n8k16", "f32.bf16.bf16.f32", "+f", d, w);
    out(y, d[0], d[1], d[2], d[3]);
}

//: x=normal*6 y=*4 absolute=4e-6 modelled
KERNEL mma_tf32(const float* x, float* y) {
    u32 w[6];
    float d[4] = {0, 0, 0.1f, -7.3f};
    words(x, w, 6);
    MMA("m16n8k8", "f32.tf32.tf32.f32", "+f", d, w);
    out(y, d[0], d[1], d[2], d[3]);
}

//: x=bits*6 y=*8
KERNEL mma_int8(const u32* x, int* y) {
    u32 w[6];
    int d[4] = {1, 2, 0x7fffff00, -0x7fffff00}, e[4] = {1, 2, 0x7fffff00, -0x7fffff00};
    words(x, w, 6);
    MMA("m16n8k32", "s32.s8.s8.s32", "+r", d, w);
    MMA("m16n8k32", "satfinite.s32.u8.s8.s32", "+r", e, w);
    out(y, d[0], d[1], d[2], d[3], e[0], e[1], e[2], e[3]);
}

//: x=normal*4 y=*2
KERNEL mma_fp64(const double* x, double* y) {
    double c = in(x, 2), d = in(x, 3);
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+d"(c), "+d"(d) : "d"(in(x, 0)), "d"(in(x, 1)));
    out(y, c, d);
}
#endif

#if __CUDA_ARCH__ >= 900
//: x=bits*4 y=*4 block=32
KERNEL store_matrices(const u32* x, u32* y) {
    __shared__ uint4 rows[32];
    u32 w[4], row = __cvta_generic_to_shared(rows + rank() * 5 % 32);
    words(x, w, 4);
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%4], {%0,%1,%2,%3};" : : R4(w), "r"(row) : "memory");
    __syncwarp();
    ((uint4*)y)[rank()] = rows[rank()];
}
#endif
