#include <cstdio>
#include <cstdlib>
#define CHECK(call) do { cudaError_t e = call; if (e != cudaSuccess) { \
    fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(e)); exit(1); } } while (0)

template <class T, int THREADS> __global__ void sum_blocks(const T* in, T* out, int n) {
    __shared__ T warps[THREADS / 32];
    int i = blockIdx.x * THREADS + threadIdx.x;
    T sum = i < n ? in[i] : 0;
    for (int offset = 16; offset; offset /= 2) sum += __shfl_down_sync(~0u, sum, offset);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x) return;
    for (int warp = 1; warp < THREADS / 32; ++warp) sum += warps[warp];
    out[blockIdx.x] = sum;
}

template <class T> T total(int n) {
    T *values = new T[n], *in, *out, result;
    for (int i = 0; i < n; ++i) values[i] = i + 1;
    CHECK(cudaMalloc(&in, n * sizeof(T)));
    CHECK(cudaMalloc(&out, n * sizeof(T)));
    CHECK(cudaMemcpy(in, values, n * sizeof(T), cudaMemcpyHostToDevice));
    for (; n > 1; n = (n + 127) / 128) {
        sum_blocks<T, 128><<<(n + 127) / 128, 128>>>(in, out, n);
        CHECK(cudaGetLastError());
        T* spare = in;
        in = out, out = spare;
    }
    CHECK(cudaMemcpy(&result, in, sizeof result, cudaMemcpyDeviceToHost));
    return result;
}

int main() { printf("%d and %.1f\n", total<int>(1000), total<double>(50000)); }
