// What one pass over a line learns about it. Tallies of parts of a line can be merged.
#pragma once

#include "residues.cuh"

constexpr int NO_BIT = 4096;
constexpr u32 SMALLEST_NORMAL = 1 << 20, INFINITE = 0x7ff00000;  // As high words.

// How survey.cu cuts each line of a factor. Its tallies are in [chunk][line] order, A's before B's.
struct Chunks {
    i64 count, length;
    i64 along;  // Whether a warp's lanes run along a line, or across 32 of them.
};

struct Tally {
    // Sums of squares at three scales, of which one is always clear of overflow and underflow.
    double small = 0, medium = 0, large = 0;
    // A double's high word, read as an integer, is 2^20 (1023 + its base-2 logarithm), or a little less.
    u64 high_words = 0;
    u64 normals = 0;          // Entries that are neither zero nor subnormal. Only they are in high_words.
    u32 highest = 0;          // The largest high word.
    int lowest_bit = NO_BIT;  // Every entry is a multiple of 2^(lowest_bit - 1076).

    __device__ __forceinline__ void add(double x) {
        const double raised = x * 0x1p600, lowered = x * 0x1p-600;
        small = fma(raised, raised, small);
        medium = fma(x, x, medium);
        large = fma(lowered, lowered, large);

        const u32 high = __double2hiint(x) & 0x7fffffff, low = __double2loint(x);
        highest = max(highest, high);
        if (high >= SMALLEST_NORMAL) high_words += high, ++normals;
        const int place = __ffs(low ? low : high | SMALLEST_NORMAL) + (low ? 0 : 32);
        if (high | low) lowest_bit = min(lowest_bit, int(max(high >> 20, 1u)) + place);
    }

    __device__ __forceinline__ void merge(const Tally& other) {
        small += other.small, medium += other.medium, large += other.large;
        high_words += other.high_words, normals += other.normals;
        highest = max(highest, other.highest), lowest_bit = min(lowest_bit, other.lowest_bit);
    }

    __device__ __forceinline__ Tally of_lane_xor(int distance) const {
        return {__shfl_xor_sync(~0u, small, distance),      __shfl_xor_sync(~0u, medium, distance),
                __shfl_xor_sync(~0u, large, distance),      __shfl_xor_sync(~0u, high_words, distance),
                __shfl_xor_sync(~0u, normals, distance),    __shfl_xor_sync(~0u, highest, distance),
                __shfl_xor_sync(~0u, lowest_bit, distance)};
    }

    __device__ __forceinline__ double log2_norm() const {
        const int exponent = int(highest >> 20) - 1023;
        const double squares = exponent > 300 ? large : exponent < -300 ? small : medium;
        return 0.5 * log2(squares) + (exponent > 300 ? 600 : exponent < -300 ? -600 : 0);
    }
};
