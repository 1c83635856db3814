"""A request in, a build out: prepare, look in the cache, compile in a worker, report."""

from __future__ import annotations

import hashlib
import re

from workbench.compiler import cache, entries, lexical, pool, report, symbols, toolkit, translate, unit
from workbench.compiler.build import Build, Request, Timings
from workbench.compiler.product import Goal, Product


def build(request: Request) -> Build:
    """Raises `CompileError`. Diagnostics, dumps and `ptxas_check` apply on a cache hit too."""
    prepared = unit.prepare(request)
    key, product = compile_unit(prepared, "cubin")
    timings = Timings(compile=product.seconds, cache_hit=product.seconds is None)
    made = assemble(request, key, product, timings, prepared)
    report.announce(made, [product])
    return made


def unit_key(prepared: unit.Unit, goal: Goal) -> str:
    nvcc = toolkit.stamp(prepared.request.options.nvcc_path)
    return cache.digest(goal, prepared.digest, toolkit.installed().identity, nvcc)


def compile_unit(prepared: unit.Unit, goal: Goal) -> tuple[str, Product]:
    """The product, and a key that stands for it."""
    options = prepared.request.options
    toolkit.check_arch(options)
    key = unit_key(prepared, goal)
    if prepared.cacheable and (saved := cache.load(options, key)):
        return key, Product.from_json(saved)
    product = pool.call(options, translate.translate, prepared, goal)
    # A header that was saved during the compile may or may not be in the product.
    if prepared.cacheable and unit.prepare(prepared.request).digest == prepared.digest:
        cache.store(options, key, product.to_json())
        return key, product
    return cache.digest(key, product.ptx, hashlib.sha256(product.binary).hexdigest()), product


def assemble(
    request: Request, key: str, product: Product, timings: Timings, prepared: unit.Unit | None
) -> Build:
    notes = [*(prepared.notes if prepared else ()), *product.notes]
    templates: list[str] = []
    if prepared:
        built = {symbols.without_arguments(entry.name).rpartition("::")[2] for entry in product.entries}
        code = lexical.code_of(prepared.text)
        templates = [name for name in lexical.template_kernels(code) if name not in built]
        if not request.instantiate:
            notes += [
                f"{name} is a template with no instantiation. {entries.how_to_instantiate(f'{name}<...>')}"
                for name in templates
            ]
        if not prepared.cacheable:
            notes.append(
                "This build is not cached: the header that `#include MACRO` names cannot be tracked."
            )
    if not product.entries and not templates:
        notes.append("There is no __global__ function in this source, so there is no kernel to show.")
    if re.search(r"Stack size for entry function .* cannot be statically determined", product.log):
        notes.append("The stack's size is not known, because of recursion; cuda_stack_limit sets the limit.")
    return Build(
        request=request,
        key=key,
        compiler=product.tool,
        ptx=product.ptx,
        cubin=product.binary,
        entries=product.entries,
        timings=timings,
        log=product.log,
        notes=tuple(notes),
        templates=tuple(templates),
    )
