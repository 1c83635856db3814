"""Decoded code and the threads that run it. Each refers to the other: a step takes threads, whose frame has code."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from workbench.simulator.access import Provenance
from workbench.simulator.group import Group
from workbench.simulator.machine.batch import Batch
from workbench.simulator.memory.definedness import Marks
from workbench.simulator.values import Array, DType, select, spread

Step = Callable[["Threads"], None]
Reader = Callable[["Threads"], Array]
Writer = Callable[["Threads", Array], None]


class ControlOp:
    """An instruction that ends a basic block, and that the scheduler carries out."""


def nothing(threads: Threads) -> None:
    """The step of an instruction that has no effect here."""


@dataclass(slots=True)
class Op(Provenance):
    run: Step = nothing
    unguarded: Step = nothing
    control: ControlOp | None = None
    guard: Reader | None = None
    guard_register: int | None = None
    reads: set[int] = field(default_factory=set)  # With a guard, also the guard and all that it `writes`.
    sources: frozenset[int] = frozenset()  # Those of them that are its operands.
    addresses: set[int] = field(default_factory=set)  # Those that it takes as an address.
    writes: set[int] = field(default_factory=set)
    companions: frozenset[int] = frozenset()  # Registers of the simulator's own that it writes.
    dead: tuple[int, ...] = ()  # Registers that nothing needs after this.
    flops: int = 0  # Per thread.
    stores: bool = False
    registers: frozenset[int] = frozenset()  # All that it reads or writes.


@dataclass(slots=True)
class BasicBlock:
    """`last` decides among the `successors`; without it there is one. Sets of registers are bits of an int."""

    ops: list[Op] = field(default_factory=list)
    last: Op | None = None
    successors: list[int] = field(default_factory=list)
    repeats: bool = False  # The end of a loop's body, which leads back to its head.
    stores: bool = False
    live_in: int = 0
    live_at_end: int = 0  # Before `last`.
    live_out: int = 0
    # The branches on undefined values that have met again here: by block, the live registers that their sides write.
    rejoins: dict[int, list[int]] = field(default_factory=dict)


@dataclass(frozen=True)
class DecodedFunction:
    blocks: list[BasicBlock]
    register_types: list[DType]
    frame_bytes: int
    kept_registers: int  # The most that a frame may come to hold.
    unassigned: dict[int, int | None]  # Registers that some path reads before it writes them, with a line that does.


@dataclass(eq=False, repr=False)
class Frame:
    """One function, reached by one chain of calls. All threads that took that chain share it.

    So a frame lies at the same stack address in each of its threads, and recursion needs no saving of registers.
    `path` orders frames for the scheduler: for each call, the calling block and the function called.
    """

    code: DecodedFunction
    caller: Frame | None = None
    path: tuple[int, ...] = ()
    arguments: tuple[Array, ...] = ()  # The addresses of its results and parameters, in the caller's frame.
    line: int | None = None  # Of the call, for code that has no line in the user's source.

    def __post_init__(self) -> None:
        self.base: int = self.caller.top if self.caller else 0
        self.top: int = self.base + self.code.frame_bytes
        self.occupants = 0
        self.registers: dict[int, Array] = {}
        self.unshared: set[int] = set()  # Registers whose array nothing else refers to.
        self.undefined: dict[int, Marks] = {}  # For all of the batch's threads, of registers that have any marks.


class Threads(dict[int, Array]):
    """A group that executes in a frame: maps a register's number to its values in these threads.

    Registers are gathered from the frame on first use, and go back only when the group splits or waits.
    The arrays are never changed in place, so they can be shared freely.
    """

    __slots__ = ("_fetched", "batch", "frame", "group")

    def __init__(self, batch: Batch, frame: Frame, group: Group) -> None:
        self.batch = batch
        self.frame = frame
        self.group = group
        self._fetched: dict[int, Array] = {}

    def __missing__(self, register: int) -> Array:
        value = self.frame.registers.get(register)
        if value is None:
            value = np.zeros(1, self.frame.code.register_types[register])
        elif self.group.size == len(value):
            self.frame.unshared.discard(register)
        else:
            value = select(value, self.group.ids)
        self[register] = self._fetched[register] = value
        return value

    @property
    def line(self) -> int | None:
        return self.batch.op.line or self.frame.line

    def save(self, live: int) -> None:
        """Writes back the changed registers among `live`, which has a bit for each."""
        frame, size = self.frame, self.batch.size
        alone = self.group.size == self.batch.alive
        for register, value in self.items():
            if not live >> register & 1 or self._fetched.get(register) is value:
                continue
            stored = frame.registers.get(register)
            if len(value) == size or (len(value) == 1 and (alone or stored is None)):
                frame.registers[register] = value
                frame.unshared.discard(register)
                continue
            if stored is None or register not in frame.unshared:
                stored = np.zeros(size, value.dtype) if stored is None else np.array(spread(stored, size))
                frame.registers[register] = stored
                frame.unshared.add(register)
            stored.view(value.dtype)[self.group.ids] = value

    def branch(self, which: Array, live: int) -> Threads:
        """Some of these threads, on one side of a branch, with the loaded registers that are `live` there."""
        part = Threads(self.batch, self.frame, self.group.part(which))
        for register, value in self.items():
            if live >> register & 1:
                part[register] = select(value, which)
                if self._fetched.get(register) is value:
                    part._fetched[register] = part[register]
        return part

    def part(self, which: Array, registers: Iterable[int]) -> Threads:
        """Some of these threads, for one predicated instruction that reads `registers`."""
        part = Threads(self.batch, self.frame, self.group.part(which))
        for register in registers:
            part[register] = select(self[register], which)
        return part
