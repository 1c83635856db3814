#include <cooperative_groups.h>

#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>

#include "corpus.cuh"

#pragma nv_diag_suppress static_var_with_dynamic_init

//: x=small*3 y=*1 grid=2 modelled
KERNEL split_barrier(const int* x, int* y) {
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    __shared__ int tile[64];
    if (rank() == 0) init(&barrier, 64);
    __syncthreads();
    int sum = 0;
    for (int step = 0; step < 3; ++step) {
        tile[rank()] = in(x, step);
        auto token = barrier.arrive();
        sum *= 3;
        barrier.wait(cuda::std::move(token));
        sum += tile[63 - rank()];
        barrier.arrive_and_wait();
    }
    out(y, sum);
}

//: x=small*4 y=*1 modelled
KERNEL block_pipeline(const int* x, int* y) {
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    __shared__ int stages[2][64];
    auto block = cooperative_groups::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    int sum = 0;
    for (int step = 0, fetched = 0; step < 4; ++step) {
        for (; fetched < 4 && fetched < step + 2; ++fetched) {
            pipeline.producer_acquire();
            cuda::memcpy_async(&stages[fetched & 1][rank()], x + fetched * 64 + rank(), sizeof(int), pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        sum = 3 * sum + stages[step & 1][63 - rank()];
        pipeline.consumer_release();
    }
    out(y, sum);
}

//: x=small*1 y=*1
KERNEL message_passing(const int* x, int* y) {
    __shared__ int flag, message;
    if (rank() == 0) flag = 0;
    __syncthreads();
    cuda::atomic_ref<int, cuda::thread_scope_block> ready(flag);
    if (rank() < 32) {
        while (!ready.load(cuda::memory_order_acquire)) {}
        out(y, message + in(x, 0));
    } else if (rank() == 63) {
        message = 100 * in(x, 0);
        ready.store(1, cuda::memory_order_release);
    }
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
