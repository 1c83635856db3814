"""A source without its host code, for when that cannot build here and its kernels can.

Pasted files call PyTorch or cuBLAS, or runtime functions that CUDA has dropped. None of that bears on a kernel.
"""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from workbench.compiler import lexical, source
from workbench.compiler.cpp import standard_library, unit
from workbench.compiler.cpp.unit import Unit
from workbench.compiler.toolchain import diagnostics

# Only well-known libraries: a missing header of the user's own may hold macros that change the kernels.
_HOST_LIBRARY = re.compile(
    r"(torch|ATen|c10|pybind11|nanobind|opencv2|gtest|nvtx3|GL)/.*"
    r"|(cublas\w*|cufft\w*|curand|cusparse\w*|cusolver\w*|cudnn\w*|nccl|nvml|nvToolsExt|cuda_profiler_api|mpi"
    r"|Python|windows|helper_(cuda|functions|timer|string))\.h"
)
_MISSING = re.compile(r'open source file "([^"]+)"|^(\S+): No such file')
_DROPPED = re.compile(
    r'identifier "cudaThread(Synchronize|Exit|SetLimit|SetCacheConfig)"|"cudaDeviceProp" has no member'
    r'|to "cudaMemLocation"'
)
_HOST_NAME = re.compile(
    r"\b(torch|at|c10|py|pybind11|cv)\b\s*(::|;)|\b(cu(blas|fft|rand|dnn|sparse|solver)|nccl)\w*_t\b|\bMPI_"
)
_PYTORCH_SPACE = re.compile(r"(?<![\w:])(?:::)?(torch|at|c10)\s*::|\busing\s+namespace\s+(torch|at|c10)\b")
_PYTORCH_MARK = re.compile(
    r"#[ \t]*include[ \t]*<(?:torch|ATen|c10)/|\b(?:AT_DISPATCH_\w+|TORCH_(?:CHECK|LIBRARY\w*|EXTENSION_NAME))\b"
)


def uses_pytorch(code: str) -> bool:
    """Whether `code`, from `lexical.code_of`, includes PyTorch's headers or uses names of theirs that it lacks."""
    own = {*re.findall(r"(?:\b(?:namespace|struct|class|enum)|#[ \t]*define)\s+(\w+)(?!\w|\s*;)", code)}
    used = {*map("".join, _PYTORCH_SPACE.findall(code)), *_PYTORCH_MARK.findall(code)}
    return bool(used - own)


def host_only_error(log: str) -> str | None:
    """What stopped the build, in words, if only host code can need it."""
    first = next(iter(diagnostics.errors_in(log)), None)
    if first is None:
        return None
    if (missing := _MISSING.search(first.text)) and _HOST_LIBRARY.fullmatch(name := missing[1] or missing[2]):
        return f"<{name}> is not installed"
    return f"it was written for another CUDA version ({first.text})" if _DROPPED.search(first.text) else None


def without_host_code(whole: Unit) -> Unit:
    """Lines keep their numbers, and the host libraries' headers become empty."""
    headers = {
        name: source.decode(source.read_bytes(Path(path), source.MAX_SOURCE_BYTES), path)[0]
        for name, path in whole.paths.items()
    }
    headers |= whole.kept
    code = lexical.code_of("\n".join([whole.text, *headers.values()]))
    qualifiers = ["__device__", "__global__", "__constant__", "__shared__", "constexpr"]
    qualifiers += [d.rest.split("(")[0].split()[0] for d in lexical.directives(code) if _defines_qualifier(d)]
    for_device = re.compile(rf"\b({'|'.join(map(re.escape, qualifiers))})\b")

    files = {name: cut for name, text in headers.items() if (cut := _strip(text, for_device)) != text}
    # These libraries bring the half types with them.
    brought = "".join(f"#include <{header}>\n" for header in standard_library.implied_headers(set(), code))
    files |= {name: brought for name in whole.external if _HOST_LIBRARY.fullmatch(name)}
    request = whole.request
    stripped = replace(request.source, text=_strip(whole.text, for_device))
    return unit.prepare(replace(request, source=stripped, files={**request.files, **files}))


def _strip(text: str, for_device: re.Pattern[str]) -> str:
    code = lexical.code_of(text)
    plain = lexical.without_directives(code)
    kept = list(text)
    for start, end, head in lexical.declarations(plain):
        # A function, or the use of a macro that makes one, as PYBIND11_MODULE does.
        before, parenthesis, _ = lexical.ATTRIBUTE.sub("", head).partition("(")
        is_function = parenthesis and not re.search(r"\b(typedef|using|static_assert)\b|=[^=>]*$", before)
        if not for_device.search(head) and (is_function or _HOST_NAME.search(plain[start:end])):
            kept[start:end] = lexical.blank(text[start:end])
    for directive in lexical.directives(code):  # An #if may open outside a function and close inside it.
        kept[directive.start : directive.end] = text[directive.start : directive.end]
    return "".join(kept)


def _defines_qualifier(directive: lexical.Directive) -> bool:
    return directive.keyword == "define" and re.search(r"__(device|global)__", directive.rest) is not None
