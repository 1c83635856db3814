// The Hadamard transform of 16-bit data of a length ORDER x 2^m, on tensor cores. stack.cuh has the outline.
//
// The data is mma's left operand, transposed: a warp holds all the rows of 8 x VECTOR columns, each lane VECTOR
// neighbours from every fourth pair of rows. The factor is the right operand, eight of its rows at a time. Its
// entries differ only in their sign bit, so a shift and a mask make a register of two from the table of bits.
#include "tensor.cu"
#include "stack.cuh"

constexpr int DEPTH = (ORDER + 15) / 16;  // products that it takes to sum a column
constexpr int PAIRS_HELD = VECTOR / 2;

// VECTOR columns of a row. Where matrices are narrower than that, or not aligned, they come in pieces.
template <class T>
__device__ __forceinline__ Vector<unsigned, PAIRS_HELD> read_pairs(
    const Stack<T>& stack, const T* x, const void* signs, int row, int column) {
    constexpr int PIECE = ALIGNED ? least(VECTOR, WIDTH) : 1;
    Vector<unsigned, PAIRS_HELD> pairs = {};
#pragma unroll
    for (int first = 0; first < VECTOR; first += PIECE) {
        if constexpr (PIECE == 1) {
            unsigned half = stack.template read<unsigned short, 1>(x, signs, row, column + first).at[0];
            pairs.at[first / 2] |= half << first % 2 * 16;
        } else {
            auto piece = stack.template read<unsigned, PIECE>(x, signs, row, column + first);
#pragma unroll
            for (int i = 0; i < PIECE / 2; ++i) pairs.at[first / 2 + i] = piece.at[i];
        }
    }
    return pairs;
}

// Rows `row` and the next, of VECTOR columns. sums[p] is the result of one product, as mma_16bit lays it out.
template <class T, class Share>
__device__ __forceinline__ void write_rows(unsigned* shared, int row, int column, const float (&sums)[PAIRS_HELD][4]) {
#pragma unroll
    for (int next = 0; next < 2; ++next) {
        if (ORDER % 8 && row + next >= ORDER) continue;
        if constexpr (WIDTH == 1) {  // a word in shared memory is then two rows
#pragma unroll
            for (int i = 0; i < VECTOR; ++i) {
                auto* word = (unsigned short*)Stack<T>::template in_shared<Share>(shared, row + next, column + i);
                word[Stack<T>::index(row + next, column + i) % 2] = narrow<T>(sums[i / 2][i % 2 * 2 + next], 0.0f);
            }
        } else {
            constexpr int PIECE = least(VECTOR, WIDTH) / 2;
#pragma unroll
            for (int first = 0; first < PAIRS_HELD; first += PIECE) {
                Vector<unsigned, PIECE> pairs;
#pragma unroll
                for (int i = 0; i < PIECE; ++i)
                    pairs.at[i] = narrow<T>(sums[first + i][next], sums[first + i][2 + next]);
                *(decltype(pairs)*)Stack<T>::template in_shared<Share>(shared, row + next, column + 2 * first) = pairs;
            }
        }
    }
}

// `scale` is a power of two, and rides in the factor's entries.
template <class Share, class T>
__device__ __forceinline__ void factor_by_mma(
    const Stack<T>& stack, const T* x, const void* signs, unsigned* shared, float scale) {
    static_assert(COLUMNS % (8 * VECTOR) == 0, "every lane takes part in a product");
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    const unsigned plus = narrow<T>(scale, scale);
#pragma unroll 1
    for (unsigned column = threadIdx.x / 4 * VECTOR; column < COLUMNS; column += WARPS * 8 * VECTOR) {
        Vector<unsigned, PAIRS_HELD> rows[2 * DEPTH][2] = {};
#pragma unroll
        for (int i = 0; i < 2 * DEPTH; ++i) {
#pragma unroll
            for (int next = 0; next < 2; ++next) {
                int row = 8 * i + 2 * t + next;
                if (8 * i + 8 <= ORDER || (8 * i < ORDER && row < ORDER))
                    rows[i][next] = read_pairs(stack, x, signs, row, column);
            }
        }
        // A register came as two columns of one row, and mma wants two rows of one column.
        unsigned data[PAIRS_HELD][DEPTH][4];
#pragma unroll
        for (int p = 0; p < PAIRS_HELD; ++p) {
#pragma unroll
            for (int i = 0; i < 2 * DEPTH; ++i) {
                data[p][i / 2][i % 2 * 2] = __byte_perm(rows[i][0].at[p], rows[i][1].at[p], 0x5410);
                data[p][i / 2][i % 2 * 2 + 1] = __byte_perm(rows[i][0].at[p], rows[i][1].at[p], 0x7632);
            }
        }
        // Each product waits for the one before it, so several groups of rows go side by side.
#pragma unroll 4
        for (int top = 0; top < ORDER; top += 8) {
            const unsigned* words = FACTOR[min(top + g, ORDER - 1)];
            float sums[PAIRS_HELD][4] = {};
#pragma unroll
            for (int step = 0; step < DEPTH; ++step) {
                unsigned bits = words[step / 2] >> t;
                auto entries = [&](int i) { return (bits << (15 - 8 * (step % 2) - 4 * i) & 0x80008000) | plus; };
#pragma unroll
                for (int p = 0; p < PAIRS_HELD; ++p) mma_16bit<T>(sums[p], data[p][step], entries(0), entries(1));
            }
            write_rows<T, Share>(shared, top + 2 * t, column, sums);
        }
    }
}

template <class T>
__global__ void __maxnreg__(MAX_REGS)
fwt_factor_mma(const T* x, T* y, long long matrices, long long width, float scale,
               const void* __restrict__ signs) {
    extern __shared__ uint4 dynamic[];
    Stack<T> stack(matrices, width);
    stack.prefetch_ahead(x);
    Scale shares = {scale, END_BIT - FIRST_BIT};
    float share = shares.take_power_of_two(highest_bit(2 * ORDER - 1));
    factor_by_mma<Pairs<T>>(stack, x, signs, (unsigned*)dynamic, share);
    stack.template finish<Pairs<T>>(
        (unsigned*)dynamic, y, signs, [&](Pairs<T>& tile) { tensor_phases<T>(tile, shares); });
}
