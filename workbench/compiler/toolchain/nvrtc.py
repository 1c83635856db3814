"""One NVRTC compile. It runs in a worker: SIGINT inside NVRTC ends the process."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from workbench.compiler.cpp import standard_library
from workbench.compiler.cpp.unit import Unit
from workbench.compiler.product import Goal, Product
from workbench.compiler.toolchain import dependencies, flags, toolkit

# Address space, not memory: only what a header fills is touched. CUB needs 100 to 300 MB.
_PCH_HEAP_BYTES = 1 << 30
_PCH_KEPT = 4
_PCH_MESSAGES = re.compile(r'^"[^\n]*": (creating|using) precompiled header file[^\n]*\n', re.MULTILINE)

# How far libcu++ unrolls its type lists with macros. It takes 10 under nvcc and 16 under NVRTC, where the expansions
# double the time of a CUB build and triple its precompiled header. The generated code is the same.
_UNROLL_LIMIT = "_CCCL_META_UNROLL_LIMIT"

_INT128 = "--device-int128"
_CUB_NEEDS_STD = re.compile(r'/cub/.*: error: namespace "std" has no member')  # CUDA 12's CUB does.


def _api() -> Any:
    from cuda.bindings import nvrtc

    return nvrtc


@contextlib.contextmanager
def _program(text: str, path: str, headers: Mapping[str, str]) -> Iterator[Any]:
    contents, names = [text.encode() for text in headers.values()], [name.encode() for name in headers]
    _, program = _api().nvrtcCreateProgram(text.encode(), os.fsencode(path), len(names), contents, names)
    try:
        yield program
    finally:
        _api().nvrtcDestroyProgram(program)


def _run(program: Any, arguments: Sequence[str]) -> bool:
    (status,) = _api().nvrtcCompileProgram(program, len(arguments), list(map(os.fsencode, arguments)))
    return not status


def _fetch(program: Any, what: str) -> bytes:
    status, size = getattr(_api(), f"nvrtcGet{what}Size")(program)
    if status or not size:
        return b""
    buffer = bytearray(size)  # Never bytes: a one-byte object is shared by the whole interpreter.
    getattr(_api(), f"nvrtcGet{what}")(program, buffer)
    return bytes(buffer)


def _text(program: Any, what: str) -> str:
    return _fetch(program, what).replace(b"\0", b"").decode(errors="replace")


def exercise() -> None:
    """The first compile in a process also pages the library in and unpacks its built-in header."""
    with _program("__global__ void k() {}", "k.cu", {}) as program:
        _run(program, ["--gpu-architecture=compute_90"])


@functools.lru_cache(maxsize=_PCH_KEPT)
def _pch_directory(key: str) -> tempfile.TemporaryDirectory[str]:
    """Deleted on eviction. A precompiled header holds addresses, so it serves only the process that made it."""
    return tempfile.TemporaryDirectory(prefix=f"pch-{os.getpid()}-", ignore_cleanup_errors=True)


def _pch_flags(key: str) -> list[str]:
    _set_up_pch()
    directory = _pch_directory(key).name
    os.makedirs(directory, exist_ok=True)
    # Warning 20283 is about the #line directives that follow the precompiled part.
    return ["--pch", f"--pch-dir={directory}", "--diag-suppress=20283"]


@functools.cache
def _set_up_pch() -> None:
    _api().nvrtcSetPCHHeapSize(_PCH_HEAP_BYTES)
    # Workers that were interrupted leave their directories, each of up to hundreds of megabytes.
    for entry in os.scandir(tempfile.gettempdir()):
        if (owner := re.match(r"pch-(\d+)-", entry.name)) and not os.path.exists(f"/proc/{owner[1]}"):
            shutil.rmtree(entry.path, ignore_errors=True)


def compile_unit(unit: Unit, goal: Goal) -> Product:
    while (product := _compile_trying_pch(unit, goal)).failed and (fixed := _with_nvcc_defaults(unit, product.log)):
        unit = fixed
    return product


def _with_nvcc_defaults(unit: Unit, log: str) -> Unit | None:
    """`unit` with a flag or header that nvcc supplies by default, if the log shows that it is needed."""
    if _INT128 in log and _INT128 not in unit.request.options.compiler_flags:
        return unit.with_flag(_INT128)
    if _CUB_NEEDS_STD.search(log) and "type_traits" not in unit.implied:
        return replace(unit, implied=(*unit.implied, "type_traits"), libcudacxx=True)
    return None


def _compile_trying_pch(unit: Unit, goal: Goal) -> Product:
    # With the cache off, a build takes as long as on a cold start.
    if unit.heavy and unit.request.options.offline_cache and toolkit.locate().version >= (12, 8):
        with contextlib.suppress(OSError):  # Precompiling only saves time, so a full disk must not matter.
            product = _compile(unit, goal, precompiled=True)
            if not product.failed or not re.search(r"(?i)error.*(\bpch\b|precompiled)", product.log):
                return product
    return _compile(unit, goal, precompiled=False)


def _libcudacxx_flags(unit: Unit) -> list[str]:
    included = any(standard_library.is_heavy(name, unit.libcudacxx) for name in unit.external)
    users = [unit.text, *unit.kept.values(), *unit.request.defines, *unit.request.options.compiler_flags]
    return [f"-D{_UNROLL_LIMIT}=10"] if included and not any(_UNROLL_LIMIT in each for each in users) else []


def _compile(unit: Unit, goal: Goal, *, precompiled: bool) -> Product:
    request, options, kit = unit.request, unit.request.options, toolkit.locate()
    arch = options.arch if goal in ("cubin", "ltoir") else options.arch.replace("sm_", "compute_")
    arguments = [f"--gpu-architecture={arch}", *flags.compiler_flags(options, assemble=goal == "cubin")]
    arguments += ["--relocatable-device-code=true"] if goal != "cubin" else []
    arguments += ["--dlink-time-opt"] if goal == "ltoir" else []
    arguments += [f"-D{name}={value}" for name, value in request.defines.items()]
    arguments += _libcudacxx_flags(unit)
    arguments += [f"-I{directory}" for directory in options.include_dirs]
    arguments += flags.passed_on(options)
    arguments += [f"-I{directory}" for directory in (standard_library.DIRECTORY, *kit.include_dirs)]
    if kit.version >= (12, 9):
        arguments.append("--no-cache")  # On a hit in the driver's cache, the assembler reports nothing.

    if precompiled:
        front_end = [each for each in arguments if not each.startswith(("--maxrregcount", "--ptxas-options"))]
        headers = unit.implied, unit.heavy, unit.preincluded, dependencies.external_digest(unit, kit)
        arguments += _pch_flags(repr((headers, unit.libcudacxx, unit.directory, front_end)))

    path = os.path.join(unit.directory, unit.name)
    forwards = standard_library.FORWARDS if unit.libcudacxx else standard_library.LIGHT_FORWARDS
    with _program(unit.whole(precompiled=precompiled), path, {**forwards, **unit.kept}) as program:
        expressions = [expression.encode() for expression in request.instantiate]
        for expression in expressions:
            _api().nvrtcAddNameExpression(program, expression)
        built = _run(program, arguments)
        lowered = [_api().nvrtcGetLoweredName(program, each)[1] for each in expressions] if built else []
        return Product(
            tool=kit.name,
            command=shlex.join(["nvrtc", *arguments, unit.name]),
            log=_PCH_MESSAGES.sub("", _text(program, "ProgramLog")),
            ptx=_text(program, "PTX"),
            binary=_fetch(program, "LTOIR" if goal == "ltoir" else "CUBIN") if built else b"",
            failed=not built,
            instances=tuple(symbol.decode() for symbol in lowered),
        )
