#include <stdio.h>

__global__ void hello(int round) { printf("round %d: hello from thread %d\n", round, threadIdx.x); }

int main(int argc, char** argv) {
    hello<<<1, 3>>>(1);
    printf("the host does not wait, and has %d argument\n", argc);
    cudaDeviceSynchronize();
    printf("now it has waited\n");
    hello<<<1, 1>>>(2);
    cudaDeviceReset();
    return 0;
}
