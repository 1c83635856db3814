// IQP encoding in FP64 with three or more folded qubits (see iqp.cu), whose sum is a matrix product
// on FP64 tensor cores (sm_80 and up).
//
// Let h be the folded qubits of x, a the others, and ~h the complement of h. With m for the mean of
// theta(a, h) and theta(a, ~h), and d for half their difference, those two terms of the sum add up to
//     (-1)^popcount(h & z) exp(i m) times 2 cos d if popcount(z) is even, or 2i sin d if it is odd.
// m is a function of a plus one of h, and d is linear in a. So with the qubits of a split into "rows"
// and "columns", cos(d_row + d_column) makes the sum a real matrix [row][pair, cos or sin] times a
// complex one [pair, cos or sin][column]: 2^(FOLDED + 1) multiply-adds for each amplitude.
//
// Both matrices and every other sincos serve all z, so a block makes `rounds` tiles, each for the
// next z. `rounds` divides 2^FOLDED.
#include "iqp.cuh"

using Phasor = Complex<double>;
using Share = Amplitudes<double>;

// A product leaves lane 4g + t with one amplitude in each of two rows: t numbers its column, and g
// and the warp its rows. A thread's last register qubit tells those two apart; its others number
// the products.
constexpr int PRODUCT_QUBITS = REGISTER_QUBITS - 1, PRODUCTS = 1 << PRODUCT_QUBITS;
constexpr int STEPS = 1 << (FOLDED - 3);  // One mma sums four pairs, of which lane 4g + t holds pair t.

template <int SLOT> constexpr int QUBIT_IN = Share::PLAN.phase[0].bit[SLOT] - 1;
constexpr unsigned FOLDED_QUBITS = bit_range(TILE_QUBITS, TILE_QUBITS + FOLDED);
constexpr unsigned LANE_COLUMNS = 1 << QUBIT_IN<REG_BITS> | 1 << QUBIT_IN<REG_BITS + 1>;
constexpr unsigned COLUMNS = register_bits(Share::PLAN.phase[0], REG_BITS - 1) >> 1 | LANE_COLUMNS;
constexpr unsigned ROWS = bit_range(0, QUBITS) & ~COLUMNS & ~FOLDED_QUBITS;

// (top, bottom) += a (16 x 8) b (8 x 8), where a complex number is two columns. Lane 4g + t holds
//   a[i]: row g + 8i, column t as its real part and column t + 4 as its imaginary part
//   b: column g, rows t and t + 4
//   top, bottom: rows g and g + 8, columns 2t and 2t + 1
__device__ __forceinline__ void mma_fp64(Phasor& top, Phasor& bottom, const Phasor (&a)[2], double2 b) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+d"(top.re), "+d"(top.im), "+d"(bottom.re), "+d"(bottom.im)
        : "d"(a[0].re), "d"(a[1].re), "d"(a[0].im), "d"(a[1].im), "d"(b.x), "d"(b.y));
#else
    // Ampere's product is 8 x 8 x 4.
    auto mma = [](Phasor& d, double left, double right) {
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(d.re), "+d"(d.im) : "d"(left), "d"(right));
    };
    mma(top, a[0].re, b.x), mma(bottom, a[1].re, b.x), mma(top, a[0].im, b.y), mma(bottom, a[1].im, b.y);
#endif
}

// A sample's angles in half turns, each in two parts. Sums of the coarse parts are exact.
struct SplitAngles {
    double coarse[PARAMETERS], fine[PARAMETERS];

    template <class Angle>
    __device__ __forceinline__ void fill(const Angle* row) {
#pragma unroll 1
        for (int k = threadIdx.x; k < PARAMETERS; k += THREADS) {
            const double whole = half_turns(row[k]), rounded = rint(whole * 0x1p30) * 0x1p-30;
            coarse[k] = rounded, fine[k] = whole - rounded;
        }
    }

    // exp(i pi sum(angle)), for a sum that is linear in the angles. It is rounded once, modulo 2.
    template <class Sum>
    __device__ __forceinline__ Phasor phasor_of(Sum sum) const {
        asm volatile("" : : : "memory");  // Or the compiler keeps angles in registers for the next sum, and spills.
        const double exact = sum([&](int k) { return coarse[k]; });
        return phasor<double>(fma(-2.0, rint(exact / 2), exact) + sum([&](int k) { return fine[k]; }));
    }
};

// The part of d that comes from the qubits set in x, which are all in AMONG. h is `pair`.
template <unsigned AMONG, class Angles>
__device__ __forceinline__ double half_difference(Angles angle, unsigned pair, unsigned x) {
    double sum = 0;
#pragma unroll
    for (int j = 0; j < FOLDED; ++j) sum = fma(qubit(pair, j) - 0.5, coupling<AMONG>(angle, TILE_QUBITS + j, x), sum);
    return sum;
}

// The part of m that comes from the same qubits alone.
template <unsigned AMONG, class Angles>
__device__ __forceinline__ double mean(Angles angle, unsigned x) {
    return half_difference<AMONG>(angle, ~0u, x) + theta<AMONG>(angle, x);
}

// The complex matrix, as each lane of each mma takes it. It has all that does not depend on the row.
struct ColumnTerms {
    double2 at[PRODUCTS * STEPS * 32];

    __device__ __forceinline__ void fill(const SplitAngles& angles) {
#pragma unroll 1
        for (int k = threadIdx.x; k < PRODUCTS * STEPS * 16; k += THREADS) {
            unsigned t = k % 4, column = k / 4 % 4, pair = k / 16 % STEPS * 4 + t, product = k / 16 / STEPS;
            unsigned x = (Share::register_index<0>(2 * product) | Share::spread<0, REG_BITS, 2>(column)) >> 1;
            auto half_theta = [](auto angle, unsigned h) { return theta<FOLDED_QUBITS>(angle, h << TILE_QUBITS) / 2; };
            Phasor m = angles.phasor_of([&](auto angle) {
                return half_theta(angle, pair) + half_theta(angle, ~pair) + mean<COLUMNS>(angle, x);
            });
            Phasor d = angles.phasor_of([&](auto angle) {
                return half_theta(angle, pair) - half_theta(angle, ~pair) + half_difference<COLUMNS>(angle, pair, x);
            });
            double cos = d.re * (2.0 / (1 << QUBITS)), sin = d.im * (2.0 / (1 << QUBITS));
            double2* lanes = at + k / 16 * 32 + 8 * column + t;
            lanes[0] = {m.re * cos, -m.re * sin};
            lanes[4] = {m.im * cos, -m.im * sin};
        }
    }
};

// What a thread keeps of one row: exp(i d_row) for its pairs, and the rest of exp(i m) as a seed,
// times a factor for each qubit that is set in the product's number.
struct RowTerms {
    Phasor turns[STEPS], seed, factors[PRODUCT_QUBITS];

    __device__ __forceinline__ void fill(const SplitAngles& angles, unsigned x) {
        constexpr Layout LAYOUT = Share::PLAN.phase[0];
        constexpr int I = QUBIT_IN<REG_BITS>, J = QUBIT_IN<REG_BITS + 1>;
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            const unsigned pair = 4 * step + threadIdx.x % 4;
            turns[step] = angles.phasor_of([&](auto angle) { return half_difference<ROWS>(angle, pair, x); });
        }
        seed = angles.phasor_of([&](auto angle) {
            return mean<ROWS>(angle, x) + qubit(x, I) * coupling<ROWS>(angle, I, x) +
                   qubit(x, J) * coupling<ROWS>(angle, J, x);
        });
#pragma unroll
        for (int j = 0; j < PRODUCT_QUBITS; ++j) {
            const int i = LAYOUT.bit[j + 1] - 1;
            factors[j] = angles.phasor_of([&](auto angle) { return coupling<ROWS>(angle, i, x); });
        }
    }
};

__device__ __forceinline__ void fold(Share& tile, const RowTerms (&rows)[2], const ColumnTerms& columns, unsigned z) {
    // i sin d is i cos(d - pi / 2).
    const bool odd = __popc(z) & 1;
    Phasor sums[2][PRODUCTS] = {};
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
        const double sign = __popc((4 * step + threadIdx.x % 4) & z) & 1 ? -1 : 1;
        auto signed_turn = [&](Phasor d) { return Phasor{sign * (odd ? d.im : d.re), sign * (odd ? -d.re : d.im)}; };
        const Phasor a[2] = {signed_turn(rows[0].turns[step]), signed_turn(rows[1].turns[step])};
#pragma unroll
        for (int p = 0; p < PRODUCTS; ++p)
            mma_fp64(sums[0][p], sums[1][p], a, columns.at[(p * STEPS + step) * 32 + threadIdx.x % 32]);
    }
#pragma unroll
    for (int row = 0; row < 2; ++row) {
        const Phasor seed = odd ? Phasor{-rows[row].seed.im, rows[row].seed.re} : rows[row].seed;
        for_each_product<PRODUCT_QUBITS>(seed, rows[row].factors, [&](int p, Phasor phase) {
            const Phasor amplitude = phase * sums[row][p];
            tile.v[2 * (row * PRODUCTS + p)] = amplitude.re, tile.v[2 * (row * PRODUCTS + p) + 1] = amplitude.im;
        });
    }
}

template <class Angle>
__global__ void __maxnreg__(MAX_REGS)
iqp_encode_mma(const Angle* __restrict__ params, double* __restrict__ y, long long batch, int rounds) {
    __shared__ SplitAngles angles;
    __shared__ ColumnTerms columns;

    // A tile's number gives z for the folded qubits, x for those above, and the sample.
    const unsigned first = blockIdx.x * rounds;
    angles.fill(params + (long long)(first >> (QUBITS - TILE_QUBITS)) * PARAMETERS);
    __syncthreads();  // every thread reads every angle
    columns.fill(angles);
    const unsigned x = Share::thread_index<0>() >> 1 | (first << TILE_QUBITS & ROWS);
    RowTerms rows[2] = {};
#pragma unroll 1
    for (int row = 0; row < 2; ++row) {
        rows[0] = rows[1];
        rows[1].fill(angles, x | row << QUBIT_IN<REG_BITS - 1>);
    }
    __syncthreads();  // the column terms are complete

#pragma unroll 1
    for (unsigned number = first; number < first + rounds; ++number) {
        Share tile;
        fold(tile, rows, columns, number % (1 << FOLDED));
        __syncthreads();  // every thread has read the last tile's exchange
        transform_phases(tile);
        tile.store(y, Window<double>(1, batch << (QUBITS + 1), number));
    }
}
