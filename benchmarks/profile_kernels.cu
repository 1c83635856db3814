// Kernels with one planted fault each, which the knob MENDED takes out. A comment marks the line that is to blame.

__device__ int global_thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ float warp_sum(float value) {
    for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    return value;
}

__device__ float block_sum(float value) {
    __shared__ float sums[32];
    value = warp_sum(value);
    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = value;
    __syncthreads();
    return warp_sum(threadIdx.x % 32 < blockDim.x / 32 ? sums[threadIdx.x % 32] : 0);
}

__global__ void copy(const float* x, float* y) {
    int i = global_thread();
    y[i] = x[i];
}

__global__ void sum_rows(const float* x, float* y, int rows) {
    int row = global_thread();
    float sum = 0;
    for (int column = 0; column < 32; ++column)
        sum += x[MENDED ? column * rows + row : row * 32 + column];  // uncoalesced
    y[row] = sum;
}

__global__ void gram(const float* x, float* y) {
    __shared__ float tile[32][32 + MENDED];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    for (int row = warp; row < 32; row += 8) tile[row][lane] = x[blockIdx.x * 1024 + row * 32 + lane];
    __syncthreads();
    float sums[4] = {};
    for (int k = 0; k < 32; ++k) {
        float own = tile[lane][(k + warp) % 32];  // bank_conflicts
        for (int i = 0; i < 4; ++i) sums[i] += own * tile[warp + 8 * i][(k + warp) % 32];
    }
    for (int i = 0; i < 4; ++i) y[blockIdx.x * 1024 + (warp + 8 * i) * 32 + lane] = sums[i];
}

__global__ void __launch_bounds__(256, MENDED ? 1 : 8) diffuse(const float* x, float* y, int steps) {
    float v[64], sum = 0;
    for (int j = 0; j < 64; ++j) v[j] = x[global_thread()] + j;
    for (int step = 0; step < steps; ++step) {
#pragma unroll
        for (int j = 0; j < 64; ++j) v[j] = 0.25f * v[j] + v[(j + 1) % 64];  // spills
    }
    for (int j = 0; j < 64; ++j) sum += v[j];
    y[global_thread()] = sum;
}

__global__ void bin_locally(const float* x, float* y, int threads) {
    float bins[8] = {};
    for (int j = 0; j < 32; ++j) {
        float value = x[j * threads + global_thread()];
#if MENDED
        for (int bin = 0; bin < 8; ++bin) bins[bin] += bin == int(8 * value) ? value : 0;
#else
        bins[int(8 * value)] += value;  // spills
#endif
    }
    for (int bin = 0; bin < 8; ++bin) y[bin * threads + global_thread()] = bins[bin];
}

__global__ void logistic(const float* x, float* y) {
    float value = x[global_thread()];
    for (int step = 0; step < 64; ++step)
#if MENDED
        value = 2.9f * value * (1.0f - value);
#else
        value = 2.9 * value * (1.0 - value);  // fp64
#endif
    y[global_thread()] = value;
}

__global__ void two_maps(const float* x, float* y, int steps) {
    float value = x[global_thread()];
    if ((MENDED ? threadIdx.x / 32 : threadIdx.x) % 2) {  // divergence
        for (int step = 0; step < steps; ++step) value = 2.9f * value * (1 - value);
    } else {
        for (int step = 0; step < steps; ++step) value = 0.5f - 0.7f * value * value;
    }
    y[global_thread()] = value;
}

__global__ void total(const float* x, float* y, int n) {
    float sum = 0;
    for (int i = global_thread(); i < n; i += gridDim.x * blockDim.x) {
#if MENDED
        sum += x[i];
#else
        atomicAdd(y, x[i]);  // atomics
#endif
    }
    if (MENDED && (sum = block_sum(sum), threadIdx.x == 0)) atomicAdd(y, sum);
}

__global__ void total_in_block(const float* x, float* y) {
    __shared__ float sum;
    float own = 0;
    if (threadIdx.x == 0) sum = 0;
    __syncthreads();
    for (int j = 0; j < 16; ++j) {
        float value = x[(blockIdx.x * 16 + j) * blockDim.x + threadIdx.x];
#if MENDED
        own += value;
#else
        atomicAdd(&sum, value);  // atomics
#endif
    }
    if (MENDED && (own = warp_sum(own), threadIdx.x % 32 == 0)) atomicAdd(&sum, own);
    __syncthreads();
    if (threadIdx.x == 0) y[blockIdx.x] = sum;
}

// A block of 512 threads takes a row of 32,768. The rows that are under way together do not fit L2.
__global__ void __launch_bounds__(512) normalise(const float4* x, float4* y) {
    x += blockIdx.x * 8192 + threadIdx.x, y += blockIdx.x * 8192 + threadIdx.x;
    float4 kept[16];
    float sum = 0;
#pragma unroll(MENDED ? 16 : 4)
    for (int j = 0; j < 16; ++j) {
        float4 v = x[512 * j];
        if (MENDED) kept[j] = v;
        sum += v.x + v.y + v.z + v.w;
    }
    float scale = 1 / block_sum(sum);
#pragma unroll(MENDED ? 16 : 4)
    for (int j = 0; j < 16; ++j) {
        float4 v = MENDED ? kept[j] : x[512 * j];  // reread
        y[512 * j] = {v.x * scale, v.y * scale, v.z * scale, v.w * scale};
    }
}

// A block of 16 x 16 threads gives a tile of 16 x 16, or when mended 64 x 64.
__global__ void multiply(const float* a, const float* b, float* c, int n) {
    int tx = threadIdx.x, ty = threadIdx.y;
#if MENDED
    __shared__ float left[64][17], right[16][64];
    float sums[4][4] = {};
    for (int first = 0; first < n; first += 16) {
        for (int i = 0; i < 4; ++i) {
            left[ty + 16 * i][tx] = a[(blockIdx.y * 64 + ty + 16 * i) * n + first + tx];
            right[ty][tx + 16 * i] = b[(first + ty) * n + blockIdx.x * 64 + tx + 16 * i];
        }
        __syncthreads();
        for (int k = 0; k < 16; ++k)
            for (int i = 0; i < 16; ++i) sums[i / 4][i % 4] += left[ty + i / 4 * 16][k] * right[k][tx + i % 4 * 16];
        __syncthreads();
    }
    for (int i = 0; i < 16; ++i)
        c[(blockIdx.y * 64 + ty + i / 4 * 16) * n + blockIdx.x * 64 + tx + i % 4 * 16] = sums[i / 4][i % 4];
#else
    int row = blockIdx.y * 16 + ty, column = blockIdx.x * 16 + tx;
    float sum = 0;
    for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];  // reread
    c[row * n + column] = sum;
#endif
}

// Its fault is in its launch: small blocks, a small grid, or shared memory that it never uses.
__global__ void twice(const float4* x, float4* y, int n) {
    for (int i = global_thread(); i < n; i += gridDim.x * blockDim.x) {
        float4 v = x[i];
        y[i] = {2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w};
    }
}

__global__ void __launch_bounds__(1024) weigh(const float* x, float* y, int steps) {
    __shared__ float weights[1024];
    for (int i = threadIdx.x; threadIdx.x < (MENDED ? 1024 : 32) && i < 1024; i += MENDED ? 1024 : 32) {
        float weight = (blockIdx.x % 7 + i + 1) / 2048.0f;
        for (int step = 0; step < steps; ++step) weight = 2.9f * weight * (1 - weight);
        weights[i] = weight;
    }
    __syncthreads();  // barrier
    y[global_thread()] = x[global_thread()] * weights[1023 - threadIdx.x];
}

// The ladder of a transpose. Each rung follows the first finding of the one before.

__global__ void transpose_naive(const float* x, float* y, int n) {
    int row = blockIdx.y * 32 + threadIdx.y, column = blockIdx.x * 32 + threadIdx.x;
    y[column * n + row] = x[row * n + column];  // uncoalesced
}

template <int PADDING, int ROWS>
__device__ void through_tile(const float* x, float* y, int n) {
    __shared__ float tile[32][32 + PADDING];
    int tx = threadIdx.x, ty = threadIdx.y;
    for (int j = 0; j < 32; j += ROWS) tile[ty + j][tx] = x[(blockIdx.y * 32 + ty + j) * n + blockIdx.x * 32 + tx];
    __syncthreads();
    for (int j = 0; j < 32; j += ROWS) y[(blockIdx.x * 32 + ty + j) * n + blockIdx.y * 32 + tx] = tile[tx][ty + j];
}

__global__ void transpose_tiled(const float* x, float* y, int n) { through_tile<0, 32>(x, y, n); }
__global__ void transpose_padded(const float* x, float* y, int n) { through_tile<1, 32>(x, y, n); }
__global__ void transpose_coarse(const float* x, float* y, int n) { through_tile<1, 4>(x, y, n); }
