"""Init options as the tools' flags. A flag appears only where an option asks for it."""

from __future__ import annotations

import re

from workbench.compiler.cpp import includes
from workbench.options import Options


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
        flags.append("--ptxas-options=-v")  # The report of registers and spills.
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
        # Code is generated here, so these must be said again; the linker has defaults of its own.
        arithmetic = {"ftz": options.ftz, "prec-div": options.prec_div, "prec-sqrt": options.prec_sqrt}
        flags += ["-lto", *(f"-{name}={int(on)}" for name, on in {**arithmetic, "fma": options.fmad}.items())]
    assembler = includes.flag_values(options.compiler_flags, ("-Xptxas", "--ptxas-options"))
    return flags + [f"-Xptxas={flag}" for value in assembler for flag in re.split("[, ]", value) if flag]
