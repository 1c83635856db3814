// Barriers and warp instructions that not all of their threads reach.
#include "bugs.cuh"

//: divergent=
//= x
__global__ void barrier_for_half_a_warp(const int* x, int* y) {
    int t = threadIdx.x, v = x[t];
    if (!BUG || t < 16)
        __syncthreads();  //!
    y[t] = v;
}

//: divergent=
//= np.r_[x[31::-1], x[32:]]
__global__ void barrier_for_one_warp(const int* x, int* y) {
    __shared__ int tile[32];
    int t = threadIdx.x, v = x[t];
    if (t < 32) {
        tile[t] = v;
        if (BUG) __syncthreads(); else __syncwarp();  //!
        v = tile[31 - t];
    }
    y[t] = v;
}

//: divergent=
//= np.r_[x[:32] + 1, 2 * x[32:]]
__global__ void barrier_in_each_branch(const int* x, int* y) {
    int t = threadIdx.x;
    if (t < 32) {
        y[t] = x[t];
        if (BUG) __syncthreads();  //!
        atomicAdd(y + t, 1);
    } else {
        atomicExch(y + t, x[t]);
        if (BUG) __syncthreads();  //!
        y[t] *= 2;
    }
}

// The first warp makes two passes and the second makes one.
//: inputs=96 divergent=
//= x[:64] + np.r_[x[64:], [0] * 32]
__global__ void barrier_in_a_loop_of_uneven_length(const int* x, int* y) {
    int t = threadIdx.x, sum = 0;
    for (int i = t; i < (BUG ? 96 : 128); i += blockDim.x) {
        if (i < 96) sum += x[i];
        __syncthreads();  //!
    }
    y[t] = sum;
}

//: hangs=1 divergent=
//= x.sum()
__global__ void barrier_inside_the_reduction_test(const int* x, int* y) {
    __shared__ int partial[64];
    int t = threadIdx.x;
    partial[t] = x[t];
    __syncthreads();
    for (int gap = blockDim.x / 2; gap; gap /= 2) {
        if (t < gap) partial[t] += partial[t + gap];
        if (!BUG || t < gap) __syncthreads();  //!
    }
    if (t == 0) *y = partial[0];
}

//: hangs=1 divergent=
//= np.where(x > 50, x, 0)
__global__ void continue_skips_the_barrier(const int* x, int* y) {
    int t = threadIdx.x;
    for (int pass = 0; pass < blockDim.x / 32; ++pass) {
        if (BUG && x[t] <= 50) continue;
        __syncthreads();  //!
        if (x[t] > 50) y[t] = x[t];
    }
    __syncthreads();
    atomicAdd(y + t, 0);
}

//: block=32 hangs=1 divergent=
//= np.r_[x[0] + x[:8], x[8:]]
__global__ void full_mask_in_a_branch(const int* x, int* y) {
    int t = threadIdx.x, v = x[t];
    if (t < 8)
        v += __shfl_sync(BUG ? FULL : 0xff, v, 0);  //!
    __syncthreads();
    y[t] = v;
}

//: block=32 divergent=
//= x[::-1]
__global__ void lane_missing_from_its_own_mask(const int* x, int* y) {
    int t = threadIdx.x;
    y[t] = __shfl_sync(BUG ? 0x7fffffff : FULL, x[t], 31 - t);  //!
}

//: hangs=1 divergent=
//= x
__global__ void named_barrier_counts_too_many(const int* x, int* y) {
    int t = threadIdx.x;
    asm volatile("bar.sync %0, %1;" : : "r"(1 + t / 32), "r"(BUG ? 64 : 32) : "memory");  //!
    y[t] = x[t];
}

//= x[39::-1]
__global__ void early_return_before_a_barrier(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    if (t >= 40) return;
    tile[t] = x[t];
    __syncthreads();
    y[t] = tile[39 - t];
}

//: grid=2
//= np.r_[rows[0], rows[1, ::-1]]
__global__ void barrier_under_a_test_of_the_block(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x, i = blockIdx.x * 64 + t, v = x[i];
    if (blockIdx.x % 2) {
        tile[t] = v;
        __syncthreads();
        v = tile[63 - t];
    }
    y[i] = v;
}

//= x * 0 + int(x.max()).bit_length()
__global__ void loop_that_the_block_leaves_together(const int* x, int* y) {
    int v = x[threadIdx.x], passes = 0;
    while (__syncthreads_or(v)) v = static_cast<unsigned>(v) / 2, ++passes;
    y[threadIdx.x] = passes;
}

// Unlike __syncthreads(), a __syncwarp() in one branch pairs with one in another.
//: block=32
//= np.where(np.arange(32) % 2, x[np.arange(32) ^ 1], 2 * x[np.arange(32) ^ 1])
__global__ void syncwarp_in_each_branch(const int* x, int* y) {
    __shared__ int tile[32];
    int t = threadIdx.x;
    if (t % 2) {
        tile[t] = x[t];
        __syncwarp();
        atomicAdd(y + t, tile[t - 1]);
    } else {
        atomicExch(tile + t, x[t]);
        __syncwarp();
        y[t] = 2 * tile[t + 1];
    }
}

//: block=32
//= np.where(x > 50, x[x > 50].sum(), 0)
__global__ void mask_from_a_ballot(const int* x, int* y) {
    int t = threadIdx.x;
    unsigned mask = __ballot_sync(FULL, x[t] > 50);
    if (x[t] > 50) y[t] = __reduce_add_sync(mask, x[t]);
}
