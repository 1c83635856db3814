#include <stdio.h>
const int N = 33 * 128, THREADS = 128, BLOCKS = 8;

__global__ void dot(const float* a, const float* b, float* partial) {
    __shared__ float cache[THREADS];
    float sum = 0;
    for (int i = threadIdx.x + blockIdx.x * blockDim.x; i < N; i += blockDim.x * gridDim.x) sum += a[i] * b[i];
    cache[threadIdx.x] = sum;
    for (int half = THREADS / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) cache[threadIdx.x] += cache[threadIdx.x + half];
    }
    if (threadIdx.x == 0) partial[blockIdx.x] = cache[0];
}

int main(void) {
    float *host[3], *device[3], sum = 0;
    cudaSetDeviceFlags(cudaDeviceMapHost);
    for (int i = 0; i < 3; ++i) {
        cudaHostAlloc((void**)&host[i], N * sizeof(float), cudaHostAllocMapped);
        cudaHostGetDevicePointer(&device[i], host[i], 0);
    }
    for (int i = 0; i < N; ++i) host[0][i] = i % 4, host[1][i] = 2;
    dot<<<BLOCKS, THREADS>>>(device[0], device[1], device[2]);
    cudaDeviceSynchronize();
    for (int i = 0; i < BLOCKS; ++i) sum += host[2][i];
    printf("%g of %d\n", sum, 3 * N);
    for (float* each : host) cudaFreeHost(each);
}
