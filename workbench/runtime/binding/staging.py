"""Turns the caller's arrays into a job's buffers, and carries results back into them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from workbench.compiler.model import Entry
from workbench.runtime.binding.arguments import Binding
from workbench.runtime.interop import ArrayView, Blank, Bytes, host_memory, streams
from workbench.runtime.job import Buffer, Patch, Program, Step, Window
from workbench.runtime.shape import Shape


@dataclass
class _Region:
    """Memory that one or more arrays share."""

    low: int
    high: int
    views: list[ArrayView] = field(default_factory=list)
    written: list[ArrayView] = field(default_factory=list)


def _space(view: ArrayView) -> tuple[int, int]:
    """Addresses compare only inside one space: the host, a GPU, or a single `wb.out`."""
    if isinstance(view.owner, Blank):
        return 0, id(view.owner)
    return (1, 0) if view.device is None else (2, view.device)


class Staging:
    """Arrays that overlap share a buffer, so that a kernel sees the aliasing that its caller set up.

    `uses` pairs each array with whether it may be written. With `in_place`, device arrays stay where they are;
    otherwise their contents travel with the job like a host array's.
    """

    def __init__(self, uses: Iterable[tuple[ArrayView, bool]], *, in_place: bool = False) -> None:
        self._in_place = in_place
        self._regions: list[_Region] = []
        self._region_of: dict[int, int] = {}
        for view, written in sorted(uses, key=lambda use: (_space(use[0]), use[0].bounds)):
            low, high = view.bounds
            last = self._regions[-1] if self._regions else None
            if last is None or _space(last.views[0]) != _space(view) or low >= last.high:
                self._regions.append(last := _Region(low, high))
            last.high = max(last.high, high)
            last.views.append(view)
            if written:
                last.written.append(view)
            self._region_of[id(view)] = len(self._regions) - 1

    def buffers(self) -> tuple[Buffer, ...]:
        return tuple(self._buffer(region) for region in self._regions)

    def _buffer(self, region: _Region) -> Buffer:
        first, size, written = region.views[0], region.high - region.low, bool(region.written)
        if isinstance(first.owner, Blank):
            data = None if (pattern := first.owner.pattern) is None else pattern.ravel().view(np.uint8)[:size]
            return Buffer(size, written, data, fill=first.owner.poison)
        if first.device is None:
            return Buffer(size, written, data=host_memory(region.low, size))
        if self._in_place:
            return Buffer(size, written, address=region.low)
        owners = {view.stream for view in region.views}
        return Buffer(size, written, data=streams.download(first.device, owners, region.low, size))

    def window(self, view: ArrayView) -> Window:
        index = self._region_of[id(view)]
        return Window(view.shape, view.strides, view.dtype, index, view.address - self._regions[index].low)

    def patches(self, binding: Binding) -> tuple[Patch, ...]:
        patches = []
        for reference in binding.references:
            view, window = reference.view, self.window(reference.view)
            # A buffer of our own starts aligned, wherever its array lay.
            reference.check_alignment(window.offset if view.device is None else view.address)
            reference.check_alignment(0 if self._in_place else window.offset)
            patches.append(Patch(reference.slot, reference.at, window, reference.name, reference.relocation))
        return tuple(patches)

    def step(self, program: Program, entry: Entry, shape: Shape, binding: Binding) -> Step:
        return Step(program, entry, shape, binding.slots, self.patches(binding), binding.floats)

    def write_back(self, results: Mapping[int, Bytes]) -> None:
        """Copies buffers, by index, over the arrays that were given as writable."""
        for index, data in results.items():
            region = self._regions[index]
            for view in region.written:
                window = self.window(view)
                low, high = window.bounds
                if view.device is not None:
                    streams.upload(view.device, [view.stream], region.low + low, data[low:high])
                else:
                    np.copyto(window.of(host_memory(region.low, data.size)), window.of(data))
