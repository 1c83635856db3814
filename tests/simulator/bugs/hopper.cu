// Bulk copies (TMA) and wgmma, which run in the background until they are waited for.
#include <cuda.h>
#include "bugs.cuh"

#define BULK_LOAD(to, from, bytes, bar) \
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" \
                 : : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(bar)) : "memory")
#define BULK_STORE(to, from, bytes) \
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2; cp.async.bulk.commit_group;" \
                 : : "l"(to), "r"(shared_address(from)), "r"(bytes) : "memory")
#define TENSOR_LOAD(to, map, row, bar) \
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes " \
                 "[%0], [%1, {0, %2}], [%3];" \
                 : : "r"(shared_address(to)), "l"(&map), "r"(row), "r"(shared_address(bar)) : "memory")

__device__ void init_for_bulk_copies(mbarrier* bar) {
    if (threadIdx.x == 0) mbarrier_init(bar, 1);
    PTX("fence.proxy.async;");
    __syncthreads();
}

//: tensor_map=1 inputs=128 early=tile
//= x[64:]
__global__ void tensor_tile_read_before_its_wait(const __grid_constant__ CUtensorMap map, int* y) {
    __shared__ __align__(128) int tile[64];
    __shared__ mbarrier full;
    int t = threadIdx.x;
    init_for_bulk_copies(&full);
    if (t == 0) {
        mbarrier_expect(&full, sizeof tile);
        TENSOR_LOAD(tile, map, 4, &full);
    }
    if (BUG) __syncthreads(); else mbarrier_wait(&full, 0);
    y[t] = tile[t];  //!
    mbarrier_wait(&full, 0);
}

// The second step waits for the first step's parity: too short a time or, once the second copy is done, for ever.
//: tensor_map=1 inputs=128 hangs=1 early=tile
//= x.reshape(2, 64).sum(0)
__global__ void parity_never_flipped(const __grid_constant__ CUtensorMap map, int* y) {
    __shared__ __align__(128) int tile[64];
    __shared__ mbarrier full;
    int t = threadIdx.x, sum = 0;
    init_for_bulk_copies(&full);
    for (int step = 0; step < 2; ++step) {
        if (t == 0) {
            mbarrier_expect(&full, sizeof tile);
            TENSOR_LOAD(tile, map, 4 * step, &full);
        }
        mbarrier_wait(&full, BUG ? 0 : step);  //!
        sum += tile[t];
        __syncthreads();
    }
    y[t] = sum;
}

//: tensor_map=1 inputs=128 race=tile
//= x.reshape(2, 64).sum(0)
__global__ void tensor_load_over_a_tile_in_use(const __grid_constant__ CUtensorMap map, int* y) {
    __shared__ __align__(128) int tile[64];
    __shared__ mbarrier full[2];
    int t = threadIdx.x, sum = 0;
    init_for_bulk_copies(full), init_for_bulk_copies(full + 1);
    for (int step = 0; step < 2; ++step) {
        if (t == 0) {
            mbarrier_expect(full + step, sizeof tile);
            TENSOR_LOAD(tile, map, 4 * step, full + step);  //!
        }
        mbarrier_wait(full + step, 0);
        sum += tile[t];  //!
        if (!BUG) __syncthreads();
    }
    y[t] = sum;
}

//: inputs=128 early=tiles
//= x[64:]
__global__ void wait_for_the_other_copy(const int* x, int* y) {
    __shared__ __align__(16) int tiles[2][64];
    __shared__ mbarrier full[2];
    int t = threadIdx.x;
    init_for_bulk_copies(full), init_for_bulk_copies(full + 1);
    if (t < 2) {
        mbarrier_expect(full + t, 256);
        BULK_LOAD(tiles[t], x + 64 * t, 256, full + t);
    }
    mbarrier_wait(full + !BUG, 0);
    y[t] = tiles[1][t];  //!
    mbarrier_wait(full, 0), mbarrier_wait(full + 1, 0);
}

//: race=tile
//= 2 * x
__global__ void bulk_store_before_the_block_is_done(const int* x, int* y) {
    __shared__ __align__(16) int tile[64];
    int t = threadIdx.x;
    tile[t] = 2 * x[t];  //!
    PTX("fence.proxy.async;");
    if (!BUG) __syncthreads();
    if (t) return;
    BULK_STORE(y, tile, 256);  //!
    PTX("cp.async.bulk.wait_group 0;");
}

// A barrier alone does not show ordinary stores to the copy engine.
//: race=tile
//= 2 * x
__global__ void bulk_store_without_a_proxy_fence(const int* x, int* y) {
    __shared__ __align__(16) int tile[64];
    int t = threadIdx.x;
    tile[t] = 2 * x[t];  //!
    if (!BUG) PTX("fence.proxy.async;");
    __syncthreads();
    if (t) return;
    BULK_STORE(y, tile, 256);  //!
    PTX("cp.async.bulk.wait_group 0;");
}

//: early=tile
//= np.r_[x, 2 * x]
__global__ void tile_reused_during_a_bulk_store(const int* x, int* y) {
    __shared__ __align__(16) int tile[64];
    int t = threadIdx.x;
    for (int step = 0; step < 2; ++step) {
        tile[t] = (step + 1) * x[t];  //!
        PTX("fence.proxy.async;");
        __syncthreads();
        if (t == 0) BULK_STORE(y + 64 * step, tile, 256);
        if (t == 0 && !BUG) PTX("cp.async.bulk.wait_group.read 0;");
        __syncthreads();
    }
    PTX("cp.async.bulk.wait_group 0;");
}

// The operands of one m64n8k32 product of bytes: 64 rows of A, then 8 rows of B transposed. They are stored as core
// matrices of 8 rows by 16 bytes, 128 bytes apart along K and 256 along M or N.
#define FILL(operands, x) \
    for (int i = threadIdx.x; i < 72 * 32; i += 128) \
        operands[i / 256 * 256 + i % 32 / 16 * 128 + i / 32 % 8 * 16 + i % 16] = x[i]
#define ACCUMULATORS(d) "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
#define WGMMA(d, operands) \
    asm volatile("wgmma.fence.sync.aligned; " \
                 "wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {%0, %1, %2, %3}, %4, %5, 1; " \
                 "wgmma.commit_group.sync.aligned;" \
                 : ACCUMULATORS(d) : "l"(descriptor(operands)), "l"(descriptor(operands + 64 * 32)) : "memory")
#define WGMMA_WAIT(pending, d) asm volatile("wgmma.wait_group.sync.aligned " #pending ";" : ACCUMULATORS(d) : : "memory")

__device__ unsigned long long descriptor(const void* p) {
    return (shared_address(p) & 0x3ffff) >> 4 | 128ull >> 4 << 16 | 256ull >> 4 << 32;
}

// Where a thread's accumulator `i` belongs in the 64 x 8 result.
__device__ int place(int i) {
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    return (warp * 16 + lane / 4 + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2;
}

//: block=128 inputs=2304 optimised=1 early=
//= x[:2048].reshape(64, 32) @ x[2048:].reshape(8, 32).T
__global__ void accumulator_read_before_its_wait(const int* x, int* y) {
    __shared__ __align__(128) signed char operands[72 * 32];
    int d[4] = {};
    FILL(operands, x);
    PTX("fence.proxy.async;");
    __syncthreads();
    WGMMA(d, operands);
    if (!BUG) WGMMA_WAIT(0, d);
    for (int i = 0; i < 4; ++i) y[place(i)] = d[i];  //!
    PTX("wgmma.wait_group.sync.aligned 0;");
}

//: block=128 inputs=2304 optimised=1 early=
//= 2 * x[:2048].reshape(64, 32) @ x[2048:].reshape(8, 32).T
__global__ void newest_wgmma_group_left_pending(const int* x, int* y) {
    __shared__ __align__(128) signed char operands[72 * 32];
    int first[4] = {}, second[4] = {};
    FILL(operands, x);
    PTX("fence.proxy.async;");
    __syncthreads();
    WGMMA(first, operands);
    WGMMA(second, operands);
    WGMMA_WAIT(1, first);
    for (int i = 0; i < 4; ++i) y[place(i)] = first[i];
    if (!BUG) WGMMA_WAIT(0, second);
    for (int i = 0; i < 4; ++i) y[place(i)] += second[i];  //!
    PTX("wgmma.wait_group.sync.aligned 0;");
}

//: block=128 inputs=2304 race=operands
//= x[:2048].reshape(64, 32) @ x[2048:].reshape(8, 32).T
__global__ void wgmma_before_the_tile_is_filled(const int* x, int* y) {
    __shared__ __align__(128) signed char operands[72 * 32];
    int d[4] = {};
    FILL(operands, x);  //!
    PTX("fence.proxy.async;");
    if (!BUG) __syncthreads();
    WGMMA(d, operands);  //!
    WGMMA_WAIT(0, d);
    for (int i = 0; i < 4; ++i) y[place(i)] = d[i];
}

//: block=128 inputs=2304 early=operands
//= 2 * x[:2048].reshape(64, 32) @ x[2048:].reshape(8, 32).T
__global__ void tile_refilled_during_a_wgmma(const int* x, int* y) {
    __shared__ __align__(128) signed char operands[72 * 32];
    int d[4] = {};
    for (int step = 0; step < 2; ++step) {
        FILL(operands, x);  //!
        PTX("fence.proxy.async;");
        __syncthreads();
        WGMMA(d, operands);
        if (!BUG) WGMMA_WAIT(0, d);
        __syncthreads();
    }
    WGMMA_WAIT(0, d);
    for (int i = 0; i < 4; ++i) y[place(i)] = d[i];
}
