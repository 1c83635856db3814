"""Which value wins: a keyword, then `using`, `init`, the environment, the saved config and the default."""

from __future__ import annotations

import contextlib
import difflib
import os
import warnings
import weakref
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Protocol

from workbench.errors import WorkbenchWarning
from workbench.options import config
from workbench.options.table import AMBIENT, INIT, OPTIONS, USING, Given, Options, overlay

_VARIABLES = {row.variable: row for row in OPTIONS.values()}
_RUN_TIME = (
    *("device", "isolate", "launch_timeout", "cuda_stack_limit"),
    *("check_out_of_bound", "sim_checks", "print_load_time"),
)

_initialised: dict[str, Given] = {}
_scoped: ContextVar[Mapping[str, Given] | None] = ContextVar("workbench_options", default=None)
_warned: set[str] = set()


def _environment() -> dict[str, Given]:
    given = {}
    for variable in os.environ:
        if not variable.startswith("WB_") or not (text := os.environ[variable]).strip():
            continue
        if row := _VARIABLES.get(variable):
            given[row.name] = Given(row.parse(text, variable), variable, AMBIENT)
        elif variable not in _warned:
            _warned.add(variable)
            nearest = difflib.get_close_matches(variable, _VARIABLES, n=1, cutoff=0.75)
            hint = f" Did you mean {nearest[0]}?" if nearest else ""
            warnings.warn(f"{variable} is no workbench option and is ignored.{hint}", WorkbenchWarning, 2)
    return given


def resolve(values: Mapping[str, Any] | None = None, origin: str = "a keyword") -> Options:
    """The options in force, with `values` on top. A value of `None` counts as not given."""
    return Options.of(_layered(_initialised) | overlay({}, values or {}, origin))


def _layered(initial: Mapping[str, Given]) -> dict[str, Given]:
    return {**config.load(), **_environment(), **initial, **(_scoped.get() or {})}


def if_initialised(values: Mapping[str, Any], origin: str) -> Options:
    """The options that would be in force after `set_initial`."""
    return Options.of(_layered(overlay(_initialised, values, origin, INIT)))


def at_launch(built: Options) -> Options:
    """A module's options, with the run-time ones that `init` and `using` hold now, unless they rank lower."""
    present = {**_initialised, **(_scoped.get() or {})}
    newer = {
        name: given
        for name in _RUN_TIME
        if (given := present.get(name)) and (name not in built.given or built.given[name].rank <= given.rank)
    }
    return Options.of({**built.given, **newer}) if newer else built


def stamp() -> tuple[object, object]:
    """Compares equal for as long as `at_launch` gives the same answers, and costs almost nothing."""
    return _initialised, _scoped.get()


def init(reset: bool = False, **options: Any) -> Options:
    """Sets options for everything built from now on. Calls add up.

    Args:
        reset: Whether to forget the earlier calls first.
        options: Init options by name, such as `arch`, `device` and `fast_math`. None forgets one.
    Returns:
        All the options in force.
    Raises:
        OptionError: An option is unknown or cannot take its value. Nothing changes then.
    Example:
        >>> wb.init(fast_math=True).fast_math
        True
    """
    return set_initial(options, "wb.init", reset=reset)


def set_initial(values: Mapping[str, Any], origin: str, *, reset: bool = False) -> Options:
    """`init`, for callers with another name. A bad value changes nothing."""
    global _initialised
    _initialised = overlay({} if reset else _initialised, values, origin, INIT)
    for watcher in list(_watchers):
        watcher.options_changed()
    return resolve()


class Watcher(Protocol):
    def options_changed(self) -> None: ...


_watchers: weakref.WeakSet[Watcher] = weakref.WeakSet()


def watch(watcher: Watcher) -> None:
    """Tells `watcher`, for as long as it lives, of each call of `init`."""
    _watchers.add(watcher)


@contextlib.contextmanager
def using(**options: Any) -> Iterator[Options]:
    """Sets options inside a `with` block, for this thread or task alone.

    Args:
        options: Init options by name, as for `wb.init`.
    Returns:
        A context manager that gives all the options in force.
    Raises:
        OptionError: An option is unknown or cannot take its value.
    Example:
        >>> with wb.using(arch="sm_80"):
        ...     wb.compile("__global__ void idle() {}").options.arch
        'sm_80'
    """
    with adopting(Options.of(overlay(_scoped.get() or {}, options, "wb.using", USING))):
        yield resolve()


@contextlib.contextmanager
def adopting(options: Options) -> Iterator[None]:
    """Puts options that were resolved elsewhere in force: in a worker, or on another thread."""
    token = _scoped.set(options.given)
    try:
        yield
    finally:
        _scoped.reset(token)
