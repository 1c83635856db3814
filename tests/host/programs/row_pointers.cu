#include <cstdio>
#include <thread>
constexpr int ROWS = 300, COLUMNS = 8;

__global__ void number(int** rows, int first) { rows[first + blockIdx.x][threadIdx.x] = (first + blockIdx.x) * threadIdx.x; }

int main() {
    int *rows[ROWS], **table, last[COLUMNS];
    for (int*& row : rows) cudaMalloc(&row, sizeof last);
    cudaMalloc(&table, sizeof rows);
    cudaMemcpy(table, rows, sizeof rows, cudaMemcpyHostToDevice);
    auto half = [&](int first) { number<<<ROWS / 2, COLUMNS>>>(table, first); };
    std::thread one(half, 0), other(half, ROWS / 2);
    one.join(), other.join();
    for (int row : {3, ROWS - 1}) {
        cudaMemcpy(last, rows[row], sizeof last, cudaMemcpyDeviceToHost);
        printf("row %d ends with %d\n", row, last[COLUMNS - 1]);
    }
    for (int* row : rows) cudaFree(row);
}
