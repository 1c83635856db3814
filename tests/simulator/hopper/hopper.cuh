// What the kernels of this folder share. Every wait is bounded, so that none of them can hang a GPU.
#pragma once
#include <cuda.h>

using u32 = unsigned;
using u64 = unsigned long long;

#define PTX(text) asm volatile(text : : : "memory")

__device__ inline u32 shared_address(const void* p) { return __cvta_generic_to_shared(p); }

__device__ inline u32 in_block(u32 address, u32 rank) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

__device__ inline void cluster_sync() { PTX("barrier.cluster.arrive; barrier.cluster.wait;"); }

struct Mbarrier {
    u64 state;

    __device__ u32 address() const { return shared_address(this); }
    __device__ void init(u32 count) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" : : "r"(address()), "r"(count) : "memory");
    }
    __device__ void arrive() { asm volatile("mbarrier.arrive.shared.b64 _, [%0];" : : "r"(address()) : "memory"); }
    __device__ void expect(u32 bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" : : "r"(address()), "r"(bytes) : "memory");
    }
    __device__ void wait(u32 parity) {
        for (int tries = 0, done = 0; !done; ++tries) {
            if (tries > 1 << 20) __trap();
            asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                         : "=r"(done) : "r"(address()), "r"(parity) : "memory");
        }
    }
};

// Fills `words` of shared memory, and shows them to the asynchronous proxy.
__device__ inline void fill(u32* tile, const u32* from, int words) {
    for (int i = threadIdx.x; i < words; i += blockDim.x) tile[i] = from ? from[i] : 0xeeeeeeee;
    PTX("fence.proxy.async;");
    __syncthreads();
}

__device__ inline void dump(u32* to, const u32* tile, int words) {
    for (int i = threadIdx.x; i < words; i += blockDim.x) to[blockIdx.x * words + i] = tile[i];
}
