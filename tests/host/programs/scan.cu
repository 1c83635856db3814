#include <cstdio>
#include <numeric>
#include <vector>
constexpr int SECTION = 64;

__global__ void scan_sections(int* values, int* totals, int n) {
    extern __shared__ int section[];
    int i = blockIdx.x * SECTION + threadIdx.x;
    section[threadIdx.x] = i < n ? values[i] : 0;
    for (int stride = 1; stride < SECTION; stride *= 2) {
        __syncthreads();
        int earlier = threadIdx.x >= stride ? section[threadIdx.x - stride] : 0;
        __syncthreads();
        section[threadIdx.x] += earlier;
    }
    if (i < n) values[i] = section[threadIdx.x];
    if (threadIdx.x == SECTION - 1) totals[blockIdx.x] = section[threadIdx.x];
}

__global__ void add_totals(int* values, const int* totals, int n) {
    int i = blockIdx.x * SECTION + threadIdx.x;
    if (blockIdx.x && i < n) values[i] += totals[blockIdx.x - 1];
}

void scan(int* values, int n) {
    int blocks = (n + SECTION - 1) / SECTION, *totals;
    cudaMalloc(&totals, blocks * sizeof(int));
    scan_sections<<<blocks, SECTION, SECTION * sizeof(int)>>>(values, totals, n);
    if (blocks > 1) {
        scan(totals, blocks);
        add_totals<<<blocks, SECTION>>>(values, totals, n);
    }
    cudaFree(totals);
}

int main() {
    std::vector<int> given(9000), expected(9000);
    for (int i = 0; i < 9000; ++i) given[i] = i * i % 13;
    std::partial_sum(given.begin(), given.end(), expected.begin());
    int* values;
    cudaMalloc(&values, 9000 * sizeof(int));
    cudaMemcpy(values, given.data(), 9000 * sizeof(int), cudaMemcpyHostToDevice);
    scan(values, 9000);
    cudaMemcpy(given.data(), values, 9000 * sizeof(int), cudaMemcpyDeviceToHost);
    printf("last %d, %s\n", given.back(), given == expected ? "equal" : "different");
}
