// Step 5 of the Ozaki product: the Chinese remainder theorem turns residues back into integers, which
// are scaled back and rounded once.
//
// The integer is the sum of residue x weight, less the nearest multiple of P, the moduli's product.
// Weights and P are cut into limbs of 40 bits, so that every sum of limbs is exact in a double. A
// thread takes one word of each modulus. Memory bandwidth bounds the speed where FP64 is fast.
#include "residues.cuh"

// The most significant limb is first. Each is held at its true size. 3 limbs serve up to 15 moduli.
struct Basis {
    double weights[MOST_MODULI][4];
    double product[4];
    double inverse;  // 1 / P
};

// Through the bits of 2^52 + byte: the conversion instruction runs at a quarter of the rate.
__device__ __forceinline__ double to_double(u32 byte) { return __hiloint2double(0x43300000, byte) - 0x1p52; }

template <int LIMBS>
__device__ __forceinline__ double nearest_to_zero(const double (&sums)[LIMBS], const Basis& basis) {
    const double multiple = rint((sums[0] + sums[1]) * basis.inverse);
    double total = fma(-multiple, basis.product[0], sums[0]), lost = 0;
#pragma unroll
    for (int l = 1; l < LIMBS; ++l) {
        const double limb = fma(-multiple, basis.product[l], sums[l]), next = total + limb;
        lost += limb - (next - total);  // Exactly what the addition rounded away.
        total = next;
    }
    return total + lost;
}

__device__ __forceinline__ double scaled(double x, int exponent) {
    const bool in_range = -1022 <= exponent && exponent <= 1023;
    return in_range ? x * __hiloint2double((1023 + exponent) << 20, 0) : ldexp(x, exponent);
}

template <int LIMBS>
__global__ void __launch_bounds__(256) rebuild(Lines c_rows, i64 plane_words, int row_words, int moduli, Basis basis,
                                               const u32* __restrict__ residues, const double* __restrict__ a_norms,
                                               double a_bits, const double* __restrict__ b_norms, double b_bits,
                                               double* __restrict__ c) {
    constexpr int MOST = LIMBS == 3 ? 15 : MOST_MODULI;
    const int rows = c_rows.count, columns = c_rows.length;
    const i64 column_stride = c_rows.stride;
    const u32 word = blockIdx.x * 256 + threadIdx.x;
    const int row = word / row_words, first = first_column_of(word % row_words);
    if (row >= rows || first >= columns) return;

    u32 words[MOST];
#pragma unroll
    for (int m = 0; m < MOST; ++m) words[m] = m < moduli ? residues[m * plane_words + word] : 0;
    const int row_shift = shift_of(a_norms[row], a_bits);
    c += c_rows.origin + row * c_rows.line_stride;

#pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
        const int column = first + 8 * pair;
        double results[2];
#pragma unroll
        for (int e = 0; e < 2; ++e) {
            double sums[LIMBS] = {};
#pragma unroll
            for (int m = 0; m < MOST; ++m) {
                const double residue = to_double(byte_of(words[m], 2 * pair + e));
#pragma unroll
                for (int l = 0; l < LIMBS; ++l) sums[l] = fma(residue, basis.weights[m][l], sums[l]);
            }
            const int shift = row_shift + shift_of(b_norms[min(column + e, columns - 1)], b_bits);
            results[e] = scaled(nearest_to_zero(sums, basis), -shift);
        }
        double* target = c + column * column_stride;
        if (column_stride == 1 && column + 1 < columns && reinterpret_cast<u64>(target) % 16 == 0) {
            *reinterpret_cast<double2*>(target) = {results[0], results[1]};
        } else {
            if (column < columns) target[0] = results[0];
            if (column + 1 < columns) target[column_stride] = results[1];
        }
    }
}
