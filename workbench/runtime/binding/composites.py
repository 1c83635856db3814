"""Packs a Python kernel's array, tuple or complex number, which may take several PTX parameters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from workbench.compiler.frontends.python.abi import Composite
from workbench.compiler.frontends.python.signature import Array, Group, Scalar, Type
from workbench.errors import LaunchError, describe_value
from workbench.runtime.binding import values
from workbench.runtime.interop import ArrayView, view_array

# One PTX parameter. If an address belongs at its start: the array, whether it may be written, and its alignment.
Slot = tuple[bytes, tuple[ArrayView, bool, int] | None]


def slots(parameter: Composite, given: Type, value: Any) -> Iterator[Slot]:
    """`given` is the parameter's type, or that of one member of it."""
    abi = parameter.abi
    if isinstance(given, Group):
        if not abi.aggregates:
            raise LaunchError(f"{abi.name} kernels cannot take a tuple. Pass its items one by one.")
        if not isinstance(value, tuple) or len(value) != len(given.members):
            raise LaunchError(f"got {describe_value(value)}, where it needs a tuple of {len(given.members)}.")
        for member, item in zip(given.members, value, strict=True):
            yield from slots(parameter, member, item)
    elif isinstance(given, Scalar):
        data = values.scalar(given.dtype, value).tobytes()
        half = len(data) // 2
        yield from ((part, None) for part in ((data[:half], data[half:]) if given.dtype.kind == "c" else (data,)))
    else:
        array = given if isinstance(given, Array) else Array(given.dtype, 1, "C")
        view = _view(array, parameter.name, value)
        alignment = view.dtype.alignment if abi.split_complex else view.dtype.itemsize
        if any(step % alignment for step, length in zip(view.strides, view.shape, strict=True) if length > 1):
            raise LaunchError(f"its strides {view.strides} leave elements misaligned. Pass a copy.")
        parts, addressed = abi.array(view) if array is given else ([bytes(8)], 0)
        for number, part in enumerate(parts):
            yield part, (view, not array.const, alignment) if number == addressed else None


def _view(given: Array, name: str, value: Any) -> ArrayView:
    if (view := view_array(value)) is None:
        raise LaunchError(f"got {describe_value(value)}, where it needs an array.")
    if view.dtype != given.dtype:
        raise LaunchError(values.wrong_elements(name, given.dtype, view))
    if len(view.shape) != given.ndim:
        raise LaunchError(
            f"got an array of shape {view.shape}, where it needs {given.ndim} dimension{'s' * (given.ndim != 1)}."
        )
    if given.layout != "A" and not (view.contiguous if given.layout == "C" else view.fortran):
        order, fix = ("C", "ascontiguousarray") if given.layout == "C" else ("Fortran", "asfortranarray")
        raise LaunchError(
            f"got a view that is not in {order} order (shape {view.shape}, strides {view.strides}). "
            f"Pass {fix}({name}), or declare it {replace(given, layout='A')}."
        )
    return view
