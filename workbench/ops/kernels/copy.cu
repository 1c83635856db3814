// The yardstick for data in L2: it moves `count` vectors of 16 bytes, and computes nothing.
__global__ void __launch_bounds__(THREADS) copy_vectors(const unsigned char* x, unsigned char* y, int count) {
    const int first = blockIdx.x * THREADS * VECTORS + threadIdx.x;
    uint4 held[VECTORS];
#pragma unroll
    for (int v = 0; v < VECTORS; ++v)
        if (const int i = first + v * THREADS; i < count) held[v] = reinterpret_cast<const uint4*>(x)[i];
#pragma unroll
    for (int v = 0; v < VECTORS; ++v)
        if (const int i = first + v * THREADS; i < count) reinterpret_cast<uint4*>(y)[i] = held[v];
}
