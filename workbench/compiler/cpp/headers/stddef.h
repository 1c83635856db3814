// <stddef.h> for NVRTC, which has size_t, ptrdiff_t and NULL built in.
#pragma once

#ifndef offsetof
#define offsetof(type, member) ((::size_t)__INTADDR__(&((type*)0)->member))
#endif

namespace std {
using ::ptrdiff_t;
using ::size_t;
typedef decltype(nullptr) nullptr_t;
}  // namespace std
