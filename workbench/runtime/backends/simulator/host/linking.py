"""Links host code against our CUDA runtime, in which each function that it imports asks Python."""

from __future__ import annotations

import re
from pathlib import Path

from workbench.compiler import host

_FORWARDED = re.compile(r"(__)?cuda[A-Z]|cu[A-Z]|cu(blas|fft|rand|sparse|solver|dnn)|nccl|nvml|nvrtc")
_ALWAYS = ("cuTensorMapEncodeTiled", "cudaDeviceGetAttribute")
_LIBRARY_FLAG = re.compile(r"(-l|--library=)(cu(da|dart\w*|blas\w*|fft\w*|rand|sparse|solver|dnn)|nccl|nvrtc)")
# Every argument of these functions is an integer, a pointer or a dim3, so twelve words hold them. Those that
# runtime.cpp defines take precedence.
_STUBS = """using word = unsigned long;
extern "C" word workbench_forward(const char*, const word*);
#define FORWARD(name) extern "C" __attribute__((weak)) word name( \\
        word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l) { \\
    word arguments[] = {a, b, c, d, e, f, g, h, i, j, k, l}; \\
    return workbench_forward(#name, arguments); \\
}
"""
_REGISTERS = ("FatBinary", "FatBinaryEnd")  # What nvcc's device link calls.


def executable(code: host.HostCode) -> bytes:
    names = {name for name in code.imports if _FORWARDED.match(name) and "RegisterLinkedBinary" not in name}
    names |= {*_ALWAYS, *(f"__cudaRegister{each}" for each in _REGISTERS), "__cudaUnregisterFatBinary"}
    sources = {
        "runtime.cpp": Path(__file__).with_name("runtime.cpp").read_text(),
        "stubs.cpp": _STUBS + "".join(f"FORWARD({name})\n" for name in sorted(names)),
    }
    return host.link(code, sources, ["--cudart=none", "--linker-options=--wrap=main,-pie"], dropping=_LIBRARY_FLAG)
