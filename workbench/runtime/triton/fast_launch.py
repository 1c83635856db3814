"""Repeats a Triton call on device arrays, in a few operations for each argument.

Calls whose values have the same Python types share a `Form`. It is straight-line code, generated as Triton generates
its own binder, since a loop over twenty arguments would cost more than the launch.
"""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.compiler.model import Entry
from workbench.imported import is_instance
from workbench.runtime.backends.backend import PackedLaunch
from workbench.runtime.interop import StridedArray
from workbench.runtime.interop.library import ArrayLibrary
from workbench.runtime.shape import Dim3
from workbench.runtime.triton import values

_KEPT_PATHS = 256

# All that Triton specialises an integer on: being 1, being a multiple of 16, and its width.
_INTEGER = "({0} & 15 == 0 if {0} != 1 else 2) if -0x80000000 <= {0} < 0x80000000 else ({0} & 15 == 0, {0} >> 63)"


class _Spelling(NamedTuple):
    """How to read a kind of array `{0}`. `facts` are those that the checked launch has found acceptable."""

    address: str
    facts: str
    layout: str  # True if it is dense, and otherwise its strides.


_ARRAYS = {
    ("torch", "Tensor"): _Spelling(
        "{0}.data_ptr()", "{0}.dtype, {0}.get_device(), {0}.is_neg()", "{0}.is_contiguous() or {0}.stride()"
    ),
    ("cupy", "ndarray"): _Spelling(
        "{0}.data.ptr", "{0}.dtype, {0}.data.device_id", "{0}.flags.c_contiguous or {0}.strides"
    ),
}

Leaves = tuple[Any, ...]


class Path(NamedTuple):
    """One build, ready to launch under the options that have this `stamp`. `pick` gives its parameters' numbers.

    `mark` takes the call's values, and tells their library of the arrays that the kernel writes.
    """

    stamp: object
    launch: PackedLaunch
    pick: Callable[[Leaves], Sequence[Any]]
    stream_of: Callable[[int], int]
    device: int
    ctas: int
    mark: Callable[..., object] | None
    result: Any


class Form:
    """`read` takes a call's values. It gives a key that differs wherever their builds may, and the leaves.

    The leaves are the values that may be passed, with tuples spread out and arrays as their addresses, and then a
    zero. `fixed` has the values that the call leaves to the knobs and defaults. `named` gives the dict for a grid's
    function. A form that is not `usable` has a value that only the checked launch can read.

    No name or value of the user's is in the code, except as the `repr` of a string.
    """

    def __init__(
        self, given: Mapping[str, Any], passed: Collection[str], fixed: Mapping[str, Any], strided: bool
    ) -> None:
        self.paths: dict[Hashable, Path] = {}
        self.usable, self._strided = True, strided
        self._places: list[str] = []  # Of the leaves: a parameter's name, and any positions inside it.
        self._arrays: dict[str, str] = {}  # By place.
        self._guards: list[str] = []
        self._members: list[tuple[type, ...]] = []  # The types in each tuple.
        self._key: list[str] = []
        self._leaves: list[str] = []
        for at, (name, value) in enumerate(given.items()):
            if name in passed:
                self._add(f"v{at}", name, value)
            else:  # Python holds 0.0 equal to -0.0, and (1,) to (1.0,). The compiler does not.
                exact = isinstance(value, float | tuple | np.floating) or values.is_constexpr(value)
                self._key.append(f"v{at}, repr(v{at})" if exact else f"v{at}")
        for name in (name for name in fixed if name in passed and name not in given):
            self._add(f"fixed[{name!r}]", name, fixed[name])
        self._head = f"lambda {', '.join(f'v{at}' for at in range(len(given)))}:"
        self._scope = {"fixed": fixed, "members": self._members}
        key, leaves = ("".join(f"{each}, " for each in part) for part in (self._key, self._leaves))
        source = f"(({key}), ({leaves}0,)) if {' and '.join(self._guards) or True} else (None, ())"
        self.identity = source, self._members
        self.read: Callable[..., tuple[Hashable, Leaves]] = self._function(source)
        items = "".join(f"{name!r}: v{at}, " for at, name in enumerate(given))
        self.named: Callable[..., dict[str, Any]] = self._function(f"{{**fixed, {items}}}")

    def _function(self, body: str, **scope: Any) -> Any:
        return eval(f"{self._head} {body}", self._scope | scope)

    def _add(self, code: str, place: str, value: Any) -> None:
        if isinstance(value, tuple):  # Before any member is read: comparing an array with a number would run a kernel.
            self._guards.append(f"(*map(type, {code}),) == members[{len(self._members)}]")
            self._members.append((*map(type, value),))
            for at, member in enumerate(value):
                self._add(f"{code}[{at}]", f"{place}[{at}]", member)
            return
        if isinstance(value, int | np.integer) and not isinstance(value, bool):
            self._key.append(_INTEGER.format(code if type(value) is int else f"int({code})"))
        elif value is None:
            code = "0"
        elif values.is_descriptor(value):
            self._key.append(f"(*{code}.block_shape,)")
            self._array(f"{code}.base", place, value.base, strided=True)
        elif holder := values.holder_of(value):
            self._array(f"getattr({code}, {holder!r})", place, values.array_of(value))
            self._key += [f"{code}.dtype", f"{code}.data_ptr() & 15 == 0"]
            code = f"{code}.data_ptr()"
        elif isinstance(value, StridedArray):
            code = self._array(f"{code}.array", place, value.array, strided=True)
        elif values.is_constexpr(value):
            self._key.append(f"{code}, repr({code})")
        elif hasattr(value, "cache_key"):
            self._key.append(code)
        elif not isinstance(value, bool | float | np.generic):
            code = self._array(code, place, value)
        self._leaves.append(code)
        self._places.append(place)

    def _array(self, code: str, place: str, value: Any, *, strided: bool = False) -> str:
        """Adds its facts to the key, and gives the name of its address."""
        spelling = next((each for kind, each in _ARRAYS.items() if is_instance(value, *kind)), None)
        if spelling is None:
            self.usable = False
            return code
        self._arrays[place] = code
        name = f"address{len(self._leaves)}"
        facts = [f"({name} := {spelling.address}) & 15 == 0", spelling.facts]
        facts += [spelling.layout] * (not strided and not self._strided)
        self._key += [each.format(code) for each in facts]
        return name

    def remember(self, every: Sequence[Any], path: Path) -> None:
        if len(self.paths) >= _KEPT_PATHS:
            self.paths.clear()
        with contextlib.suppress(TypeError):  # A constexpr that cannot be a key, such as a list.
            self.paths[self.read(*every)[0]] = path

    def picker(self, places: Sequence[str]) -> Callable[[Leaves], Sequence[Any]] | None:
        """Gives the leaves at these places, and two null pointers to scratch memory. None if the call lacks one."""
        found = set(places) <= set(self._places)
        return operator.itemgetter(*map(self._places.index, places), -1, -1) if found else None

    def marker(self, places: Sequence[str], library: ArrayLibrary) -> Callable[..., object] | None:
        """A `Path`'s `mark`, for the arrays at these places. Scratch memory has none in the call."""
        arrays = "".join(f"{code}, " for place, code in self._arrays.items() if place in places)
        return self._function(f"mark(({arrays}))", mark=library.write_marker()) if arrays else None


def with_descriptors(launch: PackedLaunch, given: Sequence[Any], entry: Entry) -> PackedLaunch:
    """`launch`, for numbers among which are descriptors where `given` has them."""
    places = [at for at, each in enumerate(given) if values.is_descriptor(each)]
    described = list(zip(places, entry.metadata["tensor_maps"] or [None] * len(places), strict=True))[::-1]

    def spread(grid: Dim3, stream: int, numbers: Sequence[Any]) -> bool:
        flat = list(numbers)
        try:
            for at, layout in described:
                flat[at : at + 1] = values.packed(flat[at], layout, entry)
        except ValueError:
            return False
        return launch(grid, stream, flat)

    return spread if places else launch


def with_scratch(launch: PackedLaunch, size: int, allocate: Callable[[int], Any]) -> PackedLaunch:
    """`launch`, with `size` bytes of scratch memory for each block."""

    def allocating(grid: Dim3, stream: int, numbers: Sequence[Any]) -> bool:
        memory = allocate(size * max(math.prod(grid), 0))
        address = memory.data_ptr() if hasattr(memory, "data_ptr") else memory.data.ptr
        return launch(grid, stream, (*numbers[:-2], address, 0))

    return allocating if size else launch
