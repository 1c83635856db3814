#include <cstdio>

__global__ void idle() {}

void show(const char* what, cudaError_t status) { printf("%s: %s\n", what, status ? "refused" : "no error"); }

int main() {
    idle<<<1, 2048>>>();
    show("the wait after a block of 2048", cudaDeviceSynchronize());
    show("a peek", cudaPeekAtLastError());
    show("the last error", cudaGetLastError());
    show("the last error again", cudaGetLastError());
    void* memory;
    cudaError_t status = cudaMalloc(&memory, size_t(1) << 42);
    printf("%s, %s\n", cudaGetErrorName(status), cudaGetErrorString(status));
    printf("%s\n", cudaGetErrorString(cudaSetDevice(99)));
    show("a null pointer freed", cudaFree(nullptr));
}
