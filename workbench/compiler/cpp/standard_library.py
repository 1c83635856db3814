"""The standard library under NVRTC, which has none.

The C headers are in `headers/`. The C++ ones that make sense in a kernel forward to libcu++. What is in
neither (`<vector>`, `<iostream>`) is host code, and goes to nvcc.
"""

from __future__ import annotations

import re
from collections.abc import Set
from pathlib import Path

DIRECTORY = Path(__file__).with_name("headers")

_C_HEADERS = ("assert", "float", "inttypes", "limits", "math", "stddef", "stdint", "stdio", "stdlib", "string")
_LIBCUDACXX = (
    *("algorithm", "array", "bit", "complex", "concepts", "functional", "iterator", "limits", "numbers"),
    *("numeric", "optional", "ratio", "span", "tuple", "type_traits", "utility", "variant"),
)
FORWARDS = {
    **{f"c{name}": f"#include <{name}.h>\n" for name in _C_HEADERS},
    **{name: f"#include <cuda/std/{name}>\n#include <workbench/std.h>\n" for name in _LIBCUDACXX},
    # NVRTC has these built in.
    **dict.fromkeys(("initializer_list", "new", "stdbool.h", "stdarg.h", "cstdarg", "time.h", "ctime"), "\n"),
}
LIGHT_FORWARDS = FORWARDS | dict.fromkeys(_LIBCUDACXX, "#include <workbench/algorithm.h>\n")

# nvcc includes much of the C library implicitly, and pasted code relies on that.
_IMPLIED = {
    "stdint.h": r"(std::)?u?int(8|16|32|64|ptr|max)_t|U?INT(8|16|32|64)_(MIN|MAX|C)|SIZE_MAX",
    "sys/types.h": r"uint|ushort|ulong|ssize_t",
    "limits.h": r"U?(S?CHAR|SHRT|INT|L?LONG)_(MIN|MAX)|CHAR_BIT",
    "float.h": r"(FLT|DBL)_(MIN|MAX|EPSILON)",
    "cstddef": r"offsetof|std::(size_t|ptrdiff_t|nullptr_t)",
    "cmath": r"INFINITY|NAN|HUGE_VALF?|M_(E|LOG2E|LOG10E|LN2|LN10|PI|PI_[24]|[12]_PI|2_SQRTPI|SQRT2|SQRT1_2)"
    r"|std::(f?abs|sqrt|cbrt|exp|exp2|expm1|log|log2|log10|log1p|pow|a?(sin|cos|tan)h?|atan2|hypot|erfc?"
    r"|floor|ceil|round|trunc|rint|fma|fmin|fmax|fmod|copysign|isnan|isinf|isfinite)f?",
}
_IMPLIED_NAME = re.compile("|".join(f"(?P<h{i}>{names})" for i, names in enumerate(_IMPLIED.values())))

_DECLARES = {
    "algorithm": r"min|max|clamp",
    "limits": r"numeric_limits",
    "type_traits": r"is_\w+|conditional(_t)?|enable_if(_t)?|remove_\w+|decay(_t)?|integral_constant",
    "utility": r"move|forward|swap|pair|make_pair",
}

# So that `--knob T=float,__half` needs no include in the cell.
_KNOB_TYPES = {
    "cuda_fp16.h": r"\b(__)?half2?\b",
    "cuda_bf16.h": r"\b(__)?nv_bfloat162?\b",
    "cuda_fp8.h": r"\b__nv_fp8",
    "cuda/std/complex": r"\bcuda::std::complex\b",
}


def implied_headers(undeclared: Set[str], knob_text: str) -> list[str]:
    groups = {found.lastgroup for name in undeclared if (found := _IMPLIED_NAME.fullmatch(name))}
    implied = [header for i, header in enumerate(_IMPLIED) if f"h{i}" in groups]
    return implied + [header for header, pattern in _KNOB_TYPES.items() if re.search(pattern, knob_text)]


def headers_of(code: str) -> list[str]:
    """Those of the standard names in `code` that kernels commonly use."""
    return [header for header, names in _DECLARES.items() if re.search(rf"(?<!cuda::)\bstd::({names})\b", code)]


def suffices_for(code: str) -> bool:
    """Whether `implied_headers` and `headers_of` supply all that `code` takes from `std`."""
    common = re.compile(rf"std::({'|'.join(_DECLARES.values())})")
    return all(
        common.fullmatch(name) or _IMPLIED_NAME.fullmatch(name) for name in re.findall(r"\bstd\b(?:::\w+)?", code)
    )


def is_standard(name: str) -> bool:
    """Whether NVRTC gets our stand-in for this header."""
    return name in FORWARDS or (DIRECTORY / name).is_file()


def needs_libcudacxx(used: Set[str]) -> bool:
    """Pasted kernels often include <algorithm> or <utility> and use next to nothing of them."""
    light = ("std::min", "std::max", "std::move", "std::forward", "std::printf")
    named = {name for name in used if name.startswith("std::")}
    return "using namespace std" in used or any(
        name not in light and not _IMPLIED_NAME.fullmatch(name) for name in named
    )


def is_heavy(name: str, libcudacxx: bool = True) -> bool:
    """Whether the header takes long enough to be worth precompiling."""
    return (libcudacxx and name in _LIBCUDACXX) or name.startswith(("cub/", "thrust/", "cuda/", "cooperative_groups"))
