#include <stdio.h>
#include <stdlib.h>

__global__ void vecAddKernel(float* A, float* B, float* C, int n) {
    int i = threadIdx.x + blockDim.x * blockIdx.x;
    if (i < n) C[i] = A[i] + B[i];
}

void vecAdd(float* A, float* B, float* C, int n) {
    float *A_d, *B_d, *C_d;
    int size = n * sizeof(float);
    cudaMalloc((void**)&A_d, size);
    cudaMalloc((void**)&B_d, size);
    cudaMalloc((void**)&C_d, size);
    cudaMemcpy(A_d, A, size, cudaMemcpyHostToDevice);
    cudaMemcpy(B_d, B, size, cudaMemcpyHostToDevice);
    vecAddKernel<<<ceil(n / 256.0), 256>>>(A_d, B_d, C_d, n);
    cudaMemcpy(C, C_d, size, cudaMemcpyDeviceToHost);
    cudaFree(A_d);
    cudaFree(B_d);
    cudaFree(C_d);
}

int main() {
    int n = 10000, wrong = 0;
    float *A = (float*)malloc(n * sizeof(float)), *B = (float*)malloc(n * sizeof(float)), *C = new float[n];
    for (int i = 0; i < n; i++) A[i] = i, B[i] = 0.5f * i;
    vecAdd(A, B, C, n);
    for (int i = 0; i < n; i++) wrong += C[i] != 1.5f * i;
    printf("C[%d] = %.1f, %d wrong\n", n - 1, C[n - 1], wrong);
    free(A);
    free(B);
    delete[] C;
}
