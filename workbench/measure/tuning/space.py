"""The points of a sweep: knobs and init options crossed, less those that `where` rules out."""

from __future__ import annotations

import copy
import difflib
import inspect
import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any

from workbench import compiler
from workbench.compiler.model import KnobValue
from workbench.errors import OptionError
from workbench.measure.case import CaseSource, knobs_named
from workbench.measure.tuning.sweep import Values
from workbench.options import OPTIONS
from workbench.runtime import Module

MAX_POINTS = 200_000

Where = str | Callable[..., Any] | None
Axes = dict[str, tuple[KnobValue, ...]]

_FUNCTIONS = {function.__name__: function for function in (abs, all, any, divmod, int, len, max, min, pow, sum)}


def axes_of(module: Module, case: CaseSource, given: Mapping[str, Any] | None) -> tuple[Module, Axes]:
    """The values to try for each name, and `module` knowing any knob that is new to it."""
    if given is None:
        axes = {name: knob.values for name, knob in module.knob_space.items()}
    elif isinstance(given, Mapping):
        axes = {name: _values(module, name, values) for name, values in given.items()}
    else:
        raise OptionError(f"knobs must map names to lists of values, as {{'BLOCK': [128, 256]}} does; got {given!r}.")
    if not axes:
        raise OptionError("There is nothing to tune. Give knobs={'BLOCK': [128, 256]}, or build with knobs.")
    new = {name: values for name, values in axes.items() if name not in module.knobs and name not in OPTIONS}
    for name in new.keys() - knobs_named(case, new).keys():
        if not re.search(rf"\b{name}\b", module.build.request.source.text):
            nearest = difflib.get_close_matches(name, [*module.knobs, *OPTIONS], n=1)
            hint = f" Did you mean {nearest[0]}?" if nearest else ""
            raise OptionError(f"{name} is no knob or init option, and neither the source nor the case names it.{hint}")
    if new:
        space = {**module.knob_space, **compiler.knobs_from(new)}
        module = copy.copy(module)
        module.knob_space = MappingProxyType(space)
    return module, axes


def _values(module: Module, name: str, values: Any) -> tuple[KnobValue, ...]:
    if name in module.knobs or name not in OPTIONS:
        return compiler.knobs_from({name: values})[name].values
    row = OPTIONS[name]
    listed = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    parsed = [row.parse(value, "wb.tune") for value in itertools.islice(listed, MAX_POINTS + 1)]
    if not parsed:
        raise OptionError(f"wb.tune: {name} has no values.")
    return tuple(dict.fromkeys(row.kind.format(value) if isinstance(value, tuple) else value for value in parsed))


def points_of(module: Module, axes: Axes, where: Where) -> list[Values]:
    """Each point holds every knob of the module; those that are not swept stay as they are."""
    if (count := math.prod(map(len, axes.values()))) > MAX_POINTS:
        raise OptionError(f"The space has {count:,} points before `where`, and the most is {MAX_POINTS:,}.")
    every = [module.knobs | dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    allows = _condition(where, list(every[0]))
    points: list[Values] = []
    for point in every:
        try:
            if allows(point):
                points.append(point)
        except Exception as error:
            raise OptionError(
                f"where raised {type(error).__name__} at {point}: {error}. It can use {', '.join(point)}."
            ) from None
    if not points:
        raise OptionError(f"where rules out all {count:,} points.")
    return points


def _condition(where: Where, names: list[str]) -> Callable[[Values], Any]:
    if where is None:
        return lambda point: True
    if isinstance(where, str):
        try:
            code = compile(where.strip(), "<where>", "eval")
        except (SyntaxError, ValueError) as error:
            raise OptionError(f"where {where!r} is not a Python expression (write and, or, not): {error}.") from None
        return lambda point: eval(code, {"__builtins__": _FUNCTIONS, **point})
    if not callable(where):
        raise OptionError(f"where must be an expression or a function of the knobs by name, not {where!r}.")
    parameters = inspect.signature(where).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        names = [name for name in names if name in parameters]
    return lambda point: where(**{name: point[name] for name in names})
