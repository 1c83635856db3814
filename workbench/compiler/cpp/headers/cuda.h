// NVRTC refuses the driver API's header, which is host code. This is the part that a kernel can use.
#pragma once

#include <stdint.h>
#include <stdlib.h>

#define CUDA_VERSION (1000 * __CUDACC_VER_MAJOR__ + 10 * __CUDACC_VER_MINOR__)

typedef uint32_t cuuint32_t;
typedef uint64_t cuuint64_t;
typedef unsigned long long CUdeviceptr;

typedef struct CUtensorMap_st {
    alignas(CUDA_VERSION >= 13000 ? 128 : 64) cuuint64_t opaque[16];
} CUtensorMap;
