"""The threads that execute an instruction together, and their registers."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from workbench.simulator.values import WARP, Array, select, spread

if TYPE_CHECKING:
    from workbench.simulator.batch import Batch
    from workbench.simulator.code import Code


class Group:
    """Some threads of a batch. `ids` ascend, and blocks are padded to whole warps, so id // 32 names a warp."""

    def __init__(self, ids: Array, block_stride: int) -> None:
        self.ids = ids
        self.size = len(ids)
        self._block_stride = block_stride
        self._starts: dict[int, Array] = {}

    def part(self, which: Array | None) -> Group:
        return self if which is None else Group(self.ids[which], self._block_stride)

    @cached_property
    def blocks(self) -> Array:
        return self.ids // self._block_stride

    def block_starts(self, size: int) -> Array:
        """Where each thread's block begins, in a memory that gives every block `size` bytes."""
        if size not in self._starts:
            self._starts[size] = self.blocks * size
        return self._starts[size]

    @cached_property
    def ranks(self) -> Array:
        """Each thread's number in its block."""
        return np.asarray(self.ids - self.blocks * self._block_stride)

    @cached_property
    def lanes(self) -> Array:
        return self.ids & WARP - 1

    @cached_property
    def _leads_warp(self) -> Array:
        warps = self.ids >> 5
        leads = np.ones(self.size, bool)
        np.not_equal(warps[1:], warps[:-1], out=leads[1:])
        return leads

    @cached_property
    def warps(self) -> Array:
        """The warps that have a thread here."""
        return np.asarray(self.ids[self._leads_warp] >> 5)

    @cached_property
    def rows(self) -> Array:
        """Each thread's warp, as an index into `warps`."""
        return np.asarray(np.cumsum(self._leads_warp) - 1)

    @cached_property
    def whole_warps(self) -> bool:
        return len(self.warps) * WARP == self.size

    @cached_property
    def lane_masks(self) -> Array:
        """For each of `warps`, a bit for each lane that is here."""
        return ballot(self.by_warp(np.ones(1, bool)))

    def by_warp(self, value: Array, absent: int = 0) -> Array:
        """A row for each of `warps` and a column a lane."""
        if self.whole_warps:
            return spread(value, self.size).reshape(-1, WARP)
        table = np.full((len(self.warps), WARP), absent, value.dtype)
        table[self.rows, self.lanes] = value
        return table


def ballot(rows: Array) -> Array:
    """Rows of 32 truth values, as lane masks."""
    return np.packbits(rows.reshape(-1), bitorder="little").view(np.uint32)


class Frame:
    """One function, reached by one chain of calls. All threads that took that chain share it.

    So a frame lies at the same stack address in each of its threads, and recursion needs no saving of registers.
    `path` orders frames for the scheduler: for each call, the calling block and the function called.
    """

    def __init__(
        self,
        code: Code,
        caller: Frame | None = None,
        path: tuple[int, ...] = (),
        arguments: tuple[Array, ...] = (),
        line: int | None = None,
    ) -> None:
        self.code = code
        self.caller = caller
        self.path = path
        self.arguments = arguments  # The addresses of its results and parameters, in the caller's frame.
        self.line = line  # Of the call, for code that has no line in the user's source.
        self.base: int = caller.top if caller else 0
        self.top: int = self.base + code.frame_bytes
        self.occupants = 0
        self.registers: dict[int, Array] = {}
        self.unshared: set[int] = set()  # Registers whose array nothing else refers to.


class Threads(dict[int, Array]):
    """A group at work in a frame: maps a register's number to its values in these threads.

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
        """Some of these threads, which go their own way with the registers at hand that are `live` there."""
        part = Threads(self.batch, self.frame, self.group.part(which))
        for register, value in self.items():
            if live >> register & 1:
                part[register] = select(value, which)
                if self._fetched.get(register) is value:
                    part._fetched[register] = part[register]
        return part

    def part(self, which: Array, registers: set[int]) -> Threads:
        """Some of these threads, for one predicated instruction that reads `registers`."""
        part = Threads(self.batch, self.frame, self.group.part(which))
        for register in registers:
            part[register] = select(self[register], which)
        return part
