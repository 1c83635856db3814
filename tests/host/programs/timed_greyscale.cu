#include <cstdio>
#include <vector>

__global__ void grey(const uchar3* in, unsigned char* out, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) {
        uchar3 pixel = in[y * width + x];
        out[y * width + x] = (54 * pixel.x + 183 * pixel.y + 19 * pixel.z) >> 8;
    }
}

int main() {
    const int width = 76, height = 62;
    std::vector<uchar3> picture(width * height);
    for (int i = 0; i < width * height; ++i) picture[i] = make_uchar3(i, i / 3, 255 - i % 200);
    uchar3* in;
    unsigned char *out, result[width * height];
    cudaMalloc(&in, picture.size() * 3);
    cudaMalloc(&out, sizeof result);
    cudaMemcpy(in, picture.data(), picture.size() * 3, cudaMemcpyHostToDevice);
    cudaEvent_t start, stop;
    cudaEventCreate(&start);
    cudaEventCreate(&stop);
    cudaEventRecord(start);
    grey<<<dim3(5, 4), dim3(16, 16)>>>(in, out, width, height);
    cudaEventRecord(stop);
    cudaEventSynchronize(stop);
    float milliseconds;
    cudaEventElapsedTime(&milliseconds, start, stop);
    cudaMemcpy(result, out, sizeof result, cudaMemcpyDeviceToHost);
    long sum = 0;
    for (unsigned char each : result) sum += each;
    printf("brightness %ld\ntime: %f ms\n", sum, milliseconds);
}
