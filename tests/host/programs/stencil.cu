#include <algorithm>
#include <cstdio>
#define W 50
#define H 30

__global__ void relax(const float* in, float* out, size_t pitch) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, row = pitch / 4;
    if (x > 0 && y > 0 && x < W - 1 && y < H - 1) {
        const float* at = in + y * row + x;
        out[y * row + x] = 0.25f * (at[-1] + at[1] + at[-row] + at[row]);
    }
}

float plate[H][W];

int main() {
    for (int x = 0; x < W; ++x) plate[0][x] = 100;
    float *now, *next;
    size_t pitch;
    cudaMallocPitch(&now, &pitch, W * sizeof(float), H);
    cudaMallocPitch(&next, &pitch, W * sizeof(float), H);
    cudaMemcpy2D(now, pitch, plate, sizeof plate[0], sizeof plate[0], H, cudaMemcpyHostToDevice);
    cudaMemcpy2D(next, pitch, now, pitch, sizeof plate[0], H, cudaMemcpyDeviceToDevice);
    for (int step = 0; step < 40; ++step) {
        relax<<<dim3(4, 2), dim3(16, 16)>>>(now, next, pitch);
        std::swap(now, next);
    }
    cudaMemcpy2D(plate, sizeof plate[0], now, pitch, sizeof plate[0], H, cudaMemcpyDeviceToHost);
    for (int y = 0; y < 8; y += 2) printf("row %d: %.6f\n", y, plate[y][W / 2]);
}
