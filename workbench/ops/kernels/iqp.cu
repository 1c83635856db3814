// IQP encoding: amplitude[z] = 2^-n sum over x of exp(i theta(x)) (-1)^popcount(x & z), where
// theta(x) = sum of p[i] x_i, plus (if PAIRS) sum over i < j of p[n + k] x_i x_j.
//
// That is a Walsh-Hadamard transform of phases, which are made in the registers where the transform
// wants them, so the state is written once and never read. params is (batch, parameters) and y is
// (batch, 2^QUBITS) complex, seen as real numbers: bit 0 of an index tells real from imaginary.
//
// A tile takes the lowest qubits. For the next FOLDED ones, a block makes all 2^FOLDED phases of each
// position and sums them for its own z: more arithmetic, but no second pass over memory. Any higher
// qubits are left to further passes. Writing y bounds the speed, or, with FOLDED > 2, arithmetic.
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

// Few qubits: a tile holds several samples, and each phase is worked out by itself.
template <class T>
__device__ __forceinline__ void direct_phases(Amplitudes<T>& tile, const double* params, long long batch) {
#pragma unroll
    for (int r = 0; r < tile.WORDS; r += 2) {
        unsigned x = (tile.template thread_index<0>() | tile.template register_index<0>(r)) >> 1;
        long long sample = ((long long)blockIdx.x << (TILE_QUBITS - QUBITS)) + (x >> QUBITS);
        const double* row = params + min(sample, batch - 1) * PARAMETERS;
        Complex<T> z = phasor<T>(theta<bit_range(0, QUBITS)>([=](int k) { return half_turns(row[k]); }, x));
        tile.v[r] = z.re / (1 << QUBITS), tile.v[r + 1] = z.im / (1 << QUBITS);
    }
}

// Split x into the qubits that vary within a thread (register and folded ones) and the thread's own.
// Then exp(i theta) is a seed for the thread's own, times a factor for each varying qubit that is
// set, times a term for the pairs of varying qubits, which the block shares. A thread so needs one
// sincos for each varying qubit, not one for each amplitude.
template <class T>
__device__ __forceinline__ void factored_phases(Amplitudes<T>& tile, const double* params) {
    constexpr Layout LAYOUT = Amplitudes<T>::PLAN.phase[0];
    constexpr unsigned VARYING = register_bits(LAYOUT, REG_BITS) >> 1 | bit_range(TILE_QUBITS, TILE_QUBITS + FOLDED);
    constexpr unsigned OWN = bit_range(0, QUBITS) & ~VARYING;
    constexpr int VALUES = 1 << REGISTER_QUBITS;
    __shared__ double angles[PARAMETERS];
    __shared__ Complex<T> shared_terms[VALUES << FOLDED];
    auto angle = [](int k) { return angles[k]; };
    auto varying = [&](int k) {
        return tile.template register_index<0>(k % VALUES * 2) >> 1 | k / VALUES << TILE_QUBITS;
    };

    const double* row = params + (long long)(blockIdx.x >> (QUBITS - TILE_QUBITS)) * PARAMETERS;
#pragma unroll 1
    for (int k = threadIdx.x; k < PARAMETERS; k += THREADS) angles[k] = half_turns(row[k]);
    __syncthreads();  // every thread reads every angle

    // The block's number gives z for the folded qubits, and x for those above.
    unsigned block = blockIdx.x << TILE_QUBITS & bit_range(0, QUBITS);
#pragma unroll 1
    for (int k = threadIdx.x; k < VALUES << FOLDED; k += THREADS) {
        unsigned x = varying(k);
        Complex<T> z = phasor<T>(theta<VARYING, false>(angle, x));
        T weight = T(__popc(x & block) & 1 ? -1 : 1) / (1 << QUBITS);
        shared_terms[k] = {z.re * weight, z.im * weight};
    }

    unsigned own = tile.template thread_index<0>() >> 1 | (block & OWN);
    auto factor = [&](int j) {
        int i = j < REGISTER_QUBITS ? LAYOUT.bit[j + 1] - 1 : TILE_QUBITS + j - REGISTER_QUBITS;
        return phasor<T>(angle(i) + coupling<OWN>(angle, i, own));
    };
    Complex<T> seed = phasor<T>(theta<OWN>(angle, own)), factors[REGISTER_QUBITS + FOLDED];
#pragma unroll
    for (int j = 0; j < REGISTER_QUBITS + FOLDED; ++j) factors[j] = factor(j);
    __syncthreads();  // the shared terms are complete

    Complex<T> sum[VALUES];
    for_each_product<FOLDED>(Complex<T>{1, 0}, factors + REGISTER_QUBITS, [&](int h, Complex<T> z) {
#pragma unroll
        for (int r = 0; r < VALUES; ++r) {
            if (h == 0) sum[r] = shared_terms[r];
            else sum[r].add_product(z, shared_terms[h * VALUES + r]);
        }
    });
    for_each_product<REGISTER_QUBITS>(seed, factors, [&](int r, Complex<T> z) {
        z = z * sum[r];
        tile.v[2 * r] = z.re, tile.v[2 * r + 1] = z.im;
    });
}

// SLICES = 0 transforms by butterflies; any other number, on tensor cores.
template <class T>
__global__ void __maxnreg__(MAX_REGS)
iqp_encode(const double* __restrict__ params, T* __restrict__ y, long long batch) {
    Amplitudes<T> tile;
    if constexpr (QUBITS < TILE_QUBITS) direct_phases<T>(tile, params, batch);
    else factored_phases<T>(tile, params);
    if constexpr (SLICES == 0) butterfly_phases(tile);
    else sliced_phases(tile);
    tile.store(y, Window<T>(1, batch << (QUBITS + 1)));
}
