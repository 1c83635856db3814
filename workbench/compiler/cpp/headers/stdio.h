// <stdio.h> for NVRTC. All that a kernel can call is printf, which is built in.
#pragma once

#include <stddef.h>

namespace std {
using ::printf;
}  // namespace std
