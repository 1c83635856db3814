#include <cassert>
#include <cstdio>
using namespace std;

namespace {
__global__ void transpose(const int* in, int* out, int rows, int columns) {
    __shared__ int tile[32][33];
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
    for (int j = 0; j < 32; j += 8) tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * columns + x];
    __syncthreads();
    x = blockIdx.y * 32 + threadIdx.x, y = blockIdx.x * 32 + threadIdx.y;
    for (int j = 0; j < 32; j += 8) out[(y + j) * rows + x] = tile[threadIdx.x][threadIdx.y + j];
}
}  // namespace

void random(int* values, int n) {
    for (int i = 0; i < n; ++i) values[i] = i * 31 % 1009;
}

int main() {
    static int a[64][96], b[96][64];
    int *in, *out;
    random(a[0], 64 * 96);
    cudaMalloc(&in, sizeof a);
    cudaMalloc(&out, sizeof b);
    cudaMemcpy(in, a, sizeof a, cudaMemcpyHostToDevice);
    int rows = 64, columns = 96;
    void* arguments[] = {&in, &out, &rows, &columns};
    assert(cudaLaunchKernel((void*)transpose, dim3(3, 2), dim3(32, 8), arguments) == cudaSuccess);
    cudaMemcpy(b, out, sizeof b, cudaMemcpyDeviceToHost);
    for (int i = 0; i < 64; ++i)
        for (int j = 0; j < 96; ++j) assert(a[i][j] == b[j][i]);
    printf("transposed: b[5][3] = %d\n", b[5][3]);
}
