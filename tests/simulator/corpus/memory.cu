#include "corpus.cuh"

//: x=normal*2 y=*1 grid=3 block=50
KERNEL saxpy(const float* x, float* y) { y[id()] = fmaf(2.5f, in(x, 0), in(x, 1)); }

//: x=bits*1 y=*4 grid=2,3,2 block=3,4,5
KERNEL coordinates(const u32* x, u32* y) {
    u32 lane, below;
    asm("mov.u32 %0, %%laneid; mov.u32 %1, %%lanemask_lt;" : "=r"(lane), "=r"(below));
    out(y, threadIdx.x + 10 * threadIdx.y + 100 * threadIdx.z, blockIdx.x + 10 * blockIdx.y + 100 * blockIdx.z, lane, below);
}

//: x=bits*4 y=*8
KERNEL vector_access(const u32* x, u32* y) {
    uint4 v = __ldg((const uint4*)x + id());
    ((uint4*)y)[id()] = {v.w, v.z, v.y + 1, v.x};
    uchar4 c = ((const uchar4*)x)[id()];
    ((uchar4*)y)[4 * threads() + id()] = {c.y, c.x, c.w, c.z};
    short2 s = ((const short2*)x)[id()];
    y[5 * threads() + id()] = s.x * s.y + ((const signed char*)x)[id() * 3];
    __stcs((u64*)y + 3 * threads() + id(), __ldcg((const u64*)x + id()) * 3);
}

__constant__ int PRIMES[8] = {2, 3, 5, 7, 11, 13, 17, 19};
__device__ double WEIGHTS[2][3] = {{0.5, -1.25}, {3.0, 4.0, 1e10}};
__device__ const char* WORDS[] = {"alpha", "beta", "gamma"};

//: x=bits*1 y=*3
KERNEL module_variables(const u32* x, double* y) {
    u32 a = in(x, 0);
    out(y, PRIMES[a & 7], WEIGHTS[a & 1][a % 3], WORDS[a % 3][a >> 30]);
}

//: x=bits*12 y=*4
KERNEL local_array_sort(const int* x, int* y) {
    int v[12];
    for (int i = 0; i < 12; ++i) {
        int value = in(x, i), j = i;
        for (; j > 0 && v[j - 1] > value; --j) v[j] = v[j - 1];
        v[j] = value;
    }
    out(y, v[0], v[5], v[11], v[id() % 12]);
}

__device__ __noinline__ int read_through(const int* p) { return *p + 1000 * __isShared(p) + 2000 * __isGlobal(p); }

//: x=small*1 y=*1
KERNEL generic_pointers(const int* x, int* y) {
    __shared__ int tile[64];
    int mine[2] = {id(), -id()};
    tile[rank()] = 3 * in(x, 0);
    __syncthreads();
    int k = id() % 3;
    out(y, read_through(k == 0 ? x + id() : k == 1 ? tile + 63 - rank() : mine + (id() & 1)));
}

//: x=bits*1 y=*1 grid=2 block=96 shared=576
KERNEL dynamic_shared(const u32* x, u32* y) {
    extern __shared__ u32 words[];
    unsigned short* halves = (unsigned short*)(words + blockDim.x);
    words[rank()] = in(x, 0);
    halves[rank()] = rank();
    __syncthreads();
    out(y, words[95 - rank()] + halves[(rank() + 7) % 96] + ((unsigned char*)words)[rank() * 3]);
}

//: x=normal*2 y=*1 grid=2,2 block=8,8
KERNEL tiled_matmul(const float* x, float* y) {
    __shared__ float a[8][8], b[8][8];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 8 + ty, column = blockIdx.x * 8 + tx;
    float sum = 0;
    for (int k0 = 0; k0 < 16; k0 += 8) {
        a[ty][tx] = x[row * 16 + k0 + tx];
        b[ty][tx] = x[256 + (k0 + ty) * 16 + column];
        __syncthreads();
        for (int k = 0; k < 8; ++k) sum = fmaf(a[ty][k], b[k][tx], sum);
        __syncthreads();
    }
    y[row * 16 + column] = sum;
}

//: x=bits*1 y=*1 block=128
KERNEL bitonic_sort(const int* x, int* y) {
    __shared__ int v[128];
    int t = rank();
    v[t] = in(x, 0);
    __syncthreads();
    for (int size = 2; size <= 128; size *= 2)
        for (int gap = size / 2; gap; gap /= 2) {
            int other = t ^ gap;
            if (other > t && (v[t] > v[other]) == !(t & size)) {
                int kept = v[t];
                v[t] = v[other];
                v[other] = kept;
            }
            __syncthreads();
        }
    out(y, v[t]);
}

#if __CUDA_ARCH__ >= 800
//: x=bits*16 y=*1
KERNEL async_pipeline(const u32* x, u32* y) {
    __shared__ uint4 stages[2][64];
    auto fetch = [&](int step) {
        u32 to = __cvta_generic_to_shared(&stages[step & 1][rank()]);
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16; cp.async.commit_group;"
                     : : "r"(to), "l"((const uint4*)x + step * 64 + rank()) : "memory");
    };
    u32 sum = 0;
    fetch(0);
    for (int step = 0; step < 4; ++step) {
        if (step < 3) fetch(step + 1); else asm volatile("cp.async.commit_group;");
        asm volatile("cp.async.wait_group 1;" : : : "memory");
        __syncthreads();
        uint4 v = stages[step & 1][63 - rank()];
        sum = sum * 31 + (v.x ^ v.y) + (v.z ^ v.w);
        __syncthreads();
    }
    out(y, sum);
}

//: x=bits*2 y=*2
KERNEL async_zero_fill(const u32* x, u32* y) {
    __shared__ uint2 tile[64];
    u32 to = __cvta_generic_to_shared(tile + rank());
    asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2; cp.async.wait_all;"
                 : : "r"(to), "l"(x + 2 * rank()), "r"(rank() % 9) : "memory");
    out(y, tile[rank()].x, tile[rank()].y);
}
#endif

//: x=bits*1 y=16 grid=4
KERNEL shared_histogram(const u32* x, u32* y) {
    __shared__ u32 bins[16];
    if (rank() < 16) bins[rank()] = 0;
    __syncthreads();
    atomicAdd(&bins[in(x, 0) & 15], 1);
    __syncthreads();
    if (rank() < 16) atomicAdd(y + rank(), bins[rank()]);
}

//: x=bits*1 y=32 grid=3
KERNEL atomics32(const int* x, int* y) {
    int a = in(x, 0), k = id() & 3;
    atomicMin(y + k, a);
    atomicMax((u32*)y + 4 + k, a);
    atomicOr(y + 8 + k, 1 << (a & 31));
    atomicXor(y + 12 + k, a);
    atomicSub(y + 16 + k, a);
    atomicInc((u32*)y + 20 + k, 6);
    atomicDec((u32*)y + 24 + k, 10);
    atomicAdd(y + 28, atomicAdd(y + 29, 1));
    atomicAdd(y + 30, atomicExch(y + 30, a));
}

//: x=bits*1 y=4 grid=3
KERNEL atomics64(const i64* x, i64* y) {
    atomicAdd((u64*)y, in(x, 0));
    atomicMin(y + 1, in(x, 0));
    atomicMax((u64*)y + 2, in(x, 0));
    atomicXor((u64*)y + 3, in(x, 0));
}

// Small whole numbers add exactly, so the order of the threads does not matter.
//: x=small*1 y=8 grid=3
KERNEL float_atomics(const float* x, float* y) {
    __shared__ double total;
    if (rank() == 0) total = 0;
    __syncthreads();
    atomicAdd(y + (id() & 3), in(x, 0));
    atomicAdd(&total, (double)in(x, 0));
    __syncthreads();
    if (rank() == 0) y[4 + blockIdx.x] = total;
}

//: x=bits*1 y=2 grid=3
KERNEL compare_and_swap_product(const u32* x, u32* y) {
    u32 seen = 0, assumed, *cell = y + (id() & 1);
    do {
        assumed = seen;
        seen = atomicCAS(cell, assumed, (assumed + 1) * (in(x, 0) | 1) - 1);
    } while (seen != assumed);
}

//: x=small*1 y=1 block=48
KERNEL spin_lock(const int* x, int* y) {
    __shared__ int lock, total;
    if (rank() == 0) lock = total = 0;
    __syncthreads();
    while (atomicCAS(&lock, 0, 1)) {}
    __threadfence_block();
    total += in(x, 0);
    __threadfence_block();
    atomicExch(&lock, 0);
    __syncthreads();
    if (rank() == 0) y[0] = total;
}

//: x=small*1 y=8 grid=5
KERNEL last_block_finishes(const int* x, int* y) {
    __shared__ bool last;
    atomicAdd(y + blockIdx.x, in(x, 0));
    __threadfence();
    __syncthreads();
    if (rank() == 0) last = atomicAdd(y + 6, 1) == gridDim.x - 1;
    __syncthreads();
    if (last && rank() == 0)
        for (int i = 0; i < gridDim.x; ++i) y[7] += ((volatile int*)y)[i];
}

//: x=small*1 y=*1
KERNEL heap_list(const int* x, int* y) {
    struct Node { int value; Node* next; };
    Node* head = nullptr;
    for (int i = 0; i < id() % 4; ++i) head = new Node{in(x, 0) + i, head};
    int sum = 0;
    while (Node* node = head) {
        sum = 5 * sum + node->value;
        head = node->next;
        delete node;
    }
    out(y, sum);
}
