#include <cstdio>
constexpr int NODES = 200;
__managed__ int levels[NODES];
__device__ __managed__ bool grew;

__global__ void visit(int* level_of, int level) {
    int node = threadIdx.x;
    if (atomicAdd(level_of + node, 0) == level)
        for (int next : {(2 * node + 1) % NODES, (node + 7) % NODES})
            if (atomicCAS(level_of + next, -1, level + 1) == -1) grew = true;
}

int main() {
    for (int& level : levels) level = -1;
    levels[0] = 0;
    int depth = 0;
    do {
        grew = false;
        visit<<<1, NODES>>>(levels, depth++);
        cudaDeviceSynchronize();
    } while (grew);
    printf("%d levels; node 100 is at %d\n", depth, levels[100]);
}
