// What the kernels of this folder share. tests/support/bugs.py explains their `//:`, `//=` and `//!` comments.
#pragma once

constexpr unsigned FULL = 0xffffffff;

// Bounded, so that no kernel can hang a GPU.
#define SPIN_UNTIL(condition) for (int tries = 0; !(condition); ++tries) if (tries > 1 << 20) __trap()

// Macros and not functions, so that a report names the line that uses them.
#define LOAD(qualifiers, value, pointer) \
    asm volatile("ld." qualifiers ".s32 %0, [%1];" : "=r"(value) : "l"(pointer) : "memory")
#define STORE(qualifiers, pointer, value) \
    asm volatile("st." qualifiers ".s32 [%0], %1;" : : "l"(pointer), "r"(value) : "memory")
#define PTX(text) asm volatile(text : : : "memory")

__device__ inline int load_acquire(const int* p) { int v; LOAD("acquire.gpu", v, p); return v; }
__device__ inline int load_relaxed(const int* p) { int v; LOAD("relaxed.gpu", v, p); return v; }
__device__ inline void store_release(int* p, int v) { STORE("release.gpu", p, v); }
__device__ inline void store_relaxed(int* p, int v) { STORE("relaxed.gpu", p, v); }

__device__ inline unsigned shared_address(const void* p) { return __cvta_generic_to_shared(p); }

using mbarrier = unsigned long long;

__device__ inline void mbarrier_init(mbarrier* bar, int count) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" : : "r"(shared_address(bar)), "r"(count) : "memory");
}

__device__ inline void mbarrier_arrive(mbarrier* bar) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" : : "r"(shared_address(bar)) : "memory");
}

__device__ inline void mbarrier_expect(mbarrier* bar, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 : : "r"(shared_address(bar)), "r"(bytes) : "memory");
}

__device__ inline bool mbarrier_test(mbarrier* bar, int parity) {
    int done;
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(shared_address(bar)), "r"(parity) : "memory");
    return done;
}

__device__ inline void mbarrier_wait(mbarrier* bar, int parity) { SPIN_UNTIL(mbarrier_test(bar, parity)); }
