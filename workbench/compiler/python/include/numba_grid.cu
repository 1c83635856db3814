// What Numba's cuda.cg.this_grid().sync() calls. Its own choice, libcudadevrt, is machine code, which neither the
// simulator nor the bounds check can follow.
#include <cooperative_groups.h>

extern "C" __device__ unsigned long long numba_cudaCGGetIntrinsicHandle(int) { return 1; }

extern "C" __device__ int numba_cudaCGSynchronize(unsigned long long, int) {
    cooperative_groups::this_grid().sync();
    return 0;
}
