"""Separate compilation: each source to relocatable PTX or LTO-IR, and all of them to one build."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

from workbench.compiler import cache, pool
from workbench.compiler.cpp import unit
from workbench.compiler.link import nvjitlink
from workbench.compiler.model import Code, Output, Request, Source
from workbench.compiler.product import Product
from workbench.compiler.toolchain import cached, toolkit
from workbench.options import Options

_CRASH_HINT = "The linker does so where two of its inputs define the same function or variable. "


def output_for(options: Options, linked: Iterable[Source | Code]) -> Output:
    """One input in LTO-IR makes the whole link an LTO one."""
    return "ltoir" if options.lto or any(isinstance(each, Code) and each.kind == "ltoir" for each in linked) else "ptx"


def compile_codes(request: Request, output: Output) -> tuple[list[Code], list[Product]]:
    """The source's own code, then each linked item's; and the compiles that it took."""
    codes, steps = [], []
    own = [] if request.compiled else [replace(request, link=())]
    for item in [*own, *(each if isinstance(each, Code) else request.for_linked(each) for each in request.link)]:
        if isinstance(item, Request):
            prepared = unit.prepare(item)
            _, product = cached.compile_unit(prepared, output)
            steps.append(replace(product, notes=(*prepared.notes, *product.notes)))
            item = Code(output, product.ptx if output == "ptx" else product.binary, item.source.name, item)
        codes.append(item)
    return codes, steps


def link_codes(request: Request, codes: Sequence[Code]) -> tuple[str, Product]:
    """A key that identifies the product, and the product."""
    options = request.options
    toolkit.check_arch(options)
    contents = [(code.kind, code.name, hashlib.sha256(code.data).hexdigest()) for code in codes]
    # Asked for PTX, the optimiser drops every function that no kernel in LTO-IR calls.
    stand_ins = {
        number: cached.compile_unit(unit.prepare(code.origin), "ptx")[1].ptx
        for number, code in enumerate(codes)
        if code.kind == "ltoir" and code.origin and code.origin.script is None
        if any(other.kind == "ptx" for other in codes)
    }
    naming = (request.instantiate, dict(request.knobs))
    key = cache.digest("link", contents, stand_ins, naming, options.build_values(), toolkit.installed().identity)

    def link() -> Product:
        inputs = [replace(code, origin=None) for code in codes]
        return pool.call(options, nvjitlink.link, request.bare(), inputs, stand_ins, crash_hint=_CRASH_HINT)

    return key, cache.remember(options, key, Product, link)
