// CuPy's headers define these as ordinary functions, since CuPy never links two kernels together.
// Declared inline first, each is emitted only where it is used, and may be in several of a link's inputs.
#pragma once

class float16;

inline __device__ int _floor_divide(int, int);
inline __device__ long long _floor_divide(long long, long long);
inline __device__ unsigned _floor_divide(unsigned, unsigned);
inline __device__ unsigned long long _floor_divide(unsigned long long, unsigned long long);
inline __device__ float _floor_divide(float, float);
inline __device__ double _floor_divide(double, double);

inline __device__ float16 min(float16, float16);
inline __device__ float16 max(float16, float16);
inline __device__ float16 fmin(float16, float16);
inline __device__ float16 fmax(float16, float16);
inline __device__ int iszero(float16);
inline __device__ int isnan(float16);
inline __device__ int isinf(float16);
inline __device__ int isfinite(float16);
inline __device__ int signbit(float16);

inline __device__ long long atomicAdd(long long*, long long);
inline __device__ float atomicMax(float*, float);
inline __device__ double atomicMax(double*, double);
inline __device__ float atomicMin(float*, float);
inline __device__ double atomicMin(double*, double);
