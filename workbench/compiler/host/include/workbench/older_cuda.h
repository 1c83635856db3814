// What books and courses use, and CUDA 13 has dropped.
#pragma once

#if CUDART_VERSION >= 13000
#define cudaThreadSynchronize cudaDeviceSynchronize
#define cudaThreadExit cudaDeviceReset

namespace workbench {
inline cudaMemLocation location(int device) {
    cudaMemLocation place = {};
    place.type = device == cudaCpuDeviceId ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice;
    place.id = device;
    return place;
}
}  // namespace workbench

// Templates, so that a program's own overloads for these take precedence.
template <int = 0> cudaError_t cudaMemPrefetchAsync(const void* data, size_t size, int device, cudaStream_t stream = 0) {
    return cudaMemPrefetchAsync(data, size, workbench::location(device), 0, stream);
}

template <int = 0> cudaError_t cudaMemAdvise(const void* data, size_t size, cudaMemoryAdvise advice, int device) {
    return cudaMemAdvise(data, size, advice, workbench::location(device));
}

#ifdef WORKBENCH_OLDER_PROPERTIES
struct workbench_properties : cudaDeviceProp {
    int clockRate, memoryClockRate, deviceOverlap, kernelExecTimeoutEnabled, computeMode;
};

inline cudaError_t cudaGetDeviceProperties(workbench_properties* all, int device) {
    if (cudaError_t status = cudaGetDeviceProperties(static_cast<cudaDeviceProp*>(all), device)) return status;
    cudaDeviceGetAttribute(&all->clockRate, cudaDevAttrClockRate, device);
    cudaDeviceGetAttribute(&all->memoryClockRate, cudaDevAttrMemoryClockRate, device);
    cudaDeviceGetAttribute(&all->deviceOverlap, cudaDevAttrGpuOverlap, device);
    cudaDeviceGetAttribute(&all->kernelExecTimeoutEnabled, cudaDevAttrKernelExecTimeout, device);
    return cudaDeviceGetAttribute(&all->computeMode, cudaDevAttrComputeMode, device);
}
#define cudaDeviceProp workbench_properties
#endif
#endif
