"""Calls a case's `reference=` function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.errors import LaunchError
from workbench.measure import tensors
from workbench.runtime import view_array
from workbench.runtime.interop import Blank, to_host


def is_output(value: Any) -> bool:
    return isinstance(value, Blank) and value.pattern is None


def _on_host(array: Any) -> NDArray[Any]:
    if isinstance(array, Blank) and array.pattern is not None:
        return np.resize(array.pattern.ravel().view(array.dtype), array.shape)
    return np.array(array) if isinstance(array, np.ndarray) else to_host(array)


def _private(name: str, value: Any, copy: Callable[[Any], Any]) -> Any:
    """With each array as a copy, which the function is free to write."""
    if is_output(value):
        raise LaunchError(f"Case: reference takes {name!r}, a wb.out, which has no contents. Return its value instead.")
    if isinstance(value, dict):  # A struct, which may hold arrays.
        return {key: _private(f"{name}.{key}", field, copy) for key, field in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(_private(name, field, copy) for field in value)
    return value if view_array(value) is None else copy(value)


def call_reference(function: Callable[..., Any], arguments: Mapping[str, Any], arrays: str | None = None) -> Any:
    """Gives the function those of the `arguments` that it names; or with `**kwargs`, all that have contents."""
    known = ", ".join(arguments) or "none that has a name: give args as a dict"
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        raise LaunchError(
            f"Case: reference does not name its parameters. Wrap it in a lambda that names some of: {known}."
        ) from None
    copy = tensors.copier(arguments.values(), _on_host) if arrays else _on_host
    positional: list[Any] = []
    named: dict[str, Any] = {}
    for parameter in parameters:
        name = parameter.name
        if parameter.kind is parameter.VAR_KEYWORD:
            rest = arguments.keys() - {each.name for each in parameters}
            named |= {key: _private(key, arguments[key], copy) for key in rest if not is_output(arguments[key])}
        elif name in arguments and parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(_private(name, arguments[name], copy))
        elif name in arguments and parameter.kind is not parameter.VAR_POSITIONAL:
            if parameter.default is parameter.empty or not is_output(arguments[name]):
                named[name] = _private(name, arguments[name], copy)
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            raise LaunchError(f"Case: reference takes {name!r}, and the case's arguments are {known}.")
    try:
        result = function(*positional, **named)
    except Exception as error:
        raise LaunchError(
            f"Case: reference raised {type(error).__name__}: {error}{tensors.hint(error, arrays)}"
        ) from error
    if result is None or (isinstance(result, Mapping) and not result):
        raise LaunchError(f"Case: reference returned {result!r}. It must return the output, or a dict of them by name.")
    return result
