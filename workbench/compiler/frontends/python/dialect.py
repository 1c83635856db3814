"""The interface of a compiler of Python kernels, and the functions that it is given."""

from __future__ import annotations

import ast
import pkgutil
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, Protocol

from workbench.compiler.frontends.frontend import Generic
from workbench.compiler.frontends.python.abi import Abi
from workbench.compiler.frontends.python.links import Link
from workbench.compiler.frontends.python.signature import Declared, Signature
from workbench.compiler.frontends.python.versions import Package
from workbench.compiler.knobs import Knob
from workbench.compiler.model import Entry, Parameter, Request, Spellings, Stage
from workbench.compiler.product import Product
from workbench.errors import UnsupportedError
from workbench.options import Options

# Import paths. The last dialect also takes an undecorated function that uses none of their packages.
DIALECTS = [f"{__package__}.triton:TRITON", f"{__package__}.cupy:CUPY", f"{__package__}.numba:NUMBA"]


def dialects() -> list[Dialect]:
    return list(map(pkgutil.resolve_name, DIALECTS))


class Dialect(Protocol):
    """Picklable, with a stable `repr`. Nothing may import its compiler before a kernel of its own is met.

    `decorator` is the module and name of what marks a kernel, and `modules` are the compiler's top-level ones.
    A `standalone` compiler takes the function's text to a cubin of its own, by `assemble` in place of `compile`. Its
    decorator needs no GPU, and its definitions have an `interface`.
    """

    package: Package
    decorator: tuple[str, str]
    modules: tuple[str, ...]
    abi: Abi
    takes_signatures: bool = False  # As its decorator's first argument, for which the function itself may stand.
    called_with_shape: bool = False
    convention: str = ""  # As `Generic`'s.
    standalone: bool = False
    spellings: Spellings = Spellings()

    def read(self, value: Any) -> Jitted | None:
        """What the decorator was told, if `value` came from it."""

    def is_edited(self, jitted: Jitted) -> bool:
        """For a standalone compiler: whether the function's text has changed or moved since it was defined."""
        return False

    def load(self) -> None:
        """Imports the compiler, in a worker."""

    def decorate(self, jitted: Jitted, options: Options | None = None) -> Any:
        """The function as other kernels call it, with nothing compiled. In a worker it has the build's `options`."""

    def compile(self, request: Request, definition: Definition, signature: Signature, lto: bool) -> Compiled:
        """To relocatable PTX, or to LTO-IR, in a worker. Raises `CompileError` at the user's line."""
        raise UnsupportedError(f"{self.package.name} makes a whole cubin, which cannot be linked. Use wb.compile.")

    def context(self, request: Request) -> Any:
        """What else decides an assembled kernel's code, such as variables of the environment, as JSON can hold it."""
        return None

    def assemble(self, request: Request, definition: Definition, types: Any, context: Any) -> Compiled:
        """As `compile`, to one product with its PTX, its cubin and its entry."""
        raise UnsupportedError(f"{self.package.name} makes no cubin of its own.")

    def define(self, definition: Definition, jitted: Jitted, returns: bool) -> Definition:
        """`definition` with what this compiler adds. `returns` is whether the function returns a value."""
        return definition

    def settle(self, definitions: Sequence[Definition]) -> list[Definition]:
        """All of a script's definitions, with what this compiler's can learn only from the others."""
        return list(definitions)

    def as_helper(self, jitted: Jitted, run: Callable[..., Any]) -> Any:
        """A standalone compiler's own object for a function that others call. If it is launched, that goes to `run`."""
        return jitted.original

    def own_types(self, signature: Signature) -> tuple[Any, ...]:
        """The parameters' types, as the compiler's own objects."""
        return signature.parameters

    def reduce(self, value: Any) -> tuple[Any, list[Any]] | None:
        """For an object of the compiler's that does not pickle: a `__reduce__` value, and the files that it links."""
        return None

    def adopt(self, function: FunctionType, tree: ast.AST | None) -> bool:
        """Makes an undecorated function callable from kernels, in a worker, if it is meant to be."""
        return False

    def unhonoured(self, request: Request) -> list[str]:
        """A sentence for each option in force that the compiler cannot act on."""
        return []


class Interface(Protocol):
    """How a kernel is called, where that is its compiler's own affair. Picklable."""

    def knobs(self, declared: Collection[str]) -> dict[str, Knob]:
        """Those that the kernel brings, beside the `declared` ones."""

    def generic(self, definition: Definition, request: Request) -> Generic: ...

    def types(self, definition: Definition, request: Request) -> Hashable | None:
        """What `request` builds the kernel for; None while it waits. Their `repr` goes into the cache key."""

    def parameters(self, types: Any, entry: Entry) -> tuple[Parameter, ...]: ...

    def notes(self, definition: Definition, request: Request) -> list[str]: ...


class StandIn:
    """Holds a name in place of `original`, an object that a standalone compiler's decorators made."""

    original: Any = None


@dataclass(frozen=True, eq=False)
class Jitted(StandIn):
    """A function, and what its decorator was told. `settings` are the decorator's keywords."""

    function: FunctionType
    dialect: Dialect
    device: bool = False
    signatures: tuple[Declared, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    original: Any = None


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
    interface: Interface | None = field(default=None, repr=False)

    @property
    def symbol(self) -> str:
        return "".join(c if c.isascii() else f"_u{ord(c):04x}" for c in self.name)

    def typed(self, signature: Signature) -> tuple[Parameter, ...]:
        return tuple(map(self.dialect.abi.parameter, self.parameters, signature.parameters))


@dataclass(frozen=True)
class Compiled:
    """One compiled function, as the cache keeps it. `stages` are the listings before PTX, by title.

    A debug build by Numba has a product for each device function. `arch` is an assembled kernel's target.
    """

    products: tuple[Product, ...]
    links: tuple[Link, ...] = ()
    stages: Mapping[str, Stage] = field(default_factory=dict)
    cooperative: bool = False
    arch: str = ""
