"""Memory accesses: their form, where they come from, and one execution of one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from workbench import ptx
from workbench.compiler.bounds.message import Verb
from workbench.simulator.group import Group
from workbench.simulator.values import Array, DType


class Trait:
    """Bits that describe an access. They are plain integers, because arrays of them are tested at once."""

    STRONG = 1 << 0  # Volatile, atomic, or with an ordering.
    VOLATILE = 1 << 1
    BLOCK_SCOPE = 1 << 2
    CLUSTER_SCOPE = 1 << 3
    ACQUIRES = 1 << 4
    RELEASES = 1 << 5
    CONDITIONAL = 1 << 6  # An atomic that code often guards with a plain read: compare-and-swap, maximum and the like.
    REMOTE = 1 << 7  # Through a cluster's address for shared memory.

    # From the function's data flow.
    TESTED = 1 << 8  # The loaded value may reach a comparison.
    ONLY_TESTED = 1 << 9
    CONSTANT = 1 << 10  # Every thread of the launch stores the same value.
    GUESS = 1 << 20  # The loaded value is what a compare-and-swap expects, or at least is never stored.

    # From the values, as it runs.
    SILENT = 1 << 11  # A write that changes nothing.
    COMMON = 1 << 12  # A value that several threads have written.

    # What carries it out in the background.
    COPY = 1 << 13  # cp.async.
    BULK_LOAD = 1 << 14  # A bulk copy that completes on an mbarrier.
    BULK_SOURCE = 1 << 15  # The two ends of one that completes in a group.
    BULK_TARGET = 1 << 16
    WGMMA = 1 << 17
    LANDED = 1 << 18  # The write of a cp.async that its thread has waited for.
    UNCOUNTED = 1 << 19  # The simulator's own look at memory, or part of what is counted as a whole.

    NARROW = BLOCK_SCOPE | CLUSTER_SCOPE
    ASYNC_PROXY = BULK_LOAD | BULK_SOURCE | BULK_TARGET | WGMMA
    ASYNC = COPY | ASYNC_PROXY


@dataclass(slots=True)
class Provenance:
    """Where an instruction comes from."""

    instruction: ptx.Instruction | None = None
    line: int | None = None
    last_line: int | None = None  # Of the code before it, for errors in code that has no line of its own.
    copies: bool = False  # A load that is one piece of a larger copy, and so may be of a struct's padding.
    in_toolkit: bool = False  # It comes from one of NVIDIA's libraries.
    traits: int = 0


@dataclass(frozen=True)
class Access:
    """`count` elements at once. `space` is None for a generic address."""

    verb: Verb
    space: str | None
    dtype: DType
    count: int = 1
    traits: int = 0

    @property
    def width(self) -> int:
        return self.dtype.itemsize * self.count

    @property
    def strong(self) -> bool:
        return bool(self.traits & Trait.STRONG)


Index = Array | slice


def index_of(cells: Array) -> Index:
    """A slice, if the cells are consecutive: most coalesced accesses are, and NumPy then need not gather."""
    if len(cells) > 255 and cells[-1] - cells[0] == len(cells) - 1 and (cells[1:] > cells[:-1]).all():
        return slice(int(cells[0]), int(cells[-1]) + 1)
    return cells


def gather(table: Array, index: Index) -> Array:
    return table[index].copy() if isinstance(index, slice) else table.take(index, axis=0)


class MemoryRequest(NamedTuple):
    """One execution of an access, as the race detector sees it. `cells` has one for each thread of the group."""

    verb: Verb
    width: int
    traits: int
    line: int | None
    group: Group
    cells: Array
    selection: Index
