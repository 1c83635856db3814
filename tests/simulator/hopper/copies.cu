// Bulk copies in each direction. tests/support/hopper.py gives them their tensors and settings.
#include "hopper.cuh"

constexpr int WORDS = 1024;

#define COORDINATES(at) "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
#define BOX1 "{%3}"
#define BOX2 "{%3, %4}"
#define BOX3 "{%3, %4, %5}"
#define BOX4 "{%3, %4, %5, %6}"
#define BOX5 "{%3, %4, %5, %6, %7}"
#define EACH_RANK(copy) switch (axes) { copy(1); copy(2); copy(3); copy(4); copy(5); }
#define COMMIT_AND_WAIT "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"

// Each block has six settings: five coordinates, and the byte in shared memory at which the box starts.
__device__ void load_box(const void* map, int axes, const int* at, u32* tile, Mbarrier& full, int bytes) {
    full.expect(bytes);
#define LOAD(n) case n: \
    asm volatile("cp.async.bulk.tensor." #n "d.shared::cluster.global.mbarrier::complete_tx::bytes " \
                 "[%0], [%1, " BOX##n "], [%2];" \
                 : : "r"(shared_address(tile) + at[5]), "l"(map), "r"(full.address()), COORDINATES(at) : "memory"); break
    EACH_RANK(LOAD)
}

__global__ void load(const __grid_constant__ CUtensorMap map, int axes, const int* settings, int bytes, u32* y) {
    __shared__ __align__(1024) u32 tile[WORDS];
    __shared__ Mbarrier full;
    if (threadIdx.x == 0) full.init(1);
    fill(tile, nullptr, WORDS);
    if (threadIdx.x == 0) load_box(&map, axes, settings + 6 * blockIdx.x, tile, full, bytes);
    full.wait(0);
    dump(y, tile, WORDS);
}

__global__ void store(const __grid_constant__ CUtensorMap map, int axes, const int* settings, const u32* x) {
    __shared__ __align__(1024) u32 tile[WORDS];
    fill(tile, x, WORDS);
    const int* at = settings + 6 * blockIdx.x;
#define STORE(n) case n: \
    asm volatile("cp.async.bulk.tensor." #n "d.global.shared::cta.bulk_group [%1, " BOX##n "], [%0];" COMMIT_AND_WAIT \
                 : : "r"(shared_address(tile) + at[5]), "l"(&map), "n"(0), COORDINATES(at) : "memory"); break
    if (threadIdx.x == 0) EACH_RANK(STORE)
}

#define REDUCE_BOX(kind) \
    __global__ void reduce_box_##kind(const __grid_constant__ CUtensorMap map, const u32* x) { \
        __shared__ __align__(1024) u32 tile[WORDS]; \
        fill(tile, x, WORDS); \
        if (threadIdx.x == 0) \
            asm volatile("cp.reduce.async.bulk.tensor.2d.global.shared::cta." #kind ".tile.bulk_group " \
                         "[%1, {0, 2}], [%0];" COMMIT_AND_WAIT : : "r"(shared_address(tile)), "l"(&map) : "memory"); \
    }
REDUCE_BOX(add) REDUCE_BOX(min) REDUCE_BOX(max) REDUCE_BOX(inc)
REDUCE_BOX(dec) REDUCE_BOX(and) REDUCE_BOX(or) REDUCE_BOX(xor)

#define REDUCE(name, text) \
    __global__ void reduce_##name(void* y, const u32* x) { \
        __shared__ __align__(16) u32 tile[WORDS]; \
        fill(tile, x, WORDS); \
        if (threadIdx.x == 0) \
            asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group." text " [%1], [%0], 256;" COMMIT_AND_WAIT \
                         : : "r"(shared_address(tile)), "l"(y) : "memory"); \
    }
REDUCE(add_float32, "add.f32") REDUCE(add_float64, "add.f64") REDUCE(add_float16, "add.noftz.f16")
REDUCE(add_bfloat16, "add.noftz.bf16") REDUCE(add_uint64, "add.u64") REDUCE(min_int32, "min.s32")
REDUCE(max_float16, "max.f16") REDUCE(inc_uint32, "inc.u32") REDUCE(xor_uint64, "xor.b64")

// In, on to the next block of the cluster, and out, each block with a length of its own.
__global__ __cluster_dims__(4) void relay(const u32* x, u32* y) {
    __shared__ __align__(16) u32 first[WORDS], second[WORDS];
    __shared__ Mbarrier full[2];
    u32 rank = blockIdx.x % 4, next = (rank + 1) % 4, bytes = 48 * (blockIdx.x + 1), incoming = bytes + 48 * (rank ? -1 : 3);
    if (threadIdx.x < 2) full[threadIdx.x].init(1);
    fill(second, nullptr, WORDS);
    cluster_sync();
    if (threadIdx.x == 0) {
        full[0].expect(bytes), full[1].expect(incoming);
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                     : : "r"(shared_address(first)), "l"(x + 4 * blockIdx.x), "r"(bytes), "r"(full[0].address()) : "memory");
        full[0].wait(0);
        asm volatile("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                     : : "r"(in_block(shared_address(second + 8), next)), "r"(shared_address(first)), "r"(bytes),
                         "r"(in_block(full[1].address(), next)) : "memory");
        full[1].wait(0);
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 512;" COMMIT_AND_WAIT
                     : : "l"(y + 128 * blockIdx.x), "r"(shared_address(second)) : "memory");
    }
    cluster_sync();
}

// Block 1 sends a box to blocks 0, 1 and 3, block 2 sends bytes to blocks 2 and 3, and every thread stores to a peer.
__global__ __cluster_dims__(4) void multicast(const __grid_constant__ CUtensorMap map, int bytes, const u32* x, u32* y) {
    __shared__ __align__(1024) u32 tile[WORDS];
    __shared__ Mbarrier full;
    u32 rank = blockIdx.x, t = threadIdx.x;
    if (t == 0) full.init(1);
    fill(tile, nullptr, WORDS);
    cluster_sync();
    if (t == 0) full.expect((rank != 2) * bytes + (rank >= 2) * 64 + 8 * blockDim.x);
    if (t == 0 && rank == 1)
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
                     "[%0], [%1, {0, 1}], [%2], %3;"
                     : : "r"(shared_address(tile)), "l"(&map), "r"(full.address()), "h"((short)0b1011) : "memory");
    if (t == 0 && rank == 2)
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
                     "[%0], [%1], 64, [%2], %3;"
                     : : "r"(shared_address(tile + 512)), "l"(x), "r"(full.address()), "h"((short)0b1100) : "memory");
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%1, %2}, [%3];"
                 : : "r"(in_block(shared_address(tile + 768 + 2 * t), rank ^ 2)), "r"(rank), "r"(x[t]),
                     "r"(in_block(full.address(), rank ^ 2)) : "memory");
    full.wait(0);
    dump(y, tile, WORDS);
    cluster_sync();
}

// A map that the kernel makes itself, of `rows` rows of 48 floats, with a box of 8 by 16 and a 64-byte swizzle.
__global__ void load_through_own_map(const float* x, int rows, int element, u32* scratch, const int* settings, u32* y) {
    __shared__ __align__(1024) u32 tile[WORDS];
    __shared__ __align__(128) u32 draft[32];
    __shared__ Mbarrier full;
    u32* map = scratch + 32 * blockIdx.x;
    draft[threadIdx.x] = 0;
    __syncwarp();
#define REPLACE(field, value, ...) \
    asm volatile("tensormap.replace.tile." field " [%0], " value ";" : : "r"(shared_address(draft)), ##__VA_ARGS__ : "memory")
#define B32 ".shared::cta.b1024.b32"
    if (threadIdx.x == 0) {
        full.init(1);
        REPLACE("global_address.shared::cta.b1024.b64", "%1", "l"(x));
        REPLACE("global_stride.shared::cta.b1024.b64", "0, %1", "l"(192ull));
        REPLACE("rank" B32, "1");
        REPLACE("box_dim" B32, "0, 16"); REPLACE("box_dim" B32, "1, 8");
        REPLACE("global_dim" B32, "0, 48"); REPLACE("global_dim" B32, "1, %1", "r"(rows));
        REPLACE("element_stride" B32, "0, 1"); REPLACE("element_stride" B32, "1, 1");
        if (element == 11) REPLACE("elemtype" B32, "11"); else REPLACE("elemtype" B32, "7");
        REPLACE("interleave_layout" B32, "0"); REPLACE("swizzle_mode" B32, "2"); REPLACE("fill_mode" B32, "1");
    }
    fill(tile, nullptr, WORDS);
    asm volatile("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;"
                 "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" : : "l"(map), "r"(shared_address(draft)) : "memory");
    __syncwarp();
    if (threadIdx.x == 0) load_box(map, 2, settings + 6 * blockIdx.x, tile, full, 512);
    full.wait(0);
    dump(y, tile, WORDS);
}
