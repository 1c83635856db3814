"""`check_out_of_bound` on a GPU: gives a job its guarded builds, and reads what they found."""

from __future__ import annotations

import dataclasses
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from workbench import compiler, ptx
from workbench.compiler.bounds import notes, tables
from workbench.compiler.bounds.assemble import Guarded, guarded
from workbench.compiler.bounds.message import NULL_BYTES, Target, out_of_bounds
from workbench.compiler.bounds.rewrite import GuardSpec
from workbench.compiler.bounds.tables import Failure, Region
from workbench.compiler.model import Build, Entry
from workbench.errors import OutOfBoundsError
from workbench.runtime.backends.backend import warn_once
from workbench.runtime.binding.dtypes import is_float, pointer_offsets
from workbench.runtime.job import Patch, Step
from workbench.runtime.limits import warps_by_registers
from workbench.runtime.relocations.pointer import POINTER
from workbench.runtime.shape import Dim3

# Left empty after each buffer of ours, so that an untraced overrun does not land in the next one.
MARGIN = 4096

_MOST_REGISTERS = 255
_FEWEST_REGISTERS = 32  # Enough for a multiprocessor to hold all the threads that it can.
_DEVICE_ADDRESSES = 1 << 32, 1 << 57


def guards_for(steps: Sequence[Step]) -> dict[str, Guarded]:
    """By the plain build's key. A guarded build holds all of a build's kernels, since they share its variables."""
    guards = {}
    for key, build in {step.program.build.key: step.program.build for step in steps}.items():
        own = [step for step in steps if step.program.build.key == key]
        beyond = notes.unguarded(build)
        warn_once(key, (beyond[step.entry.symbol] for step in own if step.entry.symbol in beyond))
        written = ptx.parse(build.ptx, bodies=False).kernels if build.ptx else {}
        if any(step.entry.symbol in written for step in own):
            entries = (entry for entry in build.entries if entry.symbol in written)
            guards[key] = guarded(build, {entry.symbol: _guard_spec(build, entry, own) for entry in entries})
    return guards


def _pointers(step: Step) -> list[Patch]:
    return [patch for patch in step.patches if patch.relocation == POINTER]


def _guard_spec(build: Build, entry: Entry, steps: Sequence[Step]) -> GuardSpec:
    launches = (step for step in steps if step.entry.symbol == entry.symbol)
    pointers = {(pointer.slot, pointer.at) for step in launches for pointer in _pointers(step)}
    parameters = compiler.parameters(build, entry)
    if not any(parameter.kind == "composite" for parameter in parameters):  # So each is one PTX parameter.
        for slot, parameter in enumerate(parameters):
            offsets = [0] if parameter.kind == "pointer" else pointer_offsets(parameter.dtype)
            pointers |= {(slot, at) for at in offsets}
    return GuardSpec(sorted(pointers), register_cap(entry.resources.registers))


def register_cap(plain: int) -> int:
    """The most registers that leave room for as many threads as `plain` does.

    So a guarded kernel takes every block that its kernel takes, and every grid that counts on being resident at once.
    """
    warps = warps_by_registers(max(plain, _FEWEST_REGISTERS))
    return max(count for count in range(1, _MOST_REGISTERS + 1) if warps_by_registers(count) >= warps)


def _holds_address(data: bytes | bytearray) -> bool:
    words = np.frombuffer(data, np.uint64, len(data) // 8)
    return bool(np.any((words >= _DEVICE_ADDRESSES[0]) & (words < _DEVICE_ADDRESSES[1])))


def _may_hold_addresses(pointer: Patch) -> bool:
    dtype = pointer.window.dtype
    return not is_float(dtype) and dtype.kind not in "cb" and dtype.itemsize not in (2, 4)


def _coordinates(rank: int, shape: Dim3) -> Dim3:
    return rank % shape[0], rank // shape[0] % shape[1], rank // (shape[0] * shape[1])


class BoundsCheck:
    """One launch of a guarded kernel, on buffers at `addresses`."""

    def __init__(self, guard: Guarded, step: Step, addresses: Sequence[int]) -> None:
        self._guard, self._step = guard, step
        given = {(pointer.slot, pointer.at): pointer for pointer in _pointers(step)}
        places = guard.kernels[step.entry.symbol].pointers
        self._pointers = [given.get(place) for place in places]
        self._regions: list[Region] = []
        for (slot, at), pointer in zip(places, self._pointers, strict=True):
            if pointer:
                low, high = pointer.window.bounds
                self._regions.append((addresses[pointer.window.buffer] + low, high - low))
            else:
                (address,) = struct.unpack_from("<Q", step.slots[slot], at)
                self._regions.append(tables.ANY_MEMORY if address else (0, 0))

    def before(self, variables: Mapping[str, bytes]) -> dict[str, bytes]:
        """By symbol, what to write to the guarded build. `variables` are those that differ from the source's."""
        step = self._step
        foreign = any(map(_may_hold_addresses, step.patches)) or any(
            map(_holds_address, (*step.slots, *variables.values()))
        )
        return self._guard.tables.before(self._regions, foreign)

    def after(self, read: Callable[[str], bytes]) -> list[str]:
        """Raises `OutOfBoundsError`, or else gives a sentence for whatever went unchecked."""
        layout, name = self._guard.tables, self._step.entry.name
        if failure := layout.failure(read(tables.FAILURE)):
            raise self._error(failure, read)
        unchecked = []
        if tables.ANY_MEMORY in self._regions:
            unchecked.append(f"In {name}, check_out_of_bound cannot guard a raw address in a struct: it has no extent.")
        if sites := layout.let_through(read(tables.UNCHECKED)):
            unchecked.append(
                f"In {name}, check_out_of_bound let accesses through{notes.at_lines(site.line for site in sites)}: "
                "they are outside every argument and variable, by pointers that may come from malloc or from memory."
            )
        return unchecked

    def _error(self, failure: Failure, read: Callable[[str], bytes]) -> OutOfBoundsError:
        site, offset, step = failure.site, failure.offset, self._step
        if site.space is None:
            offset %= 2**tables.SHARED_OFFSET_BITS if failure.in_shared else 2**64
            target, offset = _nearest(self._candidates(failure.in_shared, read), offset)
        elif site.space == "argument":
            target = self._argument(int(site.name))
            offset += 0 if target else self._regions[int(site.name)][0]
        else:
            target = self._array(site.name)
        if target and target.kind == "shared array" and target.itemsize == 1 and not target.size % site.itemsize:
            target = dataclasses.replace(target, itemsize=site.itemsize)
        return out_of_bounds(
            kernel=step.entry.name,
            line=site.line,
            block=_coordinates(failure.block, step.shape.grid),
            thread=_coordinates(failure.thread, step.shape.block),
            verb=site.verb,
            target=target,
            offset=offset,
            source=step.program.build.request.source,
        )

    def _argument(self, number: int) -> Target | None:
        pointer, size = self._pointers[number], self._regions[number][1]
        return Target("argument", pointer.name, size, pointer.window.dtype.itemsize) if pointer else None

    def _array(self, symbol: str) -> Target:
        target = self._guard.tables.arrays[symbol]
        for variable in self._step.program.variables:
            if variable.symbol == symbol and variable.dtype is not None:
                return dataclasses.replace(target, name=variable.name, itemsize=variable.dtype.itemsize)
        return target if target.size else dataclasses.replace(target, size=self._step.shape.shared)

    def _candidates(self, shared: bool, read: Callable[[str], bytes]) -> Iterator[tuple[int, Target]]:
        """Each array that an untraced access may have been meant for, and its start."""
        layout = self._guard.tables
        symbols, table = (layout.shared, tables.SHARED) if shared else (layout.variables, tables.VARIABLES)
        for symbol, (start, size) in zip(symbols, tables.regions_in(read(table)), strict=False):
            if size and not symbol.startswith("$"):
                yield start, self._array(symbol)
        for number, (start, _) in enumerate(() if shared else self._regions):
            if target := self._argument(number):
                yield start, target


def _nearest(candidates: Iterable[tuple[int, Target]], address: int) -> tuple[Target | None, int]:
    """The array that `address` most likely overran, and the offset into it; or none, and the address."""
    best: tuple[Target | None, int] = None, address
    least = math.inf
    for start, target in candidates:
        # Overruns are commoner than underruns.
        gap = 8 * (start - address) if address < start else max(address - start - target.size, 0)
        if gap < min(least, max(target.size, NULL_BYTES)):
            best, least = (target, address - start), gap
    return best
