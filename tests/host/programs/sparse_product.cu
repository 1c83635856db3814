#include <cstdio>
#include <vector>

template <class T> struct Buffer {
    T* data;
    explicit Buffer(const std::vector<T>& values) {
        cudaMallocAsync(&data, values.size() * sizeof(T), cudaStreamPerThread);
        cudaMemcpyAsync(data, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice, cudaStreamPerThread);
    }
    ~Buffer() { cudaFreeAsync(data, cudaStreamPerThread); }
};

__global__ void multiply(int rows, const int* starts, const int* columns, const double* values, const double* x, double* y) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows)
        for (int i = starts[row]; i < starts[row + 1]; ++i) y[row] += values[i] * x[columns[i]];
}

int main() {
    const int n = 500;
    std::vector<int> starts{0}, columns;
    std::vector<double> values, x(n), y(n);
    for (int row = 0; row < n; ++row) {
        for (int column = std::max(row - 1, 0); column <= std::min(row + 1, n - 1); ++column)
            columns.push_back(column), values.push_back(column == row ? 2 : -1);
        starts.push_back(columns.size());
        x[row] = row * row;
    }
    Buffer<int> d_starts(starts), d_columns(columns);
    Buffer<double> d_values(values), d_x(x), d_y(y);
    multiply<<<4, 128, 0, cudaStreamPerThread>>>(n, d_starts.data, d_columns.data, d_values.data, d_x.data, d_y.data);
    cudaMemcpy(y.data(), d_y.data, n * sizeof(double), cudaMemcpyDeviceToHost);
    printf("%g %g %g\n", y[0], y[250], y[n - 1]);
}
