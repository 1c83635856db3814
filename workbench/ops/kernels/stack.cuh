// What the transforms of a length ORDER x 2^m share. They make y = scale kron(factor, H) x, where the factor is a
// dense ORDER x ORDER matrix of +1 and -1. With x seen as an ORDER x 2^m matrix X, that is scale factor X H.
//
// A block multiplies by the factor on the way from global into shared memory. Its WARPS warps then cut what lies
// there into tiles, and transform and store each as the kernel for a power of two does. So the array is read once
// and written once, and x and y may be the same.
//
// A block's share is a stack of MATRICES such matrices, with 2^WIDTH_BITS elements in a row, which follow each other
// in memory. Or, if STRIDED, it is some neighbouring columns of one wider matrix. The factor mixes each column by
// itself, so to it the matrices stand side by side, as COLUMNS columns.
#pragma once

#include "tile.cuh"

// Bit i of a word is set where the factor has -1 in column 2i of that word's 32; bit 16 + i, in column 2i + 1.
__device__ constexpr unsigned FACTOR[ORDER][(ORDER + 31) / 32] = {FACTOR_WORDS};

constexpr int WIDTH = 1 << WIDTH_BITS;
constexpr int COLUMNS = MATRICES * WIDTH;
constexpr int STACK_SIZE = ORDER * COLUMNS;
constexpr int TILES = (STACK_SIZE + (1 << TILE_BITS) - 1) >> TILE_BITS;
constexpr int TILES_AT_ONCE = WARPS * 32 / THREADS;
static_assert(THREADS == 32 || TILES % TILES_AT_ONCE == 0, "every thread must reach each barrier");

template <class T>
struct Stack {
    static constexpr int BYTES = Format<T>::BYTES;

    long long start, pitch;  // in bytes
    int columns;             // how many of COLUMNS are inside the array

    // The array is `matrices` x ORDER x `width` elements.
    __device__ Stack(long long matrices, long long width) {
        if constexpr (STRIDED) {
            unsigned across = (width + WIDTH - 1) / WIDTH;
            long long first = (long long)(blockIdx.x % across) * WIDTH;
            start = (blockIdx.x / across * (ORDER * width) + first) * BYTES;
            pitch = width * BYTES;
            columns = min(width - first, (long long)WIDTH);
        } else {
            start = (long long)blockIdx.x * STACK_SIZE * BYTES;
            pitch = WIDTH * BYTES;
            long long left = matrices - (long long)blockIdx.x * MATRICES;
            columns = MATRICES == 1 ? WIDTH : min(left, (long long)MATRICES) * WIDTH;
        }
    }

    // Within the stack, whose elements are in the order of memory.
    static __device__ __forceinline__ unsigned index(unsigned row, unsigned column) {
        return (MATRICES == 1 ? column : column / WIDTH * (ORDER * WIDTH) + column % WIDTH) + row * WIDTH;
    }

    // COUNT neighbours in a row, times their signs. Past the array's edge they repeat its last, and are never stored.
    template <class Unit, int COUNT>
    __device__ __forceinline__ Vector<Unit, COUNT * BYTES / sizeof(Unit)> read(
        const T* x, const void* signs, unsigned row, unsigned column) const {
        using Units = Vector<Unit, COUNT * BYTES / sizeof(Unit)>;
        if (STRIDED || MATRICES > 1) column = min(column, unsigned(columns - COUNT));
        Units units = *(const Units*)((const char*)x + start + index(0, column) * BYTES + row * pitch);
        if constexpr (SIGNS_BEFORE != 0) multiply_by_signs<BYTES>(units, signs, row * WIDTH + column % WIDTH);
        return units;
    }

    // The word in shared memory that holds an element, for tiles of type Share.
    template <class Share, class Word>
    static __device__ __forceinline__ Word* in_shared(Word* shared, unsigned row, unsigned column) {
        auto place = [](unsigned index) { return Share::shared_index(index >> Share::PAIR_BITS); };
        if constexpr (MATRICES > 1) return shared + place(index(row, column));
        // A row's and a column's places share only their bank bits. Where the row is known, the rest is an immediate.
        constexpr int BANKS = (8 << Share::CHUNK_BITS) - 1;
        return shared + (place(column) ^ (place(row * WIDTH) & BANKS)) + (place(row * WIDTH) & ~BANKS);
    }

    // Once every thread has put its part of the stack into `shared`: calls transform(tile) for each, and stores it.
    template <class Share, class Word, class Transform>
    __device__ __forceinline__ void finish(Word* shared, T* y, const void* signs, Transform transform) const {
        // What the stack leaves of the last tile is transformed too.
        constexpr int USED = STACK_SIZE >> Share::PAIR_BITS;
        for (int word = USED + threadIdx.x; word < TILES * Share::BLOCK_WORDS; word += WARPS * 32)
            shared[Share::shared_index(word)] = 0;
        __syncthreads();
#pragma unroll 1
        for (int number = threadIdx.x / THREADS; number < TILES; number += TILES_AT_ONCE) {
            Share tile(shared, number * Share::BLOCK_WORDS);
            tile.load_shared();
            transform(tile);
            tile.store((T*)((char*)y + start), window(number), signs);
        }
    }

    // Where the stack's tile of this number lies, from `start`.
    __device__ __forceinline__ Window<T> window(int tile) const {
        int first = tile << TILE_BITS;
        if constexpr (STRIDED) return {first / WIDTH * pitch, pitch, ORDER - first / WIDTH, columns};
        else return {first * BYTES, 0, 1, ORDER * columns - first};
    }

    // As Window's.
    __device__ __forceinline__ void prefetch_ahead(const T* x) const {
        if (AHEAD == 0 || blockIdx.x + AHEAD + 1 >= gridDim.x) return;
        const char* later = (const char*)x + start + (long long)AHEAD * STACK_SIZE * BYTES;
#pragma unroll
        for (int first = 0; first < STACK_SIZE * BYTES; first += WARPS * 32 * 128) {
            int byte = first + threadIdx.x * 128;
            if (byte < STACK_SIZE * BYTES) prefetch_to_l2(later + byte);
        }
    }
};
