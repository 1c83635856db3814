// C = A Bᵀ in fp16, warp-specialised: one warpgroup feeds a ring of tiles by TMA, and two multiply them by wgmma.
// A block makes a 128 x 64 tile of C, and stores it by TMA. MISTAKE, from 1, leaves out one step that is needed.
#include "hopper.cuh"

#ifndef MISTAKE
#define MISTAKE 0
#endif

constexpr int TILE_M = 128, TILE_N = 64, TILE_K = 64, STAGES = 3;

struct Stage { unsigned short a[TILE_M][TILE_K], b[TILE_N][TILE_K]; };
struct Storage { Stage stages[STAGES]; float c[TILE_M][TILE_N]; Mbarrier full[STAGES], empty[STAGES]; };

// Rows of 128 bytes, swizzled, in groups of eight.
__device__ u64 descriptor(const void* p) { return (shared_address(p) & 0x3ffff) >> 4 | 1024ull >> 4 << 32 | 1ull << 62; }

#define LOAD_TILE(tile, map, k, row, full) \
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" \
                 : : "r"(shared_address(tile)), "l"(&map), "r"(k), "r"(row), "r"(full.address()) : "memory")
#define EIGHT(d, i) \
    "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define SUMS(d) EIGHT(d, 0), EIGHT(d, 8), EIGHT(d, 16), EIGHT(d, 24)
#define WGMMA(d, a, b, adds) \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %34, 0; wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 " \
                 "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, " \
                 "%22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, %32, %33, p, 1, 1, 0, 0; }" \
                 : SUMS(d) : "l"(descriptor(a)), "l"(descriptor(b)), "r"(int(adds)) : "memory")

__global__ __launch_bounds__(384, 1) void gemm(const __grid_constant__ CUtensorMap a_tiles,
                                               const __grid_constant__ CUtensorMap b_tiles,
                                               const __grid_constant__ CUtensorMap c_tiles, int k) {
    extern __shared__ __align__(1024) char memory[];
    Storage& s = *reinterpret_cast<Storage*>(memory);
    int group = threadIdx.x / 128, t = threadIdx.x % 128, steps = (k + TILE_K - 1) / TILE_K;
    int row = blockIdx.y * TILE_M, column = blockIdx.x * TILE_N;
    if (threadIdx.x < STAGES) s.full[t].init(1), s.empty[t].init(2);
    PTX("fence.proxy.async;");
    __syncthreads();

    if (group == 0) {
        PTX("setmaxnreg.dec.sync.aligned.u32 40;");
        for (int step = 0; t == 0 && step < steps; ++step) {
            int stage = step % STAGES;
            s.empty[stage].wait(step / STAGES % 2 ^ 1);
            s.full[stage].expect(sizeof(Stage) + 16 * (MISTAKE == 1));
            LOAD_TILE(s.stages[stage].a, a_tiles, step * TILE_K, row, s.full[stage]);
            LOAD_TILE(s.stages[stage].b, b_tiles, step * TILE_K, column, s.full[stage]);
        }
    } else {
        if (MISTAKE == 2) PTX("setmaxnreg.inc.sync.aligned.u32 248;"); else PTX("setmaxnreg.inc.sync.aligned.u32 232;");
        int half = 64 * (group - 1);
        float d[32];
        for (int step = 0; step < steps; ++step) {
            Stage& tiles = s.stages[step % STAGES];
            if (MISTAKE != 3 || step != 1) s.full[step % STAGES].wait(step / STAGES % 2);
            PTX("wgmma.fence.sync.aligned;");
#pragma unroll
            for (int i = 0; i < TILE_K; i += 16) WGMMA(d, &tiles.a[half][i], &tiles.b[0][i], step || i || MISTAKE == 4);
            PTX("wgmma.commit_group.sync.aligned;");
            if (MISTAKE != 5) PTX("wgmma.wait_group.sync.aligned 1;");
            if (step && t == 0) s.empty[(step - 1) % STAGES].arrive();
        }
        asm volatile("wgmma.wait_group.sync.aligned %32;" : SUMS(d) : "n"(int(MISTAKE == 6)) : "memory");
#pragma unroll
        for (int i = 0; i < 32; ++i) s.c[half + t / 32 * 16 + i / 2 % 2 * 8 + t % 32 / 4][i / 4 * 8 + t % 4 * 2 + i % 2] = d[i];
        if (MISTAKE != 7) PTX("fence.proxy.async;");
        if (MISTAKE != 8) asm volatile("bar.sync %0, 128;" : : "r"(group) : "memory");
        if (t == 0)
            asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                         "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                         : : "l"(&c_tiles), "r"(column), "r"(row + half), "r"(shared_address(s.c[half])) : "memory");
    }
}
