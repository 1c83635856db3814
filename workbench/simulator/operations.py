"""What an instruction is decoded to: a function of the threads, or an order to the scheduler."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from workbench import ptx
from workbench.simulator.values import Array

if TYPE_CHECKING:
    from workbench.simulator.threads import Threads

BLOCK_BARRIERS = 16
CLUSTER_BARRIER = BLOCK_BARRIERS  # The number after a block's own.

Step = Callable[["Threads"], None]
Reader = Callable[["Threads"], Array]
Writer = Callable[["Threads", Array], None]


@dataclass(frozen=True)
class Jump:
    """To one label, or to the one of several that `choice` picks."""

    labels: tuple[ptx.Label, ...]
    choice: Reader | None = None


@dataclass(frozen=True)
class Choose:
    """Each thread goes to the successor of its block that `choice` gives."""

    choice: Reader


@dataclass(frozen=True)
class Call:
    """`arguments` give the addresses of the results and then the parameters."""

    target: Reader
    arguments: tuple[Reader, ...]


@dataclass(frozen=True)
class Leave:
    """`ret`, or with `thread`, `exit`."""

    thread: bool


@dataclass(frozen=True)
class Collective:
    """Waits for the lanes in `mask`; with none, for the whole warp at this very instruction.

    `receive` gets what the lanes `send`, as a row for each of the group's warps, and zero for absent lanes.
    """

    mask: Reader | None
    send: Reader | None
    receive: Callable[[Threads, Array], None]


@dataclass(frozen=True)
class Barrier:
    """Waits for `count` threads, or for all of the block or cluster. An `aligned` one wants them at one instruction.

    `receive` gets, for each thread, how many of those that met `send` a true value, and how many met.
    """

    number: Reader
    count: Reader | None = None
    aligned: bool = False
    waits: bool = True
    scope: Literal["block", "cluster"] = "block"
    send: Reader | None = None
    receive: Callable[[Threads, Array, Array], None] | None = None


Control = Jump | Choose | Call | Leave | Collective | Barrier


def nothing(threads: Threads) -> None:
    """The step of an instruction that has no effect here."""


@dataclass(slots=True)
class Op:
    instruction: ptx.Instruction | None = None
    line: int | None = None
    last_line: int | None = None  # Of the code before it, for errors in code that has no line of its own.
    run: Step = nothing
    control: Control | None = None
    guard: Reader | None = None
    reads: set[int] = field(default_factory=set)
    writes: set[int] = field(default_factory=set)
    dead: tuple[int, ...] = ()  # Registers that nothing needs after this.
    flops: int = 0  # A thread.
    stores: bool = False
    copies: bool = False  # A load that is one piece of a larger copy, and so may be of a struct's padding.
    in_toolkit: bool = False  # It comes from one of NVIDIA's libraries.
