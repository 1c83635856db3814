"""CUDA C++. A request is prepared, looked up in the cache, compiled and linked in a worker, and reported."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from workbench.compiler import lexical, report, symbols
from workbench.compiler.cpp import unit
from workbench.compiler.cpp.unit import Unit
from workbench.compiler.frontends import deduction, dispatched
from workbench.compiler.frontends.frontend import FrontEnd, Generic
from workbench.compiler.knobs import Knob
from workbench.compiler.link import linker
from workbench.compiler.model import Build, Code, Output, Request, Source
from workbench.compiler.product import Product, make_build
from workbench.compiler.source import read_source
from workbench.compiler.toolchain import cached, entries, host_code
from workbench.errors import CompileError, OptionError
from workbench.options import FROM_CARD, WITHOUT_CARD

_BEFORE_THE_LINK = (
    *("fast_math", "fmad", "ftz", "prec_div", "prec_sqrt", "debug", "lineinfo", "cfg_optimization", "lto"),
    *("compiler", "cpp_standard", "compiler_flags", "include_dirs"),
)
_HOPPER_INSTRUCTIONS = r"(wgmma|setmaxnreg|tensormap\.replace)"
_HOPPER_ONLY = re.compile(rf"{_HOPPER_INSTRUCTIONS}.* not supported on")
_HOPPER_MACROS = {"__CUDA_ARCH_FEAT_SM90_ALL", "SM90_ALL"}  # The second is for `__CUDA_ARCH_HAS_FEATURE__`.
_GUARDED = "Built for sm_90a, since it or a header has code for that target alone."
_FOR_HOPPER = "Built for sm_90a, since it has instructions that only Hopper runs."


class CudaCpp(FrontEnd):
    language, syntax = "cuda", "cuda"

    def read(self, given: Any, knobs: Mapping[str, Knob]) -> tuple[Source, None] | None:
        return (read_source(given), None) if isinstance(given, str | os.PathLike | Source) else None

    def build(self, request: Request) -> Build:
        prepared = None if request.compiled else unit.prepare(request)
        extension = prepared and "<<<" in prepared.text and host_code.written_for_pytorch(prepared)
        if extension and (launched := dispatched.with_instantiations(request)) != request:
            with contextlib.suppress(CompileError):  # They are a guess, so the source alone has the last word.
                return self._targeted(launched, unit.prepare(launched))
        return self._targeted(request, prepared)

    def _targeted(self, request: Request, prepared: Unit | None) -> Build:
        options, origin = request.options, request.options.origin("arch")
        unchosen = origin in (FROM_CARD, WITHOUT_CARD)
        made = None
        if not (movable := unchosen and options.arch == "sm_90") or not (prepared and _tests_for_hopper(prepared)):
            try:
                made = self._build(request, prepared)
            except CompileError as error:
                if not (movable and _HOPPER_ONLY.search(error.log)):
                    raise
        made = made or self._build(replace(request, options=options.replace({"arch": "sm_90a"}, origin)), None)
        if not unchosen or made.arch != "sm_90a":
            return made
        unused = prepared and _tests_for_hopper(prepared) and not re.search(_HOPPER_INSTRUCTIONS, made.ptx)
        return replace(made, notes=(*made.notes, _GUARDED if unused else _FOR_HOPPER))

    def _build(self, request: Request, prepared: Unit | None) -> Build:
        if request.link or request.options.lto:
            codes, compiles = linker.compile_codes(request, linker.output_for(request.options, request.link))
            key, last = linker.link_codes(request, codes)
            made, steps = make_build(request, key, compiles, last), [*compiles, last]
        else:
            prepared = prepared or unit.prepare(request)
            key, last = cached.compile_unit(prepared, "cubin")
            last = replace(last, notes=(*prepared.notes, *last.notes))
            made, steps = make_build(request, key, [last]), [last]
        templates = _templates(request, last)
        waiting = {
            each.name: f"{_no_instantiation(each.name)} Or launch it, by hand or by a wb.Launch, to deduce one."
            for each in self.generics(request)
            if not any(symbols.without_arguments(entry.name) == each.name for entry in last.entries)
        }
        notes = (*made.notes, *waiting.values(), *_notes(request, last, templates, waiting))
        made = replace(made, notes=notes, templates=templates, waiting=waiting)
        made = made if request.compiled else replace(made, types=dict(request.types))
        report.announce(made, steps)
        return made

    def compile_all(self, request: Request, output: Output, sig: Any, device: bool, abi: str | None) -> list[Code]:
        if abi not in (None, "c"):
            raise OptionError(f"abi cannot be {abi!r} for C++, which has the C ABI alone. Leave it out, or give 'c'.")
        codes, steps = linker.compile_codes(self.declare(request, sig), output)
        report.announce_codes(request.options, codes, steps)
        return codes

    def generics(self, request: Request) -> Sequence[Generic]:
        return deduction.deducible(request)


def _tests_for_hopper(prepared: Unit) -> bool:
    """Such code builds for sm_90 too, with a trap or nothing in place of its `wgmma`."""
    return prepared.uses_cutlass or not _HOPPER_MACROS.isdisjoint(prepared.tested)


def _templates(request: Request, product: Product) -> tuple[str, ...]:
    if request.script is not None or "template" not in request.source.text:
        return ()
    built = {symbols.bare_name(entry.name) for entry in product.entries}
    return tuple(name for name in lexical.template_kernels(lexical.code_of(request.source.text)) if name not in built)


def _no_instantiation(name: str) -> str:
    return f"{name} is a template with no instantiation. {entries.how_to_instantiate(f'{name}<...>')}"


def _notes(request: Request, product: Product, templates: Sequence[str], waiting: Iterable[str]) -> list[str]:
    noted = {*map(symbols.bare_name, (*waiting, *request.instantiate))}
    notes = [_no_instantiation(name) for name in templates if name not in noted]
    origins = [each.origin for each in request.link if isinstance(each, Code) and each.origin]
    if request.compiled and origins:
        then = origins[0].options
        if late := [name for name in _BEFORE_THE_LINK if getattr(request.options, name) != getattr(then, name)]:
            notes.append(f"The code was compiled before {late[0]} changed, which reaches only the link.")
    for entry in entries.over_cap(product.entries, request.options.gpu_max_reg):
        notes.append(f"gpu_max_reg does not hold for {entry.name}: its __launch_bounds__ take precedence.")
    if not product.entries and not templates:
        notes.append("There is no __global__ function in this source, so there is no kernel to show.")
        if re.search(r"\b__device__\b[^;={]*\(", lexical.code_of(request.source.text)):
            notes.append(
                "To see a __device__ function's code, call it from a kernel that stores its result, as in "
                "`__global__ void show(float* y, float x) { *y = f(x); }`."
            )
    if re.search(r"Stack size for entry function .* cannot be statically determined", product.log):
        notes.append("The stack's size is not known, because of recursion or alloca; cuda_stack_limit sets the limit.")
    return notes
