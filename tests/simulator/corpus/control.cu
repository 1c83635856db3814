#include "corpus.cuh"

//: x=normal*2 y=*1 grid=2
KERNEL mandelbrot(const float* x, int* y) {
    float re = 0, im = 0;
    int steps = 0;
    for (; steps < 60 && re * re + im * im < 4; ++steps) {
        float next = re * re - im * im + in(x, 0) / 2;
        im = 2 * re * im + in(x, 1) / 2;
        re = next;
    }
    out(y, steps);
}

//: x=bits*1 y=*2
KERNEL nested_breaks(const u32* x, u32* y) {
    u32 a = in(x, 0), sum = 0, i = 0;
    for (; i < (a & 15); ++i) {
        if (a >> i & 16) continue;
        for (u32 j = 0;; ++j) {
            sum = sum * 3 + j;
            if (sum % 23 == 7) goto done;
            if (j >= (a >> 8 & 3)) break;
        }
    }
done:
    out(y, sum, i);
}

//: x=bits*2 y=*1
KERNEL switch_table(const u32* x, u32* y) {
    u32 a = in(x, 0), b = in(x, 1);
    switch (a % 11) {
        case 0: b += 5; break;
        case 1: b *= a;
        case 2: b ^= 0x55; break;
        case 3: b >>= 3; break;
        case 4: b = x[b & 63]; break;
        case 5: b /= a | 1; break;
        case 6: b = __popc(b); break;
        case 7: return;
        case 8: b = __brev(b); break;
        default: b = ~b;
    }
    out(y, b);
}

//: x=bits*1 y=*1
KERNEL irreducible_loop(const u32* x, u32* y) {
    u32 a = in(x, 0), left = a >> 29;
    if (a & 1) goto second;
first:
    a = a * 5 + 1;
second:
    a ^= a >> 7;
    if (left--) goto first;
    out(y, a);
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ int odd_steps(u32 n);
__device__ __noinline__ int even_steps(u32 n) { return n ? 2 * odd_steps(n / 3) ^ n : 1; }
__device__ __noinline__ int odd_steps(u32 n) { return n ? even_steps(n / 2) * 3 + 1 : 0; }

//: x=bits*1 y=*2
KERNEL recursion(const u32* x, int* y) { out(y, fibonacci(in(x, 0) % 9), even_steps(in(x, 0) & 1023)); }

struct Mixed { char tag; double weight; short pair[3]; };
__device__ __noinline__ Mixed advance(Mixed m, int k, int& calls) {
    ++calls;
    m.pair[k % 3] += m.tag;
    m.weight *= k;
    return m;
}

//: x=small*1 y=*4
KERNEL struct_arguments(const int* x, double* y) {
    int calls = 0;
    Mixed m = {(char)in(x, 0), 1.5, {1, 2, 3}};
    for (int k = 1; k < id() % 5; ++k) m = advance(m, k + id(), calls);
    out(y, m.weight, m.pair[0] + m.pair[1], m.pair[2], calls);
}

__device__ int twice(int v) { return 2 * v; }
__device__ int square(int v) { return v * v; }
__device__ int negate(int v) { return -v; }
__device__ int (*FUNCTIONS[])(int) = {twice, square, negate};

//: x=small*1 y=*1
KERNEL function_pointers(const int* x, int* y) { out(y, FUNCTIONS[id() % 3](in(x, 0))); }

struct Shape { __device__ virtual int area() const = 0; };
struct Square : Shape { int side; __device__ int area() const override { return side * side; } };
struct Strip : Shape { int length; __device__ int area() const override { return 2 * length; } };
__device__ __noinline__ int area_of(const Shape& shape) { return shape.area(); }

//: x=small*1 y=*1
KERNEL virtual_calls(const int* x, int* y) {
    Square a;
    Strip b;
    a.side = b.length = in(x, 0);
    out(y, area_of(id() & 1 ? (Shape&)a : (Shape&)b));
}

//: x=bits*1 y=*3 grid=2 block=80
KERNEL barrier_reductions(const u32* x, int* y) {
    u32 a = in(x, 0);
    int count = __syncthreads_count(a & 1), all = __syncthreads_and(blockIdx.x || a & 1);
    out(y, count, all != 0, __syncthreads_or(id() == 100) != 0);
}

//: x=small*1 y=*1 grid=2
KERNEL early_return_then_barrier(const int* x, int* y) {
    __shared__ int tile[64];
    if (rank() >= 40) return;
    tile[rank()] = in(x, 0);
    __syncthreads();
    out(y, tile[39 - rank()]);
}

//: x=small*4 y=*1
KERNEL producer_and_consumer(const int* x, int* y) {
    __shared__ int slot[32];
    int sum = 0;
    for (int step = 0; step < 4; ++step) {
        if (rank() < 32) {
            slot[rank()] = in(x, step);
            asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" : : : "memory");
        } else {
            asm volatile("bar.sync 1, 64;" : : : "memory");
            sum = 2 * sum + slot[63 - rank()];
            asm volatile("bar.arrive 2, 64;" : : : "memory");
        }
    }
    out(y, sum);
}

//: x=normal*1 y=*1 block=3
KERNEL printing(const double* x, int* y) {
    double a = in(x, 0);
    assert(a < 100);
    int taken = printf("%d %5u|%-4x|%#o %+lld %c %s|%8.3s| %f %.2e %g %08.3f %a %% %hd\n", -id(), id(), 255 * id(), 8,
                       (i64)id() << 40, 'a' + id(), id() ? "odd" : "zero", "truncated", a, a, a * 1e-7, (float)a, a, 70000);
    out(y, taken);
}

//: x=bits*1 y=*9
KERNEL shuffles(const u32* x, u32* y) {
    u32 a = in(x, 0);
    out(y, __shfl_sync(ALL, a, 5), __shfl_sync(ALL, a, a), __shfl_sync(ALL, a, a >> 8, 8), __shfl_up_sync(ALL, a, 3),
        __shfl_up_sync(ALL, a, 2, 4), __shfl_down_sync(ALL, a, 7), __shfl_down_sync(ALL, a, 3, 16),
        __shfl_xor_sync(ALL, a, 21), __shfl_xor_sync(ALL, a, 12, 8));
}

//: x=normal*1 y=*1 grid=2
KERNEL warp_scan(const double* x, double* y) {
    double sum = in(x, 0);
    for (int gap = 1; gap < 32; gap *= 2) {
        double below = __shfl_up_sync(ALL, sum, gap);
        if (rank() % 32 >= gap) sum += below;
    }
    out(y, sum);
}

//: x=bits*1 y=*2
KERNEL divergent_shuffles(const u32* x, u32* y) {
    u32 a = in(x, 0), crossed, within = 0;
    if (rank() & 1) crossed = __shfl_xor_sync(ALL, a * 3, 1) / (a | 1);
    else crossed = __shfl_xor_sync(ALL, a + 7, 3) + x[a & 63];
    u32 chosen = __ballot_sync(ALL, a & 2);
    if (a & 2) within = __shfl_sync(chosen, a, __ffs(chosen) - 1);
    out(y, crossed, within);
}

//: x=bits*1 y=*6 block=80
KERNEL votes(const u32* x, u32* y) {
    u32 a = in(x, 0), present = rank() < 64 ? ALL : 0xffff, mine = 0xffu << (rank() & 24);
    out(y, __ballot_sync(present, a & 1), __all_sync(present, rank() != 40), __any_sync(present, rank() == 3),
        __uni_sync(present, rank() > 40), __ballot_sync(mine, a & 2) & mine, __all_sync(mine, a & 7));
}

//: x=bits*1 y=*4
KERNEL matches(const u32* x, u32* y) {
    int same;
    u32 a = in(x, 0), all = __match_all_sync(ALL, rank() / 40, &same);
    out(y, __match_any_sync(ALL, a & 3), __match_any_sync(ALL, (u64)(a & 1) << 40), all, same);
}

#if __CUDA_ARCH__ >= 800
//: x=bits*1 y=*6
KERNEL warp_reductions(const u32* x, u32* y) {
    u32 a = in(x, 0), half = 0xffffu << (rank() & 16);
    out(y, __reduce_add_sync(ALL, a), __reduce_min_sync(ALL, (int)a), __reduce_max_sync(half, a),
        __reduce_and_sync(half, a | 0xf0), __reduce_or_sync(ALL, a & a >> 9 & a >> 17), __reduce_xor_sync(ALL, a));
}
#endif

//: x=normal*1 y=2 grid=2 block=128
KERNEL warp_synchronous_reduction(const float* x, float* y) {
    __shared__ float sums[128];
    int t = rank();
    sums[t] = in(x, 0);
    __syncthreads();
    if (t < 64) sums[t] += sums[t + 64];
    __syncthreads();
    if (t >= 32) return;
    float sum = sums[t];
    for (int gap = 32; gap; gap /= 2) {
        sum += sums[t + gap];
        __syncwarp();
        sums[t] = sum;
        __syncwarp();
    }
    if (t == 0) y[blockIdx.x] = sum;
}
