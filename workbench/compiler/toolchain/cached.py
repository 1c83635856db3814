"""One unit through the cache and, on a miss, a worker."""

from __future__ import annotations

import hashlib

from workbench.compiler import cache, pool
from workbench.compiler.cpp import unit
from workbench.compiler.product import Goal, Product
from workbench.compiler.toolchain import dependencies, toolkit, translate


def key_of(prepared: unit.Unit, goal: Goal) -> str:
    return cache.digest(goal, prepared.digest, dependencies.external_digest(prepared, toolkit.installed()))


def compile_unit(prepared: unit.Unit, goal: Goal) -> tuple[str, Product]:
    """A key that identifies the product, and the product."""
    options = prepared.request.options
    toolkit.check_arch(options)
    key = key_of(prepared, goal)
    product = cache.load(options, key, Product) if prepared.cacheable else None
    if product is None or not dependencies.unchanged(product):
        product = pool.call(options, translate.translate, prepared, goal)
        # A header that was saved during the compile may or may not be in the product.
        if not prepared.cacheable or key_of(unit.prepare(prepared.request), goal) != key:
            return cache.digest(key, product.ptx, hashlib.sha256(product.binary).hexdigest()), product
        cache.store(options, key, product)
    return cache.digest(key, product.dependencies), product
