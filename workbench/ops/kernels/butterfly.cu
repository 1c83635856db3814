// The fast Walsh-Hadamard transform, y = scale H x, by additions and subtractions.
//
// A tile is read once, transformed in registers and written once, so memory bandwidth bounds the
// speed. window.cuh and tile.cuh describe the matrix and the knobs; x and y may be the same array.
// 16-bit data is widened to fp32 on the way in and rounded once on the way out.
#ifndef WB_BUTTERFLY_CU
#define WB_BUTTERFLY_CU

#include "tile.cuh"

// Transforms the bits of the register number that WORK names.
template <unsigned WORK, class Word, int N>
__device__ __forceinline__ void register_butterflies(Word (&v)[N]) {
#pragma unroll
    for (int step = 1; step < N; step *= 2) {
        if (!(WORK & step)) continue;
#pragma unroll
        for (int r = 0; r < N; ++r) {
            if (r & step) continue;
            Word a = v[r], b = v[r + step];
            v[r] = a + b;
            v[r + step] = a - b;
        }
    }
}

// Each phase transforms the bits that are in registers; an exchange then brings others there.
// Shuffles would be slower: two bits by shuffle cost as much as a whole exchange.
template <int PHASE = 0, class Share>
__device__ __forceinline__ void butterfly_phases(Share& tile) {
    register_butterflies<Share::template REGISTER_WORK<PHASE>>(tile.v);
    if constexpr (PHASE + 1 < Share::PHASES) {
        tile.template exchange<PHASE>();
        butterfly_phases<PHASE + 1>(tile);
    }
}

template <class T>
__global__ void CLUSTER_DIMS __maxnreg__(MAX_REGS)
fwt_butterfly(const T* x, T* y, long long rows, long long columns, Real<T> scale,
              const void* __restrict__ signs) {
    Window<T> window(rows, columns);
    Tile<T, Real<T>, 0> tile;
    tile.load(x, window, signs);
    butterfly_phases(tile);
#pragma unroll
    for (auto& value : tile.v) value *= scale;
    tile.store(y, window, signs);
}

#endif
