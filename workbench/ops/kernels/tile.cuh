// Moves one tile between global memory, registers and shared memory. Every path shares it.
//
// The array is a row-major matrix of rows x columns elements, and a block takes 2^TILE_BITS of them:
// 2^COLUMN_BITS neighbours from each of some neighbouring rows. It transforms bits FIRST_BIT up to
// END_BIT of the index within that tile. So
//   - transforms along the last axis see one long row, and start at bit 0 (bit 1 if complex);
//   - other axes, and the later passes of a long transform, start at bit COLUMN_BITS.
// A thread holds 2^REG_BITS elements, in at most MAX_REGS registers. ALIGNED promises that every row
// starts and ends on 16 bytes, and WHOLE that no tile hangs over the matrix's edge.
#pragma once

#include "instructions.cuh"
#include "layout.cuh"

constexpr int THREADS = 1 << (TILE_BITS - REG_BITS);
constexpr unsigned ALL_LANES = 0xffffffff;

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

template <class Item, int N>
struct alignas(sizeof(Item) * N) Vector {
    Item at[N];
};

// Where a block's tile lies in the matrix.
template <class T>
struct Window {
    using Unit = typename Format<T>::Unit;
    static constexpr int BYTES = Format<T>::BYTES;
    static constexpr int ROW_BITS = TILE_BITS - COLUMN_BITS;
    static constexpr int COLUMN_MASK = (1 << COLUMN_BITS) - 1;

    long long start, pitch;  // in bytes
    int height, width;       // how much of the tile is inside the matrix

    __device__ Window(long long rows, long long columns, unsigned tile = blockIdx.x) {
        unsigned tiles_across = (columns + COLUMN_MASK) >> COLUMN_BITS;
        long long row = ROW_BITS ? (long long)(tile / tiles_across) << ROW_BITS : 0;
        long long column = (long long)(ROW_BITS ? tile % tiles_across : tile) << COLUMN_BITS;
        start = (row * columns + column) * BYTES;
        pitch = columns * BYTES;
        height = ROW_BITS ? min(rows - row, 1ll << ROW_BITS) : 1;
        width = min(columns - column, 1ll << COLUMN_BITS);
    }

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
            return holds(thread, reg) ? *(const uint4*)from : uint4{};
        } else {
            unsigned word[4] = {};
#pragma unroll
            for (int byte = 0; byte < 16; byte += sizeof(Unit))
                if (holds(thread, reg + byte / BYTES))
                    word[byte / 4] |= unsigned(*(const Unit*)(from + byte)) << byte % 4 * 8;
            return {word[0], word[1], word[2], word[3]};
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
};

// A multiprocessor holds only one or two large tiles, and asks memory for nothing while it works on
// them. Fetching into L2 the tile of the block AHEAD places later keeps memory busy meanwhile.
template <class T>
__device__ __forceinline__ void prefetch_ahead(const T* x, long long rows, long long columns) {
    if (AHEAD == 0 || blockIdx.x + AHEAD >= gridDim.x) return;
    constexpr int LINE = least(128 / Format<T>::BYTES, 1 << COLUMN_BITS);
    Window<T> later(rows, columns, blockIdx.x + AHEAD);
#pragma unroll
    for (int first = 0; first < 1 << TILE_BITS; first += THREADS * LINE) {
        int index = first + threadIdx.x * LINE;
        if (index < 1 << TILE_BITS && later.holds(index, 0))
            prefetch_to_l2((const char*)x + later.start + later.offset(index));
    }
}

// A thread's share of a tile of T. Word is Real<T>, or unsigned for a pair of 16-bit values.
template <class T, class Word, int LANE_REACH>
struct Tile {
    static constexpr int PAIR_BITS = is_same<Word, unsigned>;
    static constexpr int WORD_BITS = REG_BITS - PAIR_BITS;
    static constexpr int WORDS = 1 << WORD_BITS;
    static constexpr int VECTOR_BITS = highest_bit(16 / Format<T>::BYTES) - PAIR_BITS;
    static constexpr int CHUNK_BITS = highest_bit(16 / sizeof(Word));
    static constexpr Plan PLAN = make_plan(
        {TILE_BITS - PAIR_BITS, WORD_BITS, COLUMN_BITS - PAIR_BITS, VECTOR_BITS, CHUNK_BITS, LANE_REACH},
        bit_range(FIRST_BIT, END_BIT) >> PAIR_BITS);
    static constexpr int PHASES = PLAN.phases;

    // What a phase transforms, as bits of the register number and of the lane number.
    template <int PHASE> static constexpr unsigned REGISTER_WORK = PLAN.phase[PHASE].work % WORDS;
    template <int PHASE> static constexpr unsigned LANE_WORK = PLAN.phase[PHASE].work / WORDS;

    Word v[WORDS];

    // Sends the bits of `number` to the index bits that COUNT slots from FIRST stand for.
    template <int PHASE, int FIRST, int COUNT>
    static __device__ __forceinline__ int spread(int number) {
        if constexpr (COUNT == 0) {
            return 0;
        } else {
            constexpr int bit = PLAN.phase[PHASE].bit[FIRST];
            constexpr int run = run_length(PLAN.phase[PHASE], FIRST, COUNT);
            return (number & bit_range(0, run)) << bit |
                   spread<PHASE, FIRST + run, COUNT - run>(number >> run);
        }
    }

    // Word r of this thread is word thread_index() + register_index(r) of the tile.
    template <int PHASE>
    static __device__ __forceinline__ int register_index(int r) {
        return spread<PHASE, 0, WORD_BITS>(r);
    }

    template <int PHASE>
    static __device__ __forceinline__ int thread_index() {
        return spread<PHASE, WORD_BITS, TILE_BITS - REG_BITS>(threadIdx.x);
    }

    __device__ __forceinline__ void load(const T* x, const Window<T>& window) {
        int thread = thread_index<0>() << PAIR_BITS;
#pragma unroll
        for (int r = 0; r < WORDS; r += 1 << VECTOR_BITS) {
            uint4 bytes = window.read(x, thread, register_index<0>(r) << PAIR_BITS);
            unpack(bytes.x, bytes.y, v + r);
            unpack(bytes.z, bytes.w, v + r + (1 << VECTOR_BITS) / 2);
        }
    }

    __device__ __forceinline__ void store(T* y, const Window<T>& window) const {
        int thread = thread_index<PHASES - 1>() << PAIR_BITS;
#pragma unroll
        for (int r = 0; r < WORDS; r += 1 << VECTOR_BITS) {
            uint2 lo = pack(v + r), hi = pack(v + r + (1 << VECTOR_BITS) / 2);
            window.write(y, thread, register_index<PHASES - 1>(r) << PAIR_BITS, {lo.x, lo.y, hi.x, hi.y});
        }
    }

    // From the layout of PHASE to the next one's. One barrier is enough: a thread overwrites only
    // the words that it read itself in the exchange before.
    template <int PHASE>
    __device__ __forceinline__ void exchange() {
        copy_shared<PHASE, true>();
        __syncthreads();
        copy_shared<PHASE + 1, false>();
    }

    // Static shared memory ends at 48 KiB. The launch supplies a larger tile's.
    static __device__ __forceinline__ Word* shared_words() {
        if constexpr (sizeof(Word) * WORDS * THREADS <= 48 * 1024) {
            __shared__ uint4 fixed[sizeof(Word) * WORDS * THREADS / 16];
            return (Word*)fixed;
        } else {
            extern __shared__ uint4 dynamic[];
            return (Word*)dynamic;
        }
    }

  private:
    // Shared memory is eight 16-byte chunks wide. Folding every higher group of three bits onto the
    // chunk number spreads any three neighbouring index bits over all eight.
    static __device__ __forceinline__ int swizzle(int index) {
        return index ^ ((index >> 3 ^ index >> 6 ^ index >> 9 ^ index >> 12) & 7 << CHUNK_BITS);
    }

    template <int PHASE, bool WRITE>
    __device__ __forceinline__ void copy_shared() {
        constexpr Layout layout = PLAN.phase[PHASE];
        constexpr int width = layout.bit[0] == 0 ? 1 << run_length(layout, 0, CHUNK_BITS) : 1;
        constexpr int bank_mask = (8 << CHUNK_BITS) - 1;
        int thread = swizzle(thread_index<PHASE>());
#pragma unroll
        for (int r = 0; r < WORDS; r += width) {
            // thread ^ reg, written so that all but the bank bits become an immediate offset.
            int reg = swizzle(register_index<PHASE>(r));
            auto* place = (Vector<Word, width>*)(shared_words() + (thread ^ (reg & bank_mask)) + (reg & ~bank_mask));
            Vector<Word, width> words;
            if constexpr (!WRITE) words = *place;
#pragma unroll
            for (int i = 0; i < width; ++i) {
                if constexpr (WRITE) words.at[i] = v[r + i];
                else v[r + i] = words.at[i];
            }
            if constexpr (WRITE) *place = words;
        }
    }

    // Eight bytes of global memory to words, and back.
    static __device__ __forceinline__ void unpack(unsigned lo, unsigned hi, Word* to) {
        if constexpr (PAIR_BITS) {
            to[0] = lo, to[1] = hi;
        } else if constexpr (is_same<T, double>) {
            to[0] = __hiloint2double(hi, lo);
        } else if constexpr (is_same<T, float>) {
            to[0] = __uint_as_float(lo), to[1] = __uint_as_float(hi);
        } else {
            float2 first = widen<T>(lo), second = widen<T>(hi);
            to[0] = first.x, to[1] = first.y, to[2] = second.x, to[3] = second.y;
        }
    }

    static __device__ __forceinline__ uint2 pack(const Word* from) {
        if constexpr (PAIR_BITS)
            return {from[0], from[1]};
        else if constexpr (is_same<T, double>)
            return {unsigned(__double2loint(from[0])), unsigned(__double2hiint(from[0]))};
        else if constexpr (is_same<T, float>)
            return {__float_as_uint(from[0]), __float_as_uint(from[1])};
        else
            return {narrow<T>(from[0], from[1]), narrow<T>(from[2], from[3])};
    }
};
