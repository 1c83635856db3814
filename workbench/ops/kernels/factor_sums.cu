// The Hadamard transform of a length ORDER x 2^m, with the factor applied by additions. stack.cuh has the outline.
//
// A thread takes a column, and OUTPUTS rows of the result. Four inputs have only eight signed sums, up to their
// sign, which take 12 additions; each output then needs one addition for the four (the method of Four Russians).
// The factor is known when this is compiled, so picking a sum costs nothing. The power of two goes by butterflies,
// or with SLICES on INT8 tensor cores.
#include "sliced.cu"
#include "stack.cuh"

constexpr int PARTS = (ORDER + OUTPUTS - 1) / OUTPUTS;

template <class T>
__device__ __forceinline__ Real<T> read_real(
    const Stack<T>& stack, const T* x, const void* signs, int row, int column) {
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

// The parts of a column are dealt out to TEAMS threads.
template <class Share, int TEAMS, int PART = 0, class T>
__device__ __forceinline__ void sum_column(
    const Stack<T>& stack, const T* x, const void* signs, Real<T>* shared, int team, int column) {
    if (PART % TEAMS == team) {
        constexpr int TOP = PART * OUTPUTS, ROWS = least(OUTPUTS, ORDER - TOP);
        Real<T> sums[ROWS];
        add_inputs<TOP>(sums, stack, x, signs, column);
#pragma unroll
        for (int r = 0; r < ROWS; ++r) *Stack<T>::template in_shared<Share>(shared, TOP + r, column) = sums[r];
    }
    if constexpr (PART + 1 < PARTS) sum_column<Share, TEAMS, PART + 1>(stack, x, signs, shared, team, column);
}

template <class Share, class T>
__device__ __forceinline__ void factor_by_sums(const Stack<T>& stack, const T* x, const void* signs, Real<T>* shared) {
    static_assert(COLUMNS % 32 == 0, "the lanes of a warp must take the same part");
    // A large factor has few columns, and takes five times as long to compile inside a loop.
    if constexpr (COLUMNS <= WARPS * 32) {
        constexpr int TEAMS = WARPS * 32 / COLUMNS;
        sum_column<Share, TEAMS>(stack, x, signs, shared, threadIdx.x / COLUMNS, threadIdx.x % COLUMNS);
    } else {
#pragma unroll 1
        for (unsigned column = threadIdx.x; column < COLUMNS; column += WARPS * 32)
            sum_column<Share, 1>(stack, x, signs, shared, 0, column);
    }
}

template <class T>
__global__ void __maxnreg__(MAX_REGS)
fwt_factor_sums(const T* x, T* y, long long matrices, long long width, Real<T> scale,
                const void* __restrict__ signs) {
    using Share = Tile<T, Real<T>, SLICES ? 2 : 0>;
    extern __shared__ uint4 dynamic[];
    Stack<T> stack(matrices, width);
    stack.prefetch_ahead(x);
    factor_by_sums<Share>(stack, x, signs, (Real<T>*)dynamic);
    stack.template finish<Share>((Real<T>*)dynamic, y, signs, [&](Share& tile) {
        if constexpr (SLICES == 0) butterfly_phases(tile);
        else sliced_phases(tile);
#pragma unroll
        for (auto& value : tile.v) value *= scale;
    });
}
