// Values that nothing wrote. The marked line is the one that reads them.
#include "bugs.cuh"

//: undefined=tile
//= np.where(np.arange(64) < 50, x, 0).sum()
__global__ void sum_over_an_unfilled_tail(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x, sum = 0;
    if (t < 50) tile[t] = x[t];
    else if (!BUG) tile[t] = 0;
    __syncthreads();
    for (int i = 0; i < blockDim.x; ++i) sum += tile[i];  //!
    if (t == 0) *y = sum;
}

//: undefined=bins
//= np.bincount(x % 8, minlength=8)
__global__ void bins_never_zeroed(const int* x, int* y) {
    __shared__ int bins[8];
    int t = threadIdx.x;
    if (!BUG && t < 8) bins[t] = 0;
    __syncthreads();
    atomicAdd(bins + x[t] % 8, 1);  //!
    __syncthreads();
    if (t < 8) y[t] = bins[t];
}

//: undefined=tile
//= np.convolve(x, [1, 1, 1], "same")
__global__ void halo_never_loaded(const int* x, int* y) {
    __shared__ int tile[66];
    int t = threadIdx.x;
    tile[t + 1] = x[t];
    if (t < (BUG ? 1 : 2)) tile[65 * t] = 0;
    __syncthreads();
    int sum = tile[t] + tile[t + 1] + tile[t + 2];  //!
    y[t] = sum;
}

//: undefined=order
//= x[::-1]
__global__ void undefined_address(const int* x, int* y) {
    __shared__ int order[64];
    int t = threadIdx.x;
    if (!BUG || t != 9) order[t] = t;
    __syncthreads();
    int from = order[63 - t];  //!
    y[t] = x[from & 63];
}

//: undefined=wanted
//= x[::-1] > 50
__global__ void undefined_branch(const int* x, int* y) {
    __shared__ int wanted[64];
    int t = threadIdx.x;
    if (!BUG || x[t] > 50) wanted[t] = x[t];
    __syncthreads();
    int v = wanted[63 - t];  //!
    if (v > 50)
        atomicAdd(y + t, 1);
}

// The value passes through a shuffle and another array before it is stored.
//: undefined=warp_sums
//= x.sum()
__global__ void more_lanes_than_warps(const int* x, int* y) {
    __shared__ int warp_sums[32], result;
    int t = threadIdx.x, v = __reduce_add_sync(FULL, x[t]);
    if (t % 32 == 0) warp_sums[t / 32] = v;
    __syncthreads();
    if (t < 32) {
        v = BUG || t < blockDim.x / 32 ? warp_sums[t] : 0;  //!
        for (int gap = 16; gap; gap /= 2) v += __shfl_down_sync(FULL, v, gap);
        if (t == 0) result = v;
    }
    __syncthreads();
    if (t == 63) *y = result;
}

// Zero times an undefined float may be NaN.
//: undefined=tile
//= np.where(np.arange(64) < 50, x, 0)[::-1]
__global__ void undefined_float_times_zero(const int* x, int* y) {
    __shared__ float tile[64];
    int t = threadIdx.x;
    if (!BUG || t < 50) tile[t] = x[t];
    __syncthreads();
    float v = tile[63 - t];  //!
    y[t] = __float2int_rn(v * __int2float_rn(min(t / 14, 1)));
}

// Block 1 counts on what block 0 left in its own shared memory.
//: grid=2 undefined=table
//= rows[[0, 0], ::-1]
__global__ void filled_by_the_first_block_only(const int* x, int* y) {
    __shared__ int table[64];
    int t = threadIdx.x;
    if (!BUG || blockIdx.x == 0) table[t] = x[t];
    __syncthreads();
    y[blockIdx.x * 64 + t] = table[63 - t];  //!
}

//: shared=256 undefined=pool
//= x[::-1]
__global__ void half_of_each_word_written(const int* x, int* y) {
    extern __shared__ short pool[];
    int t = threadIdx.x;
    pool[2 * t] = x[t];
    if (!BUG) pool[2 * t + 1] = 0;
    __syncthreads();
    y[t] = reinterpret_cast<int*>(pool)[63 - t];  //!
}

//: undefined=
//= (x[:, None] % 16 == x % 16).sum(1)
__global__ void local_array_partly_zeroed(const int* x, int* y) {
    int counts[16];
#pragma unroll 1
    for (int i = 0; i < blockDim.x / (BUG ? 8 : 4); ++i) counts[i] = 0;
    for (int i = 0; i < blockDim.x; ++i) counts[x[i] % 16]++;  //!
    y[threadIdx.x] = counts[x[threadIdx.x] % 16];
}

//: block=8 undefined=
//= x
__global__ void heap_memory_never_written(const int* x, int* y) {
    int t = threadIdx.x, *cells = static_cast<int*>(malloc(16));
    for (int i = 0; i < blockDim.x / (BUG ? 4 : 2); ++i) cells[i] = x[t];
    y[t] = cells[t % 4];  //!
    free(cells);
}

//: unwritten=1 undefined=sums inputs=256
//= x.reshape(4, 64).sum(0)
__global__ void accumulate_into_fresh_memory(const int* x, int* sums) {
    int t = threadIdx.x;
    if (!BUG) sums[t] = 0;
    for (int row = 0; row < 4; ++row) sums[t] += x[row * 64 + t];  //!
}

// Lanes 20 to 31 take no part, so what a shuffle reads from them is undefined.
//: block=32 undefined=
//= x[:20].sum()
__global__ void shuffle_from_an_absent_lane(const int* x, int* y) {
    int t = threadIdx.x, v = x[t];
    if (t >= 20) return;
    for (int gap = 16; gap; gap /= 2) {
        int other = __shfl_down_sync(0xfffff, v, gap);  //!
        if (BUG || t + gap < 20) v += other;
    }
    if (t == 0) *y = v;
}

//= np.where(np.arange(64) < 40, x, -1)
__global__ void unused_uninitialised_read(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    if (t < 40) tile[t] = x[t];
    __syncthreads();
    int v = *static_cast<volatile int*>(tile + t);
    y[t] = t < 40 ? v : -1;
}

// The upper threads compute on undefined values, and their results go nowhere.
//= x[:40].cumsum()
__global__ void scan_with_an_undefined_tail(const int* x, int* y) {
    __shared__ int sums[64];
    int t = threadIdx.x;
    if (t < 40) sums[t] = x[t];
    for (int gap = 1; gap < 64; gap *= 2) {
        __syncthreads();
        int v = sums[t] + (t >= gap ? sums[t - gap] : 0);
        __syncthreads();
        sums[t] = v;
    }
    if (t < 40) y[t] = sums[t];
}

//: block=8,8 inputs=128
//= x[:40].reshape(5, 8) @ x[64:].reshape(8, 8)
__global__ void matmul_with_unloaded_rows(const int* x, int* y) {
    __shared__ int a[8][8], b[8][8];
    int row = threadIdx.y, column = threadIdx.x, sum = 0;
    if (row < 5) a[row][column] = x[row * 8 + column];
    b[row][column] = x[64 + row * 8 + column];
    __syncthreads();
    for (int k = 0; k < 8; ++k) sum += a[row][k] * b[k][column];
    __syncthreads();
    if (row < 5) y[row * 8 + column] = sum;
}

//= x[::-1]
__global__ void undefined_bytes_masked_off(const int* x, int* y) {
    __shared__ unsigned words[64];
    int t = threadIdx.x;
    *reinterpret_cast<unsigned char*>(words + t) = x[t];
    __syncthreads();
    y[t] = *static_cast<volatile unsigned*>(words + 63 - t) & 0xff;
}

struct alignas(8) Padded { int value; char tag; };

// The padding is copied to global memory with the fields.
//= x[::-1] + 1
__global__ void struct_copied_with_its_padding(const int* x, int* y, int* scratch) {
    __shared__ Padded items[64];
    int t = threadIdx.x;
    items[t].value = x[t], items[t].tag = 1;
    __syncthreads();
    Padded* copies = reinterpret_cast<Padded*>(scratch);
    copies[t] = items[63 - t];
    __syncthreads();
    y[t] = copies[t].value + copies[t].tag;
}

// Bits are set and cleared one at a time in a word that starts undefined.
//= x[::-1] % 2
__global__ void bit_field_in_an_unwritten_word(const int* x, int* y) {
    struct Bits { unsigned odd : 1, rest : 31; };
    __shared__ Bits bits[64];
    int t = threadIdx.x;
    bits[t].odd = x[t] % 2;
    __syncthreads();
    y[t] = bits[63 - t].odd;
}

// These functions branch on their argument, and look up tables by it.
//: undefined=tile
//= np.rint(np.tanh(x[:40] / 64) + np.log(x[:40]) + np.sin(x[:40]) + np.cos(x[:40]) + x[:40] ** 1.5 + 1000 // x[:40])
__global__ void maths_on_an_undefined_tail(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    if (t < 40 - BUG) tile[t] = x[t];
    __syncthreads();
    int v = tile[t];  //!
    float sum = tanhf(v / 64.0f) + logf(v) + sinf(v) + cos(double(v)) + powf(v, 1.5f) + (1000ll << 32) / (1ll * v << 32);
    __syncthreads();
    tile[t] = __float2int_rn(sum);
    __syncthreads();
    if (t < 40) y[t] = *static_cast<volatile int*>(tile + t);
}

// The loop only computes, but how often it runs is undefined.
//: undefined=counts
//= [(3 ** int(n) - 1) // 2 for n in x[::-1] % 8]
__global__ void undefined_trip_count(const int* x, int* y) {
    __shared__ int counts[64];
    int t = threadIdx.x, sum = 0;
    if (!BUG || t != 9) counts[t] = x[t] % 8;
    __syncthreads();
    int count = counts[63 - t] & 7;  //!
    for (int i = 0; i < count; ++i) sum = 3 * sum + 1;
    y[t] = sum;
}
