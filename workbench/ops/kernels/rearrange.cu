// The signs and the order of a transform, as a pass of their own, for layouts where no other pass can take them.
//
// The array is (outer, length, inner) elements of BYTES each. Both ordered matrices are symmetric, so to reorder the
// results of a transform is to reorder its inputs the other way round, which this does. ORDERING is as in tile.cuh,
// and unless it is 0, x and y must differ. With SIGNED, each input is multiplied by its sign.
#include "instructions.cuh"
#include "signs.cuh"

constexpr int THREADS = 256, EACH = 4;

// The input that the transform in natural order must find at `position`.
__device__ __forceinline__ unsigned source_of(unsigned position, unsigned length) {
    if (ORDERING == 0) return position;
    unsigned source = __brev(position) >> __clz(length - 1);
    if (ORDERING == 2) {  // from a Gray code back to its number
#pragma unroll
        for (int shift = 1; shift < 32; shift *= 2) source ^= source >> shift;
    }
    return source;
}

template <class T>
__global__ void __launch_bounds__(THREADS)
rearrange(const T* x, T* y, long long size, unsigned length, long long inner, const void* signs) {
    using Element = Vector<Bits<BYTES>, 1>;
    const long long first = (long long)blockIdx.x * (THREADS * EACH) + threadIdx.x;
    // One division for the thread's first element. The others are a fixed step further on.
    const unsigned step = THREADS / inner % length, step_inner = THREADS % inner;
    unsigned position = first / inner % length;
    long long within = first % inner;

    Element elements[EACH];
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
        if (first + i * THREADS >= size) break;
        unsigned source = source_of(position, length);
        elements[i] = ((const Element*)x)[first + i * THREADS + ((long long)source - position) * inner];
        if constexpr (SIGNED) multiply_by_signs<BYTES>(elements[i], signs, source);
        within += step_inner;
        position += step + (within >= inner);
        if (within >= inner) within -= inner;
        if (position >= length) position -= length;
    }
#pragma unroll
    for (int i = 0; i < EACH; ++i)
        if (first + i * THREADS < size) ((Element*)y)[first + i * THREADS] = elements[i];
}
