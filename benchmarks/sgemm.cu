// C = A B for row-major square matrices whose side is a multiple of every tile.
// A block of 16 x 16 threads holds a (16 TM) x (16 TN) tile of C in registers, and walks k in steps of BK.
extern "C" __global__ void __launch_bounds__(256) sgemm(const float* A, const float* B, float* C, int n) {
    __shared__ float a[BK][16 * TM + 1], b[BK][16 * TN];
    const int tx = threadIdx.x % 16, ty = threadIdx.x / 16;
    A += blockIdx.y * 16 * TM * n;
    B += blockIdx.x * 16 * TN;
    float sum[TM][TN] = {};
    for (int k0 = 0; k0 < n; k0 += BK) {
        for (int i = threadIdx.x; i < 16 * TM * BK; i += 256) a[i % BK][i / BK] = A[i / BK * n + k0 + i % BK];
        for (int i = threadIdx.x; i < 16 * TN * BK; i += 256)
            b[i / (16 * TN)][i % (16 * TN)] = B[(k0 + i / (16 * TN)) * n + i % (16 * TN)];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < BK; ++k)
#pragma unroll
            for (int i = 0; i < TM; ++i)
#pragma unroll
                for (int j = 0; j < TN; ++j) sum[i][j] += a[k][ty + 16 * i] * b[k][tx + 16 * j];
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < TM; ++i)
#pragma unroll
        for (int j = 0; j < TN; ++j)
            C[((blockIdx.y * TM + i) * 16 + ty) * n + (blockIdx.x * TN + j) * 16 + tx] = sum[i][j];
}
