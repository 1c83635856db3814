"""Links host code into an executable or a shared library."""

from __future__ import annotations

import os
import re
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from workbench.compiler import cache, pool
from workbench.compiler.cpp import includes
from workbench.compiler.host.objects import HostCode
from workbench.compiler.link import linkables
from workbench.compiler.model import Code, Request
from workbench.compiler.product import Product
from workbench.compiler.toolchain import flags, nvcc, toolkit
from workbench.errors import CompileError

LINKED_BINARY = "__cudaRegisterLinkedBinary"  # What an object with relocatable device code imports.
# By the start of their functions' names.
_NVIDIA_LIBRARIES = {
    "cu[A-Z]": "cuda",
    "cublasLt": "cublasLt",
    "cublas(?!Lt)": "cublas",
    **{name: name for name in ("cufft", "curand", "cusparse", "cusolver", "cudnn", "nccl", "nvrtc")},
}


def nvidia_libraries(code: HostCode) -> list[str]:
    """The paths of those that the code calls and this machine has, so that they need no `-l`."""
    names = [name for start, name in _NVIDIA_LIBRARIES.items() if any(re.match(start, each) for each in code.imports)]
    return pool.call(code.build.request.options, _find, names) if names else []


def _find(names: Sequence[str]) -> list[str]:
    from cuda import pathfinder

    paths = []
    for name in names:
        try:
            paths.append(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
        except (RuntimeError, ValueError):  # A flag may name it; if none does, the linker says what is missing.
            continue
    return paths


def executable(code: HostCode) -> bytes:
    """With NVIDIA's own runtime. Raises `CompileError`."""
    return link(code, {}, [], nvidia_libraries(code))


def link(
    code: HostCode,
    sources: Mapping[str, str],
    arguments: Sequence[str],
    libraries: Sequence[str] = (),
    dropping: re.Pattern[str] | None = None,
) -> bytes:
    """`sources` are C++ files by name, and `arguments` go to nvcc, with the user's flags but those of `dropping`."""
    request = code.build.request
    kept = tuple(flag for flag in request.options.compiler_flags if not (dropping and dropping.fullmatch(flag)))
    request = replace(request, options=replace(request.options, compiler_flags=kept))
    objects = [*code.objects, *(_compiled(request, name, text) for name, text in sources.items())]
    libraries = [*code.libraries, *libraries]
    arguments = [*arguments, *["--no-device-link"] * (not any(each.startswith(LINKED_BINARY) for each in code.imports))]
    named = [*libraries, *filter(os.path.isfile, request.options.compiler_flags)]
    key = cache.digest("host link", code.build.key, dict(sources), arguments, list(map(toolkit.stamp, named)))

    def run() -> Product:
        product = pool.call(request.options, _link, request.bare(), objects, arguments, libraries)
        if request.options.print_compiler_command:
            print(f"{product.tool}: {product.command}")
        return product

    # A static library that a flag names may change unseen.
    if any(flag.startswith(("-L", "--library-path")) for flag in request.options.compiler_flags):
        return run().binary
    return cache.remember(request.options, key, Product, run).binary


def _compiled(request: Request, name: str, text: str) -> Code:
    options, bare = request.options, request.bare()
    compiler = [*map(toolkit.stamp, [options.nvcc_path]), dict(request.environment), _host_compiler(request)]
    key = cache.digest("host source", text, toolkit.installed().identity, compiler)
    product = cache.remember(options, key, Product, lambda: pool.call(options, _compile, bare, name, text))
    return Code("object", product.binary, name)


def _host_compiler(request: Request) -> list[str]:
    chosen = includes.flag_values(request.options.compiler_flags, ("-ccbin", "--compiler-bindir"))
    return [f"--compiler-bindir={each}" for each in chosen]


def _compile(request: Request, name: str, text: str) -> Product:
    with tempfile.TemporaryDirectory(prefix="nvcc-") as directory:
        (path := Path(directory, name)).write_text(text)
        arguments = ["--compile", "--std=c++17", "--compiler-options=-fPIC,-fvisibility=hidden", str(path)]
        return _run(request, [*arguments, *_host_compiler(request)], Path(directory, "output.o"))


def _link(request: Request, objects: Sequence[Code], arguments: Sequence[str], libraries: Sequence[str]) -> Product:
    with tempfile.TemporaryDirectory(prefix="nvcc-") as directory:
        inputs = [Path(directory, f"{number}{linkables.SUFFIXES[each.kind]}") for number, each in enumerate(objects)]
        for path, each in zip(inputs, objects, strict=True):
            path.write_bytes(each.data)
        # The wheels keep their libraries in lib/, and nvcc looks in lib64/.
        toolkits = Path(nvcc.find(request.options)).resolve().parents[1] / "lib"
        searched = dict.fromkeys([*(Path(each).parent for each in libraries), *[toolkits] * toolkits.is_dir()])
        # nvcc hands its arguments to a shell, and splits them at commas. g++ reads this file as it is.
        words = [word for each in searched for word in (f"-L{each}", "-rpath", str(each))]
        (listed := Path(directory, "libraries")).write_text(
            " ".join(f"-Xlinker {shlex.quote(word)}" for word in [*words, "--no-as-needed", *libraries])
        )
        command = [f"--gpu-architecture={request.options.arch}", *map(str, inputs), f"--compiler-options=@{listed}"]
        command += [*[f"-L{toolkits}"] * toolkits.is_dir(), *flags.passed_on(request.options), *arguments]
        return _run(request, [*command, "--compiler-options=-fPIC"], Path(directory, "output"))


def _run(request: Request, arguments: Sequence[str], output: Path) -> Product:
    command = [path := nvcc.find(request.options), *arguments, "-o", str(output)]
    status, log = nvcc.execute(command, request)
    if status:
        raise _link_error(log)
    return Product(f"nvcc {toolkit.nvcc_release(path)}", shlex.join(command), log, binary=output.read_bytes())


def _link_error(log: str) -> CompileError:
    if missing := list(dict.fromkeys(re.findall(r"[Uu]ndefined reference to [`'](.+?)'", log))):
        advice = "Pass the file that defines it with --link, or link=; or name its library in compiler_flags."
        return CompileError(f"The host code uses {', '.join(missing[:5])}, which nothing defines. {advice}", log=log)
    return CompileError(f"The host code did not link.\n{log[-2000:]}", log=log)
