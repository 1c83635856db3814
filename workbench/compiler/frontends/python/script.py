"""A Python kernel as data: all that a worker needs to compile it, with no reference to the process it came from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench.compiler.frontends.python.dialect import Definition
from workbench.compiler.frontends.python.signature import Signature, parse
from workbench.compiler.knobs import Knob
from workbench.compiler.model import Code, KnobValue, Request, Source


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

    def brought(self) -> dict[str, Knob]:
        """The knobs that its kernels bring."""
        interfaces = (each.interface for each in self.kernels if each.interface)
        return {name: knob for each in interfaces for name, knob in each.knobs(self.knobs).items()}

    def as_globals(self, knobs: Mapping[str, KnobValue]) -> dict[str, KnobValue]:
        """Those of `knobs` that are globals: all but the ones that a kernel has brought."""
        brought = self.brought().keys() - self.knobs.keys()
        return {name: value for name, value in knobs.items() if name not in brought}

    def __repr__(self) -> str:
        return f"<Script: {', '.join(each.name for each in self.definitions)}>"


def signature_of(request: Request, definition: Definition) -> Any:
    """The types that `request` builds the definition for; None while it waits for some."""
    if definition.interface:
        return definition.interface.types(definition, request)
    declared = [parse(each, request.knobs) for each in definition.signatures]
    learnt: Signature | None = request.types.get(definition.name)
    if learnt is not None and (not declared or learnt.narrow() in declared):
        return learnt
    return declared[0] if declared else None


def waiting(request: Request) -> dict[str, str]:
    """For each kernel that has no types, a sentence that says where they can come from."""
    flags = "--sig, --case" if request.script.cell else "sig=, a case"
    return {
        each.name: f"{each.name}({', '.join(each.parameters)}) is waiting for its types: "
        f"from {flags}, {'a signature in its decorator, ' * each.dialect.takes_signatures}or its first launch."
        + " With a signature, each constexpr needs a knob or a default."
        * bool(each.interface and each.signatures)
        for each in request.script.kernels
        if signature_of(request, each) is None
    }
