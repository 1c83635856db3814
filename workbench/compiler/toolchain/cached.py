"""One unit through the cache and, on a miss, a worker."""

from __future__ import annotations

import hashlib

from workbench.compiler import cache, pool
from workbench.compiler.cpp import unit
from workbench.compiler.product import Goal, Product
from workbench.compiler.toolchain import toolkit, translate


def key_of(prepared: unit.Unit, goal: Goal) -> str:
    nvcc = toolkit.stamp(prepared.request.options.nvcc_path)
    return cache.digest(goal, prepared.digest, toolkit.installed().identity, nvcc)


def compile_unit(prepared: unit.Unit, goal: Goal) -> tuple[str, Product]:
    """The product, and a key that stands for it."""
    options = prepared.request.options
    toolkit.check_arch(options)
    key = key_of(prepared, goal)
    if prepared.cacheable and (saved := cache.load(options, key, Product)):
        return key, saved
    product = pool.call(options, translate.translate, prepared, goal)
    # A header that was saved during the compile may or may not be in the product.
    if prepared.cacheable and unit.prepare(prepared.request).digest == prepared.digest:
        cache.store(options, key, product)
        return key, product
    return cache.digest(key, product.ptx, hashlib.sha256(product.binary).hexdigest()), product
