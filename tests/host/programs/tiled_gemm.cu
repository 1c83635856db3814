#include <cstdio>
#include <vector>
#define TILE 16

typedef struct {
    int width, height;
    float* elements;
} Matrix;

__global__ void multiply(const Matrix A, const Matrix B, Matrix C) {
    __shared__ float a[TILE][TILE], b[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int k = 0; k < A.width; k += TILE) {
        a[y][x] = row < A.height && k + x < A.width ? A.elements[row * A.width + k + x] : 0;
        b[y][x] = column < B.width && k + y < B.height ? B.elements[(k + y) * B.width + column] : 0;
        __syncthreads();
        for (int i = 0; i < TILE; ++i) sum += a[y][i] * b[i][x];
        __syncthreads();
    }
    if (row < C.height && column < C.width) C.elements[row * C.width + column] = sum;
}

static Matrix upload(const std::vector<float>& values, int height, int width) {
    Matrix made = {width, height, nullptr};
    cudaMalloc(&made.elements, values.size() * sizeof(float));
    cudaMemcpy(made.elements, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice);
    return made;
}

int main() {
    const int M = 70, K = 45, N = 50;
    std::vector<float> a(M * K), b(K * N), c(M * N);
    for (size_t i = 0; i < a.size(); ++i) a[i] = i % 7 - 3.0f;
    for (size_t i = 0; i < b.size(); ++i) b[i] = i % 11 - 4.0f;
    Matrix A = upload(a, M, K), B = upload(b, K, N), C = upload(c, M, N);
    multiply<<<dim3((N + TILE - 1) / TILE, (M + TILE - 1) / TILE), dim3(TILE, TILE)>>>(A, B, C);
    cudaMemcpy(c.data(), C.elements, c.size() * sizeof(float), cudaMemcpyDeviceToHost);
    int wrong = 0;
    for (int i = 0; i < M; ++i)
        for (int j = 0; j < N; ++j) {
            float sum = 0;
            for (int k = 0; k < K; ++k) sum += a[i * K + k] * b[k * N + j];
            wrong += sum != c[i * N + j];
        }
    printf("c[0] = %g, c[last] = %g, %d wrong\n", c[0], c.back(), wrong);
}
