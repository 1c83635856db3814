// Each thread fetches the four channels at its coordinates, as bits.
template <class Texel>
__device__ void put(Texel* y, Texel texel) { y[threadIdx.x] = texel; }

__global__ void fetch_float(cudaTextureObject_t t, const int* at, float4* y) { put(y, tex1Dfetch<float4>(t, at[threadIdx.x])); }
__global__ void fetch_int(cudaTextureObject_t t, const int* at, int4* y) { put(y, tex1Dfetch<int4>(t, at[threadIdx.x])); }

__global__ void sample_float(cudaTextureObject_t t, const float* at, float4* y) {
    put(y, tex2D<float4>(t, at[2 * threadIdx.x], at[2 * threadIdx.x + 1]));
}

__global__ void sample_int(cudaTextureObject_t t, const float* at, int4* y) {
    put(y, tex2D<int4>(t, at[2 * threadIdx.x], at[2 * threadIdx.x + 1]));
}
