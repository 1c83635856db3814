// Decides, at compile time, which thread holds which value of a tile in each phase of a transform.
//
// A Walsh-Hadamard transform is one 2-point transform (a + b, a - b) for each bit of the index, in
// any order. A layout gives every bit of the index within a tile a slot: a bit of the register
// number, of the lane number, of the warp number or, in a cluster, of the block number. A thread can
// transform the bits in its register slots by itself, and a warp those in lane slots. For the others,
// the tile goes through shared memory into another layout.
#pragma once

#define WB_CONSTEXPR __host__ __device__ constexpr

constexpr int LANE_BITS = 5;

WB_CONSTEXPR int least(int a, int b) { return a < b ? a : b; }
WB_CONSTEXPR unsigned bit_range(int first, int end) { return (1u << end) - (1u << first); }
WB_CONSTEXPR int count_bits(unsigned mask) { return mask ? 1 + count_bits(mask & (mask - 1)) : 0; }
WB_CONSTEXPR int highest_bit(unsigned mask) { return mask > 1 ? 1 + highest_bit(mask >> 1) : 0; }
WB_CONSTEXPR int lowest_bit(unsigned mask) { return highest_bit(mask & (0 - mask)); }

// All counts are log2, in words: what one register variable holds.
struct Shape {
    int tile_bits;
    int reg_bits;
    int column_bits;  // this much of the tile is contiguous in global memory
    int vector_bits;  // words in 16 bytes of global memory
    int chunk_bits;   // words in 16 bytes of shared memory
    int lane_reach;   // how many lane slots the path can transform
};

struct Layout {
    int bit[20];    // the index bit in each slot: registers first, then lanes, warps and blocks
    unsigned work;  // the slots that are transformed in this phase
    unsigned done;  // the same, as index bits
};

struct Plan {
    Layout phase[6];
    int phases;
};

// How many slots from `first` hold consecutive index bits, up to `limit`.
WB_CONSTEXPR int run_length(Layout layout, int first, int limit) {
    int run = 1;
    while (run < limit && layout.bit[first + run] == layout.bit[first] + run) ++run;
    return run;
}

// The index bits in a layout's register slots.
WB_CONSTEXPR unsigned register_bits(Layout layout, int reg_bits) {
    return reg_bits ? 1u << layout.bit[reg_bits - 1] | register_bits(layout, reg_bits - 1) : 0;
}

// Whether the top `count` slots of every layout but the first hold the top index bits, in order.
WB_CONSTEXPR bool top_bits_stay(Plan plan, int tile_bits, int count) {
    for (int phase = 1; phase < plan.phases; ++phase)
        for (int slot = tile_bits - count; slot < tile_bits; ++slot)
            if (plan.phase[phase].bit[slot] != slot) return false;
    return true;
}

// The bit of the bank number that an index bit flips, under Tile::swizzle.
WB_CONSTEXPR int bank_bit(Shape shape, int bit) {
    return bit < shape.chunk_bits ? bit : shape.chunk_bits + (bit - shape.chunk_bits) % 3;
}

struct LayoutBuilder {
    Shape shape;
    unsigned free_bits;
    int registers = 0;
    int lanes = 0;
    unsigned banks = 0;
    Layout layout = {};

    WB_CONSTEXPR void place(int slot, int bit) {
        layout.bit[slot] = bit;
        free_bits &= ~(1u << bit);
    }

    WB_CONSTEXPR void fill_registers(unsigned wanted, bool from_top = false) {
        while (registers < shape.reg_bits && (wanted &= free_bits))
            place(registers++, from_top ? highest_bit(wanted) : lowest_bit(wanted));
    }

    // Lanes that flip different bank bits never collide in shared memory, so those go first.
    WB_CONSTEXPR void fill_lanes(unsigned wanted, int up_to) {
        while (lanes < up_to && (wanted &= free_bits)) {
            int bit = lowest_bit(wanted);
            for (int other = shape.tile_bits - 1; other >= 0; --other)
                if ((wanted >> other & 1) && !(banks >> bank_bit(shape, other) & 1)) bit = other;
            banks |= 1u << bank_bit(shape, bit);
            place(shape.reg_bits + lanes++, bit);
        }
    }
};

enum class Role { load, middle, store };

// The layout that transforms as many of the bits in `todo` as its role allows.
WB_CONSTEXPR Layout arrange(Shape shape, unsigned todo, Role role) {
    LayoutBuilder builder = {shape, bit_range(0, shape.tile_bits)};
    if (role == Role::middle) {
        // Registers to spare take the lowest bits, which widens the shared-memory accesses.
        int spare = shape.reg_bits - least(shape.reg_bits, count_bits(todo));
        builder.fill_registers(bit_range(0, least(spare, shape.chunk_bits)));
    } else {
        // Global memory wants 16 bytes from a thread, and a 128-byte line from eight lanes.
        int line_end = least(shape.vector_bits + 3, shape.column_bits);
        builder.fill_registers(bit_range(0, shape.vector_bits));
        builder.fill_lanes(bit_range(shape.vector_bits, line_end), 3);
    }
    if (role == Role::load) builder.fill_lanes(todo, shape.lane_reach);
    builder.fill_registers(todo, role != Role::middle);
    builder.fill_lanes(todo, shape.lane_reach);
    builder.fill_lanes(~0u, LANE_BITS);
    builder.fill_registers(~0u);
    for (int slot = shape.reg_bits + LANE_BITS; slot < shape.tile_bits; ++slot)
        builder.place(slot, lowest_bit(builder.free_bits));

    Layout layout = builder.layout;
    for (int slot = 0; slot < shape.reg_bits + shape.lane_reach; ++slot) {
        if (todo >> layout.bit[slot] & 1) {
            layout.work |= 1u << slot;
            layout.done |= 1u << layout.bit[slot];
        }
    }
    return layout;
}

// The loading and the storing layout do what they can; middle layouts take what is left.
WB_CONSTEXPR Plan make_plan(Shape shape, unsigned todo) {
    Plan plan = {{arrange(shape, todo, Role::load)}, 1};
    todo &= ~plan.phase[0].done;
    if (!todo) return plan;

    Layout last = arrange(shape, todo, Role::store);
    for (todo &= ~last.done; todo; todo &= ~plan.phase[plan.phases++].done)
        plan.phase[plan.phases] = arrange(shape, todo, Role::middle);
    plan.phase[plan.phases++] = last;
    return plan;
}
