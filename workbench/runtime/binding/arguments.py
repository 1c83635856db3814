"""Holds Python values against a kernel's parameters, and packs them into its parameter space."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.compiler.frontends.python.abi import Composite
from workbench.compiler.model import Parameter
from workbench.errors import LaunchError, wrong_count
from workbench.runtime.binding import composites
from workbench.runtime.binding.dtypes import is_float, pointer_offsets
from workbench.runtime.binding.values import pack_value, pointee
from workbench.runtime.interop import ArrayView, view_array
from workbench.runtime.relocations import Named, Relocated, Relocation
from workbench.runtime.relocations.pointer import POINTER


@dataclass(frozen=True)
class Reference:
    """An array whose device address, as `relocation` encodes it, belongs at byte `at` of PTX parameter `slot`."""

    slot: int
    at: int
    view: ArrayView
    name: str
    label: str  # "saxpy, argument 2 (const float* x)"
    written: bool
    alignment: int = 1
    relocation: Relocation = POINTER

    def check_alignment(self, address: int) -> None:
        if address % self.alignment:
            raise LaunchError(
                f"{self.label}: the array starts {address % self.alignment} bytes past a multiple of "
                f"{self.alignment}, which its type needs. Pass a copy, or slice at an aligned element."
            )


@dataclass(frozen=True)
class Binding:
    """The bytes of each PTX parameter, with zeros where `references` will put addresses.

    `raw_pointers` has a complaint for each struct that holds a bare address, which only this process can use.
    """

    parameters: Sequence[Parameter]
    values: Sequence[Any]
    slots: tuple[bytes, ...]
    references: tuple[Reference, ...]
    raw_pointers: tuple[str, ...] = ()
    floats: tuple[tuple[int, np.dtype[Any]], ...] = ()  # The slots that hold one float, each with its type.


def bind(kernel: str, parameters: Sequence[Parameter], values: Sequence[Any]) -> Binding:
    if len(values) != len(parameters):
        raise wrong_count(kernel, [parameter.spelling for parameter in parameters], len(values))
    slots: list[bytes] = []
    references: list[Reference] = []
    raw_pointers: list[str] = []
    floats: list[tuple[int, np.dtype[Any]]] = []
    for number, (parameter, value) in enumerate(zip(parameters, values, strict=True), 1):
        label = f"{kernel}, argument {number} ({parameter.spelling})"
        slot = len(slots)
        try:
            if isinstance(value, Named):
                raise LaunchError(f"only in a Case can {value.name!r} stand for an array. Give the array itself.")
            if parameter.kind == "pointer":
                if isinstance(value, Relocated):
                    raise LaunchError(
                        "got a tensor map or a texture, which goes by value. Declare the parameter as "
                        "`const __grid_constant__ CUtensorMap` or `cudaTextureObject_t`."
                    )
                slots.append(bytes(8))
                if view := pointee(parameter.name, parameter.dtype, value, parameter.dense):
                    written = not parameter.const
                    references.append(Reference(slot, 0, view, parameter.name, label, written, parameter.alignment))
            elif isinstance(parameter, Composite):
                for data, array in composites.slots(parameter, parameter.type, value):
                    if array:
                        references.append(Reference(len(slots), 0, array[0], parameter.name, label, *array[1:]))
                    slots.append(data)
            elif isinstance(value, Relocated):
                slots.append(bytes(parameter.size))
                view = _relocated_array(parameter, value)
                references.append(
                    Reference(slot, 0, view, parameter.name, label, not view.readonly, 1, value.relocation)
                )
            else:
                packed, fields = pack_value(parameter, value)
                slots.append(packed)
                if parameter.dtype is not None and is_float(parameter.dtype):
                    floats.append((slot, parameter.dtype))
                if any(any(packed[at : at + 8]) for at in pointer_offsets(parameter.dtype)):
                    raw_pointers.append(
                        f"{label}: the struct holds a raw address, which means nothing where this launch runs. "
                        "Give the struct as a dict, with the array itself in the pointer's field."
                    )
                for at, path, view in fields:
                    name, alignment = parameter.name + path, view.dtype.alignment
                    references.append(Reference(slot, at, view, name, label, not view.readonly, alignment))
        except LaunchError as error:
            raise LaunchError(f"{label}: {error}") from None
    return Binding(parameters, values, tuple(slots), tuple(references), tuple(raw_pointers), tuple(floats))


def _relocated_array(parameter: Parameter, value: Relocated) -> ArrayView:
    if (view := view_array(value.array)) is None or parameter.size != value.relocation.size:
        kind, size = type(value.relocation).__name__, value.relocation.size
        raise LaunchError(f"got a {kind}, which needs an array and a {size}-byte parameter.")
    return view
