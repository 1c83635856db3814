"""Launches on device arrays: in this process, without waiting, and at about the cost of CuPy's own."""

from __future__ import annotations

import itertools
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


_DECLINED = (struct.error, OverflowError, cupy.cuda.driver.CUDADriverError, driver.DriverError)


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
        composite = any(parameter.kind == "composite" for parameter in binding.parameters)
        return (_for_same_shapes if composite else _for_same_types)(launcher, binding, card.index)

    def pull_variables(self, values: Mapping[str, bytes]) -> dict[str, bytes]:
        self._loaded.wait()
        unused = {symbol: data for symbol, data in values.items() if symbol not in self._loaded.places}
        return unused | self._loaded.changed_variables()

    def push_variables(self, values: Mapping[str, bytes]) -> None:
        self._loaded.wait()
        self._loaded.set_variables(values)


def _format_of(parameter: Parameter, value: Any) -> str | None:
    if parameter.kind == "pointer":
        return "Q" if type(value) is cupy.ndarray else None
    if parameter.kind != "value" or parameter.dtype is None or getattr(value, "__len__", None):
        return None
    return "?" if parameter.dtype.kind == "b" and type(value) is bool else _CODES.get(parameter.dtype.name)


def _is_record_of(parameter: Parameter, value: Any) -> bool:
    """Whether the value's bytes are the struct's already."""
    return parameter.kind == "value" and type(value) is np.void and value.dtype == parameter.dtype


def _for_same_types(launcher: Launcher, binding: Binding, device: int) -> FastLaunch | None:
    """A fast path for arguments like the binding's, which passed every check; None unless all are plain.

    With the types and dtypes known to be right, what is left to check is a few attributes of each array.
    """
    parameters, accepted = binding.parameters, binding.values
    codes = [_format_of(parameter, value) for parameter, value in zip(parameters, accepted, strict=True)]
    records = [(i, p.dtype) for i, p in enumerate(parameters) if _is_record_of(p, accepted[i])]
    for index, _ in records:
        codes[index] = f"{parameters[index].size}s"
    if not all(codes):
        return None
    types = tuple(map(type, accepted))
    arrays = [(i, accepted[i].dtype, p.alignment - 1) for i, p in enumerate(parameters) if p.kind == "pointer"]
    pack = struct.Struct("<" + "".join(filter(None, codes))).pack_into
    sizes = [parameter.size for parameter in parameters]
    spare: list[ParameterTable] = []  # A table is off this list while the driver reads it, GIL released.
    current_device, current_stream = cupy.cuda.runtime.getDevice, cupy.cuda.get_current_stream

    def repeat(arguments: tuple[Any, ...], stream: Any) -> bool:
        if tuple(map(type, arguments)) != types or current_device() != device:
            return False
        values = list(arguments)
        for index, dtype, mask in arrays:
            array = arguments[index]
            memory = array.data
            values[index] = address = memory.ptr
            if address & mask or memory.device_id != device or not array.flags.c_contiguous:
                return False
            if array.dtype is not dtype and array.dtype != dtype:
                return False
        for index, layout in records:
            if arguments[index].dtype != layout:
                return False
            values[index] = arguments[index].tobytes()
        table = spare.pop() if spare else ParameterTable(sizes)
        try:
            pack(table.memory, 0, *values)
            launcher(current_stream(device).ptr if stream is None else streams.stream_handle(stream), table.address)
        except _DECLINED:
            return False
        spare.append(table)
        return True

    return repeat


def _for_same_shapes(launcher: Launcher, binding: Binding, device: int) -> FastLaunch | None:
    """For a Python kernel. Its arrays' shapes and strides are already packed, so only their addresses are written."""
    parameters, accepted = binding.parameters, binding.values
    starts = [0, *itertools.accumulate(map(len, binding.slots))]
    addresses = {reference.name: reference for reference in binding.references}
    arrays, scalars, slot = [], [], 0
    for index, (parameter, value) in enumerate(zip(parameters, accepted, strict=True)):
        if type(value) is cupy.ndarray:
            reference = addresses[parameter.name]
            layout = value.dtype, value.shape, value.strides
            arrays.append((index, starts[reference.slot], layout, reference.alignment - 1))
        elif parameter.kind == "value" and (code := _format_of(parameter, value)):
            scalars.append((index, starts[slot], struct.Struct(f"<{code}").pack_into))
        else:
            return None
        slot += len(bind("", [parameter], [value]).slots)
    types, slots = tuple(map(type, accepted)), binding.slots
    pack_address = struct.Struct("<Q").pack_into
    spare: list[ParameterTable] = []  # A table is off this list while the driver reads it, GIL released.
    current_device, current_stream = cupy.cuda.runtime.getDevice, cupy.cuda.get_current_stream

    def repeat(arguments: tuple[Any, ...], stream: Any) -> bool:
        if tuple(map(type, arguments)) != types or current_device() != device:
            return False
        table = spare.pop() if spare else ParameterTable.holding(slots)
        try:
            for index, offset, layout, mask in arrays:
                array = arguments[index]
                memory = array.data
                if (
                    memory.ptr & mask
                    or memory.device_id != device
                    or (array.dtype, array.shape, array.strides) != layout
                ):
                    return False
                pack_address(table.memory, offset, memory.ptr)
            for index, offset, pack in scalars:
                pack(table.memory, offset, arguments[index])
            launcher(current_stream(device).ptr if stream is None else streams.stream_handle(stream), table.address)
        except _DECLINED:
            return False
        spare.append(table)
        return True

    return repeat
