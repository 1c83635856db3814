// Races in global memory that need no fence to mend.
#include "bugs.cuh"

//: grid=4 race=bins
//= np.bincount(x % 16, minlength=16)
__global__ void global_histogram(const int* x, int* bins) {
    int bin = x[blockIdx.x * 64 + threadIdx.x] % 16;
    if (BUG) bins[bin]++; else atomicAdd(bins + bin, 1);  //!
}

// Every thread reads 0 and stores 1: equal values, and still lost updates.
//: grid=2 race=count
//= x.size
__global__ void count_threads(const int* x, int* count) {
    if (BUG) *count += 1; else atomicAdd(count, 1);  //!
}

//: grid=8 race=total
//= x.sum()
__global__ void add_block_sums(const int* x, int* total) {
    if (threadIdx.x) return;
    int sum = 0;
    for (int i = 0; i < 64; ++i) sum += x[blockIdx.x * 64 + i];
    if (BUG) *total += sum; else atomicAdd(total, sum);  //!
}

//: grid=2 race=cells
//= np.r_[0, x[:-2] + x[2:], 0]
__global__ void stencil_in_place(int* cells, int* y) {
    int i = blockIdx.x * 64 + threadIdx.x;
    if (i == 0 || i == 127) return;
    int sum = cells[i - 1] + cells[i + 1];  //!
    (BUG ? cells : y)[i] = sum;  //!
}

// One warp in lockstep reads everything before it writes anything.
//: block=32 race=cells
//= np.roll(x, -1)
__global__ void shift_within_a_warp(int* cells, int* y) {
    int t = threadIdx.x;
    int next = cells[(t + 1) % 32];  //!
    if (!BUG) __syncwarp();
    cells[t] = next;  //!
    y[t] = next;
}

//: grid=2 data=equal race=cells
//= x
__global__ void smooth_equal_data(int* cells, int* y) {
    int i = blockIdx.x * 64 + threadIdx.x;
    int mean = (cells[(i + 127) % 128] + cells[(i + 1) % 128]) / 2;  //!
    (BUG ? cells : y)[i] = mean;  //!
}

//: block=8,8 race=matrix
//= x.reshape(8, 8).T
__global__ void transpose_in_place(int* matrix, int* y) {
    int i = threadIdx.y * 8 + threadIdx.x;
    int v = matrix[threadIdx.x * 8 + threadIdx.y];  //!
    if (!BUG) __syncthreads();
    matrix[i] = v;  //!
    y[i] = v;
}

// __syncthreads() orders global memory too, but only within a block.
//: grid=2 race=scratch
//= rows[:, ::-1]
__global__ void block_barrier_for_a_grid(const int* x, int* y, int* scratch) {
    int i = blockIdx.x * 64 + threadIdx.x;
    scratch[i] = x[i];  //!
    __syncthreads();
    y[i] = scratch[i ^ (BUG ? 127 : 63)];  //!
}

//: grid=2 race=out
//= 2 * x
__global__ void block_index_forgotten(const int* x, int* out) {
    int i = blockIdx.x * 64 + threadIdx.x;
    out[BUG ? threadIdx.x : i] = 2 * x[i];  //!
}

//: grid=2 inputs=512 race=out
//= x
__global__ void grid_stride_of_one_block(const int* x, int* out) {
    int stride = BUG ? blockDim.x : blockDim.x * gridDim.x;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < 512; i += stride)
        out[i] += x[i];  //!
}

//: grid=2 race=largest
//= x.max()
__global__ void test_then_store_maximum(const int* x, int* largest) {
    int v = x[blockIdx.x * 64 + threadIdx.x];
    if (!BUG) atomicMax(largest, v);
    else if (v > *largest) *largest = v;  //!
}

//: grid=4 race=total
//= x.sum()
__global__ void zeroed_by_the_first_thread(const int* x, int* total) {
    int i = blockIdx.x * 64 + threadIdx.x;
    if (BUG && i == 0) *total = 0;  //!
    __syncthreads();
    atomicAdd(total, x[i]);  //!
}

// The slot must be what the atomic returned, and not a later read of the counter.
//: grid=2 race=length
//= np.arange(128) + 1
__global__ void append_to_a_queue(const int* x, int* y, int* length) {
    int slot = atomicAdd(length, 1);  //!
    if (BUG) slot = *length - 1;  //!
    y[slot] = slot + 1;
}

__device__ int visits;

//: grid=2 race=visits
//= x
__global__ void device_variable_counter(const int* x, int* y) {
    int i = blockIdx.x * 64 + threadIdx.x;
    y[i] = x[i];
    if (BUG) visits += x[i]; else atomicAdd(&visits, x[i]);  //!
}

//: grid=2 race=total
//= x.sum()
__global__ void block_scope_atomic_across_blocks(const int* x, int* total) {
    int v = x[blockIdx.x * 64 + threadIdx.x];
    if (BUG) atomicAdd_block(total, v); else atomicAdd(total, v);  //!
}

// Only the first and the last of 76,800 threads collide.
//: grid=300 block=256 race=out
//= x
__global__ void first_and_last_block_collide(const int* x, int* out) {
    int i = blockIdx.x * 256 + threadIdx.x, n = gridDim.x * 256;
    out[i % (BUG ? n - 1 : n)] += x[i];  //!
}

// Each block also writes the first element of the next one's range.
//: grid=3 race=out
//= x + np.arange(192) // 64
__global__ void ranges_overlap_by_one(const int* x, int* out) {
    for (int j = threadIdx.x; j < 64 + BUG; j += 64) {
        int i = blockIdx.x * 64 + j;
        if (i < 192) out[i] = x[i] + blockIdx.x;  //!
    }
}

//: grid=2,2 block=32 inputs=128 race=sums
//= x.reshape(2, 64).sum(0)
__global__ void split_k_without_atomics(const int* x, int* sums) {
    int column = blockIdx.x * 32 + threadIdx.x, v = x[blockIdx.y * 64 + column];
    if (BUG) sums[column] += v; else atomicAdd(sums + column, v);  //!
}

//: race=out
//= x[0::4] + (x[1::4] << 8) + (x[2::4] << 16) + (x[3::4] << 24)
__global__ void word_store_over_bytes(const int* x, int* out) {
    int t = threadIdx.x;
    if (BUG && t % 4 == 0) out[t / 4] = 0;  //!
    reinterpret_cast<char*>(out)[t] = x[t];  //!
}

//: grid=4
//= (x > 90).any()
__global__ void many_threads_set_a_global_flag(const int* x, int* found) {
    if (x[blockIdx.x * 64 + threadIdx.x] > 90) *found = 1;
}

//: grid=4
//= np.isin(np.arange(100), x)
__global__ void mark_the_values_seen(const int* x, int* seen) { seen[x[blockIdx.x * 64 + threadIdx.x]] = 1; }

//: grid=2 block=32
//= x.sum()
__global__ void compare_and_swap_loop(const int* x, int* total) {
    int old = *total, assumed, tries = 0;
    do {
        assumed = old;
        old = atomicCAS(total, assumed, assumed + x[blockIdx.x * 32 + threadIdx.x]);
    } while (old != assumed && ++tries < 1000);
}

//: grid=2 block=32
//= np.float32(x.max() / 4).view(np.int32)
__global__ void float_maximum_by_compare_and_swap(const int* x, int* largest) {
    float v = x[blockIdx.x * 32 + threadIdx.x] / 4.0f;
    int old = *largest;
    for (int tries = 0; tries < 1000 && __int_as_float(old) < v; ++tries) {
        int assumed = old;
        old = atomicCAS(largest, assumed, __float_as_int(v));
        if (old == assumed) break;
    }
}

//: grid=2
//= rows.sum(1)
__global__ void block_scope_atomic_within_a_block(const int* x, int* totals) {
    atomicAdd_block(totals + blockIdx.x, x[blockIdx.x * 64 + threadIdx.x]);
}

//: grid=2
//= rows.sum(1)
__global__ void tree_sum_in_global_memory(int* x, int* y) {
    int t = threadIdx.x, *part = x + blockIdx.x * 64;
    for (int gap = blockDim.x / 2; gap; gap /= 2) {
        if (t < gap) part[t] += part[t + gap];
        __syncthreads();
    }
    if (t == 0) y[blockIdx.x] = part[0];
}

// Even cells are written and odd cells read.
//: grid=2 inputs=256
//= x[1::2] + np.roll(x[1::2], 1)
__global__ void red_black_update(int* cells, int* y) {
    int i = blockIdx.x * 64 + threadIdx.x;
    y[i] = cells[2 * i] = cells[2 * i + 1] + cells[(2 * i + 255) % 256];
}

//: grid=3 inputs=512
//= 3 * x
__global__ void blocks_take_work_from_a_counter(const int* x, int* y, int* next) {
    __shared__ int job;
    for (int round = 0; round <= 8; ++round) {
        if (threadIdx.x == 0) job = atomicAdd(next, 1);
        __syncthreads();
        int i = job * 64 + threadIdx.x;
        if (i >= 512) return;
        y[i] += 3 * x[i];
        __syncthreads();
    }
}

// The thread whose compare-and-swap claims a slot is the only one to write its value.
//: grid=2
//= np.isin(np.arange(100), x) * np.arange(100)
__global__ void claim_a_slot(const int* x, int* y, int* owners) {
    int i = blockIdx.x * 64 + threadIdx.x, key = x[i];
    if (atomicCAS(owners + key, 0, i + 1) == 0) y[key] += key;
}

//: grid=2 optimised=1 race=total
//= x.sum()
__global__ void exchange_for_an_addition(const int* x, int* total) {
    int v = x[blockIdx.x * 64 + threadIdx.x];
    if (BUG) atomicExch(total, *total + v); else atomicAdd(total, v);  //!
}

// Words, then bytes that no other thread has read, then the words again.
//: block=512 inputs=1024
//= x[:512] + x[np.arange(512) ^ 1] + x[np.arange(512) ^ 2] + x[512:].view(np.uint8)[:512]
__global__ void one_array_read_at_two_widths(int* x, int* y) {
    int t = threadIdx.x, sum = x[t] + x[t ^ 1];
    asm volatile("" : : : "memory");
    sum += reinterpret_cast<unsigned char*>(x + 512)[t];
    asm volatile("" : : : "memory");
    y[t] = sum + x[t ^ 2];
    if (t == 0) x[1023] = 0;
}

// One round of Bellman-Ford. A stale distance only puts off what a later round would find.
//: grid=2
//= np.minimum(x, np.r_[x[0], np.where(np.arange(1, 128) % 2, x[:-1] + 1, 999)])
__global__ void relax_edges(int* distances, int* y) {
    int from = blockIdx.x * 64 + threadIdx.x, to = from ^ 1;
    int through = distances[from] + (from % 2 ? 1000 : 1);
    if (through < distances[to]) atomicMin(distances + to, through);
    __syncthreads();
    y[from] = distances[from];
}

// The level that is stored comes from memory, but from one place.
//: grid=2
//= np.isin(np.arange(100), x) * x[0]
__global__ void visit_the_next_level(const int* x, int* levels) {
    int vertex = x[blockIdx.x * 64 + threadIdx.x];
    if (levels[vertex] == 0) levels[vertex] = *x;
}
