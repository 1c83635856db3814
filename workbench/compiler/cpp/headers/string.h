// <string.h> for NVRTC: the part that a kernel can call.
#pragma once

#include <stddef.h>

namespace std {
using ::memcpy; using ::memset;
}  // namespace std
