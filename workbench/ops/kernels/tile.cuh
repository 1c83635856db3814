// Moves one tile between global memory, registers and shared memory. Every path shares it.
//
// window.cuh says what a tile is. A kernel transforms bits FIRST_BIT up to END_BIT of the index
// within it. So
//   - transforms along the last axis see one long row, and start at bit 0 (bit 1 if complex);
//   - other axes, and the later passes of a long transform, start at bit COLUMN_BITS.
// A thread holds 2^REG_BITS elements, in at most MAX_REGS registers. ORDERING is that of the results: 0 for
// natural order, 1 for dyadic and 2 for sequency. With OVERLAP, a launch may start before the one ahead has ended.
//
// The blocks of a cluster meet once. The top index bits are in registers as the tile is loaded, and
// the first exchange sends each word to the block that those bits name, where it then stays.
#pragma once

#include "window.cuh"

#if CLUSTER_BITS
#define CLUSTER_DIMS __cluster_dims__(BLOCKS)
#else
#define CLUSTER_DIMS
#endif

constexpr unsigned ALL_LANES = 0xffffffff;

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
    static constexpr int BLOCK_WORDS = WORDS * THREADS;
    static_assert(BLOCKS == 1 || PHASES > 1, "a cluster must have something to exchange");
    static_assert(top_bits_stay(PLAN, TILE_BITS - PAIR_BITS, CLUSTER_BITS), "a word would change blocks twice");

    // What a phase transforms, as bits of the register number and of the lane number.
    template <int PHASE> static constexpr unsigned REGISTER_WORK = PLAN.phase[PHASE].work % WORDS;
    template <int PHASE> static constexpr unsigned LANE_WORK = PLAN.phase[PHASE].work / WORDS;

    Word v[WORDS];
    // The tile has BLOCK_WORDS from shared[origin]. Were `origin` part of the pointer, a loop over tiles would keep
    // every swizzled offset in a register of its own.
    Word* shared;
    int origin;

    __device__ __forceinline__ Tile(Word* shared = own_shared(), int origin = 0) : shared(shared), origin(origin) {}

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
        return spread<PHASE, WORD_BITS, TILE_BITS - REG_BITS>(blockIdx.x % BLOCKS * THREADS + threadIdx.x);
    }

    __device__ __forceinline__ void load(const T* x, const Window<T>& window, const void* signs) {
        if constexpr (BLOCKS > 1) cluster_arrive();
        int thread = thread_index<0>() << PAIR_BITS;
        if constexpr (OVERLAP) wait_for_kernel_ahead();
        if constexpr (OVERLAP && COLUMN_BITS == TILE_BITS) let_next_kernel_start();  // a strided pass is the last
        uint4 vectors[WORDS >> VECTOR_BITS];
#pragma unroll
        for (int r = 0; r < WORDS; r += 1 << VECTOR_BITS)
            vectors[r >> VECTOR_BITS] = window.read(x, thread, register_index<0>(r) << PAIR_BITS);
        window.prefetch_ahead(x);
        scheduling_fence();  // every request goes out before the first instruction that waits for one
#pragma unroll
        for (int r = 0; r < WORDS; r += 1 << VECTOR_BITS) {
            uint4 bytes = window.template times_signs<SIGNS_BEFORE>(
                vectors[r >> VECTOR_BITS], signs, thread, register_index<0>(r) << PAIR_BITS);
            unpack(bytes.x, bytes.y, v + r);
            unpack(bytes.z, bytes.w, v + r + (1 << VECTOR_BITS) / 2);
        }
    }

    __device__ __forceinline__ void store(T* y, const Window<T>& window, const void* signs = nullptr) {
        if constexpr (ORDERING) reorder();
        int thread = thread_index<PHASES - 1>() << PAIR_BITS;
#pragma unroll
        for (int r = 0; r < WORDS; r += 1 << VECTOR_BITS) {
            uint2 lo = pack(v + r), hi = pack(v + r + (1 << VECTOR_BITS) / 2);
            int reg = register_index<PHASES - 1>(r) << PAIR_BITS;
            uint4 bytes = window.template times_signs<SIGNS_AFTER>({lo.x, lo.y, hi.x, hi.y}, signs, thread, reg);
            window.write(y, thread, reg, bytes);
        }
    }

    // From the layout of PHASE to the next one's. One barrier is enough: a thread overwrites only
    // the words that it read itself in the exchange before.
    template <int PHASE>
    __device__ __forceinline__ void exchange() {
        if constexpr (BLOCKS > 1 && PHASE == 0) {
            cluster_wait();  // for the arrival in load(): a block has shared memory only once it runs
            copy_shared<PHASE, true>();
            cluster_sync();
        } else {
            copy_shared<PHASE, true>();
            synchronize();
        }
        copy_shared<PHASE + 1, false>();
    }

    // For a tile that lies in shared memory already, each word at its `shared_index`.
    __device__ __forceinline__ void load_shared() { copy_shared<0, false>(); }

    // Where a word lies in a row of tiles in shared memory. That of a ^ b is that of a, ^ that of b.
    static __device__ __forceinline__ int shared_index(int index) {
        return (index & -BLOCK_WORDS) | swizzle(index & (BLOCK_WORDS - 1));
    }

  private:
    // Static shared memory ends at 48 KiB. The launch supplies a larger tile's.
    static __device__ __forceinline__ Word* own_shared() {
        if constexpr (sizeof(Word) * BLOCK_WORDS <= 48 * 1024) {
            __shared__ uint4 fixed[sizeof(Word) * BLOCK_WORDS / 16];
            return (Word*)fixed;
        } else {
            extern __shared__ uint4 dynamic[];
            return (Word*)dynamic;
        }
    }

    // A block may hold several tiles, and those of one warp need not wait for each other.
    static __device__ __forceinline__ void synchronize() {
        if constexpr (THREADS == 32) __syncwarp();
        else __syncthreads();
    }

    // Which element in natural order belongs at `index`: the transformed bits, reversed. For sequency order they
    // become a Gray code first.
    static __device__ __forceinline__ int natural_index(int index) {
        constexpr unsigned WORK = bit_range(FIRST_BIT, END_BIT);
        unsigned bits = index & WORK;
        if (ORDERING == 2) bits ^= bits >> 1 & WORK;
        return (index & ~WORK) | __brev(bits) >> (32 - END_BIT - FIRST_BIT);
    }

    // One more exchange, whose reads are scattered.
    __device__ __forceinline__ void reorder() {
        static_assert(BLOCKS == 1 || !ORDERING, "a block must hold whole transforms");
        copy_shared<PHASES - 1, true>();
        synchronize();
        auto place = [](int index) {
            index = natural_index(index);
            return swizzle(index >> PAIR_BITS) << PAIR_BITS | (index & PAIR_BITS);
        };
        int thread = (origin << PAIR_BITS) + place(thread_index<PHASES - 1>() << PAIR_BITS);
#pragma unroll
        for (int r = 0; r < WORDS; ++r) {
            int at = thread ^ place(register_index<PHASES - 1>(r) << PAIR_BITS);
            const auto* halves = (const unsigned short*)shared;
            if constexpr (PAIR_BITS) v[r] = halves[at] | unsigned(halves[at ^ place(1)]) << 16;
            else v[r] = shared[at];
        }
    }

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
        int thread = origin + swizzle(thread_index<PHASE>() & (BLOCK_WORDS - 1));
#pragma unroll
        for (int r = 0; r < WORDS; r += width) {
            // thread ^ reg, written so that all but the bank bits become an immediate offset.
            int reg = swizzle(register_index<PHASE>(r) & (BLOCK_WORDS - 1));
            Word* base = shared + (thread ^ (reg & bank_mask));
            auto* place = (Vector<Word, width>*)(base + (reg & ~bank_mask));
            Vector<Word, width> words;
            if constexpr (!WRITE) words = *place;
#pragma unroll
            for (int i = 0; i < width; ++i) {
                if constexpr (WRITE) words.at[i] = v[r + i];
                else v[r + i] = words.at[i];
            }
            if constexpr (BLOCKS > 1 && PHASE == 0) {
                int block = (thread_index<0>() | register_index<0>(r)) / BLOCK_WORDS;
                store_in_block(block, base, (reg & ~bank_mask) * sizeof(Word), words);
            } else if constexpr (WRITE) {
                *place = words;
            }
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
