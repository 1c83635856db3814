// The Hopper instructions that hopper.cu is made of. Addresses in shared memory are 32 bits wide.
#pragma once

#include "../instructions.cuh"
#include "residues.cuh"

// A barrier in shared memory that counts arrivals and copied bytes. Its phases alternate 0, 1, 0, ...
struct Barrier {
    u32 address;

    __device__ __forceinline__ void start(int arrivals) const {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" : : "r"(address), "r"(arrivals) : "memory");
    }

    __device__ __forceinline__ void wait(u32 phase) const {
        u32 over;
        do {
            asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
                         : "=r"(over) : "r"(address), "r"(phase) : "memory");
        } while (!over);
    }

    __device__ __forceinline__ void arrive_expecting(u32 bytes) const {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" : : "r"(address), "r"(bytes) : "memory");
    }

    // At the barrier in the same place of the cluster's block `rank`.
    __device__ __forceinline__ void arrive_in(u32 rank) const {
        asm volatile("{.reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
                     " mbarrier.arrive.shared::cluster.b64 _, [there];}" : : "r"(address), "r"(rank) : "memory");
    }
};

__device__ __forceinline__ void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" : : : "memory");
}

// Global to shared memory, by the copy engine.
__device__ __forceinline__ void copy(u32 target, const void* source, u32 bytes, Barrier done) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 : : "r"(target), "l"(source), "r"(bytes), "r"(done.address) : "memory");
}

// The same, from one read, to the same place and barrier in both blocks of the cluster.
__device__ __forceinline__ void copy_to_both(u32 target, const void* source, u32 bytes, Barrier done) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                 " [%0], [%1], %2, [%3], %4;"
                 : : "r"(target), "l"(source), "r"(bytes), "r"(done.address), "h"((unsigned short)3) : "memory");
}

// Describes lines of 128 bytes with the 128-byte swizzle, which repeats every 1024 bytes.
__device__ __forceinline__ u64 describe_tile(u32 address) {
    return (address & 0x3ffff) >> 4 | 1ull << 16 | (1024ull >> 4) << 32 | 1ull << 62;
}

__device__ __forceinline__ void begin_products() { asm volatile("wgmma.fence.sync.aligned;" : : : "memory"); }
__device__ __forceinline__ void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory"); }

template <int STILL_RUNNING>
__device__ __forceinline__ void await_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(STILL_RUNNING) : "memory");
}

// Keeps the compiler from reading the sums before the wait that precedes this.
__device__ __forceinline__ void pin(int (&d)[128]) {
#pragma unroll
    for (int i = 0; i < 128; ++i) asm volatile("" : "+r"(d[i]) : : "memory");
}

#define WB_4(i) "+r"(d[i]), "+r"(d[i + 1]), "+r"(d[i + 2]), "+r"(d[i + 3])
#define WB_16(i) WB_4(i), WB_4(i + 4), WB_4(i + 8), WB_4(i + 12)
#define WB_64(i) WB_16(i), WB_16(i + 16), WB_16(i + 32), WB_16(i + 48)

// Starts d (64 x 256) = a (64 x 32) b (256 x 32)^T, plus d if `add`, on four warps. In warp w, lane
// 4g + t holds in d[4j + 2h + e] row 16w + 8h + g and column 8j + 2t + e.
__device__ __forceinline__ void start_product(int (&d)[128], u64 a, u64 b, int add) {
    asm volatile(
        "{.reg .pred add; setp.ne.s32 add, %130, 0; wgmma.mma_async.sync.aligned.m64n256k32.s32.u8.u8 {"
        "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
        "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
        "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
        "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, "
        "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, "
        "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, "
        "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, "
        "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
        "}, %128, %129, add;}"
        : WB_64(0), WB_64(64) : "l"(a), "l"(b), "r"(add));
}
