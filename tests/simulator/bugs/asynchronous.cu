// cp.async, mbarriers, and the distributed shared memory of a cluster.
#include "bugs.cuh"

#define COPY_ASYNC(to, from) \
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" : : "r"(shared_address(to)), "l"(from) : "memory")
#define CLUSTER_SYNC() PTX("barrier.cluster.arrive; barrier.cluster.wait;")

template <class T>
__device__ T* in_block(T* p, int rank) { return static_cast<T*>(__cluster_map_shared_rank(p, rank)); }

// The tile holds older data, so the read is early and not uninitialised.
//: early=tile
//= x
__global__ void copy_read_before_its_wait(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    tile[t] = 0;
    __syncthreads();
    COPY_ASYNC(tile + t, x + t);
    if (!BUG) PTX("cp.async.wait_all;");
    __syncthreads();
    y[t] = tile[t];  //!
    PTX("cp.async.wait_all;");
}

// A thread's wait covers its own copies only.
//: race=tile
//= x[::-1]
__global__ void copy_waited_for_by_another_thread(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    COPY_ASYNC(tile + t, x + t);  //!
    if (BUG) __syncthreads();
    PTX("cp.async.wait_all;");
    if (!BUG) __syncthreads();
    y[t] = tile[63 - t];  //!
}

//: early=tile
//= x
__global__ void copy_never_committed(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    COPY_ASYNC(tile + t, x + t);
    if (!BUG) PTX("cp.async.commit_group;");
    PTX("cp.async.wait_group 0;");
    y[t] = tile[t];  //!
    PTX("cp.async.wait_all;");
}

// The last step commits nothing new, so leaving one group pending leaves its own.
//: inputs=256 early=stages
//= x.reshape(4, 64)[:, ::-1].sum(0)
__global__ void pipeline_with_a_pending_last_stage(const int* x, int* y) {
    __shared__ int stages[2][64];
    int t = threadIdx.x, sum = 0;
    COPY_ASYNC(&stages[0][t], x + t);
    PTX("cp.async.commit_group;");
    for (int step = 0; step < 4; ++step) {
        if (step < 3) COPY_ASYNC(&stages[(step + 1) % 2][t], x + (step + 1) * 64 + t);
        if (step < 3 || !BUG) PTX("cp.async.commit_group;");
        PTX("cp.async.wait_group 1;");
        __syncthreads();
        sum += stages[step % 2][63 - t];  //!
        __syncthreads();
    }
    y[t] = sum;
    PTX("cp.async.wait_all;");
}

//: inputs=192 race=tile
//= x.reshape(3, 64)[:, ::-1].sum(0)
__global__ void copy_into_a_tile_still_being_read(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x, sum = 0;
    for (int step = 0; step < 3; ++step) {
        COPY_ASYNC(tile + t, x + step * 64 + t);  //!
        PTX("cp.async.wait_all;");
        __syncthreads();
        sum += tile[63 - t];  //!
        if (!BUG) __syncthreads();
    }
    y[t] = sum;
}

//: early=source
//= x
__global__ void source_overwritten_during_a_copy(int* source, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    COPY_ASYNC(tile + t, source + t);
    if (!BUG) PTX("cp.async.wait_all;");
    source[t] = 0;  //!
    PTX("cp.async.wait_all;");
    y[t] = tile[t];
}

//= x[::-1]
__global__ void copy_that_arrives_on_an_mbarrier(const int* x, int* y) {
    __shared__ int tile[64];
    __shared__ mbarrier full;
    int t = threadIdx.x;
    if (t == 0) mbarrier_init(&full, 64);
    __syncthreads();
    COPY_ASYNC(tile + t, x + t);
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" : : "r"(shared_address(&full)) : "memory");
    mbarrier_wait(&full, 0);
    y[t] = tile[63 - t];
}

//: race=tile
//= x[::-1]
__global__ void read_between_arrive_and_wait(const int* x, int* y) {
    __shared__ int tile[64];
    __shared__ mbarrier full;
    int t = threadIdx.x;
    if (t == 0) mbarrier_init(&full, 64);
    __syncthreads();
    tile[t] = x[t];  //!
    mbarrier_arrive(&full);
    if (!BUG) mbarrier_wait(&full, 0);
    y[t] = tile[63 - t];  //!
    if (BUG) mbarrier_wait(&full, 0);
}

// Parity 1 names the phase before the first, so that wait returns at once.
//: race=tile
//= x[:32]
__global__ void wait_for_the_wrong_parity(const int* x, int* y) {
    __shared__ int tile[32];
    __shared__ mbarrier full;
    int t = threadIdx.x;
    if (t == 0) mbarrier_init(&full, 32 + BUG);
    __syncthreads();
    if (t < 32) {
        tile[t] = x[t];  //!
        mbarrier_arrive(&full);
    } else {
        mbarrier_wait(&full, BUG);
        y[t - 32] = tile[t - 32];  //!
    }
}

//: race=tile
//= x[:32]
__global__ void one_lane_arrives_for_its_warp(const int* x, int* y) {
    __shared__ int tile[32];
    __shared__ mbarrier full;
    int t = threadIdx.x;
    if (t == 0) mbarrier_init(&full, 1);
    __syncthreads();
    if (t < 32) {
        tile[t] = x[t];  //!
        if (!BUG) __syncwarp();
        if (t == 0) mbarrier_arrive(&full);
    } else {
        mbarrier_wait(&full, 0);
        y[t - 32] = tile[t - 32];  //!
    }
}

//: inputs=192 race=stages
//= x.reshape(6, 32)[:, ::-1].sum(0)
__global__ void stage_released_before_it_is_read(const int* x, int* y) {
    __shared__ int stages[2][32];
    __shared__ mbarrier full[2], empty[2];
    int t = threadIdx.x, lane = t % 32, sum = 0;
    if (t < 2) mbarrier_init(full + t, 32), mbarrier_init(empty + t, 32);
    __syncthreads();
    for (int step = 0; step < 6; ++step) {
        int stage = step % 2, parity = step / 2 % 2;
        if (t < 32) {
            mbarrier_wait(empty + stage, parity ^ 1);
            stages[stage][lane] = x[step * 32 + lane];  //!
            mbarrier_arrive(full + stage);
        } else {
            mbarrier_wait(full + stage, parity);
            if (BUG) mbarrier_arrive(empty + stage);
            sum += stages[stage][31 - lane];  //!
            if (!BUG) mbarrier_arrive(empty + stage);
        }
    }
    if (t >= 32) y[lane] = sum;
}

//: grid=4 cluster=2 race=tile
//= rows[[1, 0, 3, 2]]
__global__ void block_barrier_for_a_cluster(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x, i = blockIdx.x * 64 + t;
    CLUSTER_SYNC();
    tile[t] = x[i];  //!
    if (BUG) __syncthreads(); else CLUSTER_SYNC();
    y[i] = in_block(tile, blockIdx.x % 2 ^ 1)[t];  //!
    CLUSTER_SYNC();
}

//: grid=2 cluster=2 race=inbox
//= rows[::-1]
__global__ void remote_store_after_the_arrive(const int* x, int* y) {
    __shared__ int inbox[64];
    int t = threadIdx.x, i = blockIdx.x * 64 + t;
    inbox[t] = 0;
    CLUSTER_SYNC();
    if (BUG) PTX("barrier.cluster.arrive;");
    in_block(inbox, blockIdx.x ^ 1)[t] = x[i];  //!
    if (!BUG) PTX("barrier.cluster.arrive;");
    PTX("barrier.cluster.wait;");
    y[i] = inbox[t];  //!
    CLUSTER_SYNC();
}

//: grid=2 cluster=2 race=tile
//= rows[::-1]
__global__ void relaxed_cluster_arrive(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x, i = blockIdx.x * 64 + t;
    tile[t] = x[i];  //!
    if (BUG) PTX("barrier.cluster.arrive.relaxed;"); else PTX("barrier.cluster.arrive.release;");
    PTX("barrier.cluster.wait;");
    y[i] = in_block(tile, blockIdx.x ^ 1)[t];  //!
    CLUSTER_SYNC();
}

//: grid=2 cluster=2 race=totals
//= rows.sum(0)
__global__ void cluster_sum_without_atomics(const int* x, int* y) {
    __shared__ int totals[64];
    int t = threadIdx.x, v = x[blockIdx.x * 64 + t], *total = in_block(totals, 0) + t;
    totals[t] = 0;
    CLUSTER_SYNC();
    if (BUG) *total += v; else atomicAdd(total, v);  //!
    CLUSTER_SYNC();
    if (blockIdx.x == 0) y[t] = totals[t];
}

// A block's shared memory goes when the block exits.
//: grid=2 cluster=2 early=tile
//= rows[0]
__global__ void neighbour_may_have_exited(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    tile[t] = x[blockIdx.x * 64 + t];
    CLUSTER_SYNC();
    if (blockIdx.x == 1) y[t] = in_block(tile, 0)[t];  //!
    if (!BUG) CLUSTER_SYNC();
}
