// What the kernels of the Ozaki product share: the moduli, and where residues are kept.
//
// A "line" is a row of A or a column of B. Both are stored line by line, along the inner index k.
#pragma once

using u8 = unsigned char;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

constexpr int MOST_MODULI = 20;
constexpr int SPAN = 128;  // The inner index is padded to a multiple of this.

// A matrix x of `count` lines: entry (line, i) is x[origin + line * line_stride + i * stride].
struct Lines {
    i64 origin, line_stride, stride, count, length;
};

constexpr __device__ u32 power_of_two_modulo(int exponent, u32 p) {
    u32 power = 1;
    for (int i = 0; i < exponent; ++i) power = 2 * power % p;
    return power;
}

// For a word whose lowest bit is worth 2^exponent: what each of its four bytes is worth, modulo p.
constexpr __device__ u32 byte_weights(int exponent, u32 p) {
    u32 packed = 0;
    for (int byte = 0; byte < 4; ++byte) packed |= power_of_two_modulo(exponent + 8 * byte, p) << 8 * byte;
    return packed;
}

// The smallest float that is more than 1 / p. For p from 129 to 256, floats there are 2^-31 apart.
constexpr __device__ float just_over_inverse(u32 p) { return float((1u << 31) / p + 1) * 0x1p-31f; }

// Residues go through dot products with what each byte of a number is worth. That leaves a sum under
// 2^20 with the same remainder, which one multiplication divides exactly.
struct Modulus {
    u32 minus_p;  // Negated here, since a multiply-add cannot do it for free.
    float inverse;
    u32 lift;        // A multiple of p that makes every product of signed bytes positive.
    u32 weights[3];  // For a product or the first word of split.cu's integers, and for their other two.
    u32 offsets[2];  // What undoes the bias of those integers, for two words and for three.

    constexpr __device__ Modulus(u32 p)
        : minus_p(0 - p),
          inverse(just_over_inverse(p)),
          lift(((1u << 30) + p - 1) / p * p),
          weights{byte_weights(0, p), byte_weights(32, p), byte_weights(62, p)},
          offsets{p - power_of_two_modulo(63, p), 2 * p - power_of_two_modulo(63, p) - power_of_two_modulo(93, p)} {}

    // The remainder, from 0 to p - 1, of `small` plus the integer in `words`.
    template <int WORDS>
    __device__ __forceinline__ u32 remainder(const u32 (&words)[WORDS], u32 small) const {
#pragma unroll
        for (int w = 0; w < WORDS; ++w)
            asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(small) : "r"(words[w]), "r"(weights[w]));
        // Read as a float, a small integer is a subnormal with those bits, and so is the truncated
        // quotient. This multiplication runs at several times the rate of __umulhi.
        float quotient;
        asm("mul.rz.f32 %0, %1, %2;" : "=f"(quotient) : "f"(__uint_as_float(small)), "f"(inverse));
        return small + __float_as_uint(quotient) * minus_p;
    }
};

// Pairwise coprime, and each the largest that still fits a byte.
__constant__ Modulus MODULI[MOST_MODULI] = {256, 255, 253, 251, 247, 241, 239, 233, 229, 227,
                                            223, 217, 211, 199, 197, 193, 191, 181, 179, 173};

__device__ __forceinline__ u32 pack_low_bytes(u32 a, u32 b, u32 c, u32 d) {
    return __byte_perm(__byte_perm(a, b, 0x0040), __byte_perm(c, d, 0x0040), 0x5410);
}

__device__ __forceinline__ u32 byte_of(u32 word, int byte) { return __byte_perm(word, 0, 0x4440 + byte); }

// The residues of C are bytes in [modulus][row][column] order. Each run of 64 columns is shuffled so
// that the 16 results which a tensor core leaves in one thread are neighbours. Word `word` of a row
// then holds the column returned here, the next one, and the two that are 8 further on.
__device__ __forceinline__ i64 first_column_of(i64 word) { return word / 16 * 64 + word % 4 * 16 + word / 4 % 4 * 2; }

// A line is multiplied by 2 to this power, which brings its norm as near to 2^bits as it can go.
__device__ __forceinline__ int shift_of(double log2_norm, double bits) { return __double2int_rd(bits - log2_norm); }
