"""Which value wins: a keyword, then `using`, `init`, the environment, the saved config and the default."""

from __future__ import annotations

import contextlib
import difflib
import os
import warnings
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from workbench.errors import WorkbenchWarning
from workbench.options import config
from workbench.options.table import OPTIONS, Given, Options, overlay

_VARIABLES = {row.variable: row for row in OPTIONS.values()}

_initialised: dict[str, Given] = {}
_scoped: ContextVar[Mapping[str, Given] | None] = ContextVar("workbench_options", default=None)
_warned: set[str] = set()


def _environment() -> dict[str, Given]:
    given = {}
    for variable in os.environ:
        if not variable.startswith("WB_") or not (text := os.environ[variable]).strip():
            continue
        if row := _VARIABLES.get(variable):
            given[row.name] = Given(row.parse(text, variable), variable)
        elif variable not in _warned:
            _warned.add(variable)
            nearest = difflib.get_close_matches(variable, _VARIABLES, n=1, cutoff=0.75)
            hint = f" Did you mean {nearest[0]}?" if nearest else ""
            warnings.warn(f"{variable} is no workbench option and is ignored.{hint}", WorkbenchWarning, 2)
    return given


def resolve(values: Mapping[str, Any] | None = None, origin: str = "a keyword") -> Options:
    """The options in force, with `values` on top. A value of `None` counts as not given."""
    below = {**config.load(), **_environment(), **_initialised, **(_scoped.get() or {})}
    return Options.of(below | overlay({}, values or {}, origin))


def init(reset: bool = False, **options: Any) -> Options:
    """Sets options for everything built from now on, and returns all the options in force.

    Calls add up. `reset=True` first forgets the earlier calls, and `name=None` forgets one option.
    """
    return set_initial(options, "wb.init", reset=reset)


def set_initial(values: Mapping[str, Any], origin: str, *, reset: bool = False) -> Options:
    """`init`, for callers with another name. A bad value changes nothing."""
    global _initialised
    _initialised = overlay({} if reset else _initialised, values, origin)
    return resolve()


@contextlib.contextmanager
def using(**options: Any) -> Iterator[Options]:
    """Sets options inside a `with` block, for this thread or task alone."""
    token = _scoped.set(overlay(_scoped.get() or {}, options, "wb.using"))
    try:
        yield resolve()
    finally:
        _scoped.reset(token)


@contextlib.contextmanager
def adopting(options: Options) -> Iterator[None]:
    """Puts options that were resolved elsewhere in force: in a worker, or on another thread."""
    token = _scoped.set(options.given)
    try:
        yield
    finally:
        _scoped.reset(token)
