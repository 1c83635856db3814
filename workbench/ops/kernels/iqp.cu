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
// iqp_mma.cu folds FP64 states more cheaply.
#include "iqp.cuh"

// Few qubits: a tile holds several samples, and each phase is worked out by itself.
template <class T, class Angle>
__device__ __forceinline__ void direct_phases(Amplitudes<T>& tile, const Angle* params, long long batch) {
#pragma unroll
    for (int r = 0; r < tile.WORDS; r += 2) {
        unsigned x = (tile.template thread_index<0>() | tile.template register_index<0>(r)) >> 1;
        long long sample = ((long long)blockIdx.x << (TILE_QUBITS - QUBITS)) + (x >> QUBITS);
        const Angle* row = params + min(sample, batch - 1) * PARAMETERS;
        Complex<T> z = phasor<T>(theta<bit_range(0, QUBITS)>([=](int k) { return half_turns(row[k]); }, x));
        tile.v[r] = z.re / (1 << QUBITS), tile.v[r + 1] = z.im / (1 << QUBITS);
    }
}

// Split x into the qubits that vary within a thread (register and folded ones) and the thread's own.
// Then exp(i theta) is a seed for the thread's own, times a factor for each varying qubit that is
// set, times a term for the pairs of varying qubits, which the block shares. A thread so needs one
// sincos for each varying qubit, not one for each amplitude.
template <class T, class Angle>
__device__ __forceinline__ void factored_phases(Amplitudes<T>& tile, const Angle* params) {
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

    const Angle* row = params + (long long)(blockIdx.x >> (QUBITS - TILE_QUBITS)) * PARAMETERS;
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

template <class T, class Angle>
__global__ void __maxnreg__(MAX_REGS)
iqp_encode(const Angle* __restrict__ params, T* __restrict__ y, long long batch) {
    Amplitudes<T> tile;
    if constexpr (QUBITS < TILE_QUBITS) direct_phases<T>(tile, params, batch);
    else factored_phases<T>(tile, params);
    transform_phases(tile);
    tile.store(y, Window<T>(1, batch << (QUBITS + 1)));
}
