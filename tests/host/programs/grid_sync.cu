#include <cooperative_groups.h>

#include <cstdio>
namespace cg = cooperative_groups;

__global__ void rotate(int* values, int steps) {
    cg::grid_group grid = cg::this_grid();
    for (int step = 0; step < steps; ++step) {
        int next = values[(grid.thread_rank() + 1) % grid.size()];
        grid.sync();
        values[grid.thread_rank()] = next;
        grid.sync();
    }
}

int main() {
    int host[256], *values, steps = 70;
    for (int i = 0; i < 256; ++i) host[i] = i;
    cudaMalloc(&values, sizeof host);
    cudaMemcpy(values, host, sizeof host, cudaMemcpyHostToDevice);
    void* arguments[] = {&values, &steps};
    cudaLaunchCooperativeKernel((void*)rotate, 4, 64, arguments);
    cudaMemcpy(host, values, sizeof host, cudaMemcpyDeviceToHost);
    printf("%d ... %d\n", host[0], host[255]);
}
