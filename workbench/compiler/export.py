"""A build as one file that needs nothing of the workbench, with the command that compiles it at the top."""

from __future__ import annotations

import dataclasses
import os
import re
import shlex
import warnings
from collections.abc import Sequence
from pathlib import Path

from workbench import files
from workbench.compiler import frontends, lexical, pool
from workbench.compiler.cpp import unit
from workbench.compiler.cpp.amalgamation import amalgamate
from workbench.compiler.knobs import spell
from workbench.compiler.model import Build, Request, Source
from workbench.compiler.toolchain import cached, flags, translate
from workbench.errors import (
    CompileError,
    OptionError,
    UnsupportedError,
    WorkbenchError,
    WorkbenchWarning,
    explaining_files,
)

_ASSEMBLER_FLAGS = ("--device-debug", "--generate-line-info", "--ptxas-options", "--maxrregcount")


def export(build: Build, path: str | os.PathLike[str]) -> Path:
    """Writes C++, PTX or the cubin, as the suffix says."""
    file = Path(path).expanduser()
    if file.suffix not in (".cu", ".ptx", ".cubin") or not file.name.isprintable():
        raise OptionError(f"export cannot write {file.name!r}. Give a name that ends in .cu, .ptx or .cubin.")
    if not build.entries:
        raise CompileError(" ".join(["There is no kernel to export.", *build.notes]))
    source = build.request.source
    if source.directory and Path(source.directory, source.name).resolve() == file.resolve() and _is_handwritten(file):
        raise OptionError(
            f"export would overwrite {file}, which has the name of this module's source. Give another name."
        )
    data = build.cubin if file.suffix == ".cubin" else (_ptx if file.suffix == ".ptx" else _cpp)(build, file)
    with explaining_files(WorkbenchError, f"{file} cannot be written"):
        files.write(file, data)
    return file


def _is_handwritten(file: Path) -> bool:
    return file.is_file() and not file.read_bytes().startswith(b"// nvcc ")


def _heading(build: Build, file: Path, arguments: Sequence[str]) -> str:
    name = f"./{file.name}" if file.name.startswith("-") else file.name
    command = [
        "nvcc",
        f"-arch={build.arch}",
        *arguments,
        "-cubin",
        "-o",
        name.removesuffix(file.suffix) + ".cubin",
        name,
    ]
    lines = [shlex.join(command), "", f"Built with {build.compiler}. Another release may give other machine code."]
    if knobs := build.request.knobs:
        lines.append(f"Knobs: {', '.join(f'{name} = {spell(value)}' for name, value in knobs.items())}.")
    for entry in build.entries:
        parameters = ", ".join(each.spelling for each in frontends.parameters(build, entry))
        unstable = "_GLOBAL__N_" in entry.symbol and file.suffix == ".cu"
        symbol = "another in each build, since it is in an anonymous namespace" if unstable else entry.symbol
        lines += ["", f"{entry.name}({parameters})", f"    symbol: {symbol}"]
        threads = f"{'' if '.reqntid' in build.ptx else 'at most '}{entry.max_threads}"
        lines += [f"    threads in a block: {threads}"] * bool(entry.max_threads)
        lines += [f"    dynamic shared memory: {entry.dynamic_shared} bytes"] * bool(entry.dynamic_shared)
    if not all(line.isprintable() for line in lines):
        raise OptionError("A compiler flag or an include directory has a line break in it, so no command can hold it.")
    return "".join(f"// {line}".rstrip() + "\n" for line in lines) + "\n"


def _ptx(build: Build, file: Path) -> str:
    if not build.ptx:
        raise UnsupportedError("This module was linked from machine code, and has no PTX. Export a .cubin.")
    options = build.request.options
    given = [*flags.compiler_flags(options, assemble=True), *flags.assembler_flags(options)]
    arguments = [each for each in given if each.startswith(_ASSEMBLER_FLAGS) and each != flags.REPORT]
    return _heading(build, file, arguments) + build.ptx


def _cpp(build: Build, file: Path) -> str:
    request, options = build.request, build.request.options
    foreign = request.script is not None or request.source.language == "ptx"
    if foreign or request.compiled or request.link or options.lto:
        how = "is not written in C++" if foreign else "goes through the linker"
        raise UnsupportedError(f"This module {how}, so no one .cu file gives its code. Export a .ptx or a .cubin.")
    prepared = unit.prepare(request)
    if prepared.digest not in build.digests:
        raise CompileError("A header has changed since this module was built. Export m.rebuild() instead.")
    prepared = pool.call(options, translate.as_compiled, prepared)
    options = prepared.request.options
    text = (
        "".join(f"#define {name} {value}\n" for name, value in request.defines.items()) + amalgamate(prepared).rstrip()
    )
    if instances := prepared.request.instantiate:
        name = "instantiations_" + re.sub(r"\W", "_", file.stem, flags=re.ASCII)
        listed = "".join(f"    (void*){each},\n" for each in instances)
        text += f"\n\n// To take a template's address instantiates it.\nvoid* {name}[] = {{\n{listed}}};"
    # NVRTC lets a kernel call `std::min` and its like.
    relaxed = [flags.RELAXED_CONSTEXPR] * bool(prepared.uses_cutlass or re.search(r"\bstd\b", lexical.code_of(text)))
    relaxed = [each for each in relaxed if each not in options.compiler_flags]
    arguments = [each for each in flags.compiler_flags(options, assemble=True) if each != flags.REPORT]
    arguments += [*relaxed, *(f"-I{each}" for each in options.include_dirs), *flags.passed_on(options)]
    text = f"{_heading(build, file, arguments)}{text}\n"
    _try_nvcc(text, file, prepared.request, relaxed)
    return text


def _try_nvcc(text: str, file: Path, request: Request, more_flags: Sequence[str]) -> None:
    """NVRTC takes some code that nvcc does not. With no nvcc or no host compiler, nothing is learnt."""
    options = dataclasses.replace(
        request.options, compiler="nvcc", compiler_flags=(*request.options.compiler_flags, *more_flags)
    )
    try:
        cached.compile_unit(unit.prepare(Request(Source(text, file.name), options)), "cubin")
    except UnsupportedError:
        pass
    except CompileError as error:
        warnings.warn(f"{file.name} needs an edit before nvcc builds it. {error}", WorkbenchWarning, stacklevel=5)
