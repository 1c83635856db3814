// Lets std::name find libcu++'s name. What NVRTC itself declares in std (move, forward) is found first.
#pragma once

#include <stddef.h>

namespace std {
using namespace ::cuda::std;
}
