"""Keeps a running sweep on disk, and knows whether one that is found there measured the same thing."""

from __future__ import annotations

import contextlib
import dis
import functools
import hashlib
import json
import numbers
import time
import types
import warnings
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from workbench.errors import WorkbenchError, WorkbenchWarning
from workbench.measure.case import Case, Launch, make_case
from workbench.measure.tuning.sweep import StrPath, Sweep, Trial, Values, load_sweep, point_key
from workbench.measure.tuning.trials import Experiment
from workbench.runtime import Kernel, backend_for, view_array
from workbench.runtime.interop import Blank, to_host

_WRITING_SHARE = 0.05  # Of the sweep's time, at most.


def _outline(value: Any, contents: bool) -> Any:
    """What decides how `value` behaves, as nested plain data. Arrays count by shape, and by bytes if asked."""
    if view := view_array(value):
        real = contents and not isinstance(value, Blank)
        data = np.ascontiguousarray(to_host(value)).reshape(-1).view(np.uint8) if real else None
        return view.shape, str(view.dtype), None if data is None else zlib.crc32(data.data)
    if isinstance(value, Case):
        return _outline(vars(value), contents), value.rtol, value.atol
    if isinstance(value, Launch):
        return _outline(vars(value), contents)
    if isinstance(value, Kernel):
        return value.name, value.module.build.key
    if isinstance(value, Mapping):
        return [(str(key), _outline(item, contents)) for key, item in value.items()]
    if isinstance(value, tuple | list):
        return [_outline(item, contents) for item in value]
    if callable(value):
        return _written(value, set())
    # A number may be as random as an array: the sum that a reduction expects.
    return repr(value) if contents or isinstance(value, int | str | None) else type(value).__name__


def _written(value: Any, seen: set[int]) -> Any:
    """A function as its author wrote it: its code, and the constants and the author's other functions that it names.

    Where a case draws new data each time, this alone shows that its reference has been edited.
    """
    if isinstance(value, numbers.Number | str | None):
        return repr(value)
    if isinstance(value, tuple):
        return [_written(item, seen) for item in value]
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, _written(value.co_consts, seen)
    if isinstance(value, functools.partial):
        return _written((value.func, value.args, tuple(value.keywords.items())), seen)
    function = value.__func__ if isinstance(value, types.MethodType) else value
    if not isinstance(function, types.FunctionType) or id(function) in seen:
        return None
    seen.add(id(function))
    named = [function.__globals__.get(name) for name in _names(function.__code__)]
    own = [each for each in named if getattr(each, "__globals__", function.__globals__) is function.__globals__]
    enclosed = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # Not assigned yet.
            enclosed.append(cell.cell_contents)
    defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).items())
    return _written((function.__code__, defaults, *own, *enclosed), seen)


def _names(code: types.CodeType) -> list[str]:
    """The globals that code reads. `co_names` holds attributes too, and `x.size` is not the notebook's `size`."""
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return own + [name for inner in code.co_consts if isinstance(inner, types.CodeType) for name in _names(inner)]


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def identity_of(experiment: Experiment, point: Values, case: Case) -> dict[str, str]:
    """The case counts as it is at one point. The space is no part of it: a sweep may go on over a wider one."""
    module = experiment.module
    return {
        "build": _digest(module.build.key, _outline(experiment.kernel, False), module.globals.assigned),
        "device": backend_for(experiment.options).name,
        "point": point_key(point),
        "case": _digest(_outline([experiment.case, case], False), experiment.size, experiment.l2),
        "data": _digest(_outline(case, True)),
    }


def _same_sweep(path: Path, experiment: Experiment) -> Sweep:
    """The sweep in a file, if this experiment is the one that it measured."""
    found = load_sweep(path)
    try:
        point = json.loads(found.identity["point"])
        ours = identity_of(experiment, point, experiment.case_at(point))
    except Exception:  # The file's knobs mean nothing to this case function.
        raise WorkbenchError(f"{path} holds a sweep with another case.") from None
    differing = [kind for kind, part in ours.items() if found.identity.get(kind) != part]
    # Other data is another case, unless the case function draws new data each time anyway.
    if (
        differing == ["data"]
        and identity_of(experiment, point, make_case(experiment.case, experiment.size, point)) != ours
    ):
        return found
    if differing:
        raise WorkbenchError(f"{path} holds a sweep with another {' and '.join(differing)}.")
    return found


class Journal:
    """A file that the user names is kept. One in the cache serves only to resume, and goes when the sweep ends."""

    def __init__(self, experiment: Experiment, point: Values, path: StrPath | None) -> None:
        self.identity = identity_of(experiment, point, experiment.case_at(point))
        self._named = path is not None
        self._path = None if path is None else Path(path).expanduser()
        if path is None and experiment.options.offline_cache:
            name = _digest([part for kind, part in self.identity.items() if kind != "data"])
            self._path = Path(experiment.options.cache_dir, "sweeps", f"{name}.json")
        self._next_write = 0.0
        self.earlier: tuple[Trial, ...] = ()
        if self._path is not None and self._path.is_file() and self._path.stat().st_size:
            try:
                self.earlier = _same_sweep(self._path, experiment).trials
            except WorkbenchError as error:
                if self._named:
                    raise WorkbenchError(f"{error} It was left as it is: delete it, or save to another path.") from None

    def write(self, sweep: Callable[[], Sweep], *, force: bool = False) -> None:
        began = time.monotonic()
        if self._path is None or (began < self._next_write and not force):
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            sweep().to_json(self._path)
        except OSError as error:
            warnings.warn(f"The sweep goes on, but cannot be saved: {error}.", WorkbenchWarning, stacklevel=2)
            self._path = None
        self._next_write = began + (time.monotonic() - began) / _WRITING_SHARE

    def finish(self) -> None:
        if self._path is not None and not self._named:
            self._path.unlink(missing_ok=True)
