#include <cstdio>

__global__ void __launch_bounds__(256) fill(int* out) {
    __shared__ int staged[1000];
    staged[threadIdx.x] = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

int main() {
    cudaDeviceProp device;
    cudaGetDeviceProperties(&device, 0);
    printf("warp %d, block %d\n", device.warpSize, device.maxThreadsPerBlock);
    printf("block up to %d x %d x %d\n", device.maxThreadsDim[0], device.maxThreadsDim[1], device.maxThreadsDim[2]);
    printf("grid up to %d x %d x %d\n", device.maxGridSize[0], device.maxGridSize[1], device.maxGridSize[2]);
    printf("shared %zu, constant %zu, %d registers\n", device.sharedMemPerBlock, device.totalConstMem, device.regsPerBlock);
    cudaFuncAttributes kernel;
    cudaFuncGetAttributes(&kernel, fill);
    printf("fill: %zu shared, %d threads\n", kernel.sharedSizeBytes, kernel.maxThreadsPerBlock);
    int grid, block, resident;
    cudaOccupancyMaxPotentialBlockSize(&grid, &block, fill);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, fill, block, 0);
    printf("best block %d, which fills the card: %d\n", block, grid == resident * device.multiProcessorCount);
}
