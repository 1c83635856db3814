// The end of step 4 where cuBLAS multiplies: INT32 products become residues of one byte.
//
// With `accumulate`, they are added to those of the earlier blocks of k. Memory bandwidth bounds the
// speed. blockIdx.y is the modulus, and each has `words` words of residues.
#include "residues.cuh"

__global__ void __launch_bounds__(256) reduce(const int* __restrict__ products, i64 words, bool accumulate,
                                              u32* __restrict__ residues) {
    const i64 within = blockIdx.x * 256ll + threadIdx.x, word = blockIdx.y * words + within;
    if (within >= words) return;
    const int2* pairs = reinterpret_cast<const int2*>(products + first_column_of(word));
    const int2 near = pairs[0], far = pairs[4];
    const u32 earlier = accumulate ? residues[word] : 0;
    const Modulus modulus = MODULI[blockIdx.y];
    auto reduced = [&](int product, int byte) {
        return modulus.remainder<1>({product + modulus.lift}, byte_of(earlier, byte));
    };
    residues[word] = pack_low_bytes(reduced(near.x, 0), reduced(near.y, 1), reduced(far.x, 2), reduced(far.y, 3));
}
