"""Init options as the tools' flags. A flag appears only where an option asks for it."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from workbench.compiler.cpp import includes
from workbench.options import Options

REPORT = "--ptxas-options=-v"  # Of registers and spills.
RELAXED_CONSTEXPR = "--expt-relaxed-constexpr"

_FOR_ANOTHER_TOOL = re.compile(r"-X\w+|--\w+-options")  # As in `-Xptxas -arch=sm_90`.
_TARGET_FLAGS = ("-arch", "--gpu-architecture", "-gencode", "--generate-code", "-code", "--gpu-code")


def _arithmetic(options: Options) -> list[str]:
    fast = options.fast_math
    flags = ["--use_fast_math"] if fast else []
    for name, implied in {"fmad": True, "ftz": fast, "prec_div": not fast, "prec_sqrt": not fast}.items():
        if (value := getattr(options, name)) != implied:
            flags.append(f"--{name.replace('_', '-')}={str(value).lower()}")
    return flags


def compiler_flags(options: Options, *, assemble: bool) -> list[str]:
    """What NVRTC and nvcc spell alike. `assemble` adds the flags of the PTX-to-SASS step."""
    flags = [f"--std=c++{options.cpp_standard}", *_arithmetic(options)]
    if options.debug:
        flags.append("--device-debug")
    elif options.lineinfo:
        flags.append("--generate-line-info")
    if not options.cfg_optimization:
        flags.append("--Ofast-compile=max")
    if assemble:
        flags.append(REPORT)
        if options.cuda_jit_opt_level >= 0:
            flags.append(f"--ptxas-options=-O{options.cuda_jit_opt_level}")
        if options.gpu_max_reg:
            flags.append(f"--maxrregcount={options.gpu_max_reg}")
    return flags


def linker_flags(options: Options, *, lto: bool) -> list[str]:
    flags = [f"-arch={options.arch}"]
    if options.debug:
        flags.append("-g")
    elif options.lineinfo:
        flags.append("-lineinfo")
    if options.cuda_jit_opt_level >= 0:
        flags.append(f"-Xptxas=-O{options.cuda_jit_opt_level}")
    if options.gpu_max_reg:
        flags.append(f"-maxrregcount={options.gpu_max_reg}")
    if lto:
        # Code is generated here, so these must be repeated; the linker has defaults of its own.
        arithmetic = {"ftz": options.ftz, "prec-div": options.prec_div, "prec-sqrt": options.prec_sqrt}
        flags += ["-lto", *(f"-{name}={int(on)}" for name, on in {**arithmetic, "fma": options.fmad}.items())]
    return flags + [each.replace("--ptxas-options", "-Xptxas", 1) for each in assembler_flags(options)]


def assembler_flags(options: Options) -> list[str]:
    """Those of `compiler_flags` that are for ptxas."""
    values = includes.flag_values(options.compiler_flags, ("-Xptxas", "--ptxas-options"))
    return [f"--ptxas-options={flag}" for value in values for flag in re.split("[, ]", value) if flag]


def _targets(flags: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Each flag, and its value if it names a target. A value that is a word of its own is consumed."""
    words = iter(flags)
    for word in words:
        name, equals, value = word.partition("=")
        yield word, (value if equals else next(words, "")) if name in _TARGET_FLAGS else None
        if _FOR_ANOTHER_TOOL.fullmatch(word):
            yield from ((theirs, None) for theirs in itertools.islice(words, 1))


def passed_on(options: Options) -> list[str]:
    """`compiler_flags` without those that name a target, since `options.arch` stands for them."""
    return [word for word, target in _targets(options.compiler_flags) if target is None]


def named_targets(options: Options) -> list[str]:
    """The architectures that `compiler_flags` ask for. `-arch=native` and `-arch=all` name none."""
    values = " ".join(target or "" for _, target in _targets(options.compiler_flags))
    found = re.findall(r"\bsm_(\d+[af]?)", values) or re.findall(r"\b(?:compute|lto)_(\d+[af]?)", values)
    return [f"sm_{number}" for number in dict.fromkeys(found)]
