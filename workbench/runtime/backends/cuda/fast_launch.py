"""Launches on device arrays: in this process, without waiting, and at about the cost of CuPy's own."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np

from workbench.compiler.model import Parameter
from workbench.runtime.backends.cuda import driver
from workbench.runtime.backends.cuda.loaded import Launcher, ParameterTable
from workbench.runtime.binding.arguments import Binding
from workbench.runtime.binding.staging import check_alignment
from workbench.runtime.interop import streams

# Repeats a launch with new arguments and a stream. False means that it launched nothing, and the caller
# must take the checked path, which either manages or explains.
Repeat = Callable[[tuple[Any, ...], Any], bool]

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


def launch(launcher: Launcher, binding: Binding, stream: Any) -> None:
    slots = [bytearray(slot) for slot in binding.slots]
    for reference in binding.references:
        check_alignment(reference, reference.view.address)
        struct.pack_into("<Q", slots[reference.slot], reference.at, reference.view.address)
    table = ParameterTable.holding(slots)
    handle, others = streams.choose_stream(stream, [reference.view for reference in binding.references])
    streams.order(others, [handle])
    launcher(handle, table.address)
    streams.order([handle], others)


def format_of(parameter: Parameter, value: Any) -> str | None:
    if parameter.kind == "pointer":
        return "Q" if type(value) is cupy.ndarray else None
    if parameter.kind != "value" or parameter.dtype is None or getattr(value, "__len__", None):
        return None
    return "?" if parameter.dtype.kind == "b" and type(value) is bool else _CODES.get(parameter.dtype.name)


def _is_record_of(parameter: Parameter, value: Any) -> bool:
    """Whether the value's bytes are the struct's already."""
    return parameter.kind == "value" and type(value) is np.void and value.dtype == parameter.dtype


def repeater(
    launcher: Launcher, parameters: Sequence[Parameter], accepted: tuple[Any, ...], device: int
) -> Repeat | None:
    """A short cut for arguments like `accepted`, which passed every check; None unless all are plain.

    With the types and dtypes known to be right, what is left to check is a few attributes of each array.
    """
    codes = [format_of(parameter, value) for parameter, value in zip(parameters, accepted, strict=True)]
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
    declined = (struct.error, OverflowError, cupy.cuda.driver.CUDADriverError, driver.DriverError)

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
        except declined:
            return False
        spare.append(table)
        return True

    return repeat
