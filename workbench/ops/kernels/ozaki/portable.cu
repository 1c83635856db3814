// Step 4 of the Ozaki product, in the simulator: C = A B^T in INT32, for every modulus.
//
// It stands in for cuBLAS, on the same layouts, and is written to be short and not to be fast. A warp
// takes 8 rows by 32 columns, with the one INT8 tensor-core shape that every architecture has.
#include "residues.cuh"

__global__ void __launch_bounds__(128) multiply_portably(const signed char* __restrict__ a,
                                                         const signed char* __restrict__ b, int rows, int columns,
                                                         int k, int* __restrict__ products) {
    const int warp = threadIdx.x / 32, group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    const int column = blockIdx.x % (columns / 32) * 32;
    const i64 row = i64(blockIdx.y) * rows + blockIdx.x / (columns / 32) * 32 + warp * 8 + group;
    a += row * k + member * 16;
    b += (i64(blockIdx.y) * columns + column + group) * k + member * 16;

    int sums[4][2] = {};
#pragma unroll 1
    for (int at = 0; at < k; at += 64) {
        const uint4 left = *reinterpret_cast<const uint4*>(a + at);
#pragma unroll
        for (int j = 0; j < 4; ++j) {
            const uint4 right = *reinterpret_cast<const uint4*>(b + 8ll * j * k + at);
            auto mma = [&](u32 x, u32 y) {
                asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                             : "+r"(sums[j][0]), "+r"(sums[j][1]) : "r"(x), "r"(y));
            };
            mma(left.x, right.x), mma(left.y, right.y), mma(left.z, right.z), mma(left.w, right.w);
        }
    }
#pragma unroll
    for (int j = 0; j < 4; ++j)
        *reinterpret_cast<int2*>(products + row * columns + column + 8 * j + 2 * member) = {sums[j][0], sums[j][1]};
}
