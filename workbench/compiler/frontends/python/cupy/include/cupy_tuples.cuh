// Stands in for <cupy/cuda_workaround.h>, which reads libcu++ for seconds. Most kernels need only these few names
// of it, for `x[i, j]`, `x.shape` and `a, b = b, a`.
#pragma once

namespace std {

template <class... Types>
struct tuple {};

template <class First, class... Rest>
struct tuple<First, Rest...> {
    First first;
    tuple<Rest...> rest;

    tuple() = default;
    __device__ tuple(const First& head, const Rest&... tail) : first(head), rest{tail...} {}

    template <class... Others>
    __device__ tuple(const tuple<Others...>& other) : first(other.first), rest(other.rest) {}
};

template <class First, class Second>
using pair = tuple<First, Second>;

template <class... Types>
__device__ tuple<Types...> make_tuple(Types... items) {
    return {items...};
}

template <class First, class Second>
__device__ pair<First, Second> make_pair(First first, Second second) {
    return {first, second};
}

template <int index, class... Types>
__device__ auto get(const tuple<Types...>& items) {
    if constexpr (index == 0) {
        return items.first;
    } else {
        return get<index - 1>(items.rest);
    }
}

}  // namespace std
