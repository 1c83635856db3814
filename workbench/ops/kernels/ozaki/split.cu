// Step 3 of the Ozaki product: scales each line by a power of two until its norm is just under 2^bits,
// rounds the entries to integers, and writes their residues by every modulus as bytes.
//
// One read makes all the residues, so memory bandwidth bounds the speed: 8 bytes in and one out for
// each modulus. A block takes 32 lines by 128 values of k, and a thread 16 values of one line. They
// are 8 apart, which keeps the loads dense, and are stored side by side: a product does not mind the
// order of k as long as A and B agree on it.
//
// WORDS is 2 for integers under 2^62, and 3 for those under 2^92. The output, with zeros as padding, is
//   [modulus][line][k]                   or, if TILED, as hopper.cu wants it in shared memory:
//   [modulus][k / 128][line][k % 128]    with the eight 16-byte pieces of each line swizzled.
// The first is signed, as cuBLAS needs, and the second is unsigned.
#include "residues.cuh"

constexpr int LINES = 32, EACH = 16;

__device__ __forceinline__ double power_of_two(int exponent) { return __hiloint2double((1023 + exponent) << 20, 0); }

// The nearest integer, as unsigned words: low + 2^63 in the first two, and in the third the
// multiple of 2^62, plus 2^31.
template <int WORDS>
__device__ __forceinline__ void to_words(double x, u32 (&words)[WORDS]) {
    if constexpr (WORDS == 3) {
        const double top = rint(x * 0x1p-62);
        x = fma(top, -0x1p62, x);
        words[2] = __double2int_rn(top) ^ 0x80000000;
    }
    const i64 low = __double2ll_rn(x);
    words[0] = low;
    words[1] = u32(low >> 32) ^ 0x80000000;
}

// The first `a_blocks` blocks take A, and any others B. Both have the same length.
template <int WORDS, bool TILED>
__global__ void __launch_bounds__(256) split(Lines a_lines, Lines b_lines, u32 a_blocks, int moduli,
                                             const double* __restrict__ a, const double* __restrict__ b,
                                             const double* __restrict__ a_norms, double a_bits,
                                             const double* __restrict__ b_norms, double b_bits,
                                             signed char* __restrict__ a_residues,
                                             signed char* __restrict__ b_residues) {
    // Backwards, since what the survey read last is still in L2.
    const u32 number = gridDim.x - 1 - blockIdx.x;
    const bool in_a = number < a_blocks;
    const u32 block = in_a ? number : number - a_blocks, blocks = in_a ? a_blocks : gridDim.x - a_blocks;
    const Lines factor = in_a ? a_lines : b_lines;
    const i64 k_stride = factor.stride;
    const int lines = factor.count, k = factor.length;

    // Blocks that run together should read neighbouring memory.
    const int spans = (k + SPAN - 1) / SPAN, groups = blocks / spans, padded_lines = groups * LINES;
    const bool k_first = llabs(k_stride) <= llabs(factor.line_stride);
    const int span = k_first ? block % spans : block / groups;
    const int group = k_first ? block / spans : block % groups;
    const int line = group * LINES + threadIdx.x / 8, piece = threadIdx.x % 8;

    const int first = span * SPAN + piece;
    const double* x = (in_a ? a : b) + factor.origin + line * factor.line_stride + first * k_stride;
    double values[EACH];
#pragma unroll
    for (int i = 0; i < EACH; ++i) values[i] = line < lines && first + 8 * i < k ? x[8 * i * k_stride] : 0.0;

    // In two factors, since the scale itself may be beyond a double's range.
    const int shift = line < lines ? shift_of((in_a ? a_norms : b_norms)[line], in_a ? a_bits : b_bits) : 0;
    const double half = power_of_two(shift / 2), rest = power_of_two(shift - shift / 2);
    u32 words[EACH][WORDS];
#pragma unroll
    for (int i = 0; i < EACH; ++i) to_words(values[i] * half * rest, words[i]);

    signed char* residues = in_a ? a_residues : b_residues;
    residues += TILED ? (i64(span) * padded_lines + line) * SPAN + (piece ^ line % 8) * EACH
                      : (i64(line) * spans + span) * SPAN + piece * EACH;
#pragma unroll 1
    for (int m = 0; m < moduli; ++m, residues += i64(padded_lines) * spans * SPAN) {
        const Modulus modulus = MODULI[m];
        constexpr u32 BIAS = TILED ? 0 : 128, BIASES = BIAS * 0x01010101;  // A signed byte is 128 less.
        auto one = [&](int i) { return modulus.remainder(words[i], modulus.offsets[WORDS - 2] + BIAS); };
        auto four = [&](int i) { return pack_low_bytes(one(i), one(i + 1), one(i + 2), one(i + 3)) ^ BIASES; };
        *reinterpret_cast<uint4*>(residues) = {four(0), four(4), four(8), four(12)};
    }
}
