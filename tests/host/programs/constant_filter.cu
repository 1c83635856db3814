#include <stdio.h>
#define RADIUS 2
__constant__ float taps[2 * RADIUS + 1];
__device__ int clipped;
static __device__ float bias = 0.5f;

__global__ void convolve(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = bias;
    for (int k = -RADIUS; k <= RADIUS; ++k) {
        if (i + k >= 0 && i + k < n) sum += taps[k + RADIUS] * in[i + k];
        else atomicAdd(&clipped, 1);
    }
    out[i] = sum;
}

int main(void) {
    float weights[] = {1, 3, 5, 3, 1}, signal[64], *in, *out, read_bias;
    for (int i = 0; i < 64; ++i) signal[i] = i % 8;
    cudaMalloc(&in, sizeof signal);
    cudaMalloc(&out, sizeof signal);
    cudaMemcpy(in, signal, sizeof signal, cudaMemcpyHostToDevice);
    cudaMemcpyToSymbol(taps, weights, sizeof weights);
    cudaMemcpyToSymbol(taps, weights, sizeof(float), 2 * sizeof(float));
    convolve<<<2, 32>>>(in, out, 64);
    cudaMemcpy(signal, out, sizeof signal, cudaMemcpyDeviceToHost);
    int count, *address;
    cudaGetSymbolAddress((void**)&address, clipped);
    cudaMemcpy(&count, address, sizeof count, cudaMemcpyDeviceToHost);
    cudaMemcpyFromSymbol(&read_bias, bias, sizeof read_bias);
    printf("%g %g %g, %d taps clipped, bias %g\n", signal[0], signal[10], signal[63], count, read_bias);
}
