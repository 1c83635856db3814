#include <cstdio>
#include <string>

__global__ void histogram(const char* text, unsigned length, unsigned* bins) {
    __shared__ unsigned own[7];
    if (threadIdx.x < 7) own[threadIdx.x] = 0;
    __syncthreads();
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < length; i += blockDim.x * gridDim.x)
        if (text[i] >= 'a' && text[i] <= 'z') atomicAdd(&own[(text[i] - 'a') / 4], 1);
    __syncthreads();
    if (threadIdx.x < 7) atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

int main() {
    std::string text;
    for (int i = 0; i < 300; ++i) text += "sphinx of black quartz, judge my vow. ";
    char* on_device;
    unsigned *bins, counts[7], expected[7] = {};
    cudaMalloc(&on_device, text.size());
    cudaMalloc(&bins, sizeof counts);
    cudaMemcpy(on_device, text.data(), text.size(), cudaMemcpyDefault);
    cudaMemset(bins, 0, sizeof counts);
    histogram<<<8, 128>>>(on_device, text.size(), bins);
    cudaMemcpy(counts, bins, sizeof counts, cudaMemcpyDefault);
    for (char c : text)
        if (islower(c)) ++expected[(c - 'a') / 4];
    for (int i = 0; i < 7; ++i) printf("%c: %u of %u\n", 'a' + 4 * i, counts[i], expected[i]);
}
