"""What a dialect makes of one function, in the form that the cache keeps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from workbench.compiler.frontends.python.links import Link
from workbench.compiler.model import Line
from workbench.compiler.product import Product


@dataclass(frozen=True)
class Compiled:
    """A debug build by Numba has a product for each device function. `stages` are listings before PTX, by title."""

    products: tuple[Product, ...]
    links: tuple[Link, ...] = ()
    stages: Mapping[str, tuple[Line, ...]] = field(default_factory=dict)
    cooperative: bool = False
