"""Compiles one unit with the compiler that suits it. Runs in a worker."""

from __future__ import annotations

import os
import re
import time
from dataclasses import replace

from workbench.compiler import lexical
from workbench.compiler.cpp import includes, standard_library
from workbench.compiler.cpp.unit import Unit, with_type_knob
from workbench.compiler.product import Goal, Product
from workbench.compiler.toolchain import diagnostics, entries, host_code, nvcc, nvrtc, toolkit
from workbench.errors import UnsupportedError


def translate(unit: Unit, goal: Goal) -> Product:
    """Raises `CompileError`."""
    started = time.perf_counter()
    unit, _, product = _mended(unit, goal)
    product = replace(product, ptx=relative_files(product.ptx), log=diagnostics.tidy(product.log))
    if product.failed:
        raise diagnostics.compile_error(unit, product)
    if goal == "cubin":
        product = _within_register_cap(unit, _with_entries(unit, product))
    elif goal == "object" and "--relocatable-device-code=true" not in unit.request.options.compiler_flags:
        product = _with_entries(unit, product)
    return replace(product, digest=unit.digest, headers=dict(unit.headers), seconds=time.perf_counter() - started)


def as_compiled(unit: Unit) -> Unit:
    """`unit` with the changes that it needs to compile."""
    return _mended(unit, "cubin")[1]


def _mended(unit: Unit, goal: Goal) -> tuple[Unit, Unit, Product]:
    """The unit with its knobs declared rightly; that without any host code which cannot build; and the product."""
    product = _compile(unit, goal)
    for _ in unit.request.knobs:
        if not product.failed or not (fixed := with_type_knob(unit, product.log)):
            break
        unit, product = fixed, _compile(fixed, goal)
    if not product.failed or goal == "object" or not (cause := host_code.host_only_error(product.log)):
        return unit, unit, product
    product = _compile(kernels := host_code.without_host_code(unit), goal)
    return unit, kernels, replace(product, notes=(f"The host code was left out, as {cause}.", *product.notes))


def _with_entries(unit: Unit, product: Product) -> Product:
    resources = entries.read_report(product.log)
    return replace(product, entries=entries.make_entries(product.ptx, resources, unit.request, product.instances))


def _within_register_cap(unit: Unit, product: Product) -> Product:
    """ptxas ignores the cap for a kernel with `__launch_bounds__`, unless told to ignore the bounds instead.

    Ignoring them can raise a kernel's registers until it cannot launch, so that result is kept only if none rises.
    """
    options = unit.request.options
    if not entries.over_cap(product.entries, options.gpu_max_reg):
        return product
    forcing = replace(options, compiler_flags=(*options.compiler_flags, "--ptxas-options=--override-directive-values"))
    forced = _compile(replace(unit, request=replace(unit.request, options=forcing)), "cubin")
    if forced.failed:
        return product
    forced = replace(forced, ptx=product.ptx, log=diagnostics.tidy(forced.log), notes=product.notes)
    forced = _with_entries(unit, forced)
    pairs = zip(product.entries, forced.entries, strict=True)
    return forced if all(new.resources.registers <= old.resources.registers for old, new in pairs) else product


def relative_files(text: str) -> str:
    """The compilers make a source's name absolute, and PTX should not depend on where it was built."""
    return re.sub(rf'(\.file\s+\d+\s+")(?:{re.escape(os.getcwd())})?/(?=[^/"]+")', r"\1", text)


def _compile(unit: Unit, goal: Goal) -> Product:
    choice = "nvcc" if goal == "object" else unit.request.options.compiler
    if choice != "auto":
        return nvcc.compile_unit(unit, goal) if choice == "nvcc" else nvrtc.compile_unit(unit, goal)
    first = None
    if not (reason := _nvcc_reason_in_source(unit)):
        first = nvrtc.compile_unit(unit, goal)
        if not first.failed or not (reason := _nvcc_reason_in_log(unit, first.log)):
            return first
    try:
        second = nvcc.compile_unit(unit, goal)
    except UnsupportedError as error:
        first = first or nvrtc.compile_unit(unit, goal)
        return replace(first, notes=(f"nvcc might build this, as {reason}. But {error}",) * first.failed)
    return replace(second, notes=() if second.failed else (f"Built with nvcc, as {reason}.",))


def _nvcc_reason_in_source(unit: Unit) -> str | None:
    """Why NVRTC is sure to fail, if it is. A source with `#if` may suit both compilers, so it is tried."""
    code = lexical.code_of(unit.text)
    if re.search(r"^[ \t]*#[ \t]*if", code, re.MULTILINE):
        return None
    if lexical.has_main(code) or "<<<" in code:
        return "the source has host code"
    directories = toolkit.locate().include_dirs
    for name in includes.read_text(unit.text).includes:
        in_toolkit = any(os.path.exists(os.path.join(each, name)) for each in directories)
        if name in unit.external and not standard_library.is_standard(name) and not in_toolkit:
            return f"NVRTC has no <{name}>"
    return None


def _nvcc_reason_in_log(unit: Unit, log: str) -> str | None:
    """Why nvcc is worth a try. A plain mistake in the source is not worth the wait."""
    if flag := re.search(r"unrecognized option (\S+)", log):
        return f"NVRTC has no flag {flag[1]}"
    first = next(iter(diagnostics.errors_in(log)), None)
    if first is None or first.file is None:
        return None
    if "JIT mode" in first.text:
        return "the source has host code"
    if header := re.search(r'(?:could not|cannot) open source file "([^"]+)"', first.text):
        return f"NVRTC has no <{header[1]}>"
    if first.text == 'identifier "alloca" is undefined':
        return "NVRTC has no alloca"
    in_library = os.path.isabs(first.file) and os.path.basename(first.file) != unit.name
    from_library = re.search(r'"(cuda::)?std\b|"(cub|thrust)\b|name must be a namespace name', first.text)
    overloads = "more than one instance" in first.text or "is ambiguous" in first.text
    host_name = re.match(r'identifier "(cu(da)?[A-Z]\w+|CU\w+|[A-Z0-9]+_\w+|FILE|std\w+)" is undefined', first.text)
    standard = any(map(standard_library.is_standard, (*unit.external, *unit.implied)))
    if in_library or from_library or (standard and (overloads or host_name)):
        return "it needs more of the standard or CUDA libraries than NVRTC has"
    return None
