"""CUDA C++. A request is prepared, looked up in the cache, compiled and linked in a worker, and reported."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from workbench.compiler import lexical, report, symbols
from workbench.compiler.cpp import unit
from workbench.compiler.frontends import deduction
from workbench.compiler.frontends.frontend import FrontEnd, Generic
from workbench.compiler.knobs import Knob
from workbench.compiler.link import linker
from workbench.compiler.model import Build, Code, Output, Request, Source
from workbench.compiler.product import Product, make_build
from workbench.compiler.source import read_source
from workbench.compiler.toolchain import cached, entries
from workbench.errors import CompileError, OptionError
from workbench.options import FROM_CARD, WITHOUT_CARD

_BEFORE_THE_LINK = (
    *("fast_math", "fmad", "ftz", "prec_div", "prec_sqrt", "debug", "lineinfo", "cfg_optimization", "lto"),
    *("compiler", "cpp_standard", "compiler_flags", "include_dirs"),
)
_HOPPER_ONLY = re.compile(r"(wgmma|setmaxnreg|tensormap\.replace).* not supported on")
_FOR_HOPPER = "Built for sm_90a, since it has instructions that only Hopper runs."


class CudaCpp(FrontEnd):
    language, syntax = "cuda", "cuda"

    def read(self, given: Any, knobs: Mapping[str, Knob]) -> tuple[Source, None] | None:
        return (read_source(given), None) if isinstance(given, str | os.PathLike | Source) else None

    def build(self, request: Request) -> Build:
        options, origin = request.options, request.options.origin("arch")
        unchosen = origin in (FROM_CARD, WITHOUT_CARD)
        try:
            made = self._build(request)
        except CompileError as error:
            if not (unchosen and options.arch == "sm_90" and _HOPPER_ONLY.search(error.log)):
                raise
            made = self._build(replace(request, options=options.replace({"arch": "sm_90a"}, origin)))
        return replace(made, notes=(*made.notes, _FOR_HOPPER)) if unchosen and made.arch == "sm_90a" else made

    def _build(self, request: Request) -> Build:
        if request.link or request.options.lto:
            codes, compiles = linker.compile_codes(request, linker.output_for(request.options, request.link))
            key, last = linker.link_codes(request, codes)
            made, steps = make_build(request, key, compiles, last), [*compiles, last]
        else:
            prepared = unit.prepare(request)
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
    if re.search(r"Stack size for entry function .* cannot be statically determined", product.log):
        notes.append("The stack's size is not known, because of recursion or alloca; cuda_stack_limit sets the limit.")
    return notes
