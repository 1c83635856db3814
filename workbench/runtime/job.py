"""A job: launches and the memory they use, described apart from any device so that it can cross processes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench.compiler.bounds.assemble import Guarded
from workbench.compiler.host import Function, HostCode
from workbench.compiler.model import Build, Entry, Source, Strided, Variable
from workbench.errors import WorkbenchError
from workbench.options import Options
from workbench.runtime.interop import Bytes
from workbench.runtime.relocations import Relocation
from workbench.runtime.shape import Shape
from workbench.simulator.checks import Finding
from workbench.simulator.counts import LaunchCounts, LineCounts, by_line


@dataclass(frozen=True)
class Buffer:
    """A stretch of device memory. It starts as `data` (repeated), is at `address`, or is filled with `fill`."""

    size: int
    written: bool
    data: Bytes | None = None
    address: int | None = None
    fill: int = 0


@dataclass(frozen=True)
class Window(Strided):
    """An array inside one of the job's buffers; element zero is at byte `offset`."""

    buffer: int
    offset: int

    @property
    def bounds(self) -> tuple[int, int]:
        """The bytes of the buffer that the array spans."""
        return self.span(self.offset)

    def of(self, memory: Bytes) -> np.ndarray[Any, Any]:
        """The array, given the buffer's bytes."""
        return np.ndarray(self.shape, self.dtype, memory, self.offset, self.strides)


@dataclass(frozen=True)
class Patch:
    """What `relocation` makes of `window` belongs at byte `at` of PTX parameter `slot`. `name` is the argument's."""

    slot: int
    at: int
    window: Window
    name: str
    relocation: Relocation

    def encode(self, address: int) -> bytes:
        return self.relocation.encode(address, self.window)


@dataclass(frozen=True)
class Program:
    """A build, and the bytes (by symbol) of those variables that do not start as their source says."""

    build: Build
    variables: tuple[Variable, ...] = ()
    values: Mapping[str, bytes] = field(default_factory=dict)


class _Arguments:
    slots: tuple[bytes, ...]
    patches: tuple[Patch, ...]

    def parameters(
        self, addresses: Sequence[int], encode: Callable[[Patch, int], bytes] = Patch.encode
    ) -> list[bytearray]:
        """The bytes of each parameter, given where each buffer lies."""
        slots = [bytearray(slot) for slot in self.slots]
        for patch in self.patches:
            data = encode(patch, addresses[patch.window.buffer] + patch.window.offset)
            slots[patch.slot][patch.at : patch.at + len(data)] = data
        return slots


@dataclass(frozen=True)
class Step(_Arguments):
    program: Program
    entry: Entry
    shape: Shape
    slots: tuple[bytes, ...]
    patches: tuple[Patch, ...]
    floats: tuple[tuple[int, np.dtype[Any]], ...] = ()  # The slots that hold one float, each with its type.

    @property
    def name(self) -> str:
        return self.entry.name


@dataclass(frozen=True)
class HostStep(_Arguments):
    """A call of a host function. `binary` is `code` as the job's backend linked it, and `program` has the variables."""

    program: Program
    code: HostCode
    binary: bytes
    function: Function
    slots: tuple[bytes, ...]
    patches: tuple[Patch, ...]
    floats: tuple[tuple[int, np.dtype[Any]], ...] = ()

    @property
    def name(self) -> str:
        return self.function.name


@dataclass(frozen=True)
class Job:
    """`options` give the device and the limits. `counts` asks the simulator to count by source line.

    `guards` has, by a build's key, the guarded build that a GPU runs in its place under `check_out_of_bound`.
    """

    options: Options
    buffers: tuple[Buffer, ...]
    steps: tuple[Step | HostStep, ...]
    counts: bool = False
    guards: Mapping[str, Guarded] = field(default_factory=dict)

    @property
    def launches(self) -> tuple[Step, ...]:
        """Without those that host code will make."""
        return tuple(step for step in self.steps if isinstance(step, Step))

    @property
    def has_calls(self) -> bool:
        return any(isinstance(step, HostStep) for step in self.steps)

    @property
    def subject(self) -> str:
        """What to call the job in an error."""
        return " or ".join(dict.fromkeys(step.name for step in self.steps)) or "The baseline"


@dataclass(frozen=True)
class Report:
    """What a run said beside its results. `loads` holds each build's load time by key."""

    output: str = ""
    loads: Mapping[str, float] = field(default_factory=dict)
    counts_by_source: Mapping[Source, tuple[LineCounts, ...]] = field(default_factory=dict)
    modelled: bool = False
    unchecked: tuple[str, ...] = ()  # What the checks had to let through, a sentence each.
    findings: tuple[Finding, ...] = ()  # The simulator's, that did not stop the run.
    returned: Any = None  # By the last host function.
    shapes: Mapping[str, Shape] = field(default_factory=dict)  # Of each kernel's first simulated launch.
    kernels: tuple[tuple[Entry, int], ...] = ()  # Each that the simulator launched, with its dynamic shared bytes.

    @property
    def counts(self) -> tuple[LineCounts, ...]:
        return by_line(line for lines in self.counts_by_source.values() for line in lines)


@dataclass(frozen=True)
class Traced:
    """One launch as a profile counts it, and the `error` that ended it early."""

    step: Step
    counts: LaunchCounts
    error: WorkbenchError | None = None
