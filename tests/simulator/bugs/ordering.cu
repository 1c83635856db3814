// Threads that hand data to each other through flags, locks and counters.
#include "bugs.cuh"

//: grid=2 block=1 race=message
//= x[0]
__global__ void flag_without_a_fence(const int* x, int* y, int* message, int* flags) {
    if (blockIdx.x == 0) {
        *message = x[0];  //!
        if (!BUG) __threadfence();
        atomicExch(flags, 1);
    } else {
        SPIN_UNTIL(atomicAdd(flags, 0));
        __threadfence();
        *y = *message;  //!
    }
}

//: grid=2 block=1 race=message
//= x[0]
__global__ void fence_after_the_flag(const int* x, int* y, int* message, volatile int* flags) {
    if (blockIdx.x == 0) {
        *message = x[0];  //!
        if (!BUG) __threadfence();
        *flags = 1;
        if (BUG) __threadfence();
    } else {
        SPIN_UNTIL(*flags);
        __threadfence();
        *y = *message;  //!
    }
}

//: grid=2 block=1 race=message
//= x[0]
__global__ void block_fence_across_blocks(const int* x, int* y, int* message, int* flags) {
    if (blockIdx.x == 0) {
        *message = x[0];  //!
        if (BUG) __threadfence_block(); else __threadfence_system();
        atomicExch(flags, 1);
    } else {
        SPIN_UNTIL(atomicAdd(flags, 0));
        __threadfence();
        *y = *message;  //!
    }
}

//: grid=2 block=1 race=message
//= x[0]
__global__ void relaxed_store_of_the_flag(const int* x, int* y, int* message, int* flags) {
    if (blockIdx.x == 0) {
        *message = x[0];  //!
        if (BUG) store_relaxed(flags, 1); else store_release(flags, 1);
    } else {
        SPIN_UNTIL(load_acquire(flags));
        *y = *message;  //!
    }
}

//: grid=2 block=1 race=message
//= x[0]
__global__ void relaxed_load_of_the_flag(const int* x, int* y, int* message, int* flags) {
    if (blockIdx.x == 0) {
        *message = x[0];  //!
        store_release(flags, 1);
    } else {
        SPIN_UNTIL(BUG ? load_relaxed(flags) : load_acquire(flags));
        *y = *message;  //!
    }
}

// The flag's own accesses have the device's scope, so that only the message races.
//: grid=2 block=1 race=message
//= x[0]
__global__ void acquire_at_block_scope(const int* x, int* y, int* message, int* flags) {
    if (blockIdx.x == 0) {
        *message = x[0];  //!
        store_release(flags, 1);
    } else {
        SPIN_UNTIL(load_relaxed(flags));
        if (BUG) PTX("fence.acq_rel.cta;"); else PTX("fence.acq_rel.gpu;");
        *y = *message;  //!
    }
}

// A release orders only for those who read that address.
//: grid=2 block=1 race=message
//= x[0]
__global__ void release_of_the_wrong_address(const int* x, int* y, int* message, int* flags) {
    if (blockIdx.x == 0) {
        *message = x[0];  //!
        store_release(flags + BUG, 1);
        store_relaxed(flags + !BUG, 1);
    } else {
        SPIN_UNTIL(load_acquire(flags));
        *y = *message;  //!
    }
}

//: grid=3 block=1 race=messages
//= x[1]
__global__ void acquire_of_the_wrong_address(const int* x, int* y, int* messages, int* flags) {
    int b = blockIdx.x;
    if (b < 2) {
        messages[b] = x[b];  //!
        store_release(flags + b, 1);
    } else {
        SPIN_UNTIL(load_acquire(flags + !BUG));
        *y = messages[1];  //!
    }
}

//: grid=2 block=1 race=message
//= x[0]
__global__ void store_after_the_release(const int* x, int* y, int* message, int* flags) {
    if (blockIdx.x == 0) {
        if (BUG) store_release(flags, 1);
        *message = x[0];  //!
        if (!BUG) store_release(flags, 1);
    } else {
        SPIN_UNTIL(load_acquire(flags));
        *y = *message;  //!
    }
}

// Thread 0 can release its block's stores only after a barrier.
//: grid=2 race=message
//= x[:64]
__global__ void release_before_the_block_is_done(const int* x, int* y, int* message, int* flags) {
    int t = threadIdx.x;
    if (blockIdx.x == 0) {
        message[t] = x[t];  //!
        if (!BUG) __syncthreads();
        if (t == 0) store_release(flags, 1);
    } else {
        if (t == 0) SPIN_UNTIL(load_acquire(flags));
        __syncthreads();
        y[t] = message[t];  //!
    }
}

//: grid=2 race=message
//= x[:64]
__global__ void only_one_thread_acquires(const int* x, int* y, int* message, int* flags) {
    int t = threadIdx.x;
    if (blockIdx.x == 0) {
        message[t] = x[t];  //!
        __syncthreads();
        if (t == 0) store_release(flags, 1);
    } else {
        if (t == 0) SPIN_UNTIL(load_acquire(flags));
        if (BUG) __syncwarp(); else __syncthreads();
        y[t] = message[t];  //!
    }
}

//: race=message
//= x[0]
__global__ void shared_flag_without_a_fence(const int* x, int* y) {
    __shared__ int message, ready;
    int t = threadIdx.x;
    if (t == 0) message = ready = 0;
    __syncthreads();
    if (t == 32) {
        message = x[0];  //!
        if (!BUG) __threadfence_block();
        atomicExch(&ready, 1);
    } else if (t == 0) {
        SPIN_UNTIL(atomicAdd(&ready, 0));
        __threadfence_block();
        *y = message;  //!
    }
}

//: grid=6 race=partial
//= x.sum()
__global__ void last_block_reduction(const int* x, int* y, int* partial, int* tickets) {
    __shared__ int sum;
    __shared__ bool last;
    int t = threadIdx.x;
    if (t == 0) sum = 0;
    __syncthreads();
    atomicAdd(&sum, x[blockIdx.x * 64 + t]);
    __syncthreads();
    if (t == 0) {
        partial[blockIdx.x] = sum;  //!
        if (!BUG) __threadfence();
        last = atomicAdd(tickets, 1) == gridDim.x - 1;
        if (!BUG) __threadfence();
    }
    __syncthreads();
    if (last && t < gridDim.x) atomicAdd(y, partial[t]);  //!
}

// The form that the CUDA guide teaches: volatile partial sums, one fence, and a counter that the last block clears.
//: grid=6 block=32
//= x.sum()
__global__ void last_block_reduction_by_volatile(const int* x, int* y, volatile int* partial, int* tickets) {
    __shared__ bool last;
    int t = threadIdx.x, sum = __reduce_add_sync(FULL, x[blockIdx.x * 32 + t]);
    if (t == 0) {
        partial[blockIdx.x] = sum;
        __threadfence();
        last = atomicInc(reinterpret_cast<unsigned*>(tickets), gridDim.x) == gridDim.x - 1;
    }
    __syncthreads();
    if (!last) return;
    sum = __reduce_add_sync(FULL, t < gridDim.x ? partial[t] : 0);
    if (t == 0) *y = sum, *tickets = 0;
}

// Status 1: the tile's own sum is ready. Status 2: so is the sum of all tiles up to it.
//: grid=8 block=32 race=sums
//= x.cumsum()
__global__ void decoupled_look_back(const int* x, int* y, int* sums, int* status) {
    int t = threadIdx.x, tile = 0, before = 0;
    if (t == 0) tile = atomicAdd(status + gridDim.x, 1);
    tile = __shfl_sync(FULL, tile, 0);
    int v = x[tile * 32 + t];
    for (int gap = 1; gap < 32; gap *= 2) {
        int left = __shfl_up_sync(FULL, v, gap);
        if (t >= gap) v += left;
    }
    if (t == 31) {
        for (int state = 1; state <= 2; ++state) {
            sums[2 * tile + state - 1] = before + v;  //!
            if (BUG) store_relaxed(status + tile, state); else store_release(status + tile, state);
            for (int other = tile - 1, seen = 0; state == 1 && other >= 0 && seen != 2; --other) {
                SPIN_UNTIL(seen = load_acquire(status + other));
                before += sums[2 * other + seen - 1];  //!
            }
        }
    }
    y[tile * 32 + t] = v + __shfl_sync(FULL, before, 31);
}

//: grid=6 block=32 race=total
//= rows[:, 0].sum()
__global__ void spin_lock_without_fences(const int* x, int* total, int* lock) {
    if (threadIdx.x) return;
    SPIN_UNTIL(atomicCAS(lock, 0, 1) == 0);
    if (!BUG) __threadfence();
    *total += x[blockIdx.x * 32];  //!
    if (!BUG) __threadfence();
    atomicExch(lock, 0);
}

//: grid=4 block=1 race=total
//= x.sum()
__global__ void two_locks_for_one_variable(const int* x, int* total, int* locks) {
    int* lock = locks + (BUG ? blockIdx.x % 2 : 0);
    SPIN_UNTIL(atomicCAS(lock, 0, 1) == 0);
    __threadfence();
    *total += x[blockIdx.x];  //!
    store_release(lock, 0);
}

//: grid=2 block=8
//= x.sum()
__global__ void spin_lock_among_lanes(const int* x, int* total, int* lock) {
    SPIN_UNTIL(atomicCAS(lock, 0, 1) == 0);
    __threadfence();
    *total += x[blockIdx.x * 8 + threadIdx.x];
    __threadfence();
    atomicExch(lock, 0);
}

//: grid=5
//= rows.sum(0)
__global__ void ticket_lock_for_a_block(const int* x, int* totals, int* next, int* serving) {
    int t = threadIdx.x, ticket = 0;
    if (t == 0) {
        ticket = atomicAdd(next, 1);
        SPIN_UNTIL(load_acquire(serving) == ticket);
    }
    __syncthreads();
    totals[t] += x[blockIdx.x * 64 + t];
    __syncthreads();
    if (t == 0) store_release(serving, ticket + 1);
}

//: grid=4 cooperative=1 race=scratch
//= x[::-1]
__global__ void grid_barrier_from_a_counter(const int* x, int* y, int* scratch, int* arrived) {
    int i = blockIdx.x * 64 + threadIdx.x;
    scratch[i] = x[i];  //!
    __syncthreads();
    if (threadIdx.x == 0) {
        if (!BUG) __threadfence();
        atomicAdd(arrived, 1);
        SPIN_UNTIL(load_acquire(arrived) == gridDim.x);
    }
    __syncthreads();
    y[i] = scratch[255 - i];  //!
}

// Block 3 reads what block 0 wrote, and has synchronised only with block 2.
//: grid=4 block=1
//= x[0]
__global__ void chain_of_flags(const int* x, int* y, int* message, int* flags) {
    int b = blockIdx.x;
    if (b == 0) *message = x[0];
    else SPIN_UNTIL(load_acquire(flags + b - 1));
    if (b == 3) *y = *message;
    store_release(flags + b, 1);
}

// A relaxed read-modify-write by a third thread does not break a release.
//: grid=3 block=1
//= x[0]
__global__ void release_sequence(const int* x, int* y, int* message, int* flags) {
    if (blockIdx.x == 0) {
        *message = x[0];
        store_release(flags, 1);
    } else if (blockIdx.x == 1) {
        SPIN_UNTIL(atomicCAS(flags, 1, 2) == 1);
    } else {
        SPIN_UNTIL(load_acquire(flags) == 2);
        *y = *message;
    }
}

// The producer must not reuse the slot until the consumer has read it.
//: grid=2 block=1 inputs=4 cooperative=1 race=slot
//= x
__global__ void mailbox_reused_too_soon(const int* x, int* y, int* slot, int* flags) {
#pragma unroll 1
    for (int i = 0; i < 4; ++i) {
        if (blockIdx.x == 0) {
            SPIN_UNTIL(load_acquire(flags + 1) == i);
            *slot = x[i];  //!
            store_release(flags, i + 1);
        } else {
            SPIN_UNTIL(load_acquire(flags) > i);
            if (BUG) store_release(flags + 1, i + 1);
            y[i] = *slot;  //!
            if (!BUG) store_release(flags + 1, i + 1);
        }
    }
}

// Each thread fences its own store, and the barrier lets one of them take the ticket for all.
//: grid=4 race=partial
//= rows.sum(0)
__global__ void last_block_where_all_threads_fence(const int* x, int* y, int* partial, int* tickets) {
    __shared__ bool last;
    int t = threadIdx.x;
    partial[blockIdx.x * 64 + t] = x[blockIdx.x * 64 + t];  //!
    __threadfence();
    if (!BUG) __syncthreads();
    if (t == 0) last = atomicAdd(tickets, 1) == gridDim.x - 1;
    __syncthreads();
    for (int b = 0; last && b < gridDim.x; ++b) y[t] += partial[b * 64 + t];  //!
}

// One thread polls, and the others fence after the barrier.
//: grid=2 race=message
//= x[:64]
__global__ void fences_on_the_far_side_of_barriers(const int* x, int* y, int* message, int* flags) {
    int t = threadIdx.x;
    if (blockIdx.x == 0) {
        message[t] = x[t];  //!
        __threadfence();
        __syncwarp();
        if (t % 32 == 5) atomicAdd(flags, 1);
    } else {
        if (t == 0) SPIN_UNTIL(load_relaxed(flags) == 2);
        __syncthreads();
        if (!BUG) __threadfence();
        y[t] = message[t];  //!
    }
}
