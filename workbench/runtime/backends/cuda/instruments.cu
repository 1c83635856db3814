// The kernels that measuring itself needs: a delay, an L2 flush, and FMA loops for the arithmetic ceilings.
#include <cuda_fp16.h>

// Keeps the stream busy while the host queues the timed region, so that launch gaps fall outside it.
// Each SM has its own clock, and on a shared card a preempted block may resume on an SM whose clock is far behind.
extern "C" __global__ void hold(long long cycles) {
    for (long long last = clock64(), now; cycles > 0; last = now) cycles -= max((now = clock64()) - last, 0LL);
}

// Fills L2 with clean lines of a scratch buffer of zeros. Writing them instead would leave dirty lines, and the
// timed kernel would pay for their write-back.
extern "C" __global__ void flush_l2(uint4* scratch, unsigned count) {
    unsigned seen = 0;
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        const uint4 v = __ldcg(scratch + i);
        seen |= v.x | v.y | v.z | v.w;
    }
    if (seen) scratch[0].x = seen;  // Never true, but the compiler must keep the loads.
}

constexpr int CHAINS = 8;  // Independent FMAs in flight for each thread.
constexpr int UNROLL = 32;

template <class T, class Fma>
__device__ void fma_loop(T* sink, T scale, T offset, int rounds, Fma fused) {
    T x[CHAINS];
#pragma unroll
    for (int c = 0; c < CHAINS; ++c) x[c] = sink[c * blockDim.x + threadIdx.x];
    for (int round = 0; round < rounds; round += UNROLL) {
#pragma unroll
        for (int i = 0; i < UNROLL * CHAINS; ++i) x[i % CHAINS] = fused(x[i % CHAINS], scale, offset);
    }
#pragma unroll
    for (int c = 0; c < CHAINS; ++c) sink[c * blockDim.x + threadIdx.x] = x[c];
}

extern "C" __global__ void fma_float16(__half2* sink, float scale, int rounds) {
    // The halves differ, because an operand that is broadcast rules out HFMA2.MMA, and with it half the rate.
    fma_loop(sink, __floats2half2_rn(scale, -scale), __floats2half2_rn(-scale, scale), rounds,
             [](__half2 a, __half2 b, __half2 c) { return __hfma2(a, b, c); });
}

extern "C" __global__ void fma_float32(float* sink, float scale, int rounds) {
    fma_loop(sink, scale, 0.5f, rounds, [](float a, float b, float c) { return fmaf(a, b, c); });
}

extern "C" __global__ void fma_float64(double* sink, float scale, int rounds) {
    fma_loop(sink, double(scale), 0.5, rounds, [](double a, double b, double c) { return fma(a, b, c); });
}
