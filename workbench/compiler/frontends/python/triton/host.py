"""The user's code that runs at each launch of a Triton kernel: defaults, configs, heuristics and pruning."""

from __future__ import annotations

import functools
import inspect
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle

from workbench.errors import LaunchError

Named = dict[str, Any]


@dataclass(frozen=True)
class HostCode:
    """What runs at a launch. `before` and `after` are the heuristics outside and inside `triton.autotune`."""

    defaults: Mapping[str, Any]
    before: tuple[tuple[str, Callable[[Named], Any]], ...] = ()
    after: tuple[tuple[str, Callable[[Named], Any]], ...] = ()
    configs: tuple[Any, ...] = ()  # Triton's own `Config`s.
    prune: Callable[..., Sequence[Any]] | None = None
    key: tuple[str, ...] = ()


class Deferred:
    """`HostCode` that is unpickled only where it is used: a worker need not import all that a heuristic reads.

    `original`, which is Triton's own object, stays in the process that made it.
    """

    def __init__(self, value: HostCode | bytes | str, original: Any = None) -> None:
        self._given, self.original = value, original

    @functools.cached_property
    def value(self) -> HostCode:
        if isinstance(self._given, str):
            raise LaunchError(f"The kernel's defaults, configs or heuristics could not be sent here: {self._given}.")
        return pickle.loads(self._given) if isinstance(self._given, bytes) else self._given

    @functools.cached_property
    def _pickled(self) -> bytes | str:
        try:
            return cloudpickle.dumps(self._given) if isinstance(self._given, HostCode) else self._given
        except Exception as error:  # It is any object of the user's.
            return str(error)

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred, (self._pickled,)


def taken_by(prune: Callable[..., Any], named: Named) -> Named:
    """Triton passes only the call's keywords, so a pruning function need not take the others."""
    parameters = inspect.signature(prune).parameters
    first, every = [*parameters][:2], any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return {name: value for name, value in named.items() if name not in first and (every or name in parameters)}
