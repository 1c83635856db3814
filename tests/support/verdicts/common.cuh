// Arrays hold T, a knob. Arithmetic is in A: float, or double for double.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda/std/type_traits>

using A = cuda::std::conditional_t<sizeof(T) == 8, double, float>;

constexpr int BLOCK = 64;

__device__ inline int thread() { return blockIdx.x * BLOCK + threadIdx.x; }

template <class F> __device__ A over_block(A value, F combine) {
    __shared__ A warps[BLOCK / 32];
    for (int lanes = 16; lanes; lanes /= 2) value = combine(value, __shfl_xor_sync(~0u, value, lanes));
    __syncthreads();
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
    __syncthreads();
    return combine(warps[0], warps[1]);
}

__device__ inline A block_sum(A value) { return over_block(value, [](A a, A b) { return a + b; }); }
__device__ inline A block_max(A value) { return over_block(value, [](A a, A b) { return fmax(a, b); }); }

// Rounded to the next narrower type: the usual way to lose precision by accident.
__device__ inline A narrowed(A value) { return sizeof(T) == 8 ? A(float(value)) : A(float(__half(float(value)))); }
