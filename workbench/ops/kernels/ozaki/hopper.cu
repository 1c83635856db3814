// Step 4 of the Ozaki product on Hopper: C = A B^T modulo each modulus, all in one launch.
//
// The tensor cores bound the speed, and the card's power limit bounds them. Sums are reduced to one
// byte while still in registers, so INT32 products never reach memory. split.cu has left A and B as
// they must lie in shared memory, and so a tile arrives by one plain bulk copy.
//
// Blocks stay resident and take tile after tile. In each, one thread keeps STAGES copies in flight,
// and two groups of four warps multiply 64 rows by 256 columns each. The two blocks of a cluster lie
// one above the other; each fetches half of the columns that they share, for both.
#include "hopper.cuh"

constexpr int ROWS = 128, COLUMNS = 256, STAGES = 4;
constexpr int A_BYTES = ROWS * SPAN, B_BYTES = COLUMNS * SPAN, STAGE_BYTES = A_BYTES + B_BYTES;
constexpr int MULTIPLYING_WARPS = 8;
constexpr int BAND = 8;  // Clusters go down this many tiles before moving right, so that L2 serves most reads.

struct Tile {
    int modulus, row, column;

    __device__ __forceinline__ Tile(int number, int down, int across) {
        modulus = number / (down * across);
        const int top = number % (down * across) / (BAND * across) * BAND;
        const int within = number % (down * across) - top * across, height = min(BAND, down - top);
        row = ((top + within % height) * 2 + blockIdx.x % 2) * ROWS;
        column = within / height * COLUMNS;
    }
};

// A place in the ring of stages. `full` says that its bytes have come, `empty` that both blocks have used them.
struct Ring {
    u32 base;
    u32 stage = 0, phase = 0;

    __device__ __forceinline__ u32 a() const { return base + stage * STAGE_BYTES; }
    __device__ __forceinline__ u32 b() const { return a() + A_BYTES; }
    __device__ __forceinline__ Barrier full() const { return {base + STAGES * STAGE_BYTES + 16 * stage}; }
    __device__ __forceinline__ Barrier empty() const { return {full().address + 8}; }
    __device__ __forceinline__ void advance() {
        if (++stage == STAGES) stage = 0, phase ^= 1;
    }
};

__device__ __forceinline__ void fetch(Ring& ring, const Tile& tile, const signed char* a, const signed char* b,
                                      int rows, int columns, int spans) {
    const u32 half = blockIdx.x % 2 * (B_BYTES / 2);
    a += (i64(tile.modulus) * spans * rows + tile.row) * SPAN;
    b += (i64(tile.modulus) * spans * columns + tile.column) * SPAN + half;
#pragma unroll 1
    for (int span = 0; span < spans; ++span, a += i64(rows) * SPAN, b += i64(columns) * SPAN, ring.advance()) {
        ring.empty().wait(ring.phase ^ 1);
        ring.full().arrive_expecting(STAGE_BYTES);
        copy(ring.a(), a, A_BYTES, ring.full());
        copy_to_both(ring.b() + half, b, B_BYTES / 2, ring.full());
    }
}

__device__ __forceinline__ void multiply(Ring& ring, int spans, int (&sums)[128]) {
    const int lane = threadIdx.x % 32;
    const u32 own_rows = __shfl_sync(~0u, threadIdx.x / 128, 0) * 64 * SPAN;  // The shuffle marks it as uniform.
    Barrier previous{};
#pragma unroll 1
    for (int span = 0; span < spans; ++span, ring.advance()) {
        ring.full().wait(ring.phase);
        const u64 a = describe_tile(ring.a() + own_rows), b = describe_tile(ring.b());
        begin_products();
#pragma unroll
        for (int step = 0; step < SPAN / 32; ++step) start_product(sums, a + 2 * step, b + 2 * step, span | step);
        commit_products();
        // This stage's products stay queued, so that the tensor cores never run dry.
        await_products<1>();
        if (span && lane < 2) previous.arrive_in(lane);
        previous = ring.empty();
    }
    await_products<0>();
    pin(sums);
    if (lane < 2) previous.arrive_in(lane);
}

// Each thread writes 16 bytes at a time, in the order that residues.cuh describes.
template <bool ACCUMULATE>
__device__ __forceinline__ void store(const int (&sums)[128], const Tile& tile, int rows, int columns, u32* residues) {
    const Modulus modulus = MODULI[tile.modulus];
    const int row = tile.row + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
#pragma unroll
    for (int h = 0; h < 2; ++h) {
        const i64 start = (i64(tile.modulus) * rows + row + 8 * h) * columns + tile.column;
        uint4* target = reinterpret_cast<uint4*>(residues) + start / 16 + threadIdx.x % 4;
#pragma unroll
        for (int run = 0; run < COLUMNS / 64; ++run) {
            const uint4 earlier = ACCUMULATE ? target[4 * run] : uint4{};
            auto word = [&](int w, u32 before) {
                auto reduced = [&](int byte) {
                    const u32 sum = sums[32 * run + 8 * w + 4 * (byte / 2) + 2 * h + byte % 2];
                    return modulus.remainder<1>({sum}, ACCUMULATE ? byte_of(before, byte) : 0);
                };
                return pack_low_bytes(reduced(0), reduced(1), reduced(2), reduced(3));
            };
            target[4 * run] = {word(0, earlier.x), word(1, earlier.y), word(2, earlier.z), word(3, earlier.w)};
        }
    }
}

// `rows` and `columns` are multiples of 256. With `accumulate`, the residues of earlier blocks of k are added.
__global__ void __cluster_dims__(2) __launch_bounds__(32 * MULTIPLYING_WARPS + 32, 1)
multiply_on_hopper(const signed char* a, const signed char* b, int rows, int columns, int spans, int moduli,
                   bool accumulate, u32* residues) {
    extern __shared__ u8 shared[];
    Ring ring{(u32(__cvta_generic_to_shared(shared)) + 1023) & ~1023u};
    if (threadIdx.x < STAGES) {
        const Ring own{ring.base, threadIdx.x};
        own.full().start(1);
        own.empty().start(2 * MULTIPLYING_WARPS);
        publish_barriers();
    }
    cluster_sync();  // Neither block may signal the other's barriers before they exist.

    const int down = rows / (2 * ROWS), across = columns / COLUMNS, tiles = moduli * down * across;
    if (threadIdx.x < 32 * MULTIPLYING_WARPS) {
        int sums[128] = {};
        for (int number = blockIdx.x / 2; number < tiles; number += gridDim.x / 2) {
            multiply(ring, spans, sums);
            const Tile tile(number, down, across);
            if (accumulate)
                store<true>(sums, tile, rows, columns, residues);
            else
                store<false>(sums, tile, rows, columns, residues);
        }
    } else if (threadIdx.x % 32 == 0) {
        for (int number = blockIdx.x / 2; number < tiles; number += gridDim.x / 2)
            fetch(ring, Tile(number, down, across), a, b, rows, columns, spans);
    }
    __syncwarp();
    cluster_sync();  // Nor may one leave while the other still signals it.
}
