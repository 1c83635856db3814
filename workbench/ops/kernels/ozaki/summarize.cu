// Step 2 of the Ozaki product: each line's norm, and the five figures of the whole matrix from which
// the host picks the number of moduli. accuracy.py says what they mean. The work is negligible.
#include "tally.cuh"

constexpr double MARGIN = 0x1p-16;  // In bits. It covers the rounding of the sums and the logarithms.

// Doubles that are not negative are in the same order as their bits.
__device__ __forceinline__ void raise_to(double* worst, double value) {
    u64 bits = __double_as_longlong(value > 0 ? value : 0.0);
#pragma unroll
    for (int distance = 16; distance; distance /= 2) bits = max(bits, __shfl_xor_sync(~0u, bits, distance));
    if (threadIdx.x % 32 == 0) atomicMax(reinterpret_cast<u64*>(worst), bits);
}

__global__ void __launch_bounds__(64) summarize(const void* tallies, i64 lines, i64 k, int chunks,
                                                double* __restrict__ log2_norms, double* worst) {
    const i64 line = blockIdx.x * 64ll + threadIdx.x;
    Tally tally;
    if (line < lines) {
#pragma unroll 4
        for (int chunk = 0; chunk < chunks; ++chunk)
            tally.merge(static_cast<const Tally*>(tallies)[chunk * lines + line]);
    }

    double norm = 0, exact_bits = 0, spread = 0, depth = 0, zeros = 0;
    if (tally.lowest_bit != NO_BIT && tally.highest < INFINITE) {  // A line of zeros asks for nothing.
        norm = tally.log2_norm() + MARGIN;
        const double top = log2(__hiloint2double(tally.highest, ~0u)) + MARGIN;
        exact_bits = norm - (tally.lowest_bit - 1076) + MARGIN;
        depth = tally.normals * (top + 1023) - tally.high_words * 0x1p-20;
        spread = norm - top + depth / k;
        zeros = k - tally.normals;
    }
    if (line < lines) log2_norms[line] = norm;
    raise_to(worst + 0, tally.highest >= INFINITE);
    raise_to(worst + 1, exact_bits);
    raise_to(worst + 2, spread);
    raise_to(worst + 3, depth);
    raise_to(worst + 4, zeros);
}
