#include <cuda_fp16.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>
#define ON_DEVICE __device__ __forceinline__
#define SUITE(name) void suite_##name(int x)

__constant__ float gain = 1;
__device__ int calls;
struct View { float* data; int n; };
enum class Sign : char { Plus = 1, Minus = -1 };

ON_DEVICE float amplified(float x) { return gain * x; }
SUITE(unused) {}

template <class T> __global__ void add(const T* a, const T* b, T* c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}

__global__ void amplify(View view) {
    if (threadIdx.x < view.n) view.data[threadIdx.x] = amplified(view.data[threadIdx.x]);
    if (threadIdx.x == 0) ++calls;
}

extern "C" void solve(const float* a, const float* b, float* c, int n) {
    add<<<(n + BLOCK - 1) / BLOCK, BLOCK>>>(a, b, c, n);
    cudaDeviceSynchronize();
}

// As a book has it, for arrays of the host's.
void staged(float* a, float* b, float* c, int n) {
    float* scratch;
    cudaMalloc(&scratch, 2 * n * sizeof(float));
    cudaMemcpy(scratch, a, n * sizeof(float), cudaMemcpyHostToDevice);
    cudaMemcpy(scratch + n, b, n * sizeof(float), cudaMemcpyHostToDevice);
    add<<<(n + 31) / 32, 32>>>(scratch, scratch + n, scratch, n);
    cudaMemcpy(c, scratch, n * sizeof(float), cudaMemcpyDeviceToHost);
    cudaFree(scratch);
}

template <class T, int THREADS> void launch(const T* a, T* c, int n, cudaStream_t stream) {
    add<<<(n + THREADS - 1) / THREADS, THREADS, 0, stream>>>(a, a, c, n);
}

void doubled(float* x, int n) { add<<<1, n>>>(x, x, x, n); }
void doubled(__half* x, int n) { add<<<1, n>>>(x, x, x, n); }

namespace filters {
static inline void set_gain(float value) { cudaMemcpyToSymbol(gain, &value, sizeof value); }
void apply(View view) { amplify<<<1, 32>>>(view); }
}  // namespace filters

float last(float values[], size_t n, Sign sign = Sign::Plus) {
    float value;
    cudaMemcpy(&value, values + n - 1, sizeof value, cudaMemcpyDeviceToHost);
    return value * int(sign);
}

int volume(dim3 size, int times = 2) { return size.x * size.y * size.z * times; }
int guarded(int x) try { return x + 1; } catch (...) { return 0; }
std::vector<float> many() { return {}; }
void output(int& result) {}
void greet(int times) { printf("hello %d\n", times); }
void takes_a_string(const std::string& text) {}
float read_on_host(const float* values) { return values[0]; }
void too_wide(float* x) { add<<<1, 2048>>>(x, x, x, 1); }
void give_up() { exit(2); }

#if 0
void absent() {}
#endif
