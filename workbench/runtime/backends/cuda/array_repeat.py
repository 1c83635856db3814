"""The short cut for launching a Python kernel again on CuPy arrays of the same shapes."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Sequence
from typing import Any

import cupy

from workbench.compiler.model import Parameter
from workbench.runtime.backends.cuda import driver, fast_launch
from workbench.runtime.backends.cuda.loaded import Launcher, ParameterTable
from workbench.runtime.binding.arguments import Binding, bind
from workbench.runtime.interop import streams


def repeater(
    launcher: Launcher, parameters: Sequence[Parameter], accepted: tuple[Any, ...], binding: Binding, device: int
) -> fast_launch.Repeat | None:
    """As `direct.repeater`. An array's shape and strides are already packed, so only its address is written."""
    starts = [0, *itertools.accumulate(map(len, binding.slots))]
    addresses = {reference.name: reference for reference in binding.references}
    arrays, scalars, slot = [], [], 0
    for index, (parameter, value) in enumerate(zip(parameters, accepted, strict=True)):
        if type(value) is cupy.ndarray:
            reference = addresses[parameter.name]
            layout = value.dtype, value.shape, value.strides
            arrays.append((index, starts[reference.slot], layout, reference.alignment - 1))
        elif parameter.kind == "value" and (code := fast_launch.format_of(parameter, value)):
            scalars.append((index, starts[slot], struct.Struct(f"<{code}").pack_into))
        else:
            return None
        slot += len(bind("", [parameter], [value]).slots)
    types, slots = tuple(map(type, accepted)), binding.slots
    pack_address = struct.Struct("<Q").pack_into
    spare: list[ParameterTable] = []  # A table is off this list while the driver reads it, GIL released.
    current_device, current_stream = cupy.cuda.runtime.getDevice, cupy.cuda.get_current_stream
    declined = (struct.error, OverflowError, cupy.cuda.driver.CUDADriverError, driver.DriverError)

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
        except declined:
            return False
        spare.append(table)
        return True

    return repeat
