#include <cmath>
#include <iostream>

__global__ void saxpy(int n, float a, const float* x, float* y) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) y[i] = a * x[i] + y[i];
}

int main() {
    int N = 1 << 18, device, multiprocessors;
    float *x, *y;
    cudaMallocManaged(&x, N * sizeof(float));
    cudaMallocManaged(&y, N * sizeof(float));
    for (int i = 0; i < N; i++) x[i] = 1.0f, y[i] = 2.0f;
    cudaGetDevice(&device);
    cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device);
    saxpy<<<32 * multiprocessors, 256>>>(N, 3.0f, x, y);
    cudaDeviceSynchronize();
    float error = 0.0f;
    for (int i = 0; i < N; i++) error = fmax(error, fabs(y[i] - 5.0f));
    std::cout << "Max error: " << error << std::endl;
    cudaFree(x);
    cudaFree(y);
}
