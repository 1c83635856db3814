"""One Python value as a number, a struct or the array behind a pointer; or the reason why it cannot be one."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.compiler.model import Parameter
from workbench.errors import LaunchError, describe_value
from workbench.runtime.binding.dtypes import (
    elements_match,
    is_float,
    is_pointer,
    same_layout,
    target_of,
    unwrapped,
)
from workbench.runtime.interop import ArrayView, view_array

_MAKERS = {"CUtensorMap_st": "wb.tensor_map(array, box)", "cudaTextureObject_t": "wb.texture(array)"}


def _array(name: str, value: Any, dense: bool) -> ArrayView:
    view = view_array(value)
    if view is None:
        hint = f" Pass np.array({name}, dtype=...)." if isinstance(value, list | tuple) else ""
        raise LaunchError(f"got {describe_value(value)}, where it needs an array (or None for a null pointer).{hint}")
    if view.dtype.hasobject:
        raise LaunchError("got an array of Python objects, which a kernel cannot read.")
    if dense and not view.strided and not view.contiguous:
        raise LaunchError(
            f"got a transposed or sliced view (shape {view.shape}, strides {view.strides} in bytes), and a pointer has "
            f"no strides. Pass {view.library.how_to_compact(name)}, or wb.strided({name}) if the kernel takes strides."
        )
    return view


def pointee(name: str, wanted: np.dtype[Any] | None, value: Any, dense: bool = True) -> ArrayView | None:
    if value is None:
        return None
    view = _array(name, value, dense)
    if wanted is not None and not elements_match(wanted, view.dtype):
        raise LaunchError(wrong_elements(name, wanted, view))
    return view


def wrong_elements(name: str, wanted: np.dtype[Any], view: ArrayView) -> str:
    got = f"got {'an' if str(view.dtype)[0] == 'i' else 'a'} {view.dtype} array."
    if (wanted := unwrapped(wanted)).names:
        return f"{got} Its elements must be laid out as {wanted!r}."
    return f"{got} Pass {view.library.how_to_convert(name, wanted)}."


Field = tuple[int, str, ArrayView]  # An array given for a pointer inside a struct: its offset, path and view.


def pack_value(parameter: Parameter, value: Any) -> tuple[bytes, list[Field]]:
    """The bytes of a scalar or struct, and the arrays that its pointer fields stand for."""
    maker = next((_MAKERS[word] for word in parameter.spelling.split() if word in _MAKERS), None)
    if maker and not isinstance(value, np.generic) and (view := view_array(value)) and view.size > 1:
        raise LaunchError(f"got an array. Pass {maker}.")
    if isinstance(value, np.ndarray) and (value.ndim == 0 or (value.size == 1 and value.dtype.names)):
        value = value.reshape(())[()]
    if parameter.dtype is None:
        if isinstance(value, np.generic) and value.nbytes == parameter.size:
            return value.tobytes(), []
        raise LaunchError(f"got {describe_value(value)}. Pass a NumPy structured scalar of {parameter.size} bytes.")
    packed = bytearray(parameter.size)
    fields: list[Field] = []
    _store(packed, 0, "", parameter.dtype, value, fields)
    return bytes(packed), fields


def _store(packed: bytearray, at: int, path: str, dtype: np.dtype[Any], value: Any, fields: list[Field]) -> None:
    if dtype.names and isinstance(value, np.void):
        if not same_layout(dtype, value.dtype) and not same_layout(unwrapped(dtype), value.dtype):
            raise LaunchError(f"got a struct laid out as {value.dtype!r}, and the kernel's is {dtype!r}.")
        packed[at : at + dtype.itemsize] = value.tobytes()
    elif dtype.names and not isinstance(value, tuple | list | Mapping | np.ndarray) and not unwrapped(dtype).names:
        _store(packed, at, path, unwrapped(dtype), value, fields)
    elif dtype.names or dtype.subdtype:
        for name, member, offset, item in _members(dtype, value, path):
            _store(packed, at + offset, path + name, member, item, fields)
    else:
        try:
            if is_pointer(dtype) and not isinstance(value, numbers.Integral):
                if view := pointee(path.rpartition(".")[2], target_of(dtype), value):
                    fields.append((at, path, view))
            else:
                packed[at : at + dtype.itemsize] = scalar(dtype, value).tobytes()
        except LaunchError as error:
            raise LaunchError(f"field {path.lstrip('.')}: {error}" if path else str(error)) from None


def _members(dtype: np.dtype[Any], value: Any, path: str) -> list[tuple[str, np.dtype[Any], int, Any]]:
    """Pairs each member of a struct or array type with its part of `value`."""
    if dtype.subdtype:
        base, shape = dtype.subdtype
        inner = np.dtype((base, shape[1:])) if len(shape) > 1 else base
        members = [(f"[{i}]", inner, i * inner.itemsize) for i in range(shape[0])]
        wanted = f"{shape[0]} values"
    else:
        names = dtype.names or ()
        layout: Mapping[str, Any] = dtype.fields or {}
        members = [(f".{name}", layout[name][0], layout[name][1]) for name in names]
        wanted = f"a structured scalar, dict or tuple of {', '.join(names)}"
        if isinstance(value, Mapping) and set(value) == set(names):
            value = [value[name] for name in names]
        elif isinstance(value, complex | np.complexfloating):
            value = value.real, value.imag
    if not isinstance(value, tuple | list | np.ndarray) or len(value) != len(members):
        where = f"field {path.lstrip('.')}: " if path else ""
        raise LaunchError(f"{where}got {describe_value(value)}, where it needs {wanted}.")
    return [(*member, item) for member, item in zip(members, value, strict=True)]


def scalar(dtype: np.dtype[Any], value: Any) -> np.ndarray[Any, Any]:
    """`value` as `dtype`. Floats may round; nothing may wrap, overflow or lose a fraction."""
    number = value.item() if isinstance(value, np.generic) else value
    if not isinstance(number, numbers.Complex if dtype.kind == "c" else numbers.Real):
        got = "an array" if view_array(value) else describe_value(value)
        raise LaunchError(f"got {got}, where it needs a number.")
    if dtype.kind == "c" or is_float(dtype):
        try:
            exact = complex(number) if dtype.kind == "c" else float(number)  # type: ignore[arg-type]
        except OverflowError:
            raise LaunchError(f"the number is too large for {dtype}.") from None
        with np.errstate(over="ignore"):
            rounded = np.array(exact).astype(dtype)
        if np.isfinite(exact) and not np.isfinite(rounded):
            raise LaunchError(f"{number!r} is too large for {dtype}.")
        return rounded
    assert isinstance(number, numbers.Real)
    if not isinstance(number, numbers.Integral) and not (math.isfinite(number) and number == math.floor(number)):
        raise LaunchError(f"got {number!r}, which is not a whole number.")
    whole: Any = math.floor(number)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not low <= whole <= high:
        raise LaunchError(f"{whole} is outside the range of {dtype}, {low} to {high}.")
    return np.array(whole, dtype)
