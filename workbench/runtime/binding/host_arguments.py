"""Holds Python values against a host function's parameters, by putting both in the terms of a kernel's."""

from __future__ import annotations

import operator
import re
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench import compiler
from workbench.compiler.host import Function, Kind
from workbench.compiler.model import Build, Parameter
from workbench.errors import LaunchError, describe_value, wrong_count
from workbench.runtime.binding import arguments
from workbench.runtime.binding.arguments import Binding
from workbench.runtime.interop import streams, view_array
from workbench.runtime.relocations import Relocated, tensor

_PASSED = "numbers, structs, pointers, streams, tensors and lists of int64_t"


def bind(build: Build, function: Function, values: Sequence[Any]) -> Binding:
    """`build` has the kernels of the function's source."""
    name, parameters = function.name, function.parameters
    for parameter, kind in zip(parameters, function.kinds, strict=True):
        if kind in (Kind.UNSUPPORTED, Kind.TENSORS):
            raise LaunchError(f"{name}: Python cannot pass `{parameter.spelling}`. It passes {_PASSED}.")
    if function.returns in (Kind.UNSUPPORTED, Kind.POINTER, Kind.STREAM, Kind.INTEGERS):
        raise LaunchError(f"{name}: Python cannot take what it returns. It takes numbers, structs and tensors.")
    if 0 < (missing := len(parameters) - len(values)) <= len(function.defaults):
        values = [*values, *function.defaults[-missing:]]
    if len(values) != len(parameters):
        raise wrong_count(name, [parameter.spelling for parameter in parameters], len(values))
    pairs, handles = [], []
    for number, (parameter, kind, value) in enumerate(zip(parameters, function.kinds, values, strict=True), 1):
        label = f"{name}, argument {number} ({parameter.spelling})"
        try:
            pairs.append(_crossing(build, parameter, kind, value))
        except LaunchError as error:
            raise LaunchError(f"{label}: {error}") from None
        if kind is Kind.STREAM and value is not None and streams.stream_handle(value):
            handles.append(f"{label}: a stream means nothing where this call runs. Pass None.")
    binding = arguments.bind(name, [parameter for parameter, _ in pairs], [value for _, value in pairs])
    return replace(binding, raw_pointers=(*binding.raw_pointers, *handles))


def _crossing(build: Build, parameter: Parameter, kind: Kind, value: Any) -> tuple[Parameter, Any]:
    if kind in (Kind.VALUE, Kind.POINTER):
        return _with_layout(build, parameter), value
    if kind is Kind.STREAM:
        data = struct.pack("<Q", 0 if value is None else streams.stream_handle(value))
    elif kind is Kind.INTEGERS:
        try:
            data = struct.pack(f"<{len(value) + 1}q", len(value), *map(operator.index, value))
        except (TypeError, struct.error):
            raise LaunchError(f"got {describe_value(value)}, where it needs a list of integers.") from None
    elif value is None and kind is Kind.OPTIONAL_TENSOR:
        data = tensor.UNDEFINED
    elif (view := view_array(value)) is None:
        raise LaunchError(f"got {describe_value(value)}, where it needs a tensor.")
    else:
        tensor.check(view)
        return parameter, Relocated(value, tensor.Tensor())
    return replace(parameter, kind="value", dtype=None, size=len(data)), np.void(data)


def _with_layout(build: Build, parameter: Parameter) -> Parameter:
    """A struct's fields are known if a kernel takes that struct too."""
    if parameter.dtype is not None and (parameter.dtype.kind != "V" or parameter.dtype.names):
        return parameter
    if (wanted := _type_of(parameter)) != "void*":
        for known in (each for entry in build.entries for each in compiler.parameters(build, entry)):
            if _type_of(known) == wanted and (known.kind, known.size) == (parameter.kind, parameter.size):
                return replace(parameter, dtype=known.dtype, alignment=known.alignment)
    return replace(parameter, dtype=None)


def _type_of(parameter: Parameter) -> str:
    return re.sub(rf"\b(const|struct|__restrict__|{parameter.name})\b|[\s&]", "", parameter.spelling)
