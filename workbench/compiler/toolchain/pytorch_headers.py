"""The few of PyTorch's headers that kernels need once their host code is gone. `torch/extension.h` takes a minute."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from workbench.compiler.cpp import includes
from workbench.compiler.cpp.unit import Unit
from workbench.compiler.toolchain import flags
from workbench.errors import CompileError

HEADER = re.compile(r"(torch|ATen|c10|THC)/.*")

PRELUDE = "pytorch_for_kernels.h"
_SPACE = r"\b(?:torch|at|c10)\s*::\s*"
_USING = re.compile(r"\busing\s+namespace\s+(torch|at|c10)\s*;")
_TYPES = {
    r"Half": "c10/util/Half.h",
    r"BFloat16": "c10/util/BFloat16.h",
    **{f"Float8_{kind}": f"c10/util/Float8_{kind}.h" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")},
    r"complex": "c10/util/complex.h",
    r"\w*TensorAccessor\w*|\w+PtrTraits": "ATen/core/TensorAccessor.h",
    r"acc_type": "ATen/AccumulateType.h",
    r"opmath_type": "ATen/OpMathType.h",
    r"ceil_div|round_up": "ATen/ceil_div.h",
}
_UNQUALIFIED = {
    r"C10_(HOST_DEVICE|DEVICE|WARP_SIZE|LAUNCH_BOUNDS_\d|RESTRICT|ALWAYS_INLINE)": "c10/macros/Macros.h",
    r"CUDA_KERNEL_ASSERT": "c10/macros/Macros.h",
    r"CUDA_KERNEL_LOOP(_TYPE)?": "ATen/cuda/detail/KernelUtils.h",
    r"gpuAtomic(Add|AddNoReturn|Mul|Max|Min)": "ATen/cuda/Atomic.cuh",
}
# A type that kernels may use, so that an alias of it is not host code.
DEVICE_TYPE = re.compile(rf"{_SPACE}(?:{'|'.join(_TYPES)})\b")


def with_headers(kernels: Unit, device_code: str, whole_code: str, included: Iterable[str], every: bool) -> Unit:
    """`device_code` is what is left of `whole_code`, which `included` these of PyTorch's headers.

    With `every`, those of them that are for device code go in whether or not a name that we know calls for them.
    """
    opened = sorted({*_USING.findall(whole_code)})
    space = f"(?:{_SPACE}|(?<![\\w:]))" if opened else _SPACE
    patterns = {rf"{space}(?:{names})\b": header for names, header in _TYPES.items()}
    patterns |= {rf"\b(?:{names})\b": header for names, header in _UNQUALIFIED.items()}
    needed = {header: found[0] for pattern, header in patterns.items() if (found := re.search(pattern, device_code))}
    own = re.findall(r"#[ \t]*define[ \t]+(\w+)|\b(?:struct|class|void)\s+(\w+)", device_code)
    needed = {header: name for header, name in needed.items() if name not in map("".join, own)}
    if other := re.search(rf"{_SPACE}[\w:]+", DEVICE_TYPE.sub("", device_code)):
        needed |= dict.fromkeys(["torch/types.h", *sorted(included)], other[0])
    directory = includes.package_directory("torch", "include")
    if not directory:
        if needed:
            name = next(iter(needed.values()))
            raise CompileError(
                f"{kernels.request.source.name}: the device code uses {name}, which is PyTorch's, and PyTorch is not "
                "installed. Install it with: pip install torch"
            )
        return kernels
    if not (headers := dict.fromkeys([*needed, *sorted(name for name in included if every and name.endswith(".cuh"))])):
        return kernels
    prelude = "".join(f"#include <{header}>\n" for header in headers)
    prelude += "namespace c10 {}\nnamespace at { using namespace c10; }\nnamespace torch { using namespace at; }\n"
    prelude += "".join(f"using namespace {name};\n" for name in opened)
    # They are added after the search for headers, which would read them all. nvcc lists those that it has read.
    options = kernels.request.options
    directories = (*options.include_dirs, directory, f"{directory}/torch/csrc/api/include")
    options = replace(options, include_dirs=directories)
    kernels = replace(
        kernels,
        request=replace(kernels.request, options=options),
        implied=(*kernels.implied, PRELUDE),
        kept={**kernels.kept, PRELUDE: prelude},
    )
    return kernels.with_flag(flags.RELAXED_CONSTEXPR)
