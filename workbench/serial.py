"""Records as JSON values and back, by their type annotations."""

from __future__ import annotations

import base64
import dataclasses
import functools
import math
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

T = TypeVar("T")

_NON_FINITE = ("nan", "inf", "-inf")


def to_json(value: Any) -> Any:
    """Strict JSON has no NaN or infinity, so those become text. Fields marked `compare=False` are not stored."""
    if dataclasses.is_dataclass(value):
        return {f.name: to_json(getattr(value, f.name)) for f in dataclasses.fields(value) if f.compare}
    if isinstance(value, Mapping):
        return {str(key): to_json(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_json(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    value = value.item() if type(value).__module__ == "numpy" else value
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def from_json(kind: type[T], data: Any) -> T:
    """Raises `ValueError`, naming the place, for data of the wrong shape. Unknown fields are passed over."""
    return typing.cast(T, _read(kind, data, kind.__name__))


@functools.cache
def _hints(kind: Any) -> dict[str, Any]:
    stored = {field.name for field in dataclasses.fields(kind) if field.compare}
    return {name: hint for name, hint in typing.get_type_hints(kind).items() if name in stored}


def _read(kind: Any, data: Any, place: str) -> Any:
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any or (origin is Literal and data in inner) or type(data) is kind:
        return data
    if origin in (types.UnionType, typing.Union):
        return _read_union(inner, data, place)
    if kind is float and (type(data) is int or data in _NON_FINITE):
        return float(data)
    if kind is bytes and isinstance(data, str):
        return base64.b64decode(data)
    if origin in (tuple, list) and isinstance(data, list):
        return origin(_read(inner[0], item, f"{place}[{i}]") for i, item in enumerate(data))
    if origin in (dict, Mapping) and isinstance(data, dict):
        return {key: _read(inner[1], item, f"{place}.{key}") for key, item in data.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(data, dict):
        fields = {
            name: _read(hint, data[name], f"{place}.{name}") for name, hint in _hints(kind).items() if name in data
        }
        try:
            return kind(**fields)
        except TypeError as error:
            raise ValueError(f"{place} is incomplete: {str(error).partition(') ')[2]}") from None
    raise ValueError(f"{place} cannot be {str(data)[:40]!r}")


def _read_union(kinds: tuple[Any, ...], data: Any, place: str) -> Any:
    if type(data) in kinds:
        return data
    errors = []
    for kind in kinds:
        try:
            return _read(kind, data, place)
        except ValueError as error:
            errors.append(error)
    raise errors[0]
