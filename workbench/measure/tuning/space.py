"""The points of a sweep: knobs and init options crossed, less those that `where` rules out."""

from __future__ import annotations

import ast
import copy
import difflib
import inspect
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from types import MappingProxyType
from typing import Any

from workbench import compiler
from workbench.compiler import frontends
from workbench.compiler.knobs import spell
from workbench.compiler.model import KnobValue
from workbench.errors import OptionError
from workbench.measure.case import CaseSource, knobs_named
from workbench.measure.tuning.sweep import Values, point_key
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
    own = {name for each in frontends.generics(module.build.request) for name in each.knob_names}
    for name in new.keys() - knobs_named(case, new).keys() - own:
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


def _offered(module: Module, axes: Axes, kernel: str | None) -> list[Values]:
    """The source's own points, such as the configs of `triton.autotune`, in the knobs that have just their values.

    Where several kernels have some, they advance together.
    """
    offers = []
    for generic in frontends.generics(module.build.request):
        values = {name: {spell(point[name]) for point in generic.points} for name in (*generic.points, {})[0]}
        names = [name for name in values if name in axes and values[name] == set(map(spell, axes[name]))]
        if kernel in (None, generic.name):
            offers.append([{name: point[name] for name in names} for point in generic.points] or [{}])
        else:
            offers.append([{name: module.knobs[name] for name in names}])
    rounds = ([offer[at % len(offer)] for offer in offers] for at in range(max(map(len, offers), default=1)))
    merged = ({name: value for part in parts for name, value in part.items()} for parts in rounds)
    return list({point_key(point): point for point in merged}.values())


def points_of(
    module: Module, axes: Axes, where: Where, *, offered: bool = False, kernel: str | None = None
) -> list[Values]:
    """Each point holds every knob of the module; those that are not swept stay as they are.

    With `offered`, the knobs that the source (or its one `kernel`) has points for take those, and are not crossed.
    """
    own = _offered(module, axes, kernel) if offered else [{}]
    crossed = {name: values for name, values in axes.items() if name not in own[0]}
    if (count := len(own) * math.prod(map(len, crossed.values()))) > MAX_POINTS:
        raise OptionError(f"The space has {count:,} points before `where`, and the most is {MAX_POINTS:,}.")
    every = [
        {**module.knobs, **point, **dict(zip(crossed, values, strict=True))}
        for point in own
        for values in itertools.product(*crossed.values())
    ]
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


def _parsed(where: str) -> ast.Expression:
    try:
        return ast.parse(where.strip(), "<where>", "eval")
    except (SyntaxError, ValueError) as error:
        raise OptionError(f"where {where!r} is not a Python expression (write and, or, not): {error}.") from None


def check_where(where: str, knobs: Collection[str]) -> None:
    """Refuses an expression that no sweep of these knobs, with any init options, could evaluate."""
    names = [node for node in ast.walk(_parsed(where)) if isinstance(node, ast.Name)]
    known = {*knobs, *OPTIONS, *_FUNCTIONS, *(node.id for node in names if isinstance(node.ctx, ast.Store))}
    if unknown := [node.id for node in names if node.id not in known]:
        has = f"The knobs are {', '.join(knobs)}." if knobs else "There are no knobs."
        raise OptionError(f"where {where!r} names {unknown[0]}, which is no knob or init option. {has}")


def _condition(where: Where, names: list[str]) -> Callable[[Values], Any]:
    if where is None:
        return lambda point: True
    if isinstance(where, str):
        code = compile(_parsed(where), "<where>", "eval")
        return lambda point: eval(code, {"__builtins__": _FUNCTIONS, **point})
    if not callable(where):
        raise OptionError(f"where must be an expression or a function of the knobs by name, not {where!r}.")
    parameters = inspect.signature(where).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        names = [name for name in names if name in parameters]
    return lambda point: where(**{name: point[name] for name in names})
