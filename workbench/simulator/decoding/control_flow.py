"""The instructions that the scheduler carries out itself: branches, calls and synchronisation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from workbench import ptx
from workbench.simulator.faults import Fault
from workbench.simulator.machine.threads import ControlOp, Reader, Step, Threads, nothing
from workbench.simulator.values import Array

BLOCK_BARRIERS = 16


@dataclass(frozen=True)
class Jump(ControlOp):
    """To one label, or to the one of several that `choice` picks."""

    labels: tuple[ptx.Label, ...]
    choice: Reader | None = None


@dataclass(frozen=True)
class Choose(ControlOp):
    """Each thread goes to the successor of its block that `choice` gives."""

    choice: Reader


@dataclass(frozen=True)
class Call(ControlOp):
    """`arguments` give the addresses of the results and then the parameters."""

    target: Reader
    arguments: tuple[Reader, ...]


@dataclass(frozen=True)
class Leave(ControlOp):
    """`ret`, or with `thread`, `exit`."""

    thread: bool


@dataclass(frozen=True)
class Collective(ControlOp):
    """Waits for the lanes in `mask`; with none, for the whole warp at this very instruction.

    `receive` gets what the lanes `send`, as a row for each of the group's warps, and zero for absent lanes.
    `prepare` runs just before it, and may mark what is about to be received as undefined.
    """

    mask: Reader | None
    send: Reader | None
    receive: Callable[[Threads, Array], None]
    prepare: Step = nothing


@dataclass(frozen=True)
class Barrier(ControlOp):
    """Waits for `count` threads, or for all of the block. An `aligned` one wants them at one instruction.

    `receive` gets, for each thread, how many of those that arrived `send` a true value, and how many arrived.
    """

    number: Reader
    count: Reader | None = None
    aligned: bool = False
    waits: bool = True
    send: Reader | None = None
    receive: Callable[[Threads, Array, Array], None] | None = None


@dataclass(frozen=True)
class Await(ControlOp):
    """Holds each thread until it is `ready`, and then does `run`.

    One that `expires` also lets its threads go on when no others can run. `stuck` explains a wait that never ends.
    """

    ready: Reader
    run: Step
    stuck: Callable[[Threads], Fault]
    expires: bool = False
