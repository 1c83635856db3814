// Step 1 of the Ozaki product: how large each line is, and how far its entries spread below that.
//
// Both factors are read once, so memory bandwidth bounds the speed. A block takes one chunk of some
// neighbouring lines, and summarize.cu adds the chunks up. Where k runs along memory, each warp takes
// a line. Otherwise each lane does, and the warps share it.
#include "tally.cuh"

constexpr int WARPS = 8;
constexpr int BATCH = 8;  // Loads in flight in each thread.

// The first `a_blocks` blocks take A, and the others B.
__global__ void __launch_bounds__(32 * WARPS, 4)
survey(Lines a_lines, Lines b_lines, Chunks a_chunks, Chunks b_chunks, u32 a_blocks, const double* __restrict__ a,
       const double* __restrict__ b, void* tallies) {
    const bool in_a = blockIdx.x < a_blocks;
    const Lines lines = in_a ? a_lines : b_lines;
    const Chunks chunks = in_a ? a_chunks : b_chunks;
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int members = chunks.along ? 32 : WARPS, member = chunks.along ? lane : warp;  // The threads of a line.
    const u32 block = in_a ? blockIdx.x : blockIdx.x - a_blocks;
    const u32 groups = chunks.along ? (lines.count + WARPS - 1) / WARPS : (lines.count + 31) / 32;
    const i64 chunk = block / groups, group = block % groups;
    const i64 line = chunks.along ? group * WARPS + warp : group * 32 + lane;

    const i64 start = chunk * chunks.length + member, step = members * lines.stride;
    const double* x = (in_a ? a : b) + lines.origin + line * lines.line_stride + start * lines.stride;
    const i64 stop = line < lines.count ? min((chunk + 1) * chunks.length, lines.length) : 0;
    Tally tally;
#pragma unroll 1
    for (i64 left = stop - start; left > 0; left -= BATCH * members) {
        const int near = min(left, i64(BATCH * 32));
        double values[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; ++i, x += step) values[i] = i * members < near ? *x : 0.0;
#pragma unroll
        for (int i = 0; i < BATCH; ++i) tally.add(values[i]);
    }

    if (chunks.along) {
#pragma unroll
        for (int distance = 16; distance; distance /= 2) tally.merge(tally.of_lane_xor(distance));
    } else {
        __shared__ u64 room[WARPS][32][sizeof(Tally) / 8];  // A shared variable cannot have initialisers.
        auto of_warp = [&](int w) -> Tally& { return *reinterpret_cast<Tally*>(room[w][lane]); };
        of_warp(warp) = tally;
        __syncthreads();
        if (warp) return;
#pragma unroll 1
        for (int w = 1; w < WARPS; ++w) tally.merge(of_warp(w));
    }
    const i64 first = in_a ? 0 : a_chunks.count * a_lines.count;
    if (member == 0 && line < lines.count) static_cast<Tally*>(tallies)[first + chunk * lines.count + line] = tally;
}
