// The Walsh-Hadamard transform of fp16 or bf16 data, y = scale H x, on tensor cores (sm_75 and up;
// sm_80 for bf16).
//
// H is a Kronecker product of small Hadamard matrices, which each lane makes from its own number.
// With the data as mma's right operand, one product transforms four index bits and transposes an
// 8 x 8 block across the warp. A second transforms four more and transposes it back. So a warp
// covers all its lane bits with no shuffle and no shared memory. Further register bits are added
// up on the fp32 accumulators, before they are rounded. Memory bandwidth bounds the speed.
// window.cuh and tile.cuh describe the matrix and the knobs; x and y may be the same array.
#include "butterfly.cu"

template <class T> using Pairs = Tile<T, unsigned, LANE_BITS>;

// This lane's part of the 16 x 16 matrix that transforms the bits in WORK, keeps the others and
// multiplies by a power of two.
template <class T, unsigned WORK>
__device__ __forceinline__ void hadamard_16(unsigned (&h)[4], float factor) {
    unsigned plus = narrow<T>(factor, 0.0f);
    unsigned row = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
    auto entry = [&](unsigned k) {
        return (row ^ k) & ~WORK ? 0 : plus | (__popc(row & k & WORK) & 1) << 15;
    };
    h[0] = entry(column) | entry(column + 1) << 16;
    // threadIdx.y and z are 0. If ptxas sees that three registers are equal, it keeps only one and
    // copies it before every product, which costs a fifth more instructions and causes spills.
    h[1] = WORK & 8 ? h[0] + threadIdx.y : 0;
    h[2] = WORK & 8 ? h[0] + threadIdx.z : 0;
    h[3] = WORK & 8 ? h[0] ^ 0x80008000 : h[0];
}

// Hands out the scale, step by step. Every step ends in 16 bits, so each takes as much as keeps its
// sums from overflowing, in an exact power of two. The last takes the rest.
struct Scale {
    float left;
    int bits_left;

    __device__ __forceinline__ float take(int bits) {
        bits_left -= bits;
        return bits_left == 0 ? left : take_power_of_two(bits);
    }

    __device__ __forceinline__ float take_power_of_two(int bits) {
        int shift = min(max(127 - int(__float_as_uint(left) >> 23 & 0xff), 0), bits);
        left *= __uint_as_float((127 + shift) << 23);
        return __uint_as_float((127 - shift) << 23);
    }
};

// Transforms the bits of the lane number that WORK names. The upper lane of a pair subtracts.
template <unsigned WORK, class Word, int N>
__device__ __forceinline__ void lane_butterflies(Word (&v)[N]) {
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
        if (!(WORK & step)) continue;
        Word sign = threadIdx.x & step ? -1 : 1;
#pragma unroll
        for (int r = 0; r < N; ++r)
            v[r] = fma(sign, v[r], __shfl_xor_sync(ALL_LANES, v[r], step));
    }
}

// One of a phase's two steps. Step 0 has the bit within a pair, lane bits 0 and 1, and the low
// register bits; step 1 has lane bits 2 to 4 and the high ones. Each takes one GROUP of registers at
// a time, so that few fp32 sums are alive. With KEEP_REST, `rest` carries what step 0 rounded away
// on to step 1. Without MMA, shuffles do the same work, and transpose nothing.
template <class T, int PHASE, int STEP, bool MMA>
__device__ __forceinline__ void step(Pairs<T>& tile, Pairs<T>& rest, Scale& scale) {
    constexpr int FIRST_GROUP = PHASE == 0 && Pairs<T>::WORDS == 64 ? 8 : 4;
    constexpr int STRIDE = STEP == 0 ? 1 : FIRST_GROUP;
    constexpr int GROUP = STEP == 0 ? FIRST_GROUP : Pairs<T>::WORDS / FIRST_GROUP;
    constexpr unsigned PAIR = PHASE == 0 && STEP == 0 && FIRST_BIT == 0 && END_BIT > 0;
    constexpr unsigned LANES = Pairs<T>::template LANE_WORK<PHASE> & (STEP == 0 ? 3 : 28);
    constexpr unsigned REGISTERS = Pairs<T>::template REGISTER_WORK<PHASE> / STRIDE % GROUP;
    constexpr int BITS = PAIR + count_bits(LANES) + count_bits(REGISTERS);
    constexpr bool SCALES = BITS > 0 || (FIRST_BIT == END_BIT && STEP == 0);
    constexpr bool CARRY = KEEP_REST && PHASE == 0;
    // Left alone, ptxas overlaps so many groups of a large share that it spills, and loses a tenth.
    constexpr bool ONE_BY_ONE = Pairs<T>::WORDS >= 32;
    if constexpr (!MMA && !SCALES && !CARRY) return;

    // A power of two rides in the matrix for nothing. The last factor may be any number.
    float factor = SCALES ? scale.take(BITS) : 1.0f;
    bool in_matrix = MMA && scale.bits_left > 0;
    unsigned h[4];
    hadamard_16<T, (STEP == 0 ? PAIR | LANES << 1 : LANES >> 2) | (REGISTERS & 1) << 3>(
        h, in_matrix ? factor : 1.0f);
    if (in_matrix) factor = 1.0f;

#pragma unroll
    for (int group = 0; group < Pairs<T>::WORDS / GROUP; ++group) {
        unsigned* words = tile.v + (STEP == 0 ? group * GROUP : group);
        unsigned* rests = rest.v + (STEP == 0 ? group * GROUP : group);
        if constexpr (ONE_BY_ONE) scheduling_fence();
        float sum[2 * GROUP] = {};
        if constexpr (MMA) {
#pragma unroll
            for (int i = 0; i < GROUP; i += 2) {
                if constexpr (CARRY && STEP == 1)
                    mma_16bit<T>(sum + 2 * i, h, rests[i * STRIDE], rests[(i + 1) * STRIDE]);
                mma_16bit<T>(sum + 2 * i, h, words[i * STRIDE], words[(i + 1) * STRIDE]);
            }
            register_butterflies<(REGISTERS & ~1) << 1>(sum);
        } else {
#pragma unroll
            for (int i = 0; i < GROUP; ++i) {
                float2 value = widen<T>(words[i * STRIDE]);
                if constexpr (CARRY && STEP == 1) {
                    float2 small = widen<T>(rests[i * STRIDE]);
                    value = {value.x + small.x, value.y + small.y};
                }
                sum[2 * i] = value.x, sum[2 * i + 1] = value.y;
            }
            lane_butterflies<LANES>(sum);
            register_butterflies<REGISTERS << 1 | PAIR>(sum);
        }
#pragma unroll
        for (int i = 0; i < GROUP; ++i) {
            float lo = sum[2 * i] * factor, hi = sum[2 * i + 1] * factor;
            words[i * STRIDE] = narrow<T>(lo, hi);
            if constexpr (ONE_BY_ONE) pin(words[i * STRIDE]);
            if constexpr (CARRY && STEP == 0) {
                float2 kept = widen<T>(words[i]);
                rests[i] = narrow<T>(lo - kept.x, hi - kept.y);
            }
        }
    }
}

// Whether any value in the warp is NaN, infinite, or so large that step 0 could make it infinite.
template <class T>
__device__ __forceinline__ bool near_overflow(const Pairs<T>& tile, float scale) {
    float limit = (is_same<T, __half> ? 0x1p9f : 0x1p121f) / fmaxf(fabsf(scale), 1.0f);
    unsigned headroom = 0x80008000 - narrow<T>(limit, limit), carries = 0;
    // Not a range-for: its pointers can send the whole tile to local memory.
#pragma unroll
    for (int r = 0; r < Pairs<T>::WORDS; ++r) carries |= (tile.v[r] & 0x7fff7fff) + headroom;
    return __any_sync(ALL_LANES, carries & 0x80008000);
}

template <class T, int PHASE = 0>
__device__ __forceinline__ void tensor_phases(Pairs<T>& tile, Scale scale) {
    // A later phase with only register bits left has no use for a transpose.
    bool mma = PHASE == 0 || Pairs<T>::template LANE_WORK<PHASE> != 0;
    // Transforms that are PACKED into one product meet in its zeros, and 0 x Inf is NaN.
    if (mma && PACKED) mma = !near_overflow(tile, scale.left);

    Pairs<T> rest(tile.shared);
    if (mma) {
        step<T, PHASE, 0, true>(tile, rest, scale);
        step<T, PHASE, 1, true>(tile, rest, scale);
    } else {
        step<T, PHASE, 0, false>(tile, rest, scale);
        step<T, PHASE, 1, false>(tile, rest, scale);
    }
    if constexpr (PHASE + 1 < Pairs<T>::PHASES) {
        tile.template exchange<PHASE>();
        tensor_phases<T, PHASE + 1>(tile, scale);
    }
}

template <class T>
__global__ void CLUSTER_DIMS __maxnreg__(MAX_REGS)
fwt_tensor(const T* x, T* y, long long rows, long long columns, float scale,
           const void* __restrict__ signs) {
    Window<T> window(rows, columns);
    Pairs<T> tile;
    tile.load(x, window, signs);
    tensor_phases<T>(tile, {scale, END_BIT - FIRST_BIT});
    tile.store(y, window, signs);
}
