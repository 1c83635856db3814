// Step 1 of the Ozaki product: how large each line is, and how far its entries spread below that.
//
// The matrix is read once, so memory bandwidth bounds the speed. A line is cut into chunks, for
// summarize.cu to add up. Where k runs along memory a warp takes a chunk (LANES = 32); otherwise a
// thread does (LANES = 1), and its neighbours take the neighbouring lines.
#include "tally.cuh"

constexpr int BATCH = 8;  // Loads in flight in each thread.

template <int LANES>
__global__ void __launch_bounds__(256, 4)
survey(const double* __restrict__ x, i64 origin, i64 line_stride, i64 k_stride, i64 lines, i64 k, i64 chunk_length,
       void* tallies) {
    const i64 item = (blockIdx.x * 256ll + threadIdx.x) / LANES;
    const int lane = threadIdx.x % LANES;
    const i64 start = item / lines * chunk_length, stop = min(start + chunk_length, k);
    if (start >= k) return;
    x += origin + item % lines * line_stride;

    Tally tally;
#pragma unroll 1
    for (i64 at = start + lane; at < stop; at += BATCH * LANES) {
        double values[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; ++i) values[i] = at + i * LANES < stop ? x[(at + i * LANES) * k_stride] : 0.0;
#pragma unroll
        for (int i = 0; i < BATCH; ++i) tally.add(values[i]);
    }
#pragma unroll
    for (int distance = LANES / 2; distance; distance /= 2) tally.merge(tally.of_lane_xor(distance));
    if (lane == 0) static_cast<Tally*>(tallies)[item] = tally;
}
