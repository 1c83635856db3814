"""A request in, a build out: prepare, look in the cache, compile and link in a worker, report."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from workbench.compiler import lexical, report, symbols
from workbench.compiler.cpp import unit
from workbench.compiler.link import linker
from workbench.compiler.model import Build, Code, Request, Timings
from workbench.compiler.product import Product
from workbench.compiler.toolchain import cached, entries

_FRONT_END = (
    *("fast_math", "fmad", "ftz", "prec_div", "prec_sqrt", "debug", "lineinfo", "cfg_optimization", "lto"),
    *("compiler", "cpp_standard", "compiler_flags", "include_dirs"),
)


def build(request: Request) -> Build:
    """Raises `CompileError`. Diagnostics, dumps and `ptxas_check` apply on a cache hit too."""
    if request.script and not request.compiled:
        from workbench.compiler.frontends.python import pipeline

        return pipeline.build(request)
    if request.link or request.options.lto:
        lto = request.options.lto or any(isinstance(each, Code) and each.kind == "ltoir" for each in request.link)
        codes, steps = linker.compile_codes(request, "ltoir" if lto else "ptx")
        key, last = linker.link_codes(request, codes)
        timings = Timings(compile=_seconds(steps), link=last.seconds)
        steps.append(last)
    else:
        prepared = unit.prepare(request)
        key, last = cached.compile_unit(prepared, "cubin")
        timings = Timings(compile=last.seconds)
        steps = [replace(last, notes=(*prepared.notes, *last.notes))]
    templates = _templates(request, last)
    made = Build(
        request=request,
        key=key,
        compiler=steps[0].tool,
        ptx=last.ptx,
        cubin=last.binary,
        entries=last.entries,
        timings=replace(timings, cache_hit=_seconds(steps) is None),
        log="\n".join(step.log for step in steps if step.log),
        notes=(*dict.fromkeys(note for step in steps for note in step.notes), *_notes(request, last, templates)),
        templates=templates,
        digests=tuple(step.digest for step in steps if step.digest),
    )
    report.announce(made, steps)
    return made


def compile_all(request: Request, output: linker.Output) -> list[Code]:
    """The source's own code first, then that of each item of `request.link`. Nothing is linked."""
    if request.script:
        from workbench.compiler.frontends.python import pipeline

        return pipeline.compile_all(request, output)
    codes, steps = linker.compile_codes(request, output)
    report.announce_codes(request.options, codes, steps)
    return codes


def _seconds(steps: Sequence[Product]) -> float | None:
    spent = [step.seconds for step in steps if step.seconds is not None]
    return sum(spent) if spent else None


def _templates(request: Request, product: Product) -> tuple[str, ...]:
    if request.source.language != "cuda" or "template" not in request.source.text:
        return ()
    built = {symbols.without_arguments(entry.name).rpartition("::")[2] for entry in product.entries}
    return tuple(name for name in lexical.template_kernels(lexical.code_of(request.source.text)) if name not in built)


def _notes(request: Request, product: Product, templates: Sequence[str]) -> list[str]:
    notes = []
    if not request.instantiate:
        notes += [
            f"{name} is a template with no instantiation. {entries.how_to_instantiate(f'{name}<...>')}"
            for name in templates
        ]
    origins = [each.origin for each in request.link if isinstance(each, Code) and each.origin]
    if request.compiled and origins:
        then = origins[0].options
        if late := [name for name in _FRONT_END if getattr(request.options, name) != getattr(then, name)]:
            notes.append(f"The code was compiled before {late[0]} changed, which reaches only the link.")
    for entry in entries.over_cap(product.entries, request.options.gpu_max_reg):
        notes.append(f"gpu_max_reg does not hold for {entry.name}: its __launch_bounds__ take precedence.")
    if not product.entries and not templates:
        notes.append("There is no __global__ function in this source, so there is no kernel to show.")
    if re.search(r"Stack size for entry function .* cannot be statically determined", product.log):
        notes.append("The stack's size is not known, because of recursion or alloca; cuda_stack_limit sets the limit.")
    return notes
