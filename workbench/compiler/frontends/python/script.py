"""A Python kernel as data: all that a worker needs to compile it, with no reference to the process it came from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, Literal

from workbench.compiler.frontends.python.signature import Declared, Signature, parse
from workbench.compiler.model import Code, KnobValue, Request, Source

Dialect = Literal["cupy", "numba"]

COMPILERS: Mapping[Dialect, str] = {"cupy": "CuPy", "numba": "Numba"}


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


@dataclass(frozen=True, repr=False)
class Script:
    """`captured` pickles the definitions with every global that they read, as they were under `knobs`.

    `files` has the text of their source files. `derivations` numbers the cell's statements that must run again
    for other knobs, and `registrations` those that extend Numba, which must run in the worker whatever the knobs.
    """

    definitions: tuple[Definition, ...]
    captured: bytes
    files: Mapping[str, str]
    knobs: Mapping[str, KnobValue]
    digest: str
    links: tuple[Source | Code, ...] = ()
    cell: bool = False
    derivations: tuple[int, ...] = ()
    registrations: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def kernels(self) -> tuple[Definition, ...]:
        return tuple(each for each in self.definitions if not each.device)

    def __repr__(self) -> str:
        return f"<Script: {', '.join(each.name for each in self.definitions)}>"


def signature_of(request: Request, definition: Definition) -> Signature | None:
    """The types that `request` builds the definition for; None while it waits for some."""
    declared = [parse(each, request.knobs) for each in definition.signatures]
    learnt = request.types.get(definition.name)
    if learnt is not None and (not declared or learnt.narrow() in declared):
        return learnt
    return declared[0] if declared else None


def waiting(request: Request) -> dict[str, str]:
    """For each kernel that has no types, a sentence that says where they can come from."""
    script = request.script
    flags = "--sig, --case" if script and script.cell else "sig=, a case"
    return {
        each.name: f"{each.name}({', '.join(each.parameters)}) is waiting for its types: "
        f"from {flags}, {'a signature in its decorator, ' * (each.dialect == 'numba')}or its first launch."
        for each in (script.kernels if script and not request.compiled else ())
        if signature_of(request, each) is None
    }
