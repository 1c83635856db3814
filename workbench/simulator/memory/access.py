"""Memory accesses: their form, where they come from, and one execution of one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from workbench import ptx
from workbench.compiler.bounds.message import Verb
from workbench.simulator.group import Group
from workbench.simulator.values import Array, DType


@dataclass(slots=True)
class Provenance:
    """Where an instruction comes from."""

    instruction: ptx.Instruction | None = None
    line: int | None = None
    last_line: int | None = None  # Of the code before it, for errors in code that has no line of its own.
    copies: bool = False  # A load that is one piece of a larger copy, and so may be of a struct's padding.
    in_toolkit: bool = False  # It comes from one of NVIDIA's libraries.


@dataclass(frozen=True)
class Access:
    """`count` elements at once. `space` is None for a generic address.

    A `strong` access (volatile, atomic, or with an ordering) does not race with another strong access.
    """

    verb: Verb
    space: str | None
    dtype: DType
    count: int = 1
    strong: bool = False

    @property
    def width(self) -> int:
        return self.dtype.itemsize * self.count


class MemoryRequest(NamedTuple):
    """One execution of an access, as the race detector sees it."""

    access: Access
    group: Group
    cells: Array
    origin: Provenance
    line: int | None
    copies_pending: bool  # Some `cp.async` has yet to be waited for.
