// The sum of 32 numbers, by CUB. With HOST_CODE, it is a whole program that also uses Thrust.
#include <cub/warp/warp_reduce.cuh>

__global__ void total(const int* x, int* sum) {
    __shared__ cub::WarpReduce<int>::TempStorage scratch;
    int all = cub::WarpReduce<int>(scratch).Sum(x[threadIdx.x]);
    if (threadIdx.x == 0) *sum = all;
}

#ifdef HOST_CODE
#include <thrust/device_vector.h>

int main() {
    thrust::device_vector<int> x(32, 1), sum(1);
    total<<<1, 32>>>(x.data().get(), sum.data().get());
    return sum[0] != 32;
}
#endif
