// What the IQP kernels share: angles, their sums theta(x), and the phases exp(i theta). See iqp.cu.
#pragma once

#include "sliced.cu"

constexpr int TILE_QUBITS = TILE_BITS - 1;
constexpr int REGISTER_QUBITS = REG_BITS - 1;
constexpr int PARAMETERS = PAIRS ? QUBITS * (QUBITS + 1) / 2 : QUBITS;

template <class T> using Amplitudes = Tile<T, T, SLICES ? 2 : 0>;

template <class T>
struct alignas(2 * sizeof(T)) Complex {
    T re, im;

    __device__ __forceinline__ Complex operator*(Complex b) const {
        return {re * b.re - im * b.im, re * b.im + im * b.re};
    }

    __device__ __forceinline__ void add_product(Complex a, Complex b) {
        re = fma(a.re, b.re, fma(-a.im, b.im, re));
        im = fma(a.re, b.im, fma(a.im, b.re, im));
    }
};

// radians / pi, modulo 2. With 1 / pi in two doubles, a large angle keeps its low digits.
__device__ __forceinline__ double half_turns(double radians) {
    constexpr double HIGH = 0x1.45f306dc9c883p-2, LOW = -0x1.6b01ec5417056p-56;
    return fma(radians, LOW, fma(radians, HIGH, -2 * rint(radians * (HIGH / 2))));
}

// exp(i pi angle)
template <class T>
__device__ __forceinline__ Complex<T> phasor(double angle) {
    Complex<T> z;
    if constexpr (is_same<T, double>) sincospi(angle, &z.im, &z.re);
    else sincospif(fma(-2.0, rint(angle / 2), angle), &z.im, &z.re);
    return z;
}

// Where the parameter of qubits i and j is; of qubit i alone if they are equal.
WB_CONSTEXPR int parameter_of(int i, int j) {
    int low = least(i, j), high = i + j - low;
    return i == j ? i : QUBITS + low * (2 * QUBITS - low - 1) / 2 + high - low - 1;
}

__device__ __forceinline__ double qubit(unsigned x, int i) { return x >> i & 1 ? 1.0 : 0.0; }

// How much theta grows when qubit i joins the qubits set in x, which are all in AMONG.
template <unsigned AMONG, class Angles>
__device__ __forceinline__ double coupling(Angles angle, int i, unsigned x) {
    double sum = 0;
#pragma unroll
    for (int j = 0; j < QUBITS; ++j) {
        if (PAIRS && j != i && (AMONG >> j & 1)) sum = fma(qubit(x, j), angle(parameter_of(i, j)), sum);
    }
    return sum;
}

// theta(x) for an x within AMONG, or only its pair terms.
template <unsigned AMONG, bool SINGLES = true, class Angles>
__device__ __forceinline__ double theta(Angles angle, unsigned x) {
    if constexpr (AMONG == 0) {
        return 0;
    } else {
        constexpr int i = lowest_bit(AMONG);
        constexpr unsigned OTHERS = AMONG & (AMONG - 1);
        double term = coupling<OTHERS>(angle, i, x), sum = theta<OTHERS, SINGLES>(angle, x);
        if (SINGLES) term += angle(i);
        return fma(qubit(x, i), term, sum);
    }
}

// Calls use(k, seed times the factors[j] of every bit j set in k) for each k: one product a call.
template <int BITS, class T, class Use>
__device__ __forceinline__ void for_each_product(Complex<T> seed, const Complex<T>* factors, Use use, int k = 0) {
    if constexpr (BITS == 0) {
        use(k, seed);
    } else {
        for_each_product<BITS - 1>(seed, factors, use, k);
        for_each_product<BITS - 1>(seed * factors[BITS - 1], factors, use, k + (1 << (BITS - 1)));
    }
}

// SLICES = 0 transforms by butterflies; any other number, on INT8 tensor cores.
template <class T>
__device__ __forceinline__ void transform_phases(Amplitudes<T>& tile) {
    if constexpr (SLICES == 0) butterfly_phases(tile);
    else sliced_phases(tile);
}
