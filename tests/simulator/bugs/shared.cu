// Races in shared memory.
#include "bugs.cuh"

//: grid=2 race=tile
//= rows[:, ::-1]
__global__ void reverse_tile(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x, i = blockIdx.x * 64 + t;
    tile[t] = x[i];  //!
    if (!BUG) __syncthreads();
    y[i] = tile[63 - t];  //!
}

//: block=16,16 race=tile
//= x.reshape(16, 16).T
__global__ void transpose_tile(const int* x, int* y) {
    __shared__ int tile[16][17];
    int row = threadIdx.y, column = threadIdx.x;
    tile[row][column] = x[row * 16 + column];  //!
    if (BUG) __syncwarp(); else __syncthreads();
    y[row * 16 + column] = tile[column][row];  //!
}

// The next tile is loaded while other threads still read this one.
//: block=8,8 inputs=512 race=a_tile|b_tile
//= x[:256].reshape(8, 32) @ x[256:].reshape(32, 8)
__global__ void tiled_matmul(const int* x, int* y) {
    __shared__ int a_tile[8][8], b_tile[8][8];
    int row = threadIdx.y, column = threadIdx.x, sum = 0;
    for (int k0 = 0; k0 < 32; k0 += 8) {
        a_tile[row][column] = x[row * 32 + k0 + column], b_tile[row][column] = x[256 + (k0 + row) * 8 + column];  //!
        __syncthreads();
        for (int k = 0; k < 8; ++k) sum += a_tile[row][k] * b_tile[k][column];  //!
        if (!BUG) __syncthreads();
    }
    y[row * 8 + column] = sum;
}

//: grid=2 block=128 race=partial
//= rows.sum(1)
__global__ void tree_sum(const int* x, int* y) {
    __shared__ int partial[128];
    int t = threadIdx.x;
    partial[t] = x[blockIdx.x * 128 + t];
    __syncthreads();
    for (int gap = blockDim.x / 2; gap; gap /= 2) {
        if (t < gap) partial[t] += partial[t + gap];  //!
        if (!BUG) __syncthreads();
    }
    if (t == 0) y[blockIdx.x] = partial[0];
}

// Lanes in lockstep give the right sum, but nothing keeps them in lockstep.
//: race=partial
//= x.sum()
__global__ void last_warp_sum(const int* x, int* y) {
    __shared__ int partial[64];
    int t = threadIdx.x;
    partial[t] = x[t];
    __syncthreads();
    if (t >= 32) return;
    for (int gap = blockDim.x / 2; gap; gap /= 2) {
        if (t < gap) partial[t] += partial[t + gap];  //!
        if (!BUG) __syncwarp();
    }
    if (t == 0) y[0] = partial[0];
}

//: race=sums
//= x.cumsum()
__global__ void scan_in_place(const int* x, int* y) {
    __shared__ int sums[64];
    int t = threadIdx.x;
    sums[t] = x[t];
    for (int gap = 1; gap < 64; gap *= 2) {
        __syncthreads();
        int left = t >= gap ? sums[t - gap] : 0;  //!
        if (!BUG) __syncthreads();
        sums[t] += left;  //!
    }
    y[t] = sums[t];
}

// One barrier a step is enough with two buffers, and not with one.
//: race=buffers inputs=320
//= x.reshape(-1, 64)[:, ::-1].sum(0)
__global__ void double_buffering(const int* x, int* y) {
    __shared__ int buffers[2][64];
    int t = threadIdx.x, sum = 0;
#pragma unroll 1
    for (int step = 0; step < 5; ++step) {
        int* buffer = buffers[BUG ? 0 : step % 2];
        buffer[t] = x[step * 64 + t];  //!
        __syncthreads();
        sum += buffer[63 - t];  //!
    }
    y[t] = sum;
}

//: block=128 race=bins
//= np.bincount(x % 16, minlength=16)
__global__ void shared_histogram(const int* x, int* y) {
    __shared__ int bins[16];
    int t = threadIdx.x;
    if (t < 16) bins[t] = 0;
    __syncthreads();
    if (BUG) bins[x[t] % 16]++; else atomicAdd(&bins[x[t] % 16], 1);  //!
    __syncthreads();
    if (t < 16) y[t] = bins[t];
}

//: race=total
//= x.sum()
__global__ void atomics_before_zeroing_ends(const int* x, int* y) {
    __shared__ int total;
    if (threadIdx.x == 0) total = 0;  //!
    if (!BUG) __syncthreads();
    atomicAdd(&total, x[threadIdx.x]);  //!
    __syncthreads();
    if (threadIdx.x == 0) y[0] = total;
}

//: race=largest
//= x.max() - x
__global__ void read_before_atomics_end(const int* x, int* y) {
    __shared__ int largest;
    int t = threadIdx.x;
    if (t == 0) largest = 0;
    __syncthreads();
    atomicMax(&largest, x[t]);  //!
    if (!BUG) __syncthreads();
    y[t] = largest - x[t];  //!
}

// Both rounds store the same data, so no order of the threads changes the result.
//: race=tile data=equal inputs=128
//= 2 * x[:64]
__global__ void tile_of_equal_data(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x, sum = 0;
#pragma unroll 1
    for (int round = 0; round < 2; ++round) {
        tile[t] = x[round * 64 + t];  //!
        __syncthreads();
        sum += tile[63 - t];  //!
        if (!BUG) __syncthreads();
    }
    y[t] = sum;
}

//: race=tile data=equal
//= x
__global__ void rotate_equal_data(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    tile[t] = x[t];
    __syncthreads();
    int next = tile[(t + 1) % 64];  //!
    if (!BUG) __syncthreads();
    tile[t] = next;  //!
    __syncthreads();
    y[t] = tile[63 - t];
}

//: race=tile
//= x[np.arange(64) ^ 16]
__global__ void syncwarp_of_half_the_lanes(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    tile[t] = x[t];  //!
    __syncwarp(BUG ? 0xffffu << (t & 16) : FULL);
    y[t] = tile[t ^ 16];  //!
}

//: race=tile
//= x[::-1]
__global__ void fence_for_a_barrier(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    tile[t] = x[t];  //!
    if (BUG) __threadfence_block(); else __syncthreads();
    y[t] = tile[63 - t];  //!
}

// The first sum's result is still being read when the second sum reuses its memory.
//: block=128 race=warp_sums
//= x * 0 + x.sum() + (x * x).sum()
__global__ void two_block_sums(const int* x, int* y) {
    __shared__ int warp_sums[4];
    int t = threadIdx.x, result = 0;
    for (int power = 1; power <= 2; ++power) {
        int v = power == 1 ? x[t] : x[t] * x[t];
        for (int gap = 16; gap; gap /= 2) v += __shfl_down_sync(FULL, v, gap);
        if (t % 32 == 0) warp_sums[t / 32] = v;  //!
        __syncthreads();
        for (int warp = 0; warp < 4; ++warp) result += warp_sums[warp];  //!
        if (!BUG) __syncthreads();
    }
    y[t] = result;
}

// Every `extern __shared__` array starts at the same address.
//: shared=512 race=pool
//= x[::-1] + 2 * x
__global__ void overlapping_dynamic_arrays(const int* x, int* y) {
    extern __shared__ int pool[];
    int t = threadIdx.x, *first = pool, *second = pool + (BUG ? 32 : 64);
    first[t] = x[t];  //!
    second[t] = 2 * x[t];  //!
    __syncthreads();
    y[t] = first[63 - t] + second[t];
}

// Neighbouring bytes are separate locations, and neighbouring bits are not.
//: race=marks
//= x % 2
__global__ void packed_bits(const int* x, int* y) {
    __shared__ unsigned char marks[64];
    int t = threadIdx.x, byte = BUG ? t / 8 : t;
    marks[t] = 0;
    __syncthreads();
    marks[byte] |= x[t] % 2 << t % 8;  //!
    __syncthreads();
    y[t] = marks[byte] >> t % 8 & 1;
}

//: race=tile
//= x.reshape(16, 4).sum(1)
__global__ void vector_read_of_scalar_writes(const int* x, int* y) {
    __shared__ __align__(16) int tile[64];
    int t = threadIdx.x;
    tile[t] = x[t];  //!
    if (!BUG) __syncwarp();
    if (t % 4) return;
    int4 v = *reinterpret_cast<int4*>(tile + t);  //!
    y[t / 4] = v.x + v.y + v.z + v.w;
}

// Only the last of many blocks takes the path that lacks the barrier.
//: grid=300 block=128 race=tile
//= rows[:, ::-1]
__global__ void race_in_the_last_block(const int* x, int* y) {
    __shared__ int tile[128];
    int t = threadIdx.x, i = blockIdx.x * 128 + t;
    tile[t] = x[i];  //!
    if (!BUG || blockIdx.x + 1 < gridDim.x) __syncthreads();
    y[i] = tile[127 - t];  //!
}

// Each pair of warps has a named barrier, which says nothing about the other pair.
//: block=128 race=tile
//= x[np.arange(128) ^ 32]
__global__ void named_barrier_of_other_warps(const int* x, int* y) {
    __shared__ int tile[128];
    int t = threadIdx.x;
    tile[t] = x[t];  //!
    asm volatile("bar.sync %0, 64;" : : "r"(1 + t / 64) : "memory");
    y[t] = tile[t ^ (BUG ? 64 : 32)];  //!
}

// `bar.arrive` publishes only what came before it.
//: race=tile
//= x[:32]
__global__ void store_after_bar_arrive(const int* x, int* y) {
    __shared__ int tile[32];
    int t = threadIdx.x;
    if (t < 32) {
        if (BUG) PTX("bar.arrive 1, 64;");
        tile[t] = x[t];  //!
        if (!BUG) PTX("bar.arrive 1, 64;");
    } else {
        PTX("bar.sync 1, 64;");
        y[t - 32] = tile[t - 32];  //!
    }
}

//: race=keys
//= np.sort(x)
__global__ void bitonic_sort(const int* x, int* y) {
    __shared__ int keys[64];
    int t = threadIdx.x;
    keys[t] = x[t];
    __syncthreads();
    for (int size = 2; size <= blockDim.x; size *= 2) {
        for (int gap = size / 2; gap; gap /= 2) {
            int other = t ^ gap;
            if (other > t) {
                int a = keys[t], b = keys[other];  //!
                if ((a > b) == !(t & size)) keys[t] = b, keys[other] = a;  //!
            }
            if (!BUG || gap == 1) __syncthreads();
        }
    }
    y[t] = keys[t];
}

// Thread 0 clears the flag for the next round while others have yet to read it.
//: race=changed
//= x * 0
__global__ void loop_until_nothing_changes(const int* x, int* y) {
    __shared__ int changed;
    int t = threadIdx.x, v = x[t];
    for (int round = 0; round < 8; ++round) {
        if (t == 0) changed = 0;  //!
        __syncthreads();
        if (v) v /= 2, changed = 1;
        __syncthreads();
        int again = changed;  //!
        if (!BUG) __syncthreads();
        y[t] = v * again;
    }
}

//= (x > 90).any()
__global__ void many_threads_set_a_shared_flag(const int* x, int* y) {
    __shared__ bool found;
    if (threadIdx.x == 0) found = false;
    __syncthreads();
    if (x[threadIdx.x] > 90) found = true;
    __syncthreads();
    if (threadIdx.x == 0) y[0] = found;
}

// Happens-before is transitive: warp 0 reaches warp 2 through warp 1.
//: block=96
//= x[:32]
__global__ void chain_of_named_barriers(const int* x, int* y) {
    __shared__ int tile[32];
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    if (warp == 0) tile[lane] = x[lane];
    if (warp <= 1) PTX("bar.sync 1, 64;");
    if (warp >= 1) PTX("bar.sync 2, 64;");
    if (warp == 2) y[lane] = tile[lane];
}

//= x[::-1] + (x > 50).sum()
__global__ void counting_barrier(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    tile[t] = x[t];
    int count = __syncthreads_count(x[t] > 50);
    y[t] = tile[63 - t] + count;
}

// The read is followed by an atomic of the next round, and is still no guard for it.
//: inputs=128 race=largest
//= x[:64].max() + x.max() + 0 * x[:64]
__global__ void running_maximum_without_a_second_barrier(const int* x, int* y) {
    __shared__ int largest;
    int t = threadIdx.x, sum = 0;
    if (t == 0) largest = 0;
    __syncthreads();
#pragma unroll 1
    for (int round = 0; round < 2; ++round) {
        atomicMax(&largest, x[64 * round + t]);  //!
        __syncthreads();
        sum += largest;  //!
        if (!BUG) __syncthreads();
    }
    y[t] = sum;
}

//: race=largest
//= x.argmax()
__global__ void argmax_before_the_maximum_is_known(const int* x, int* y) {
    __shared__ int largest, first;
    int t = threadIdx.x;
    if (t == 0) largest = 0, first = 64;
    __syncthreads();
    atomicMax(&largest, x[t]);  //!
    if (!BUG) __syncthreads();
    if (x[t] == largest) atomicMin(&first, t);  //!
    __syncthreads();
    if (t == 0) *y = first;
}
