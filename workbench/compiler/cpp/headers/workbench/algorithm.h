// Stands for the C++ headers in a source that uses no more of them than this. libcu++'s take seconds to read.
#pragma once

#include <stddef.h>

namespace std {

template <class T>
__host__ __device__ constexpr const T& min(const T& a, const T& b) {
    return b < a ? b : a;
}

template <class T>
__host__ __device__ constexpr const T& max(const T& a, const T& b) {
    return a < b ? b : a;
}

}  // namespace std
