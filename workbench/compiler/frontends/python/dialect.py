"""The interface of a compiler of Python kernels, and the functions that it is given."""

from __future__ import annotations

import ast
import pkgutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, Protocol

from workbench.compiler.frontends.python.abi import Abi
from workbench.compiler.frontends.python.links import Link
from workbench.compiler.frontends.python.signature import Declared, Signature
from workbench.compiler.frontends.python.versions import Package
from workbench.compiler.model import Line, Parameter, Request
from workbench.compiler.product import Product
from workbench.options import Options

# Import paths. The last dialect also takes an undecorated function that uses none of their packages.
DIALECTS = [f"{__package__}.cupy:CUPY", f"{__package__}.numba:NUMBA"]


def dialects() -> list[Dialect]:
    return list(map(pkgutil.resolve_name, DIALECTS))


def is_instance(value: Any, module: str, name: str) -> bool:
    """Does not import `module`: until something else has, no value can be of its classes."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


class Dialect(Protocol):
    """Picklable, with a stable `repr`. Nothing but `load`, `decorate` and `compile` may import its compiler.

    `decorator` is the module and name of what marks a kernel, and `modules` are the compiler's top-level ones.
    """

    package: Package
    decorator: tuple[str, str]
    modules: tuple[str, ...]
    abi: Abi
    takes_signatures: bool = False  # As its decorator's first argument, for which the function itself may stand.
    called_with_shape: bool = False

    def read(self, value: Any) -> Jitted | None:
        """What the decorator was told, if `value` came from it."""

    def load(self) -> None:
        """Imports the compiler, in a worker."""

    def decorate(self, jitted: Jitted, options: Options | None = None) -> Any:
        """The function as other kernels call it, with nothing compiled. In a worker it has the build's `options`."""

    def compile(self, request: Request, definition: Definition, signature: Signature, lto: bool) -> Compiled:
        """To relocatable PTX, or to LTO-IR, in a worker. Raises `CompileError` at the user's line."""

    def define(self, definition: Definition, jitted: Jitted, returns: bool) -> Definition:
        """`definition` with what this compiler adds. `returns` is whether the function returns a value."""
        return definition

    def reduce(self, value: Any) -> tuple[Any, list[Any]] | None:
        """For an object of the compiler's that does not pickle: a `__reduce__` value, and the files that it links."""
        return None

    def adopt(self, function: FunctionType, tree: ast.AST | None) -> bool:
        """Makes an undecorated function callable from kernels, in a worker, if it is meant to be."""
        return False

    def unhonoured(self, request: Request) -> list[str]:
        """A sentence for each option in force that the compiler cannot act on."""
        return []


@dataclass(frozen=True, eq=False)
class Jitted:
    """A function, and what its decorator was told. `settings` are the decorator's keywords."""

    function: FunctionType
    dialect: Dialect
    device: bool = False
    signatures: tuple[Declared, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Definition:
    """A kernel or device function. With no `signatures` it takes its types from its arguments.

    `narrow` is CuPy's default mode, in which Python's numbers have 32 bits.
    """

    name: str
    dialect: Dialect
    parameters: tuple[str, ...]
    signatures: tuple[Declared, ...] = ()
    device: bool = False
    abi: str = "c"  # A device function's.
    narrow: bool = False

    @property
    def symbol(self) -> str:
        return "".join(c if c.isascii() else f"_u{ord(c):04x}" for c in self.name)

    def typed(self, signature: Signature) -> tuple[Parameter, ...]:
        return tuple(map(self.dialect.abi.parameter, self.parameters, signature.parameters))


@dataclass(frozen=True)
class Compiled:
    """One compiled function, as the cache keeps it. `stages` are the listings before PTX, by title.

    A debug build by Numba has a product for each device function.
    """

    products: tuple[Product, ...]
    links: tuple[Link, ...] = ()
    stages: Mapping[str, tuple[Line, ...]] = field(default_factory=dict)
    cooperative: bool = False
