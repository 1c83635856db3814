// What every corpus kernel shares. Each takes an input x and an output y; the `//:` line above it gives its launch.
#pragma once

typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void
constexpr u32 ALL = 0xffffffff;

__device__ inline int rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
__device__ inline int block_size() { return blockDim.x * blockDim.y * blockDim.z; }
__device__ inline int block_rank() { return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
__device__ inline int id() { return block_rank() * block_size() + rank(); }
__device__ inline int threads() { return gridDim.x * gridDim.y * gridDim.z * block_size(); }

// The thread's k-th input.
template <class T> __device__ inline T in(const T* x, int k) { return x[k * threads() + id()]; }

// The thread's outputs, in order.
template <class T, class... Values>
__device__ inline void out(T* y, Values... values) {
    int k = 0;
    ((y[k++ * threads() + id()] = (T)values), ...);
}
