"""A build's guarded twin: rewritten and assembled in a compile worker, and cached like any build."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from workbench.compiler import cache, pool
from workbench.compiler.bounds.rewrite import Terms, rewrite
from workbench.compiler.bounds.tables import Tables
from workbench.compiler.cpp import unit
from workbench.compiler.link import nvjitlink
from workbench.compiler.model import Build, Code, Request
from workbench.compiler.product import Product
from workbench.compiler.toolchain import toolkit
from workbench.errors import CompileError

_KEPT = 32

_lock = threading.Lock()
_made: OrderedDict[str, Guarded] = OrderedDict()


@dataclass(frozen=True)
class Guarded:
    """`build` has the plain build's kernels and variables, under the same symbols."""

    build: Build
    tables: Tables
    kernels: Mapping[str, Terms]


def guarded(build: Build, kernels: Mapping[str, Terms]) -> Guarded:
    """`kernels` is by symbol. Raises `CompileError`."""
    options = build.request.options
    terms = {symbol: [list(each.pointers), each.registers] for symbol, each in kernels.items()}
    key = cache.digest("guard", build.key, terms, toolkit.installed().identity)
    with _lock:
        if key in _made:
            _made.move_to_end(key)
            return _made[key]
    request = replace(build.request, link=(), files={})
    linked = [each for each in build.request.link if isinstance(each, Code) and each.kind not in ("ptx", "ltoir")]
    saved = cache.remember(options, key, lambda: pool.call(options, _assemble, request, build.ptx, kernels, linked))
    product = Product.from_json(saved["product"])
    used = {entry.symbol: entry.resources for entry in product.entries}
    entries = tuple(replace(entry, resources=used[entry.symbol]) for entry in build.entries if entry.symbol in used)
    twin = replace(build, key=key, ptx=product.ptx, cubin=product.binary, entries=entries, log=product.log)
    made = Guarded(twin, Tables.from_json(saved["tables"]), kernels)
    with _lock:
        _made[key] = made
        if len(_made) > _KEPT:
            _made.popitem(last=False)
    return made


def _assemble(request: Request, text: str, kernels: Mapping[str, Terms], linked: Sequence[Code]) -> dict[str, Any]:
    """Runs in a worker."""
    options = request.options
    rewritten, tables = rewrite(text, unit.file_name(request.source.name), kernels, exports=bool(linked))
    # A debug build is assembled optimised, since nothing steps through its twin; but it must round as before.
    flags = (*options.compiler_flags, *["-Xptxas=--fmad=false"] * options.debug)
    # Device functions are assembled apart from their kernels, and must suit the tightest of them.
    cap = min(terms.registers for terms in kernels.values())
    options = replace(options, debug=False, lineinfo=False, lto=False, gpu_max_reg=cap, compiler_flags=flags)
    try:
        product = nvjitlink.link(replace(request, options=options), [Code("ptx", rewritten, "guarded"), *linked], {})
    except CompileError as error:
        message = f"The kernels could not be rebuilt with check_out_of_bound; turn it off to run them. {error}"
        raise CompileError(message, log=error.log) from None
    return {"product": product.to_json(), "tables": tables.to_json()}
