"""What either compiler makes of one function, in the form that the cache keeps."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from typing import Any

from workbench.compiler.frontends.python.links import Link
from workbench.compiler.model import Line
from workbench.compiler.product import Product


@dataclass(frozen=True)
class Compiled:
    """A debug build by Numba has a product for each device function. `generated` is CuPy's C++."""

    products: tuple[Product, ...]
    links: tuple[Link, ...] = ()
    generated: tuple[Line, ...] = ()
    cooperative: bool = False

    def to_json(self) -> list[Any]:
        products = [each.to_json() for each in self.products]
        return [products, self.links, [astuple(line) for line in self.generated], self.cooperative]

    @classmethod
    def from_json(cls, data: list[Any]) -> Compiled:
        products, links, lines, cooperative = data
        return cls(tuple(map(Product.from_json, products)), tuple(links), tuple(Line(*x) for x in lines), cooperative)
