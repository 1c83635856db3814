// Multiplies a stack by the factor with additions alone, from global into shared memory.
//
// A thread takes a column, and OUTPUTS rows of the result. Four inputs have only eight signed sums, up to their
// sign, which take 12 additions; each output then needs one addition for the four (the method of Four Russians).
// The factor is known when this is compiled, so picking a sum costs nothing.
#pragma once

#include "stack.cuh"

constexpr int PARTS = (ORDER + OUTPUTS - 1) / OUTPUTS;

template <class T>
__device__ __forceinline__ Real<T> read_real(const Stack<T>& stack, const T* x, const void* signs, int row, int column) {
    if constexpr (is_same<T, double>)
        return __longlong_as_double(stack.template read<unsigned long long, 1>(x, signs, row, column).at[0]);
    else if constexpr (is_same<T, float>)
        return __uint_as_float(stack.template read<unsigned, 1>(x, signs, row, column).at[0]);
    else
        return widen<T>(stack.template read<unsigned short, 1>(x, signs, row, column).at[0]).x;
}

// Bit i is set where row `row` of the factor has -1 in column `first` + i, for four columns.
__device__ constexpr unsigned four_entries(int row, int first) {
    unsigned word = FACTOR[row][first / 32] >> first % 32 / 2;
    return (word & 1) | (word >> 15 & 2) | (word << 1 & 4) | (word >> 14 & 8);
}

// Adds to each of `sums` its row's share of the inputs from FIRST on.
template <int TOP, int FIRST = 0, class T, int ROWS>
__device__ __forceinline__ void add_inputs(
    Real<T> (&sums)[ROWS], const Stack<T>& stack, const T* x, const void* signs, int column) {
    Real<T> four[8];  // bit i of the index says that input i + 1 is subtracted from the first
    four[0] = read_real(stack, x, signs, FIRST, column);
#pragma unroll
    for (int i = 1; i < 4; ++i) {
        Real<T> input = FIRST + i < ORDER ? read_real(stack, x, signs, FIRST + i, column) : 0;
#pragma unroll
        for (int known = 0; known < 1 << (i - 1); ++known) {
            four[known + (1 << (i - 1))] = four[known] - input;
            four[known] += input;
        }
    }
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
        unsigned entries = four_entries(TOP + r, FIRST);
        Real<T> term = entries & 1 ? -four[7 - entries / 2] : four[entries / 2];
        sums[r] = FIRST == 0 ? term : sums[r] + term;
    }
    if constexpr (FIRST + 4 < ORDER) add_inputs<TOP, FIRST + 4>(sums, stack, x, signs, column);
}

template <class Share, int PART = 0, class T>
__device__ __forceinline__ void sum_column(
    const Stack<T>& stack, const T* x, const void* signs, Real<T>* shared, int part, int column) {
    if (PART + 1 == PARTS || part == PART) {
        constexpr int TOP = PART * OUTPUTS, ROWS = least(OUTPUTS, ORDER - TOP);
        Real<T> sums[ROWS];
        add_inputs<TOP>(sums, stack, x, signs, column);
#pragma unroll
        for (int r = 0; r < ROWS; ++r) *Stack<T>::template in_shared<Share>(shared, TOP + r, column) = sums[r];
    } else if constexpr (PART + 1 < PARTS) {
        sum_column<Share, PART + 1>(stack, x, signs, shared, part, column);
    }
}

template <class Share, class T>
__device__ __forceinline__ void factor_by_sums(const Stack<T>& stack, const T* x, const void* signs, Real<T>* shared) {
    static_assert(COLUMNS % 32 == 0, "the lanes of a warp must take the same part");
#pragma unroll 1
    for (unsigned item = threadIdx.x; item < PARTS * COLUMNS; item += WARPS * 32)
        sum_column<Share>(stack, x, signs, shared, item / COLUMNS, item % COLUMNS);
}
