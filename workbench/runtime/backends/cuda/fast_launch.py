"""Launches on device arrays: in this process, without waiting, and at about the cost of CuPy's own."""

from __future__ import annotations

import operator
import struct
from collections.abc import Mapping
from typing import Any

import cupy
import numpy as np

from workbench.compiler.model import Entry, Parameter
from workbench.runtime.backends.backend import FastLaunch
from workbench.runtime.backends.cuda import driver
from workbench.runtime.backends.cuda.cards import Card
from workbench.runtime.backends.cuda.loaded import Launcher, Loaded, ParameterTable, on_card, set_stack_limit
from workbench.runtime.binding.arguments import Binding, bind
from workbench.runtime.interop import streams
from workbench.runtime.job import Program
from workbench.runtime.shape import Shape

# `struct` range-checks each of these, as the checked path does.
_CODES = {
    "int8": "b",
    "uint8": "B",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float16": "e",
    "float32": "f",
    "float64": "d",
}


class ResidentModule:
    def __init__(self, program: Program, card: Card) -> None:
        with on_card(card, "Loading the module"):
            self._loaded = Loaded(program, card)
        self.seconds = self._loaded.seconds

    def launch(self, entry: Entry, shape: Shape, binding: Binding, stream: Any, stack: int) -> FastLaunch | None:
        card = self._loaded.card
        with on_card(card, entry.name):
            set_stack_limit(stack, exact=False)
            launcher = self._loaded.launcher(entry, shape)
            slots = [bytearray(slot) for slot in binding.slots]
            for each in binding.references:
                each.check_alignment(each.view.address)
                data = each.relocation.encode(each.view.address, each.view)
                slots[each.slot][each.at : each.at + len(data)] = data
            table = ParameterTable.holding(slots)
            handle, others = streams.choose_stream(stream, [each.view for each in binding.references])
            streams.order(others, [handle])
            launcher(handle, table.address)
            streams.order([handle], others)
            for each in binding.references:
                each.view.library.release(each.view, handle)
        return _fast_path(launcher, binding, card.index)

    def pull_variables(self, values: Mapping[str, bytes]) -> dict[str, bytes]:
        self._loaded.wait()
        unused = {symbol: data for symbol, data in values.items() if symbol not in self._loaded.places}
        return unused | self._loaded.changed_variables()

    def push_variables(self, values: Mapping[str, bytes]) -> None:
        self._loaded.wait()
        self._loaded.set_variables(values)


def _format_of(parameter: Parameter, value: Any) -> str | None:
    """`struct`'s code for a number, or for a structured scalar whose bytes are the struct's already."""
    if parameter.kind != "value" or parameter.dtype is None:
        return None
    if type(value) is np.void:
        return f"{parameter.size}s" if value.dtype == parameter.dtype else None
    if getattr(value, "__len__", None):
        return None
    return "?" if parameter.dtype.kind == "b" and type(value) is bool else _CODES.get(parameter.dtype.name)


def _fast_path(launcher: Launcher, binding: Binding, device: int) -> FastLaunch | None:
    """For arguments like the binding's, which passed every check; None unless all are CuPy arrays or plain values.

    With the types known to be right, what is left to check is a few attributes of each array. A Python kernel's
    array also passes its shape and strides: those are packed once, around its address, and must stay the same.
    """
    codes, arrays, records, order = ["<"], [], [], []
    constants: list[bytes] = []
    for index, (parameter, value) in enumerate(zip(binding.parameters, binding.values, strict=True)):
        if type(value) is not cupy.ndarray:
            if (code := _format_of(parameter, value)) is None:
                return None
            codes.append(code)
            order.append(index)
            records += [(index, parameter.dtype)] * (type(value) is np.void)
            continue
        own = bind("", [parameter], [value])
        (address,) = own.references
        layout = None if parameter.kind == "pointer" else (value.shape, value.strides)
        arrays.append((index, value.dtype, address.alignment - 1, layout))
        before, after = b"".join(own.slots[: address.slot]), b"".join(own.slots[address.slot :])[8:]
        codes.append(f"{len(before)}sQ{len(after)}s" if layout else "Q")
        first = len(binding.values) + len(constants)
        order += [first, index, first + 1] if layout else [index]
        constants += [before, after] if layout else []
    types, sizes = tuple(map(type, binding.values)), [len(slot) for slot in binding.slots]
    pack, interleave = struct.Struct("".join(codes)).pack_into, operator.itemgetter(*order) if constants else None
    spare: list[ParameterTable] = []  # A table is off this list while the driver reads it, GIL released.
    current_device, current_stream = cupy.cuda.runtime.getDevice, cupy.cuda.get_current_stream

    def launch(arguments: tuple[Any, ...], stream: Any) -> bool:
        if tuple(map(type, arguments)) != types or current_device() != device:
            return False
        values = list(arguments)
        for index, dtype, mask, layout in arrays:
            array = arguments[index]
            memory = array.data
            values[index] = address = memory.ptr
            if address & mask or memory.device_id != device or (array.dtype is not dtype and array.dtype != dtype):
                return False
            if (array.shape, array.strides) != layout if layout else not array.flags.c_contiguous:
                return False
        for index, record in records:
            if arguments[index].dtype != record:
                return False
            values[index] = arguments[index].tobytes()
        table = spare.pop() if spare else ParameterTable(sizes)
        try:
            pack(table.memory, 0, *(interleave(values + constants) if interleave else values))
            launcher(current_stream(device).ptr if stream is None else streams.stream_handle(stream), table.address)
        except (struct.error, OverflowError, cupy.cuda.driver.CUDADriverError, driver.DriverError):
            return False
        spare.append(table)
        return True

    return launch
