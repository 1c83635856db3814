"""A parsed PTX module. Every node is immutable, and a `span` is a slice of `Module.text`.

Directives, types and modifiers are kept without their leading dot: `global`, `f32`, `shared::cta`.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

TYPE_BYTES: Mapping[str, int] = {
    **{f"{family}{bits}": bits // 8 for family in "bsu" for bits in (8, 16, 32, 64)},
    "b128": 16,
    "f16": 2,
    "f16x2": 4,
    "bf16": 2,
    "bf16x2": 4,
    "tf32": 4,
    "f32": 4,
    "f64": 8,
    "pred": 1,
    "texref": 8,
    "samplerref": 8,
    "surfref": 8,
}
_SYSTEM_CALL = re.compile(r"vprintf$|malloc$|free$|__assertfail$|_*cuda")


class Span(NamedTuple):
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Name:
    """A register, special register (`%tid.x`), variable, label, function or the sink `_`.

    Spelling does not tell these apart, since inline assembly declares registers with no `%`: look the name
    up in the enclosing scopes. `negated` is `!p`; `offset` is `table+8`.
    """

    name: str
    negated: bool = False
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Integer:
    value: int


@dataclass(frozen=True, slots=True)
class Float:
    """The exact bits of a literal: `width` is 32 for `0f...`, and 64 for `0d...` and decimals."""

    bits: int
    width: Literal[32, 64]


@dataclass(frozen=True, slots=True)
class Address:
    """`[base+offset]`. Texture, surface and tensor accesses list more operands, which are in `rest`."""

    base: str | None
    offset: int = 0
    rest: tuple[Operand, ...] = ()


@dataclass(frozen=True, slots=True)
class Vector:
    """`{a, b}`."""

    items: tuple[Operand, ...]


@dataclass(frozen=True, slots=True)
class Group:
    """`(a, b)`: the results or the arguments of a call."""

    items: tuple[Operand, ...]


@dataclass(frozen=True, slots=True)
class Pair:
    """`a|p`: the two destinations of `setp`, `shfl` and their kin."""

    first: Operand
    second: Operand


@dataclass(frozen=True, slots=True)
class Reference:
    """A symbol's address in an initialiser. With `mask`, the one byte of it that the mask selects."""

    name: str
    offset: int = 0
    generic: bool = False
    mask: int | None = None


Operand = Name | Integer | Float | Address | Vector | Group | Pair
Constant = Integer | Float | Reference


def members(operand: Operand) -> tuple[Operand, ...]:
    """Those of `{a, b}`, `(a, b)` or `a|b`, or the operand alone."""
    if isinstance(operand, Pair):
        return operand.first, operand.second
    return operand.items if isinstance(operand, Vector | Group) else (operand,)


@dataclass(frozen=True, slots=True)
class Location:
    """A `.loc`. `file` is a key of `Module.files`; line 0 is code that the compiler made up."""

    file: int
    line: int
    column: int
    inlined_at: Location | None = None


@dataclass(frozen=True, slots=True)
class Instruction:
    """`@guard opcode.modifiers operands;`. The span runs from the guard through the semicolon."""

    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]
    guard: Name | None
    location: Location | None
    span: Span
    operand_spans: tuple[Span, ...]

    @property
    def mnemonic(self) -> str:
        return ".".join((self.opcode, *self.modifiers))


@dataclass(frozen=True, slots=True)
class Label:
    name: str
    span: Span


@dataclass(frozen=True, slots=True)
class Directive:
    """`.pragma`, or a `.branchtargets`, `.calltargets` or `.callprototype`, which the label before it names."""

    name: str
    arguments: tuple[str, ...]
    span: Span


@dataclass(frozen=True, slots=True)
class Variable:
    """One declared name, in any state space. Names that are declared together share their span.

    `count` is the 5 of `%r<5>`, which declares `%r0` to `%r4`. An open dimension (`[]`) is sized by the
    initialiser, or else is 0. The initialiser is flat, in row-major order; elements past its end are zero.
    """

    name: str
    space: str
    type: str
    span: Span
    vector: int = 1
    shape: tuple[int, ...] = ()
    count: int | None = None
    align: int | None = None
    linkage: str | None = None  # extern, visible, weak or common.
    initialiser: tuple[Constant, ...] | None = None
    attributes: tuple[str, ...] = ()  # managed; or a parameter's ptr and the space it points to.

    @property
    def size(self) -> int:
        return TYPE_BYTES[self.type] * self.vector * math.prod(self.shape)

    @property
    def alignment(self) -> int:
        return self.align or TYPE_BYTES[self.type] * self.vector


@dataclass(frozen=True, slots=True)
class Scope:
    """`{ ... }`. Its variables and labels hide those of the scopes around it."""

    statements: tuple[Statement, ...]
    span: Span

    def walk(self) -> Iterator[Instruction | Label | Directive | Variable]:
        """Every statement in text order, those of nested scopes included."""
        for statement in self.statements:
            if isinstance(statement, Scope):
                yield from statement.walk()
            else:
                yield statement


Statement = Instruction | Label | Directive | Variable | Scope


@dataclass(frozen=True, slots=True)
class Function:
    """A kernel (`entry`) or a device function (`func`). A declaration has no body.

    `directives` are those before the body, such as `{"maxntid": (256, 1, 1)}`.
    """

    name: str
    kind: Literal["entry", "func"]
    linkage: str | None
    parameters: tuple[Variable, ...]
    results: tuple[Variable, ...]
    directives: Mapping[str, tuple[int, ...]]
    body: Scope | None
    span: Span

    @property
    def unresolved(self) -> bool:
        """Whether it is only declared, and is not one that the driver supplies."""
        return not self.body and not _SYSTEM_CALL.match(self.name)

    def instructions(self) -> Iterator[Instruction]:
        if self.body:
            yield from (statement for statement in self.body.walk() if isinstance(statement, Instruction))


@dataclass(frozen=True, eq=False, repr=False)
class Module:
    text: str
    version: tuple[int, int]
    target: tuple[str, ...]  # ("sm_90", "debug")
    address_size: int
    items: tuple[Function | Variable, ...]  # In text order, declarations included.
    files: Mapping[int, str]
    aliases: Mapping[str, str]
    sections: Mapping[str, str]  # Of debug data: by name, the text between the braces.

    @cached_property
    def functions(self) -> Mapping[str, Function]:
        """By name: the definition where there is one, else the declaration."""
        found = [item for item in self.items if isinstance(item, Function)]
        return {f.name: f for f in found} | {f.name: f for f in found if f.body}

    @cached_property
    def kernels(self) -> Mapping[str, Function]:
        return {name: f for name, f in self.functions.items() if f.kind == "entry" and f.body}

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        found = [item for item in self.items if isinstance(item, Variable)]
        return {v.name: v for v in found} | {v.name: v for v in found if v.linkage != "extern"}

    def text_of(self, span: Span) -> str:
        return self.text[span.start : span.end]

    def source_line(self, location: Location | None, file_name: str) -> int | None:
        """The innermost line of the file `file_name` at `location`, following inlining out of headers."""
        return next(self.source_lines(location, file_name), None)

    def source_lines(self, location: Location | None, file_name: str) -> Iterator[int]:
        """That line, then those of the calls in the same file that it was inlined at."""
        while location:
            path = self.files.get(location.file, "")
            if location.line and file_name in (path, os.path.basename(path)):
                yield location.line
            location = location.inlined_at

    def reachable(self, function: Function) -> tuple[Function | Variable, ...]:
        """`function`, then the module's functions and variables that it names, directly or not."""
        found: dict[str, Function | Variable] = {function.name: function}
        queue: list[Function | Variable] = [function]
        for item in queue:
            for name in _names_in(item):
                name = self.aliases.get(name, name)
                if name not in found and (named := self.functions.get(name) or self.variables.get(name)):
                    found[name] = named
                    queue.append(named)
        return tuple(queue)

    def __repr__(self) -> str:
        return f"<PTX module for {self.target[0]}: {', '.join(self.kernels) or 'no kernels'}>"


def _names_in(item: Function | Variable) -> Iterator[str]:
    if isinstance(item, Variable):
        yield from (value.name for value in item.initialiser or () if isinstance(value, Reference))
        return
    for instruction in item.instructions():
        for operand in instruction.operands:
            if isinstance(operand, Name):
                yield operand.name
            elif isinstance(operand, Address) and operand.base:
                yield operand.base
