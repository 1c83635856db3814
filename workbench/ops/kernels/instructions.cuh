// The few PTX instructions that C++ has no spelling for.
#pragma once

// Only pointers to these are needed, and NVIDIA's headers would double the compile time.
struct __half;
struct __nv_bfloat16;

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;

// Two 16-bit values of type T in one register, as two floats.
template <class T>
__device__ __forceinline__ float2 widen(unsigned pair) {
    float2 wide;
    if constexpr (is_same<T, __half>) {
        asm("{.reg .b16 lo, hi; mov.b32 {lo, hi}, %2; cvt.f32.f16 %0, lo; cvt.f32.f16 %1, hi;}"
            : "=f"(wide.x), "=f"(wide.y) : "r"(pair));
    } else {
        wide = {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
    }
    return wide;
}

// The reverse, rounding to nearest even.
template <class T>
__device__ __forceinline__ unsigned narrow(float lo, float hi) {
    unsigned pair;
#if __CUDA_ARCH__ >= 800
    if constexpr (is_same<T, __half>)
        asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(lo), "f"(hi));
    else
        asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(lo), "f"(hi));
#else
    if constexpr (is_same<T, __half>) {
        asm("{.reg .b16 lo, hi; cvt.rn.f16.f32 lo, %1; cvt.rn.f16.f32 hi, %2; mov.b32 %0, {lo, hi};}"
            : "=r"(pair) : "f"(lo), "f"(hi));
    } else {
        auto rounded = [](float x) {
            unsigned bits = __float_as_uint(x);
            return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
        };
        pair = rounded(lo) | rounded(hi) << 16;
    }
#endif
    return pair;
}

// d (16 x 8, fp32) += a (16 x 16) b (16 x 8), for 16-bit T. Lane 4g + t holds
//   a[i]: row g + 8 (i & 1), columns 2t + 8 (i >> 1) and the next
//   b0, b1: column g, rows 2t and the next; rows 2t + 8 and the next
//   d[i]: row g + 8 (i >> 1), column 2t + (i & 1)
template <class T>
__device__ __forceinline__ void mma_16bit(float* d, const unsigned* a, unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ < 800
    // Turing's product is half as deep, and takes the same fragments in two halves.
    static_assert(is_same<T, __half>, "mma on bfloat16 needs sm_80");
#pragma unroll
    for (int k = 0; k < 2; ++k)
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
            "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(k ? b1 : b0));
#else
    if constexpr (is_same<T, __half>) {
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
    } else {
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
    }
#endif
}

// d (16 x 8, int32) += a (16 x 32) b (32 x 8), for signed bytes. Lane 4g + t holds
//   a[i]: row g + 8 (i & 1), four columns from 4t + 16 (i >> 1)
//   b[i]: column g, four rows from 4t + 16 i
//   d[i]: row g + 8 (i >> 1), column 2t + (i & 1)
__device__ __forceinline__ void mma_int8(int* d, const unsigned* a, const unsigned* b) {
#if __CUDA_ARCH__ < 800
    // Turing's product is 8 x 8 x 16: one for each register of a.
#pragma unroll
    for (int i = 0; i < 4; ++i)
        asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+r"(d[i % 2 * 2]), "+r"(d[i % 2 * 2 + 1]) : "r"(a[i]), "r"(b[i / 2]));
#else
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#endif
}

__device__ __forceinline__ void prefetch_to_l2(const void* address) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}

// Reads 16 bytes, and brings their whole 128-byte line into L2.
__device__ __forceinline__ uint4 load_fetching_line(const void* address) {
    uint4 v;
    asm volatile("ld.global.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
        : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(address) : "memory");
    return v;
}

// ptxas moves no instruction across a performance-monitor event, which is otherwise idle.
__device__ __forceinline__ void scheduling_fence() { asm volatile("pmevent 0;"); }

// Makes the compiler finish a value here, and not where it is next used.
__device__ __forceinline__ void pin(unsigned& value) { asm volatile("" : "+r"(value)); }

// Programmatic dependent launch (sm_90 and up). A kernel that is launched so may start early, and must wait until the
// one ahead has ended and its writes can be seen. In an ordinary launch there is nothing to wait for.
__device__ __forceinline__ void wait_for_kernel_ahead() { asm volatile("griddepcontrol.wait;" : : : "memory"); }
__device__ __forceinline__ void let_next_kernel_start() { asm volatile("griddepcontrol.launch_dependents;"); }

// The barrier of a cluster (sm_90 and up). cluster_arrive publishes no writes; cluster_sync does.
__device__ __forceinline__ void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed.aligned;"); }
__device__ __forceinline__ void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" : : : "memory"); }

__device__ __forceinline__ void cluster_sync() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" : : : "memory");
}

// Writes 16 bytes to the shared memory of one of the cluster's blocks, `offset` bytes from where
// `base` is in this block's.
template <class Bytes>
__device__ __forceinline__ void store_in_block(unsigned block, void* base, unsigned offset, Bytes bytes) {
    static_assert(sizeof bytes == 16);
    uint4 v;
    memcpy(&v, &bytes, 16);
    unsigned address = __cvta_generic_to_shared(base);
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
    asm volatile("st.shared::cluster.v4.u32 [%0], {%1, %2, %3, %4};"
        : : "r"(address + offset), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w) : "memory");
}
