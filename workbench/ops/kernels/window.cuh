// Where a tile lies in global memory, and how it is read, written and prefetched.
//
// The array is a row-major matrix of rows x columns elements, and a tile is 2^TILE_BITS of them:
// 2^COLUMN_BITS neighbours from each of some neighbouring rows. ALIGNED promises that every row
// starts and ends on 16 bytes, and WHOLE that no tile hangs over the matrix's edge.
// One block takes a tile, or a cluster of 2^CLUSTER_BITS blocks (sm_90 and up) takes a larger one.
// SIGNS_BEFORE or SIGNS_AFTER is the length of a vector of +1 and -1 that is repeated along the array, and
// multiplies it as it is read or as it is written. 0 is for none.
#pragma once

#include "instructions.cuh"
#include "layout.cuh"
#include "signs.cuh"

constexpr int BLOCKS = 1 << CLUSTER_BITS;
constexpr int THREADS = 1 << (TILE_BITS - CLUSTER_BITS - REG_BITS);  // in each of them

// Real is the type that arithmetic is done in; Unit is what an unaligned access moves.
template <class T>
struct Format {
    using Real = T;
    using Unit = unsigned;
    static constexpr int BYTES = sizeof(T);
};

template <>
struct Format<__half> {
    using Real = float;
    using Unit = unsigned short;
    static constexpr int BYTES = 2;
};

template <>
struct Format<__nv_bfloat16> : Format<__half> {};

template <class T> using Real = typename Format<T>::Real;

template <class T>
struct Window {
    using Unit = typename Format<T>::Unit;
    static constexpr int BYTES = Format<T>::BYTES;
    static constexpr int ROW_BITS = TILE_BITS - COLUMN_BITS;
    static constexpr int COLUMN_MASK = (1 << COLUMN_BITS) - 1;

    // DRAM is slow on runs under 128 bytes. Reading the rest of the line into L2 serves the next tile.
    static constexpr bool NARROW = BYTES << COLUMN_BITS < 128;

    long long rows, columns;
    long long start, pitch;  // in bytes
    int height, width;       // how much of the tile is inside the matrix

    __device__ Window(long long rows, long long columns, unsigned tile = blockIdx.x / BLOCKS)
        : rows(rows), columns(columns) {
        unsigned tiles_across = (columns + COLUMN_MASK) >> COLUMN_BITS;
        long long row = ROW_BITS ? (long long)(tile / tiles_across) << ROW_BITS : 0;
        long long column = (long long)(ROW_BITS ? tile % tiles_across : tile) << COLUMN_BITS;
        start = (row * columns + column) * BYTES;
        pitch = columns * BYTES;
        height = ROW_BITS ? min(rows - row, 1ll << ROW_BITS) : 1;
        width = min(columns - column, 1ll << COLUMN_BITS);
    }

    __device__ Window(long long start, long long pitch, int height, int width)
        : start(start), pitch(pitch), height(height), width(width) {}

    // An index comes in two parts with no bit in common: the thread's, and a constant for each
    // register. Kept apart, the second folds into the instruction.
    __device__ long long offset(int index) const {
        return (index >> COLUMN_BITS) * pitch + (index & COLUMN_MASK) * BYTES;
    }

    __device__ bool holds(int thread, int reg) const {
        bool row_inside = !ROW_BITS || (reg >> COLUMN_BITS) < height - (thread >> COLUMN_BITS);
        bool column_inside = (reg & COLUMN_MASK) < width - (thread & COLUMN_MASK);
        return WHOLE || (row_inside && column_inside);
    }

    __device__ uint4 read(const T* array, int thread, int reg) const {
        const char* from = (const char*)array + start + offset(thread) + offset(reg);
        if constexpr (ALIGNED) {
            if (!holds(thread, reg)) return {};
            return NARROW ? load_fetching_line(from) : *(const uint4*)from;
        } else {
            unsigned word[4] = {};
#pragma unroll
            for (int byte = 0; byte < 16; byte += sizeof(Unit))
                if (holds(thread, reg + byte / BYTES))
                    word[byte / 4] |= unsigned(*(const Unit*)(from + byte)) << byte % 4 * 8;
            return {word[0], word[1], word[2], word[3]};
        }
    }

    // 16 bytes of the tile, times their part of the LENGTH signs.
    template <long long LENGTH>
    __device__ uint4 times_signs(uint4 bytes, const void* signs, int thread, int reg) const {
        if constexpr (LENGTH == 0) {
            return bytes;
        } else {
            static_assert(ALIGNED && LENGTH * BYTES % 16 == 0);
            Vector<Bits<BYTES == 8 ? 8 : 4>, BYTES == 8 ? 2 : 4> units;
            memcpy(&units, &bytes, 16);
            // 32 bits are enough: LENGTH divides 2^32, or else `start` counts from that of a stack.
            unsigned place = (unsigned long long)(start + offset(thread) + offset(reg)) / BYTES;
            multiply_by_signs<BYTES>(units, signs, place % unsigned(LENGTH));
            memcpy(&bytes, &units, 16);
            return bytes;
        }
    }

    __device__ void write(T* array, int thread, int reg, uint4 bytes) const {
        char* to = (char*)array + start + offset(thread) + offset(reg);
        if constexpr (ALIGNED) {
            if (holds(thread, reg)) *(uint4*)to = bytes;
        } else {
            unsigned word[4] = {bytes.x, bytes.y, bytes.z, bytes.w};
#pragma unroll
            for (int byte = 0; byte < 16; byte += sizeof(Unit))
                if (holds(thread, reg + byte / BYTES))
                    *(Unit*)(to + byte) = word[byte / 4] >> byte % 4 * 8;
        }
    }

    // A block asks memory for nothing while it works on its tile. Fetching into L2 the tile that is
    // AHEAD places later keeps memory busy meanwhile.
    __device__ void prefetch_ahead(const T* array) const {
        if (AHEAD == 0 || blockIdx.x + AHEAD * BLOCKS >= gridDim.x) return;
        constexpr int LINE = least(128 / BYTES, 1 << COLUMN_BITS);
        constexpr int SHARE = THREADS << REG_BITS;
        Window later(rows, columns, blockIdx.x / BLOCKS + AHEAD);
#pragma unroll
        for (int first = 0; first < SHARE; first += THREADS * LINE) {
            int own = first + threadIdx.x * LINE, index = blockIdx.x % BLOCKS * SHARE + own;
            if (own < SHARE && later.holds(index, 0))
                prefetch_to_l2((const char*)array + later.start + later.offset(index));
        }
    }
};
