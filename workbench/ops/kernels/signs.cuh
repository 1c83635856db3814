// Multiplies by a vector of +1 and -1, whose elements have SIGN_BYTES each. Signed integers and floats both keep
// their sign in the top bit, so one kernel serves either.
#pragma once

template <int BYTES> struct BitsOf;
template <> struct BitsOf<1> { using Type = unsigned char; };
template <> struct BitsOf<2> { using Type = unsigned short; };
template <> struct BitsOf<4> { using Type = unsigned; };
template <> struct BitsOf<8> { using Type = unsigned long long; };
template <int BYTES> using Bits = typename BitsOf<BYTES>::Type;

template <class Item, int N>
struct alignas(sizeof(Item) * N < 16 ? sizeof(Item) * N : 16) Vector {
    Item at[N];
};

// `units` hold floats of BYTES each, one or two to a unit. Their signs start at element `first`.
template <int BYTES, class Unit, int N>
__device__ __forceinline__ void multiply_by_signs(Vector<Unit, N>& units, const void* signs, unsigned first) {
    constexpr int EACH = sizeof(Unit) / BYTES;
    const auto* from = (const Bits<SIGN_BYTES>*)signs + first;
    if constexpr (SIGN_BYTES == BYTES) {
        constexpr Unit SIGN_BITS = Unit(1) << (8 * sizeof(Unit) - 1) | Unit(1) << (8 * BYTES - 1);
        auto s = *(const Vector<Unit, N>*)from;
#pragma unroll
        for (int i = 0; i < N; ++i) units.at[i] ^= s.at[i] & SIGN_BITS;
    } else {
        auto s = *(const Vector<Bits<SIGN_BYTES>, N * EACH>*)from;
#pragma unroll
        for (int i = 0; i < N * EACH; ++i)
            units.at[i / EACH] ^= Unit(s.at[i] >> (8 * SIGN_BYTES - 1)) << (8 * BYTES * (i % EACH + 1) - 1);
    }
}
