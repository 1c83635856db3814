"""A Python kernel's arguments: the types that they have, and how CuPy and Numba lay them out."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.compiler.frontends.python.parameters import Composite
from workbench.compiler.frontends.python.script import COMPILERS, Definition, Dialect
from workbench.compiler.frontends.python.signature import Array, Group, Pointer, Scalar, Signature, Type
from workbench.compiler.model import Parameter
from workbench.errors import LaunchError
from workbench.runtime.binding import arguments
from workbench.runtime.binding.arguments import Reference
from workbench.runtime.interop.arrays import ArrayView, view_array

_NUMBA_DATA_SLOT = 4
_MOST_NARROW_BYTES = 2**31 - 1

# One PTX parameter; and the array whose address belongs at its start, with its type.
_Slot = tuple[bytes, tuple[ArrayView, Array | Pointer] | None]


def signature_for(definition: Definition, values: Sequence[Any]) -> Signature:
    """The types that the definition's own compiler would give these arguments."""
    names = definition.parameters
    if len(values) != len(names):
        missing = f" {names[len(values)]} is missing." if len(values) < len(names) else ""
        raise LaunchError(
            f"{definition.name}({', '.join(names)}) takes {len(names)} argument{'s' * (len(names) != 1)}, "
            f"and got {len(values)}.{missing}"
        )
    types = []
    for number, (name, value) in enumerate(zip(names, values, strict=True), 1):
        try:
            types.append(_type_of(definition, name, value))
        except LaunchError as error:
            raise LaunchError(f"{definition.name}, argument {number} ({name}): {error}") from None
    return Signature(tuple(types))


def _fortran(view: ArrayView) -> bool:
    return replace(view, shape=view.shape[::-1], strides=view.strides[::-1]).contiguous


def _is_wide(view: ArrayView) -> bool:
    low, high = view.bounds
    return max(high - low, view.size) > _MOST_NARROW_BYTES


def _type_of(definition: Definition, name: str, value: Any) -> Type:
    numba, narrow = definition.dialect == "numba", definition.narrow
    if isinstance(value, np.generic):
        return Scalar(_checked(value.dtype, definition.dialect, records=False))
    if isinstance(value, bool):
        return Scalar(np.dtype(np.bool_))
    if isinstance(value, int):
        small = narrow and -(2**31) <= value < 2**31
        return Scalar(np.dtype(np.int32 if small else np.int64 if value < 2**63 else np.uint64))
    if isinstance(value, float):
        return Scalar(np.dtype(np.float32 if narrow else np.float64))
    if isinstance(value, complex):
        return Scalar(np.dtype(np.complex64 if narrow else np.complex128))
    if isinstance(value, tuple) and numba:
        return Group(tuple(_type_of(definition, name, each) for each in value), getattr(value, "_fields", ()))
    if (view := view_array(value)) is None:
        hint = f" Pass np.array({name}, dtype=...)." if isinstance(value, list | tuple) else ""
        takes = "an array, a number or a tuple of them" if numba else "an array or a number"
        raise LaunchError(f"got {arguments.kind_of(value)}, where it needs {takes}.{hint}")
    dtype, ndim = _checked(view.dtype, definition.dialect, records=numba), len(view.shape)
    if view.contiguous:
        return Array(dtype, ndim, "C", view.readonly, not numba and _is_wide(view))
    return Array(dtype, ndim, "F" if numba and _fortran(view) else "A", view.readonly, not numba and _is_wide(view))


def _checked(dtype: np.dtype[Any], dialect: Dialect, *, records: bool) -> np.dtype[Any]:
    number = dtype.kind in "biufc" and dtype.char not in "gG"
    known = number or (dialect == "numba" and dtype.name == "bfloat16") or (records and dtype.names)
    if not known or dtype.hasobject or not dtype.isnative:
        raise LaunchError(f"{COMPILERS[dialect]} kernels cannot take this {dtype}. Convert it with .astype(...).")
    return dtype


def widened(declared: Signature, dialect: Dialect, values: Sequence[Any]) -> Signature:
    """`declared`, with 64-bit indexing for any array of CuPy's that needs it."""
    if dialect == "numba" or len(values) != len(declared.parameters):
        return declared
    types = (
        replace(given, wide=True)
        if isinstance(given, Array) and (view := view_array(value)) and _is_wide(view)
        else given
        for given, value in zip(declared.parameters, values, strict=True)
    )
    return Signature(tuple(types))


def spread(parameter: Parameter, value: Any, first: int, label: str) -> tuple[list[bytes], list[Reference]]:
    """The PTX parameters that hold `value`, numbered from `first`, and where its arrays' addresses go."""
    assert isinstance(parameter, Composite)
    slots, references = [], []
    for number, (data, array) in enumerate(_slots(parameter.type, parameter.dialect, parameter.name, value), first):
        slots.append(data)
        if array:
            view, given = array
            written = not (isinstance(given, Array) and given.const)
            references.append(Reference(number, 0, view, parameter.name, label, written, _alignment(parameter, view)))
            if any(
                step % references[-1].alignment
                for step, length in zip(view.strides, view.shape, strict=True)
                if length > 1
            ):
                raise LaunchError(f"its strides {view.strides} leave elements misaligned. Pass a copy.")
    return slots, references


def _alignment(parameter: Composite, view: ArrayView) -> int:
    """CuPy loads a complex number whole, and Numba by halves."""
    return view.dtype.itemsize if parameter.dialect == "cupy" else view.dtype.alignment


def _slots(given: Type, dialect: Dialect, name: str, value: Any) -> Iterator[_Slot]:
    if isinstance(given, Group):
        if dialect == "cupy":
            raise LaunchError("CuPy kernels cannot take a tuple. Pass its items one by one.")
        if not isinstance(value, tuple) or len(value) != len(given.members):
            raise LaunchError(f"got {arguments.kind_of(value)}, where it needs a tuple of {len(given.members)}.")
        for member, item in zip(given.members, value, strict=True):
            yield from _slots(member, dialect, name, item)
    elif isinstance(given, Scalar):
        data = arguments.scalar(given.dtype, value).tobytes()
        half = len(data) // 2
        yield from ((part, None) for part in ((data[:half], data[half:]) if given.dtype.kind == "c" else (data,)))
    elif isinstance(given, Pointer):
        yield bytes(8), (_view(Array(given.dtype, 1, "C"), name, value), given)
    else:
        view = _view(given, name, value)
        if dialect == "cupy":
            # CArray: the data, the size, the shape and the strides, in one struct.
            yield struct.pack(f"<8x{1 + 2 * given.ndim}q", view.size, *view.shape, *view.strides), (view, given)
        else:
            # Two pointers that only the CPU target uses, the size, the item size, the data, the shape and strides.
            words = (0, 0, view.size, view.dtype.itemsize, 0, *view.shape, *view.strides)
            for number, word in enumerate(words):
                yield struct.pack("<q", word), (view, given) if number == _NUMBA_DATA_SLOT else None


def _view(given: Array, name: str, value: Any) -> ArrayView:
    if (view := view_array(value)) is None:
        raise LaunchError(f"got {arguments.kind_of(value)}, where it needs an array.")
    if view.dtype != given.dtype:
        raise LaunchError(arguments.wrong_elements(name, given.dtype, view))
    if len(view.shape) != given.ndim:
        raise LaunchError(
            f"got an array of shape {view.shape}, where it needs {given.ndim} dimension{'s' * (given.ndim != 1)}."
        )
    if given.layout != "A" and not (view.contiguous if given.layout == "C" else _fortran(view)):
        order, fix = ("C", "ascontiguousarray") if given.layout == "C" else ("Fortran", "asfortranarray")
        raise LaunchError(
            f"got a view that is not in {order} order (shape {view.shape}, strides {view.strides}). "
            f"Pass {fix}({name}), or declare it {replace(given, layout='A')}."
        )
    return view
