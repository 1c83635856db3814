"""Compiles one unit with the compiler that suits it. Runs in a worker."""

from __future__ import annotations

import os
import re
import time
from dataclasses import replace

from workbench.compiler import lexical
from workbench.compiler.cpp import callers, includes, standard_library
from workbench.compiler.cpp.unit import Unit, with_type_knob
from workbench.compiler.product import Goal, Product
from workbench.compiler.toolchain import diagnostics, entries, host_code, mends, nvcc, nvrtc, pytorch_headers, toolkit
from workbench.errors import UnsupportedError


def translate(unit: Unit, goal: Goal) -> Product:
    """Raises `CompileError`."""
    started = time.perf_counter()
    compiled, product = _mended(unit, goal)
    product = replace(product, ptx=relative_files(product.ptx), log=diagnostics.tidy(product.log))
    if product.failed:
        raise diagnostics.compile_error(unit, product)
    if goal == "cubin":
        product = _within_register_cap(compiled, _with_entries(unit, product))
    elif goal == "object" and "--relocatable-device-code=true" not in unit.request.options.compiler_flags:
        product = _with_entries(unit, product)
    return replace(product, digest=unit.digest, headers=dict(unit.headers), seconds=time.perf_counter() - started)


def as_compiled(unit: Unit) -> Unit:
    """`unit` with the changes that it needs to compile."""
    return _mended(unit, "cubin")[0]


def _mended(whole: Unit, goal: Goal) -> tuple[Unit, Product]:
    """The unit as it was last compiled, and the product, which has a note for each change that the user should know."""
    unit, notes = whole, list[str]()
    may_strip = goal != "object"
    if may_strip and host_code.written_for_pytorch(whole):
        unit, may_strip = host_code.without_host_code(whole), False
        notes += [host_code.FOR_PYTORCH] * host_code.has_host_code(whole)
    product, lacking, lack = _compile(unit, goal), None, None
    if unit is not whole and product.failed and host_code.may_need_device_headers(whole, product.log):
        product = _compile(unit := host_code.without_host_code(whole, device_headers=True), goal)
    while product.failed:
        log, missing = product.log, diagnostics.missing_header(product.log)
        if fixed := with_type_knob(unit, log) or mends.with_relaxed_constexpr(unit, log):
            pass
        elif may_strip and (note := host_code.left_out(whole, log)):
            fixed, may_strip = host_code.without_host_code(unit), False
            notes.append(note)
        elif may_strip and (lack := _lack_of_nvcc(whole)):
            fixed, may_strip = host_code.without_host_code(unit, no_nvcc=True), False
            notes.append(f"The host code was left out, as {lack}")
        elif lack and (fixed := host_code.without_failed_declaration(unit, log)):
            pass
        elif missing and _may_go_without(whole, missing, goal) and (fixed := mends.with_empty_header(unit, missing)):
            lacking = lacking or product
            notes.append(
                f"{missing} was not found, so it was taken to be empty. If it defines macros that the kernels test, "
                "name its directory with -I or include_dirs."
            )
        elif older := mends.as_cpp17(unit, log):
            if (retried := _compile(older, goal)).failed and not mends.fewer_errors(retried.log, log):
                break
            unit, product = older, retried
            continue
        else:
            break
        unit, product = fixed, _compile(fixed, goal)
    if product.failed and lacking:
        then = "".join(
            f" at line {each.line}: {each.text}" if each.file == whole.name else f": {each.text}"
            for each in diagnostics.errors_in(product.log)[:1]
        )
        return whole, replace(lacking, notes=(*lacking.notes, f"Without that header, the build fails{then}."))
    if not product.failed and unit.request.options.cpp_standard != whole.request.options.cpp_standard:
        notes.append(mends.AS_CPP17)
    if goal in ("cubin", "types") and not product.failed and ".entry" not in product.ptx:
        unit, product = _with_callers(unit, product, goal)
    return unit, replace(product, notes=tuple(dict.fromkeys([*notes, *product.notes])))


def _lack_of_nvcc(whole: Unit) -> str | None:
    """Why nvcc cannot build the source's host code, if it has any and nvcc was wanted for it."""
    options = whole.request.options
    if options.compiler != "auto" or options.nvcc_path or not host_code.has_host_code(whole):
        return None
    try:
        nvcc.find(options)
    except UnsupportedError as error:
        return str(error)
    return None


def _may_go_without(whole: Unit, header: str, goal: Goal) -> bool:
    """Judge sites and samples include headers that only declare the host code."""
    library = header.startswith(
        ("cuda/", "cub/", "thrust/", "cutlass/", "cute/", "cupy/")
    ) or standard_library.is_standard(header)
    return header in whole.external and not library and (goal == "object" or host_code.has_host_code(whole))


def _with_callers(unit: Unit, product: Product, goal: Goal) -> tuple[Unit, Product]:
    if "__global__" in lexical.code_of(unit.text) or not (found := callers.with_callers(unit)):
        return unit, product
    calling, names = found
    if (shown := _compile(calling, goal)).failed:
        return unit, product
    listed = ", ".join(f"{name} in call_{name}" for name in names)
    note = f"There is no __global__ function, so each __device__ function is shown in a kernel that calls it: {listed}."
    return calling, replace(shown, notes=(*shown.notes, note))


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
    forced = _compile(unit.with_flag("--ptxas-options=--override-directive-values"), "cubin")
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
    if pytorch_headers.PRELUDE in unit.implied:
        return "the device code needs PyTorch's headers"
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
        own = os.path.basename(first.file) == unit.name
        return "the source has host code" if own else f"the header {os.path.basename(first.file)} has host code"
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
