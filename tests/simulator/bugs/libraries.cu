// Right uses of CUB, cooperative groups and libcu++, whose own code must raise no report.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include "bugs.cuh"

namespace cg = cooperative_groups;

//: grid=2 block=128
//= rows.sum(1)
__global__ void cub_block_reduce(const int* x, int* y) {
    using Reduce = cub::BlockReduce<int, 128>;
    __shared__ Reduce::TempStorage storage;
    int sum = Reduce(storage).Sum(x[blockIdx.x * 128 + threadIdx.x]);
    if (threadIdx.x == 0) y[blockIdx.x] = sum;
}

// Threads past the valid count bring an uninitialised item, as CUB allows.
//: block=128
//= x[:77].sum()
__global__ void cub_raking_reduce_of_a_partial_tile(const int* x, int* y) {
    using Reduce = cub::BlockReduce<int, 128, cub::BLOCK_REDUCE_RAKING>;
    __shared__ Reduce::TempStorage storage;
    int item;
    if (threadIdx.x < 77) item = x[threadIdx.x];
    int sum = Reduce(storage).Sum(item, 77);
    if (threadIdx.x == 0) *y = sum;
}

//: block=96
//= x.cumsum() + x.cumsum() - x
__global__ void cub_block_scans(const int* x, int* y) {
    using Raking = cub::BlockScan<int, 96>;
    using ByWarps = cub::BlockScan<int, 96, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ union { Raking::TempStorage raking; ByWarps::TempStorage by_warps; } storage;
    int inclusive, exclusive;
    Raking(storage.raking).InclusiveSum(x[threadIdx.x], inclusive);
    __syncthreads();
    ByWarps(storage.by_warps).ExclusiveSum(x[threadIdx.x], exclusive);
    y[threadIdx.x] = inclusive + exclusive;
}

//: inputs=128
//= np.sort(x)
__global__ void cub_radix_sort(const int* x, int* y) {
    using Sort = cub::BlockRadixSort<unsigned, 64, 2>;
    __shared__ Sort::TempStorage storage;
    int t = threadIdx.x;
    unsigned keys[2] = {unsigned(x[2 * t]), unsigned(x[2 * t + 1])};
    Sort(storage).Sort(keys, 0, 8);
    y[2 * t] = keys[0], y[2 * t + 1] = keys[1];
}

struct Less { __device__ bool operator()(int a, int b) const { return a < b; } };
struct Differ { __device__ bool operator()(int a, int b) const { return a != b; } };

//: inputs=128
//= np.sort(x)
__global__ void cub_merge_sort(const int* x, int* y) {
    using Sort = cub::BlockMergeSort<int, 64, 2>;
    __shared__ Sort::TempStorage storage;
    int t = threadIdx.x, keys[2] = {x[2 * t], x[2 * t + 1]};
    Sort(storage).Sort(keys, Less());
    y[2 * t] = keys[0], y[2 * t + 1] = keys[1];
}

//: inputs=200
//= 2 * x
__global__ void cub_load_and_store_of_a_partial_tile(const int* x, int* y) {
    using Load = cub::BlockLoad<int, 64, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Store = cub::BlockStore<int, 64, 4, cub::BLOCK_STORE_TRANSPOSE>;
    __shared__ union { Load::TempStorage load; Store::TempStorage store; } storage;
    int items[4];
    Load(storage.load).Load(x, items, 200);
    for (int& item : items) item *= 2;
    __syncthreads();
    Store(storage.store).Store(y, items, 200);
}

//= np.bincount(x % 16, minlength=16)
__global__ void cub_histogram(const int* x, int* y) {
    using Histogram = cub::BlockHistogram<unsigned char, 64, 1, 16, cub::BLOCK_HISTO_ATOMIC>;
    __shared__ Histogram::TempStorage storage;
    __shared__ int bins[16];
    unsigned char items[1] = {static_cast<unsigned char>(x[threadIdx.x] % 16)};
    Histogram(storage).Histogram(items, bins);
    __syncthreads();
    if (threadIdx.x < 16) y[threadIdx.x] = bins[threadIdx.x];
}

//= np.r_[1, np.diff(x // 50) != 0]
__global__ void cub_discontinuity(const int* x, int* y) {
    using Flags = cub::BlockDiscontinuity<int, 64>;
    __shared__ Flags::TempStorage storage;
    int items[1] = {x[threadIdx.x] / 50}, heads[1];
    Flags(storage).FlagHeads(heads, items, Differ());
    y[threadIdx.x] = heads[0];
}

//= x.reshape(2, 32).cumsum(1)
__global__ void cub_warp_scan(const int* x, int* y) {
    __shared__ cub::WarpScan<int>::TempStorage storage[2];
    cub::WarpScan<int>(storage[threadIdx.x / 32]).InclusiveSum(x[threadIdx.x], y[threadIdx.x]);
}

// A width that is no power of two goes through shared memory, and not through shuffles.
//: block=32
//= x[:21].sum()
__global__ void cub_warp_reduce_of_21_lanes(const int* x, int* y) {
    __shared__ cub::WarpReduce<int, 21>::TempStorage storage;
    if (threadIdx.x >= 21) return;
    int sum = cub::WarpReduce<int, 21>(storage).Sum(x[threadIdx.x]);
    if (threadIdx.x == 0) *y = sum;
}

//: grid=4 cooperative=1
//= np.roll(x, -3 * 70)
__global__ void grid_sync(int* cells, int* y) {
    cg::grid_group grid = cg::this_grid();
    int i = grid.thread_rank();
    for (int step = 0; step < 3; ++step) {
        int v = cells[(i + 70) % 256];
        grid.sync();
        cells[i] = v;
        grid.sync();
    }
    y[255 - i] = cells[255 - i];
}

//= x.reshape(4, 16)[:, ::-1] + x.reshape(4, 16).sum(1, keepdims=True)
__global__ void tiles_of_a_block(const int* x, int* y) {
    __shared__ int values[64];
    auto tile = cg::tiled_partition<16>(cg::this_thread_block());
    int t = threadIdx.x;
    values[t] = x[t];
    tile.sync();
    y[t] = values[t ^ 15] + cg::reduce(tile, x[t], cg::plus<int>());
}

//: grid=2
//= np.arange((x > 50).sum()) + 1
__global__ void warp_aggregated_append(const int* x, int* y, int* length) {
    if (x[blockIdx.x * 64 + threadIdx.x] <= 50) return;
    cg::coalesced_group active = cg::coalesced_threads();
    int first;
    if (active.thread_rank() == 0) first = atomicAdd(length, active.size());
    int slot = active.shfl(first, 0) + active.thread_rank();
    y[slot] += slot + 1;
}

//: grid=4 cluster=4
//= np.bincount(x % 32, minlength=32)
__global__ void cluster_histogram(const int* x, int* y) {
    __shared__ int bins[8];
    cg::cluster_group cluster = cg::this_cluster();
    int t = threadIdx.x, bin = x[blockIdx.x * 64 + t] % 32;
    if (t < 8) bins[t] = 0;
    cluster.sync();
    atomicAdd(cluster.map_shared_rank(bins, bin / 8) + bin % 8, 1);
    cluster.sync();
    if (t < 8) y[blockIdx.x * 8 + t] = bins[t];
}

//= x[::-1]
__global__ void group_memcpy_async(const int* x, int* y) {
    __shared__ int tile[64];
    cg::thread_block block = cg::this_thread_block();
    cg::memcpy_async(block, tile, x, sizeof tile);
    cg::wait(block);
    y[threadIdx.x] = tile[63 - threadIdx.x];
}

//: grid=4 block=1
//= x.sum()
__global__ void atomic_ref_lock(const int* x, int* total, int* word) {
    cuda::atomic_ref<int, cuda::thread_scope_device> lock(*word);
    SPIN_UNTIL(lock.exchange(1, cuda::memory_order_acquire) == 0);
    *total += x[blockIdx.x];
    lock.store(0, cuda::memory_order_release);
}

#pragma nv_diag_suppress static_var_with_dynamic_init

//= x[::-1]
__global__ void barrier_with_memcpy_async(const int* x, int* y) {
    __shared__ __align__(16) int tile[64];
    __shared__ cuda::barrier<cuda::thread_scope_block> full;
    cg::thread_block block = cg::this_thread_block();
    if (threadIdx.x == 0) init(&full, 64);
    block.sync();
    cuda::memcpy_async(block, tile, x, cuda::aligned_size_t<16>(sizeof tile), full);
    full.arrive_and_wait();
    y[threadIdx.x] = tile[63 - threadIdx.x];
}

//: inputs=256
//= x.reshape(4, 64)[:, ::-1].sum(0)
__global__ void two_stage_pipeline(const int* x, int* y) {
    __shared__ int stages[2][64];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    cg::thread_block block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    int sum = 0;
    for (int step = 0, fetched = 0; step < 4; ++step) {
        for (; fetched < 4 && fetched < step + 2; ++fetched) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, stages[fetched % 2], x + fetched * 64, sizeof stages[0], pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        sum += stages[step % 2][63 - threadIdx.x];
        pipeline.consumer_release();
    }
    y[threadIdx.x] = sum;
}
