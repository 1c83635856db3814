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
# With separate compilation, nvcc's device link would define one of these for each object.
_LINKED = 'extern "C" void {}(void (*register_all)(void**)) {{ static void* module; register_all(&module); }}\n'


def executable(code: host.HostCode) -> bytes:
    names = sorted({*filter(_FORWARDED.match, code.imports), *_ALWAYS})
    stubs = (_LINKED.format(name) if name.startswith(host.LINKED_BINARY) else f"FORWARD({name})\n" for name in names)
    sources = {"runtime.cpp": Path(__file__).with_name("runtime.cpp").read_text(), "stubs.cpp": _STUBS + "".join(stubs)}
    arguments = ["--cudart=none", "--linker-options=--wrap=main", "--compiler-options=-pie"]
    return host.link(code, sources, arguments, dropping=_LIBRARY_FLAG)
