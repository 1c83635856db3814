"""A source without its host code, for when that cannot build here and its kernels can.

Pasted files call PyTorch or cuBLAS, or runtime functions that CUDA has dropped. None of that bears on a kernel.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from workbench.compiler import lexical, source
from workbench.compiler.cpp import standard_library, unit
from workbench.compiler.cpp.unit import Unit
from workbench.compiler.toolchain import diagnostics, pytorch_headers, toolkit

FOR_PYTORCH = "The host code uses PyTorch, so it is built when it is first called through m.host."

# Only well-known libraries: a missing header of the user's own may hold macros that change the kernels.
_HOST_LIBRARY = re.compile(
    r"(torch|ATen|c10|THC|pybind11|nanobind|opencv2|gtest|nvtx3|GL)/.*"
    r"|(cublas\w*|cufft\w*|curand|cusparse\w*|cusolver\w*|cudnn\w*|nccl|nvml|nvToolsExt|cuda_profiler_api|mpi"
    r"|Python|windows|helper_(cuda(_\w+)?|cusolver|functions|gl|image|multiprocess|string|timer))\.h"
)
_HOST_STANDARD = (
    *("chrono", "fstream", "iomanip", "iostream", "map", "memory", "random", "sstream", "stdexcept", "string"),
    *("unordered_map", "vector"),
)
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


def written_for_pytorch(whole: Unit) -> bool:
    """Whether it is sure to need PyTorch, whose headers the user has not supplied."""
    code = lexical.code_of(whole.text)
    if not uses_pytorch(code) or not uses_pytorch(code := lexical.unconditional(code)) or _has_pytorch(whole):
        return False
    return uses_pytorch("\n".join([code, *map(lexical.code_of, _headers(whole).values())]))


def _has_pytorch(whole: Unit) -> bool:
    searched = [*whole.request.options.include_dirs, *whole.request.options.compiler_flags]
    named = any("torch/include" in each for each in (*searched, *whole.request.environment.values()))
    return named or any(map(pytorch_headers.HEADER.fullmatch, (*whole.paths, *whole.kept)))


def has_host_code(whole: Unit) -> bool:
    return _strip(whole.text, _device_qualifiers(lexical.code_of(whole.text))) != whole.text


def is_host_library(header: str) -> bool:
    return _HOST_LIBRARY.fullmatch(header) is not None


def without_failed_declaration(stripped: Unit, log: str) -> Unit | None:
    """Without the class or the variable of the host's that the first error is in, if it is in one."""
    text, request, code = stripped.text, stripped.request, lexical.code_of(stripped.text)
    first = next(iter(diagnostics.errors_in(log)), None)
    if first is None or first.line is None or Path(first.file or "").name != stripped.name:
        return None
    plain, line = lexical.without_directives(code), first.line - request.source.first_line
    for start, end, _ in lexical.declarations(plain):
        body = plain[start:end].lstrip()
        if plain.count("\n", 0, end - len(body)) <= line <= plain.count("\n", 0, end):
            if _device_qualifiers(code).search(body) or not re.search(r"JIT mode|::|<", first.text + body):
                return None
            letters = zip(text[start:end], plain[start:end], code[start:end], strict=True)
            blanked = "".join(" " if bare == coded and each != "\n" else each for each, bare, coded in letters)
            fewer = replace(request.source, text=text[:start] + blanked + text[end:])
            return replace(unit.prepare(replace(request, source=fewer)), implied=stripped.implied)
    return None


def _is_hosts(header: str, code: str) -> bool:
    in_toolkit = any(Path(each, header).exists() for each in toolkit.locate().include_dirs)
    if in_toolkit or standard_library.is_standard(header):
        return header.startswith("thrust/") and header != "thrust/complex.h"
    return f"<{header}>" in code


def left_out(whole: Unit, log: str) -> str | None:
    """A note on why the host code is left out, if only host code can need what stopped the build."""
    if name := diagnostics.missing_header(log):
        if pytorch_headers.HEADER.fullmatch(name):
            return FOR_PYTORCH
        if not is_host_library(name):
            return None
        if not has_host_code(whole):
            return f"<{name}> is not installed, and was left out."
        return f"The host code was left out, as <{name}> is not installed."
    first = next(iter(diagnostics.errors_in(log)), None)
    if first and _DROPPED.search(first.text):
        return f"The kernels were built without the host code, which is for another CUDA version ({first.text})."
    return None


def may_need_device_headers(whole: Unit, log: str) -> bool:
    """Whether a name that is lacking could be from a `.cuh` of PyTorch's, which are often included and not used."""
    included = any(name.endswith(".cuh") and pytorch_headers.HEADER.fullmatch(name) for name in whole.external)
    return included and any(each.text.endswith("is undefined") for each in diagnostics.errors_in(log)[:1])


def without_host_code(whole: Unit, *, device_headers: bool = False, no_nvcc: bool = False) -> Unit:
    """Lines keep their numbers, and the host libraries' headers become empty, but for PyTorch's `device_headers`.

    With `no_nvcc`, the headers of the system and of C++ that NVRTC lacks go too.
    """
    texts = {"": whole.text, **_headers(whole)}
    code = lexical.code_of("\n".join(texts.values()))
    for_device = _device_qualifiers(code)
    cut = {name: _strip(text, for_device) for name, text in texts.items()}
    request = whole.request
    device_code = _with_macros_used(
        lexical.code_of("\n".join(cut.values())), [*request.instantiate, *map(str, request.knobs.values())]
    )

    pytorch = {name for name in whole.external if pytorch_headers.HEADER.fullmatch(name)}
    dropped = pytorch | {*(_HOST_STANDARD if standard_library.suffices_for(device_code) else ())}
    dropped |= {name for name in whole.external if no_nvcc and _is_hosts(name, code)}
    cut = {name: lexical.without_includes(text, dropped) for name, text in cut.items()}
    stripped = replace(request.source, text=cut.pop(""))
    files = {name: text for name, text in cut.items() if text != texts[name]}
    files |= {name: "\n" for name in whole.external - pytorch if is_host_library(name)}
    kernels = unit.prepare(replace(request, source=stripped, files={**request.files, **files}))
    # These libraries bring the half types and much of the standard library with them.
    brought = standard_library.implied_headers(set(), device_code) + standard_library.headers_of(device_code)
    kernels = replace(kernels, implied=tuple(dict.fromkeys([*kernels.implied, *brought])))
    if not (pytorch or uses_pytorch(code)) or _has_pytorch(whole):
        return kernels
    return pytorch_headers.with_headers(kernels, device_code, code, pytorch, device_headers)


def _headers(whole: Unit) -> dict[str, str]:
    """CUTLASS's are left whole: its device code names its host functions."""
    paths = {name: path for name, path in whole.paths.items() if not re.search(r"/include/cu(tlass|te)/", path)}
    read = {name: source.read_bytes(Path(path), source.MAX_SOURCE_BYTES) for name, path in paths.items()}
    return {**{name: source.decode(data, paths[name])[0] for name, data in read.items()}, **whole.kept}


def _device_qualifiers(code: str) -> re.Pattern[str]:
    qualifiers = ["__device__", "__global__", "__constant__", "__shared__", "constexpr"]
    qualifiers += [d.rest.split("(")[0].split()[0] for d in lexical.directives(code) if _defines_qualifier(d)]
    return re.compile(rf"\b({'|'.join(map(re.escape, qualifiers))}|(C10|CUTE|CUTLASS)_(HOST_)?(DEVICE|GLOBAL))\b")


def _with_macros_used(code: str, more: Sequence[str]) -> str:
    """`code` and `more` without directives, but for the definitions of the macros that they use."""
    reached = "\n".join([lexical.without_directives(code), *more])
    unused = [each.rest for each in lexical.directives(code) if each.keyword == "define" and each.rest]
    while True:
        words = {*lexical.IDENTIFIER.findall(reached)}
        if not (used := [each for each in unused if re.split(r"\W", each)[0] in words]):
            return reached
        reached += "".join(f"\n#define {each}" for each in used)
        unused = [each for each in unused if each not in used]


def _strip(text: str, for_device: re.Pattern[str]) -> str:
    code = lexical.code_of(text)
    plain = lexical.without_directives(code)
    kept = list(text)
    for start, end, head in lexical.declarations(plain):
        # A function, or the use of a macro that makes one, as PYBIND11_MODULE does.
        before, parenthesis, _ = lexical.ATTRIBUTE.sub("", head).partition("(")
        is_function = parenthesis and not re.search(r"\b(typedef|using|static_assert)\b|=[^=>]*$", before)
        names_host = _HOST_NAME.search(pytorch_headers.DEVICE_TYPE.sub("", plain[start:end]))
        if not for_device.search(head) and (is_function or names_host):
            kept[start:end] = lexical.blank(text[start:end])
    for directive in lexical.directives(code):  # An #if may open outside a function and close inside it.
        kept[directive.start : directive.end] = text[directive.start : directive.end]
    return "".join(kept)


def _defines_qualifier(directive: lexical.Directive) -> bool:
    return directive.keyword == "define" and re.search(r"__(device|global)__", directive.rest) is not None
