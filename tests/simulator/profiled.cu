// Kernels whose counts are held against Nsight Compute's. Each moves a 128 x 128 matrix, in blocks of 32 x 8.
constexpr int N = 128, TILE = 32, ROWS = 8;

extern "C" __global__ void transpose_naive(const float* x, float* y) {
    int column = blockIdx.x * TILE + threadIdx.x, row = blockIdx.y * TILE + threadIdx.y;
    for (int i = 0; i < TILE; i += ROWS) y[column * N + row + i] = x[(row + i) * N + column];
}

template <int PADDING>
__device__ void through_a_tile(const float* x, float* y) {
    __shared__ float tile[TILE][TILE + PADDING];
    int tx = threadIdx.x, ty = threadIdx.y, left = blockIdx.x * TILE, top = blockIdx.y * TILE;
    for (int i = 0; i < TILE; i += ROWS) tile[ty + i][tx] = x[(top + ty + i) * N + left + tx];
    __syncthreads();
    for (int i = 0; i < TILE; i += ROWS) y[(left + ty + i) * N + top + tx] = tile[tx][ty + i];
}

extern "C" __global__ void transpose_tiled(const float* x, float* y) { through_a_tile<0>(x, y); }
extern "C" __global__ void transpose_padded(const float* x, float* y) { through_a_tile<1>(x, y); }

// Other widths and strides: a thread reads element (t * STRIDE / REPEAT + SHIFT), of global and of shared memory.
template <class T, int STRIDE, int REPEAT = 1, int SHIFT = 0>
__device__ void gather(const float* x, float* y) {
    __shared__ T tile[256];
    int t = threadIdx.y * 32 + threadIdx.x, from = (t / REPEAT * STRIDE + SHIFT) % 256;
    tile[t] = ((const T*)x)[from];
    __syncthreads();
    ((T*)y)[(blockIdx.y * 4 + blockIdx.x) * 256 + t] = tile[from];
}

extern "C" __global__ void bytes_stride_8(const float* x, float* y) { gather<char, 8>(x, y); }
extern "C" __global__ void words_shifted(const float* x, float* y) { gather<float, 1, 1, 3>(x, y); }
extern "C" __global__ void words_stride_6(const float* x, float* y) { gather<float, 6>(x, y); }
extern "C" __global__ void words_broadcast(const float* x, float* y) { gather<float, 32, 8>(x, y); }
extern "C" __global__ void doubles_stride_1(const float* x, float* y) { gather<double, 1>(x, y); }
extern "C" __global__ void doubles_stride_4(const float* x, float* y) { gather<double, 4>(x, y); }
extern "C" __global__ void doubles_in_pairs(const float* x, float* y) { gather<double, 2, 2>(x, y); }
extern "C" __global__ void quads_stride_1(const float* x, float* y) { gather<float4, 1>(x, y); }
extern "C" __global__ void quads_stride_2(const float* x, float* y) { gather<float4, 2>(x, y); }
extern "C" __global__ void quads_broadcast(const float* x, float* y) { gather<float4, 8, 4>(x, y); }
