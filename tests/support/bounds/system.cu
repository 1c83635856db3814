// Correct kernels that use memory of the driver's, or of other blocks.
#include <cooperative_groups.h>
namespace cg = cooperative_groups;

__global__ void heap(int* o) {
    int* own = static_cast<int*>(malloc(8 * sizeof(int)));
    for (int i = 0; i < 8; ++i) static_cast<volatile int*>(own)[i] = i + threadIdx.x;
    o[threadIdx.x] = static_cast<volatile int*>(own)[3];
    free(own);
}

__global__ void whole_grid(int* count, int* o) {
    atomicAdd(count, 1);
    cg::this_grid().sync();
    if (threadIdx.x == 0) o[blockIdx.x] = *count;
}

__global__ void wide_tile(int* o) {
    auto tile = cg::tiled_partition<64>(cg::this_thread_block());
    o[threadIdx.x] = tile.shfl(int(threadIdx.x), 63);
}

struct Sizes {
    int of[4];
};
__device__ __noinline__ int pick(const Sizes& sizes, int i) { return sizes.of[i]; }
__global__ void grid_constant(const __grid_constant__ Sizes sizes, int* o) { o[threadIdx.x] = pick(sizes, threadIdx.x); }

__global__ void pointer_table(const unsigned long long* rows, float* o) {
    o[threadIdx.x] = reinterpret_cast<const float*>(rows[threadIdx.x])[1];
}

__device__ int store[4];
__device__ int* mark;
__global__ void set_mark() { mark = store + 2; }
__global__ void use_mark() { *mark = 5; }

#if __CUDA_ARCH__ >= 900
__global__ void __cluster_dims__(2, 1, 1) neighbours(int* o, int shift) {
    __shared__ int own[32];
    auto cluster = cg::this_cluster();
    own[threadIdx.x] = 100 * blockIdx.x + threadIdx.x;
    cluster.sync();
    o[32 * blockIdx.x + threadIdx.x] = cluster.map_shared_rank(own, cluster.block_rank() ^ 1)[threadIdx.x + shift];
    cluster.sync();
}

__global__ void bulk_copy(const int* x, int* o, int bytes) {
    __shared__ __align__(16) int stage[32];
    __shared__ unsigned long long barrier;
    unsigned to = __cvta_generic_to_shared(stage), at = __cvta_generic_to_shared(&barrier), done = 0;
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" :: "r"(at) : "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(at), "r"(bytes) : "memory");
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                     :: "r"(to), "l"(x), "r"(bytes), "r"(at) : "memory");
    }
    __syncthreads();
    // Bounded, so that a copy that never completes fails the test rather than hangs the card.
    for (int tries = 0; !done && tries < 1 << 20; ++tries)
        asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(at) : "memory");
    o[threadIdx.x] = done ? stage[threadIdx.x] : -1;
}
#endif
