#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>

#include "corpus.cuh"

namespace cg = cooperative_groups;

//: x=small*1 y=*5
KERNEL group_tiles(const int* x, int* y) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    auto tile = cg::tiled_partition<8>(warp);
    int a = in(x, 0);
    out(y, cg::reduce(warp, a, cg::plus<int>()), cg::reduce(tile, (float)a, cg::greater<float>()),
        cg::inclusive_scan(tile, a), tile.shfl(a, 3), tile.ballot(a > 0));
}

//: x=small*1 y=*3
KERNEL group_partitions(const int* x, int* y) {
    int a = in(x, 0);
    auto alike = cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), a & 3);
    out(y, alike.size(), alike.thread_rank(), cg::reduce(alike, a, cg::plus<int>()));
}

//: x=small*1 y=2
KERNEL aggregated_atomic(const int* x, int* y) {
    if (in(x, 0) > 0) {
        auto active = cg::coalesced_threads();
        int first = active.thread_rank() ? 0 : atomicAdd(y, active.size());
        atomicAdd(y + 1, active.shfl(first, 0) + active.thread_rank());
    }
}

//: x=small*1 y=*1 block=128
KERNEL tiles_of_two_warps(const int* x, int* y) {
    __shared__ cg::block_tile_memory<128> scratch;
    auto tile = cg::tiled_partition<64>(cg::this_thread_block(scratch));
    out(y, cg::reduce(tile, in(x, 0), cg::plus<int>()));
}

//: x=bits*4 y=*1
KERNEL group_copy(const int* x, int* y) {
    __shared__ alignas(16) int tile[256];
    auto block = cg::this_thread_block();
    cg::memcpy_async(block, tile, x, sizeof tile);
    cg::wait(block);
    out(y, tile[255 - 3 * rank()]);
}

//: x=small*1 y=*2 grid=5 cooperative
KERNEL grid_sync(const int* x, int* y) {
    auto grid = cg::this_grid();
    int *from = y, *to = y + threads(), *kept;
    from[id()] = in(x, 0);
    for (int gap = 1; gap < threads(); gap *= 2) {
        grid.sync();
        to[id()] = from[id()] + (id() >= gap ? from[id() - gap] : 0);
        kept = from, from = to, to = kept;
    }
}

#if __CUDA_ARCH__ >= 900
//: x=small*1 y=*3 grid=4,2 block=32
extern "C" __global__ void __cluster_dims__(2, 2) cluster_exchange(const int* x, int* y) {
    __shared__ int tile[32];
    auto cluster = cg::this_cluster();
    tile[rank()] = in(x, 0);
    cluster.sync();
    int theirs = cluster.map_shared_rank(tile, (cluster.block_rank() + 1) % 4)[31 - rank()];
    cluster.sync();
    out(y, theirs, cluster.block_rank(), cluster.block_index().y);
}
#endif

#pragma nv_diag_suppress static_var_with_dynamic_init

//: x=small*3 y=*1 grid=2 modelled
KERNEL split_barrier(const int* x, int* y) {
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    __shared__ int tile[64];
    if (rank() == 0) init(&barrier, 64);
    __syncthreads();
    int sum = 0;
    for (int step = 0; step < 3; ++step) {
        tile[rank()] = in(x, step);
        auto token = barrier.arrive();
        sum *= 3;
        barrier.wait(cuda::std::move(token));
        sum += tile[63 - rank()];
        barrier.arrive_and_wait();
    }
    out(y, sum);
}

//: x=small*4 y=*1 modelled
KERNEL block_pipeline(const int* x, int* y) {
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    __shared__ int stages[2][64];
    auto block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    int sum = 0;
    for (int step = 0, fetched = 0; step < 4; ++step) {
        for (; fetched < 4 && fetched < step + 2; ++fetched) {
            pipeline.producer_acquire();
            cuda::memcpy_async(&stages[fetched & 1][rank()], x + fetched * 64 + rank(), sizeof(int), pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        sum = 3 * sum + stages[step & 1][63 - rank()];
        pipeline.consumer_release();
    }
    out(y, sum);
}

//: x=small*1 y=*1
KERNEL message_passing(const int* x, int* y) {
    __shared__ int flag, message;
    if (rank() == 0) flag = 0;
    __syncthreads();
    cuda::atomic_ref<int, cuda::thread_scope_block> ready(flag);
    if (rank() < 63) {
        while (!ready.load(cuda::memory_order_acquire)) {}
        out(y, message + in(x, 0));
    } else {
        message = 100 * in(x, 0);
        ready.store(1, cuda::memory_order_release);
    }
}
