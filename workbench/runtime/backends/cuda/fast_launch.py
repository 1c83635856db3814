"""Launches on device arrays: in this process, without waiting, and at about the cost of CuPy's own."""

from __future__ import annotations

import struct
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import cupy

from workbench.compiler.model import Entry, Parameter
from workbench.runtime.backends.backend import FastLaunch, PackedLaunch
from workbench.runtime.backends.cuda import driver
from workbench.runtime.backends.cuda.cards import Card
from workbench.runtime.backends.cuda.loaded import Loaded, ParameterTable, on_card, set_stack_limit
from workbench.runtime.binding import repeated
from workbench.runtime.binding.arguments import Binding, Reference
from workbench.runtime.interop import streams
from workbench.runtime.job import Program
from workbench.runtime.shape import Dim3, Shape

_REFUSALS = (
    *(struct.error, OverflowError),
    *(cupy.cuda.driver.CUDADriverError, cupy.cuda.runtime.CUDARuntimeError, driver.DriverError),
)

# Modules that a CUDA graph may launch. Nothing tells us when the graph goes, so they stay loaded.
_captured: set[ResidentModule] = set()
# Modules that nobody holds. Unloading waits for the GPU, which would spoil a capture, so it is not left to the moment
# of a garbage collection.
_unused: list[Loaded] = []


class ResidentModule:
    def __init__(self, program: Program, card: Card) -> None:
        with on_card(card, "Loading the module"):
            self._loaded = Loaded(program, card)
        self.seconds = self._loaded.seconds
        weakref.finalize(self, _unused.append, self._loaded).atexit = False

    def launch(self, entry: Entry, shape: Shape, binding: Binding, stream: Any, stack: int) -> None:
        with on_card(self._loaded.card, entry.name):
            set_stack_limit(stack, exact=False)
            launcher = self._loaded.launcher(entry, shape)
            slots = [bytearray(slot) for slot in binding.slots]
            for each in binding.references:
                each.check_alignment(each.view.address)
                data = each.relocation.encode(each.view.address, each.view)
                slots[each.slot][each.at : each.at + len(data)] = data
            table = ParameterTable.holding(slots)
            handle, others = streams.choose_stream(stream, [each.view for each in binding.references])
            if streams.is_capturing(handle):
                _captured.add(self)
            else:
                _unused.clear()
            streams.order(others, [handle])
            launcher(handle, table.address)
            streams.order([handle], others)
            for each in binding.references:
                each.view.library.release(each.view, handle)

    def fast_path(self, entry: Entry, shape: Shape, binding: Binding, marked: Sequence[Reference]) -> FastLaunch | None:
        if not (repeat := repeated.repeat(binding, marked, self._loaded.card.index)):
            return None
        launch = repeat.around(self._packed(entry, shape, repeat.codes, [len(slot) for slot in binding.slots]))
        if shape.cluster or shape.cooperative:  # Their limits depend on the grid.
            return lambda grid, arguments, stream: grid == shape.grid and launch(grid, arguments, stream)
        return launch

    def packed_launch(self, entry: Entry, shape: Shape, parameters: Sequence[Parameter]) -> PackedLaunch | None:
        codes = [repeated.code_of(each) for each in parameters]
        return self._packed(entry, shape, codes, [each.size for each in parameters]) if all(codes) else None

    def _packed(self, entry: Entry, shape: Shape, codes: Sequence[str], sizes: Sequence[int]) -> PackedLaunch:
        with on_card(self._loaded.card, entry.name):
            launcher = self._loaded.launcher(entry, shape)
        pack = struct.Struct("<" + "".join(codes)).pack_into
        device, runtime = self._loaded.card.index, cupy.cuda.runtime
        current_device, is_capturing = runtime.getDevice, runtime.streamIsCapturing
        spare: list[ParameterTable] = []  # A table is off this list while the driver reads it, GIL released.

        def launch(grid: Dim3, stream: int, numbers: Sequence[Any]) -> bool:
            table = spare.pop() if spare else ParameterTable(sizes)
            try:
                pack(table.memory, 0, *numbers)
                if current_device() != device:
                    return False
                if stream and self not in _captured and is_capturing(stream):
                    _captured.add(self)
                if 0 not in grid:
                    launcher(stream, table.address, grid)
            except _REFUSALS:
                return False
            finally:
                spare.append(table)
            return True

        return launch

    def pull_variables(self, values: Mapping[str, bytes]) -> dict[str, bytes]:
        self._loaded.wait()
        unused = {symbol: data for symbol, data in values.items() if symbol not in self._loaded.places}
        return unused | self._loaded.changed_variables()

    def push_variables(self, values: Mapping[str, bytes]) -> None:
        self._loaded.wait()
        self._loaded.set_variables(values)
