// What Numba's cuda.cg.this_grid().sync() calls. Its own choice, libcudadevrt, is machine code, which neither the
// simulator nor the bounds check can follow.
extern "C" __device__ unsigned long long numba_cudaCGGetIntrinsicHandle(int) { return 1; }

// Not at the top, where it would be precompiled: that doubles the time of a file that is built once.
#include <cooperative_groups.h>

extern "C" __device__ int numba_cudaCGSynchronize(unsigned long long, int) {
    cooperative_groups::this_grid().sync();
    return 0;
}
