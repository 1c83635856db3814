// The Hadamard transform of a length ORDER x 2^m: y = scale kron(factor, H) x, where the factor is a dense
// ORDER x ORDER matrix of +1 and -1. Seen as an ORDER x 2^m matrix X, that is scale factor X H.
//
// A block multiplies by the factor on the way from global into shared memory. Its WARPS warps then cut what lies
// there into tiles, and transform and store each as the kernel for a power of two does. So the array is read once and
// written once, and x and y may be the same. stack.cuh and tile.cuh describe the knobs.
//
// With TENSOR, both steps are 16-bit products. With SLICES, the second is on INT8 tensor cores. Otherwise both are sums.
#if TENSOR
#include "tensor.cu"
#include "factor_mma.cuh"
#elif SLICES
#include "sliced.cu"
#include "factor_sums.cuh"
#else
#include "butterfly.cu"
#include "factor_sums.cuh"
#endif

constexpr int TILES = (STACK_SIZE + (1 << TILE_BITS) - 1) >> TILE_BITS;
constexpr int TILES_AT_ONCE = WARPS * 32 / THREADS;
static_assert(THREADS == 32 || TILES % TILES_AT_ONCE == 0, "every thread must reach each barrier");

template <class T>
__global__ void __maxnreg__(MAX_REGS)
fwt_factored(const T* x, T* y, long long matrices, long long width, Real<T> scale, const void* signs) {
#if TENSOR
    using Word = unsigned;
    using Share = Pairs<T>;
#else
    using Word = Real<T>;
    using Share = Tile<T, Word, SLICES ? 2 : 0>;
#endif
    extern __shared__ uint4 dynamic[];
    Word* shared = (Word*)dynamic;
    Stack<T> stack(matrices, width);
    stack.prefetch_ahead(x);

    // What the stack leaves of the last tile is transformed too.
    for (int word = (STACK_SIZE >> Share::PAIR_BITS) + threadIdx.x; word < TILES * Share::BLOCK_WORDS; word += WARPS * 32)
        shared[Share::shared_index(word)] = 0;
#if TENSOR
    Scale shares = {scale, END_BIT - FIRST_BIT};
    factor_by_mma<Share>(stack, x, signs, shared, shares.take_power_of_two(highest_bit(2 * ORDER - 1)));
#else
    factor_by_sums<Share>(stack, x, signs, shared);
#endif
    __syncthreads();

#pragma unroll 1
    for (int number = threadIdx.x / THREADS; number < TILES; number += TILES_AT_ONCE) {
        Share tile(shared + number * Share::BLOCK_WORDS);
        tile.load_shared();
#if TENSOR
        tensor_phases<T>(tile, shares);
#else
#if SLICES
        sliced_phases(tile);
#else
        butterfly_phases(tile);
#endif
#pragma unroll
        for (Word& value : tile.v) value *= scale;
#endif
        tile.store((T*)((char*)y + stack.start), stack.window(number), signs);
    }
}
