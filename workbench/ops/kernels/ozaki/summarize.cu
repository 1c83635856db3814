// Step 2 of the Ozaki product: each line's norm, and the five figures of each factor from which the
// host picks the number of moduli. accuracy.py says what they mean. The work is negligible.
//
// blockIdx.y is the factor. Each block leaves the worst figures of its own lines in `summary`, which
// may be the host's memory: no atomics are needed, and nothing has to be cleared or copied.
#include "tally.cuh"

constexpr int WARPS = 4, FIGURES = 5;
constexpr double MARGIN = 0x1p-16;  // In bits. It covers the rounding of the sums and the logarithms.

// Gives the base-2 logarithm of the line's norm, and raises `worst` to its figures.
__device__ __forceinline__ double assess(const Tally& tally, i64 k, double (&worst)[FIGURES]) {
    if (tally.highest >= INFINITE) worst[0] = 1;
    if (tally.lowest_bit == NO_BIT || tally.highest >= INFINITE) return 0;  // A line of zeros asks for nothing.
    const double norm = tally.log2_norm() + MARGIN;
    const double top = log2(__hiloint2double(tally.highest, ~0u)) + MARGIN;
    const double exact_bits = norm - (tally.lowest_bit - 1076) + MARGIN;
    const double depth = tally.normals * (top + 1023) - tally.high_words * 0x1p-20;
    const double figures[FIGURES] = {0, exact_bits, norm - top + depth / k, depth, double(k - tally.normals)};
#pragma unroll
    for (int i = 1; i < FIGURES; ++i) worst[i] = fmax(worst[i], figures[i]);
    return norm;
}

__global__ void __launch_bounds__(32 * WARPS)
summarize(Lines a_lines, Lines b_lines, Chunks a_chunks, Chunks b_chunks, const void* tallies,
          double* __restrict__ a_norms, double* __restrict__ b_norms, double* __restrict__ summary) {
    const bool in_a = blockIdx.y == 0;
    const i64 lines = in_a ? a_lines.count : b_lines.count;
    const int chunks = in_a ? a_chunks.count : b_chunks.count;
    const Tally* own = static_cast<const Tally*>(tallies) + (in_a ? 0 : a_chunks.count * a_lines.count);

    double worst[FIGURES] = {};
#pragma unroll 1
    for (i64 line = blockIdx.x * 32 * WARPS + threadIdx.x; line < lines; line += gridDim.x * 32 * WARPS) {
        Tally tally;
#pragma unroll 4
        for (int chunk = 0; chunk < chunks; ++chunk) tally.merge(own[chunk * lines + line]);
        (in_a ? a_norms : b_norms)[line] = assess(tally, a_lines.length, worst);
    }

    __shared__ double by_warp[WARPS][FIGURES];
#pragma unroll
    for (int i = 0; i < FIGURES; ++i) {
#pragma unroll
        for (int distance = 16; distance; distance /= 2)
            worst[i] = fmax(worst[i], __shfl_xor_sync(~0u, worst[i], distance));
        if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32][i] = worst[i];
    }
    __syncthreads();
    if (threadIdx.x >= FIGURES) return;
    double figure = 0;
#pragma unroll
    for (int warp = 0; warp < WARPS; ++warp) figure = fmax(figure, by_warp[warp][threadIdx.x]);
    summary[(blockIdx.x * 2 + blockIdx.y) * FIGURES + threadIdx.x] = figure;
}
