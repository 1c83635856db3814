#include <cstdio>

struct Complex {
    float real, imaginary;
    __host__ __device__ Complex squared_plus(Complex c) const {
        return {real * real - imaginary * imaginary + c.real, 2 * real * imaginary + c.imaginary};
    }
};

__global__ void draw(char* picture, Complex corner, float step) {
    Complex c{corner.real + step * threadIdx.x, corner.imaginary + 2 * step * blockIdx.x}, z{};
    int steps = 0;
    while (steps < 27 && z.real * z.real + z.imaginary * z.imaginary < 4) z = z.squared_plus(c), ++steps;
    picture[blockIdx.x * blockDim.x + threadIdx.x] = ".,:-=+*%@#"[steps / 3];
}

int main() {
    char picture[9][24], *on_device;
    cudaMalloc(&on_device, sizeof picture);
    draw<<<9, 24>>>(on_device, {-2.125f, -1}, 0.125f);
    cudaMemcpy(picture, on_device, sizeof picture, cudaMemcpyDeviceToHost);
    for (auto& row : picture) printf("%.24s\n", row);
}
