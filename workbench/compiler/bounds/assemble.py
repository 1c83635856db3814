"""A build with its accesses guarded: rewritten and assembled in a compile worker, and cached like any build."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from workbench.compiler import cache, pool
from workbench.compiler.bounds.rewrite import GuardSpec, rewrite
from workbench.compiler.bounds.tables import Tables
from workbench.compiler.cpp import unit
from workbench.compiler.link import nvjitlink
from workbench.compiler.model import Build, Code, Request
from workbench.compiler.product import Product
from workbench.compiler.toolchain import toolkit
from workbench.errors import CompileError
from workbench.lru import Lru

_made: Lru[Guarded] = Lru(32)


@dataclass(frozen=True)
class _Assembled:
    product: Product
    tables: Tables


@dataclass(frozen=True)
class Guarded:
    """`build` has the plain build's kernels and variables, under the same symbols."""

    build: Build
    tables: Tables
    kernels: Mapping[str, GuardSpec]


def guarded(build: Build, kernels: Mapping[str, GuardSpec]) -> Guarded:
    """`kernels` is by symbol. Raises `CompileError`."""
    options = build.request.options
    specs = {symbol: [list(each.pointers), each.registers] for symbol, each in kernels.items()}
    key = cache.digest("guard", build.key, specs, toolkit.installed().identity)
    if known := _made.get(key):
        return known
    request = build.request.bare()
    linked = [each for each in build.request.link if isinstance(each, Code) and each.kind not in ("ptx", "ltoir")]
    saved = cache.remember(
        options, key, _Assembled, lambda: pool.call(options, _assemble, request, build.ptx, kernels, linked)
    )
    product = saved.product
    used = {entry.symbol: entry.resources for entry in product.entries}
    entries = tuple(replace(entry, resources=used[entry.symbol]) for entry in build.entries if entry.symbol in used)
    checked = replace(build, key=key, ptx=product.ptx, cubin=product.binary, entries=entries, log=product.log)
    return _made.put(key, Guarded(checked, saved.tables, kernels))


def _assemble(request: Request, text: str, kernels: Mapping[str, GuardSpec], linked: Sequence[Code]) -> _Assembled:
    """Runs in a worker."""
    options = request.options
    rewritten, tables = rewrite(text, unit.file_name(request.source.name), kernels, exports=bool(linked))
    # A debug build is assembled optimised, since no debugger steps through it; FMA stays off to round alike.
    flags = (*options.compiler_flags, *["-Xptxas=--fmad=false"] * options.debug)
    # Device functions are assembled apart from their kernels, so they need the lowest register cap of any.
    cap = min(spec.registers for spec in kernels.values())
    options = replace(options, debug=False, lineinfo=False, lto=False, gpu_max_reg=cap, compiler_flags=flags)
    try:
        product = nvjitlink.link(replace(request, options=options), [Code("ptx", rewritten, "guarded"), *linked], {})
    except CompileError as error:
        message = f"The kernels could not be rebuilt with check_out_of_bound; turn it off to run them. {error}"
        raise CompileError(message, log=error.log) from None
    return _Assembled(product, tables)
