// The Walsh-Hadamard transform of fp64 or fp32 data, y = scale H x, on INT8 tensor cores (sm_75 and
// up), by Ozaki's splitting.
//
// Values that are about to be added together are scaled by one power of two, rounded to integers and
// cut into SLICES signed bytes. H holds only +1 and -1, so it needs no slicing, and each slice takes
// one exact integer product with a 32 x 32 factor of H: three register bits and two lane bits. The
// products are put together in 64 bits and rounded once. Further register bits go by butterflies.
// The integer work of slicing and joining bounds the speed, not the tensor cores.
// window.cuh and tile.cuh describe the matrix and the knobs; x and y may be the same array.
#include "butterfly.cu"

template <class T> using Sliced = Tile<T, T, 2>;

// Bits of an integer's magnitude. The signed digits cost two, and a sum of 32 must fit in 63.
constexpr int PRECISION = least(8 * SLICES - 2, 57);

// The bits of a floating-point type, as far as scaling by powers of two needs them.
template <class T>
struct Exponent {
    static constexpr bool WIDE = is_same<T, double>;
    static constexpr int SHIFT = WIDE ? 20 : 23;
    static constexpr int BIAS = WIDE ? 1023 : 127;
    static constexpr int NOT_FINITE = 2 * BIAS + 1;

    static __device__ __forceinline__ int of(T x) {
        return (WIDE ? __double2hiint(x) : __float_as_int(x)) >> SHIFT & NOT_FINITE;
    }

    static __device__ __forceinline__ T power(int n) {
        if constexpr (WIDE) return __hiloint2double((BIAS + n) << SHIFT, 0);
        else return __int_as_float((BIAS + n) << SHIFT);
    }

    // In two factors, since 2^n itself may be out of range.
    static __device__ __forceinline__ T times_power(T x, int n) {
        return x * power(n >> 1) * power(n - (n >> 1));
    }
};

// This lane's part of the 32 x 32 matrix that transforms the bits in WORK and keeps the others. An
// index is 8 (lane % 4) + register; h[j] makes registers 2j and 2j + 1.
template <unsigned WORK>
__device__ __forceinline__ void hadamard_32(unsigned (&h)[4][2]) {
    unsigned lane = threadIdx.x % 32;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
        unsigned to = (lane & 24) + 2 * j + (lane >> 2 & 1);
        h[j][0] = h[j][1] = 0;
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            unsigned from = lane % 4 * 8 + i;
            unsigned entry = (to ^ from) & ~WORK ? 0 : __popc(to & from & WORK) & 1 ? 0xff : 1;
            h[j][i / 4] |= entry << i % 4 * 8;
        }
    }
}

// Byte s of each of four integers, side by side.
__device__ __forceinline__ unsigned gather_slice(const unsigned long long* digits, int s) {
    auto word = [&](int i) { return unsigned(digits[i] >> s / 4 * 32); };
    unsigned interleave = s & 2 ? 0x7362 : 0x5140;
    return __byte_perm(__byte_perm(word(0), word(1), interleave),
                       __byte_perm(word(2), word(3), interleave), s & 1 ? 0x7632 : 0x5410);
}

// Multiplies eight values of each of four lanes by h.
template <unsigned WORK, class T>
__device__ __forceinline__ void sliced_product(T (&x)[8], const unsigned (&h)[4][2]) {
    // Only values that meet in a sum share an exponent, so packed transforms stay independent.
    int top[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) top[i] = Exponent<T>::of(x[i]);
#pragma unroll
    for (int i = 0; i < 8; ++i) top[i & ~WORK] = max(top[i & ~WORK], top[i]);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        if (i & WORK) continue;
        if (WORK & 8) top[i] = max(top[i], __shfl_xor_sync(ALL_LANES, top[i], 1));
        if (WORK & 16) top[i] = max(top[i], __shfl_xor_sync(ALL_LANES, top[i], 2));
    }
    auto shift = [&](int i) { return PRECISION - 1 + Exponent<T>::BIAS - top[i & ~WORK]; };

    // Adding 128 to every byte and flipping its top bit turns base-256 digits into signed ones.
    constexpr unsigned long long HALVES = 0x8080808080808080;
    unsigned long long digits[8];
#pragma unroll
    for (int i = 0; i < 8; ++i)
        digits[i] = (llrint(Exponent<T>::times_power(x[i], shift(i))) + HALVES) ^ HALVES;

    // A product has 16 rows and the warp fills 8 with one slice, so slices go two at a time.
    long long sum[8] = {};
#pragma unroll
    for (int s = 0; s < SLICES; s += 2) {
        bool both = s + 1 < SLICES;
        unsigned a[4] = {gather_slice(digits, s), both ? gather_slice(digits, s + 1) : 0,
                         gather_slice(digits + 4, s), both ? gather_slice(digits + 4, s + 1) : 0};
#pragma unroll
        for (int j = 0; j < 4; ++j) {
            int d[4] = {};
            mma_int8(d, a, h[j]);
            sum[2 * j] += (d[0] + d[2] * 256) * (1ll << 8 * s);
            sum[2 * j + 1] += (d[1] + d[3] * 256) * (1ll << 8 * s);
        }
    }

    // An integer cannot carry Inf or NaN: every sum that had one in it becomes NaN.
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        bool finite = top[i & ~WORK] != Exponent<T>::NOT_FINITE;
        T poison = finite ? 0 : __int_as_float(0x7fffffff);
        x[i] = Exponent<T>::times_power(T(sum[i]), -shift(i)) + poison;
    }
}

template <int PHASE = 0, class T>
__device__ __forceinline__ void sliced_phases(Sliced<T>& tile) {
    constexpr unsigned REGISTERS = Sliced<T>::template REGISTER_WORK<PHASE>;
    constexpr unsigned LANES = Sliced<T>::template LANE_WORK<PHASE>;
    if constexpr (REGISTERS || LANES || FIRST_BIT == END_BIT) {
        // The product takes three neighbouring register bits, from the first that has work.
        constexpr int STRIDE = 1 << least(lowest_bit(REGISTERS), REG_BITS - 3);
        constexpr unsigned WORK = REGISTERS / STRIDE % 8 | LANES << 3;
        unsigned h[4][2];
        hadamard_32<WORK>(h);
#pragma unroll
        for (int first = 0; first < Sliced<T>::WORDS; ++first) {
            if (first & 7 * STRIDE) continue;
            if constexpr (sizeof(T) == 8) scheduling_fence();  // overlapping products spill more
            T x[8];
#pragma unroll
            for (int i = 0; i < 8; ++i) x[i] = tile.v[first + i * STRIDE];
            sliced_product<WORK>(x, h);
#pragma unroll
            for (int i = 0; i < 8; ++i) tile.v[first + i * STRIDE] = x[i];
        }
        register_butterflies<REGISTERS & ~(7 * STRIDE)>(tile.v);
    }
    if constexpr (PHASE + 1 < Sliced<T>::PHASES) {
        tile.template exchange<PHASE>();
        sliced_phases<PHASE + 1>(tile);
    }
}

template <class T>
__global__ void CLUSTER_DIMS __maxnreg__(MAX_REGS)
fwt_sliced(const T* x, T* y, long long rows, long long columns, T scale,
           const void* __restrict__ signs) {
    Window<T> window(rows, columns);
    Sliced<T> tile;
    tile.load(x, window, signs);
    sliced_phases(tile);
#pragma unroll
    for (T& value : tile.v) value *= scale;
    tile.store(y, window, signs);
}
