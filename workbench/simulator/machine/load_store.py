"""Loads, stores and atomics, with their checks for races and undefined values."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from workbench.simulator.access import Access, MemoryRequest, Trait, gather
from workbench.simulator.machine import undefined
from workbench.simulator.machine.locate import locate
from workbench.simulator.machine.origins import Cause
from workbench.simulator.machine.threads import Threads
from workbench.simulator.memory.definedness import Marks
from workbench.simulator.memory.regions import Part, Region, SharedRegion
from workbench.simulator.values import Array, select, spread

_WIDEST_ALIGNMENT = 16  # Padding shares an aligned stretch of this many bytes with a member.
_UNTIMED = contextlib.nullcontext()
_CURES = {
    "shared": "Shared memory starts with arbitrary contents: initialise it, or look for a {} after the write that is "
    "missing.",
    "local": "A local array starts with arbitrary contents: initialise it.",
    "global": "It starts with arbitrary contents: initialise it.",
}


def request_of(threads: Threads, access: Access, part: Part) -> MemoryRequest:
    region, _, group, cells, index = part
    if len(cells) < group.size:
        cells = index = spread(cells, group.size)
    traits = access.traits | threads.batch.op.traits | Trait.REMOTE * region.remote
    return MemoryRequest(access.verb, access.width, traits, threads.line, group, cells, index)


def _watched(region: Region) -> bool:
    return region.shadow is not None and region.shadow.active


def _timed(threads: Threads, region: Region) -> contextlib.AbstractContextManager[None]:
    return _UNTIMED if region.space == "shared" else threads.batch.checks.timed()


def _visit(threads: Threads, region: Region, request: MemoryRequest) -> None:
    batch = threads.batch
    if batch.clusters and isinstance(region, SharedRegion) and not request.traits & Trait.ASYNC:
        blocks = request.cells * request.width // region.stride
        batch.clusters.visit(request, blocks, region.name, batch.alive_in_block)


def _never_written(threads: Threads, region: Region, verb: str, place: int) -> str:
    if isinstance(region, SharedRegion):
        return f"{verb} byte {place} of {region.name}, which was never written"
    where = "a local array" if region.space == "local" else threads.batch.run.describe(region, place)
    return f"{verb} {where}{' at a place that' if region.space == 'local' else ', which'} was never written"


def read_marks(threads: Threads, access: Access, part: Part) -> Marks | None:
    """What the cells hold that is undefined. This read is the origin of what was never written."""
    region, batch = part.region, threads.batch
    if not batch.checks.enabled or not region.definedness:
        return None
    if (marks := region.definedness.read(access, part.cells, part.selection)) is None:
        return None
    bits, origins = (spread(each, part.group.size) for each in marks)
    cells, fresh = spread(part.cells, part.group.size), origins == 0
    if fresh.any() and (batch.op.in_toolkit or batch.op.copies):  # CUB reads ahead on purpose.
        passes = fresh & (batch.op.in_toolkit or region.definedness.around(access, cells, _WIDEST_ALIGNMENT))
        bits = np.where(passes.reshape(-1, *[1] * (bits.ndim - 1)), 0, bits).astype(bits.dtype)
    if not bits.any():
        return None
    shared = isinstance(region, SharedRegion)
    places = cells * access.width + (bits.reshape(len(bits), -1) != 0).argmax(axis=1) * access.dtype.itemsize
    places = places % region.stride if isinstance(region, SharedRegion) else places
    what = functools.partial(_never_written, threads, region, access.verb)
    wholly = (~bits).reshape(len(bits), -1).any(axis=1) == 0
    for fatal in (False, True):
        cause = Cause(threads.line, what, _CURES[region.space].format(batch.launch.words.barrier), fatal)
        if (
            rows := fresh & ((wholly & shared & (not region.remote) & (not access.traits & Trait.ASYNC)) == fatal)
        ).any():
            origins = np.where(rows, batch.run.origins.make(region.name, cause, part.group.ids, places), origins)
    return Marks(bits, origins)


def load_marked(
    threads: Threads, access: Access, base: Array, offset: int = 0, used: Sequence[bool] = ()
) -> tuple[Array, Marks | None]:
    """An element a thread, or a row for a vector, and their marks. `used` says which of a vector's elements matter."""
    parts = locate(threads, access, base, offset)
    loaded = []
    for part in parts:
        region = part.region
        if _watched(region) or (access.strong and region.channels):
            request = request_of(threads, access, part)
            if region.shadow and region.shadow.active:
                with _timed(threads, region):
                    region.shadow.read(request, used)
            if access.strong and region.channels:
                region.channels.acquire(request)
            if region.remote:
                _visit(threads, region, request)
        loaded.append(
            (gather(region.cells(access.dtype, access.count), part.selection), read_marks(threads, access, part))
        )
    if len(parts) == 1:
        return loaded[0]
    merged = np.empty((threads.group.size, *loaded[0][0].shape[1:]), access.dtype)
    marks = Marks(np.zeros_like(merged), np.zeros(len(merged), np.int64))
    for part, (values, found) in zip(parts, loaded, strict=True):
        merged[part.which] = values
        if found:
            marks.bits[part.which], marks.origins[part.which] = found
    return merged, marks if marks.origins.any() else None


def load(threads: Threads, access: Access, base: Array, offset: int = 0) -> Array:
    """For values that are used at once, such as those that are printed."""
    values, marks = load_marked(threads, access, base, offset)
    undefined.use(threads, marks, undefined.OUTPUT)
    return values


def peek(threads: Threads, access: Access, base: Array, offset: int = 0) -> Array:
    """A value for each thread, unseen by the counts and the checks, other than that of its bounds."""
    values = np.zeros((threads.group.size, access.count), access.dtype)
    for part in locate(threads, dataclasses.replace(access, traits=Trait.UNCOUNTED), base, offset):
        found = gather(part.region.cells(access.dtype, access.count), part.selection)
        values[slice(None) if part.which is None else part.which] = found.reshape(-1, access.count)
    return values if access.count > 1 else values[:, 0]


def store(
    threads: Threads, access: Access, base: Array, offset: int, values: Array, marks: Marks | None = None
) -> None:
    for part in locate(threads, access, base, offset):
        put(threads, access, part, select(values, part.which), marks and marks.of(part.which))


def put(threads: Threads, access: Access, part: Part, values: Array, marks: Marks | None = None) -> None:
    region, _, group, cells, index = part
    memory = region.cells(access.dtype, access.count)
    if _watched(region) or (access.strong and region.channels):
        request = request_of(threads, access, part)
        if access.strong and region.channels:
            region.channels.release(request)
        if region.shadow and region.shadow.active:
            with _timed(threads, region):
                region.shadow.write(request, memory, values)
        if region.remote:
            _visit(threads, region, request)
    if len(cells) < max(len(values), group.size * bool(marks)):
        cells = index = spread(cells, group.size)
    memory[index] = values
    if marks and _is_output(region):
        argument = threads.batch.run.argument_at(region, int(cells[0]) * access.width)
        if not (argument and argument.padded):
            undefined.use(Threads(threads.batch, threads.frame, group), marks, undefined.OUTPUT)
        marks = None
    if region.definedness:
        # The heap outlasts a launch, and so cannot keep that launch's origins.
        marks = marks and Marks(marks.bits, marks.origins * (region.space != "global"))
        region.definedness.write(access, cells, index, marks)


def _is_output(region: Region) -> bool:
    return region.space == "global" and not region.is_heap


def announce_update(threads: Threads, access: Access, part: Part, observes: bool) -> None:
    """Tells the race detector of an atomic operation, which `observes` earlier ones if its result is used."""
    region = part.region
    if not region.channels:
        return
    request = request_of(threads, access, part)
    region.channels.release(request)
    if region.shadow and region.shadow.active:
        with _timed(threads, region):
            region.shadow.update(request, observes)


def update_marks(
    threads: Threads, access: Access, part: Part, given: Marks | None, keeps: Callable[[Array], Array]
) -> Marks | None:
    """The marks of what an atomic finds. Of those undefined bits, it `keeps` some in memory."""
    region, found = part.region, read_marks(threads, access, part)
    if not found and not given:
        return None
    cells = spread(part.cells, part.group.size)
    left = [Marks(keeps(found.bits), found.origins)] if found else []
    left += [given] if given else []
    if region.definedness:
        region.definedness.write(access, cells, cells)
    for marks in left:
        if _is_output(region):
            undefined.use(Threads(threads.batch, threads.frame, part.group), marks, undefined.OUTPUT)
        elif region.definedness and len(rows := np.flatnonzero(marks.rows())):
            kept = Marks(marks.bits[rows], marks.origins[rows] * (region.space != "global"))
            region.definedness.write(access, cells[rows], cells[rows], kept)
    return found
