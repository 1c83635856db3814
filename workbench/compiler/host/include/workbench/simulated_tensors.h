// PyTorch with the simulator for its GPU. Tensors are the CPU's, in managed memory, so that kernels and PyTorch's own
// operators both reach them. This stands in for the headers of PyTorch's CUDA half.
#pragma once

#define WORKBENCH_SIMULATED
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/Exceptions.h>
#include <c10/core/CPUAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <workbench/tensors.h>

#define C10_CUDA_CHECK(call)                                                                    \
    do {                                                                                        \
        const cudaError_t workbench_status = (call);                                            \
        TORCH_CHECK(!workbench_status, "CUDA error: ", cudaGetErrorString(workbench_status));   \
    } while (0)
#define AT_CUDA_CHECK C10_CUDA_CHECK
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())

namespace c10::cuda {

struct CUDAStream {
    cudaStream_t stream() const { return nullptr; }
    operator cudaStream_t() const { return nullptr; }
    void synchronize() const { cudaStreamSynchronize(nullptr); }
};
inline CUDAStream getCurrentCUDAStream(int = -1) { return {}; }
inline CUDAStream getDefaultCUDAStream(int = -1) { return {}; }
inline DeviceIndex current_device() { return 0; }

struct CUDAGuard {
    template <class... Any> explicit CUDAGuard(const Any&...) {}
};
using OptionalCUDAGuard = CUDAGuard;
using CUDAStreamGuard = CUDAGuard;

}  // namespace c10::cuda

namespace at::cuda {

using namespace c10::cuda;
inline int warp_size() { return 32; }
inline cudaDeviceProp* getDeviceProperties(int = 0) {
    static cudaDeviceProp properties;
    cudaGetDeviceProperties(&properties, 0);
    return &properties;
}
inline cudaDeviceProp* getCurrentDeviceProperties() { return getDeviceProperties(); }

}  // namespace at::cuda

namespace workbench {

struct ManagedAllocator : c10::Allocator {
    ManagedAllocator() { c10::SetCPUAllocator(this, 255); }

    c10::DataPtr allocate(size_t size) override {
        void* data = nullptr;
        C10_CUDA_CHECK(cudaMallocManaged(&data, size));
        if (size) memset(data, 0xFF, size);  // So that what torch::empty leaves unwritten is no plausible zero.
        return {data, data, raw_deleter(), at::kCPU};
    }
    c10::DeleterFnPtr raw_deleter() const override {
        return [](void* data) { cudaFree(data); };
    }
    void copy_data(void* to, const void* from, size_t size) const override { memcpy(to, from, size); }
};
static ManagedAllocator allocator;

}  // namespace workbench
