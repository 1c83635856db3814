"""A module's `__constant__` and `__device__` variables, wherever it last ran."""

from __future__ import annotations

import contextlib
import threading
import warnings
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench import compiler
from workbench.compiler.model import Build, Variable
from workbench.errors import LaunchError, UnknownNameError, WorkbenchWarning
from workbench.options import at_launch
from workbench.runtime.backends import backend_for
from workbench.runtime.backends.backend import Resident
from workbench.runtime.binding.dtypes import elements_match
from workbench.runtime.binding.values import scalar
from workbench.runtime.dispatch import run_on_device
from workbench.runtime.interop import dtype_name, to_host, view_array
from workbench.runtime.job import Program


def encode(variable: Variable, value: Any) -> bytes:
    """`value` as the variable's bytes. An array must have its type; Python numbers are converted to it."""
    label, dtype = f"globals[{variable.name!r}]", variable.dtype
    if view_array(value) or isinstance(value, np.void):
        array = to_host(value)
        if dtype is not None and not elements_match(dtype, array.dtype):
            wanted = f"{dtype!r}" if dtype.names else dtype_name(dtype)
            raise LaunchError(f"{label}: got an array of {array.dtype}, and the variable holds {wanted}.")
        data = array.tobytes()
    elif dtype is None or dtype.names:
        raise LaunchError(f"{label}: pass a NumPy array or structured scalar of {variable.size} bytes.")
    else:
        try:
            data = b"".join(scalar(dtype, item).tobytes() for item in np.array(value, dtype=object).flat)
        except LaunchError as error:
            raise LaunchError(f"{label}: {error}") from None
    if len(data) > variable.size or not data:
        raise LaunchError(f"{label}: got {len(data)} bytes, and the variable has {variable.size}.")
    return data.ljust(variable.size, b"\0")  # As a short initialiser would be in C++.


def _converted(data: bytes, old: Variable, new: Variable) -> bytes:
    """A variable's value for a build in which a knob may have changed its type or its length."""
    if (old.dtype, old.shape, old.size) == (new.dtype, new.shape, new.size):
        return data
    if old.dtype is None or new.dtype is None or (old.shape or ())[1:] != (new.shape or ())[1:]:
        raise LaunchError(f"globals[{new.name!r}]: its layout has changed.")
    unpadded = max(-(-len(data.rstrip(b"\0")) // old.dtype.itemsize), 1)
    items = np.frombuffer(data, old.dtype, unpadded)
    return encode(new, items if old.dtype.names or new.dtype.names else items.tolist())


@dataclass
class _State:
    """`values` go by symbol, and `assigned` by name."""

    values: dict[str, bytes] = field(default_factory=dict)
    assigned: dict[str, bytes] = field(default_factory=dict)
    holder: Resident | None = None
    loaded: weakref.WeakSet[Resident] = field(default_factory=weakref.WeakSet)  # The holder, and those before it.
    lock: threading.RLock = field(default_factory=threading.RLock)


class Globals(Mapping[str, Any]):
    """Reading gives a NumPy copy; assigning sets the variable for every later launch.

    The values are kept here and sent with each job. While a copy of the module is loaded in this process, that copy
    holds them, since launches on device arrays change it. Giving `variables` saves the compile that finds them.
    """

    def __init__(self, build: Build, variables: tuple[Variable, ...] | None = None) -> None:
        self._build, self._known = build, variables
        self._state = _State()

    @property
    def assigned(self) -> dict[str, bytes]:
        return self._state.assigned

    def share(self, other: Globals) -> None:
        """Makes these the variables of another build of the same module, whichever of the two runs."""
        self._state = other._state

    @property
    def _variables(self) -> tuple[Variable, ...]:
        return compiler.variables(self._build) if self._known is None else self._known

    def __iter__(self) -> Iterator[str]:
        return (variable.name for variable in self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def __contains__(self, name: object) -> bool:
        return any(name in (variable.name, variable.symbol) for variable in self._variables)

    def __repr__(self) -> str:
        return f"<globals: {', '.join(self) or 'none'}>"

    def _find(self, name: str) -> Variable:
        for variable in self._variables:
            if name in (variable.name, variable.symbol):
                return variable
        known = f"It has {', '.join(self)}." if len(self) else "It has none that a kernel uses."
        raise UnknownNameError(f"The module has no __constant__ or __device__ variable {name!r}. {known}")

    def __getitem__(self, name: str) -> Any:
        variable, program = self._find(name), self.program()
        if (data := program.values.get(variable.symbol)) is None:
            options = at_launch(self._build.request.options)
            initial = run_on_device(options, backend_for(options).initial_variables, program)
            data = initial.get(variable.symbol, bytes(variable.size))
        if variable.dtype is None:
            return np.frombuffer(data, np.uint8)
        # Read-only, because writing to a copy would look like setting the variable.
        return np.frombuffer(data, variable.dtype).reshape(-1 if variable.shape is None else variable.shape)[()]

    def __setitem__(self, name: str, value: Any) -> None:
        variable = self._find(name)
        data = encode(variable, value)
        with self._state.lock:
            self.assigned[variable.name] = data
            self.update({**self.program().values, variable.symbol: data})
            for earlier in set(self._state.loaded) - {self._state.holder}:  # A CUDA graph may still launch it.
                earlier.push_variables(self._state.values)

    def held(self) -> contextlib.AbstractContextManager[Any]:
        """Keeps other threads from the variables, if there are any."""
        return self._state.lock if len(self) else contextlib.nullcontext()

    def program(self, overrides: Mapping[str, Any] | None = None) -> Program:
        """The build with its variables as they stand, and `overrides` (by name) on top."""
        with self._state.lock:
            if self._state.holder:
                self._state.values = self._state.holder.pull_variables(self._state.values)
            own = {variable.symbol for variable in self._variables}
            values = {symbol: data for symbol, data in self._state.values.items() if symbol in own}
        for name, value in (overrides or {}).items():
            variable = self._find(name)
            values[variable.symbol] = encode(variable, value)
        return Program(self._build, self._variables, values)

    def update(self, values: Mapping[str, bytes]) -> None:
        """Takes the variables that differ from the source's, as a job left them."""
        with self._state.lock:
            own = {variable.symbol for variable in self._variables}
            others = {symbol: data for symbol, data in self._state.values.items() if symbol not in own}
            self._state.values = {**others, **values}
            if self._state.holder:
                self._state.holder.push_variables(self._state.values)

    def inherit(self, assigned: Mapping[str, bytes]) -> None:
        """Takes over what the user assigned on a build with the same knobs."""
        for name, data in assigned.items():
            if name in self and (variable := self._find(name)).size == len(data):
                self.assigned[name] = self._state.values[variable.symbol] = data

    def carry_over(self, earlier: Globals) -> None:
        """Takes over what the user assigned on a build with other knobs, as values rather than bytes."""
        for name, data in earlier.assigned.items():
            if name in self:
                try:
                    self.inherit({name: _converted(data, earlier._find(name), self._find(name))})
                except LaunchError as error:
                    message = f"An assigned value does not fit the new build, and was left behind: {error}"
                    warnings.warn(message, WorkbenchWarning, stacklevel=3)

    def must_move_to(self, loaded: Resident | None) -> bool:
        """Whether there are variables, and `loaded` is not their keeper."""
        return (loaded is None or loaded is not self._state.holder) and bool(self._variables)

    def hold_in(self, loaded: Resident) -> None:
        """Makes a module that is loaded in this process the keeper of the variables."""
        with self._state.lock:
            if loaded is not self._state.holder and self._variables:
                if self._state.holder:
                    self._state.values = self._state.holder.pull_variables(self._state.values)
                self._state.holder = loaded
                self._state.loaded.add(loaded)
                loaded.push_variables(self._state.values)
