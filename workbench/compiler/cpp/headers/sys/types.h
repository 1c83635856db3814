// <sys/types.h> for NVRTC: the short names that glibc gives every nvcc program.
#pragma once

typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef long ssize_t;
