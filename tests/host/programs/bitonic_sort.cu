#include <algorithm>
#include <iostream>
#include <random>
#include <vector>

__global__ void sort_in_shared(unsigned* keys, int n) {
    extern __shared__ unsigned held[];
    for (int i = threadIdx.x; i < n; i += blockDim.x) held[i] = keys[i];
    for (int run = 2; run <= n; run *= 2)
        for (int gap = run / 2; gap; gap /= 2) {
            __syncthreads();
            for (int pair = threadIdx.x; pair < n / 2; pair += blockDim.x) {
                int low = 2 * pair - pair % gap;
                unsigned a = held[low], b = held[low + gap];
                if ((a > b) == !(low & run)) held[low] = b, held[low + gap] = a;
            }
        }
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) keys[i] = held[i];
}

int main() {
    const int n = 1 << 14, bytes = n * sizeof(unsigned);
    std::vector<unsigned> keys(n);
    std::generate(keys.begin(), keys.end(), std::minstd_rand(1));
    unsigned* on_device;
    cudaMalloc(&on_device, bytes);
    cudaMemcpy(on_device, keys.data(), bytes, cudaMemcpyHostToDevice);
    cudaFuncSetAttribute(sort_in_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
    sort_in_shared<<<1, 1024, bytes>>>(on_device, n);
    cudaMemcpy(keys.data(), on_device, bytes, cudaMemcpyDeviceToHost);
    std::cout << "sorted: " << std::is_sorted(keys.begin(), keys.end()) << ", least " << keys[0] << "\n";
}
