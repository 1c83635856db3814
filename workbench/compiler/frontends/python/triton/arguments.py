"""What a Triton kernel is built for: each argument's type or value, by Triton's own rules of specialisation."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench.compiler.frontends.python.script import Script
from workbench.compiler.model import Entry, Parameter, Strided
from workbench.errors import LaunchError, describe_value
from workbench.imported import is_instance

# Triton vectorises an access when it knows that its pointer and its strides are multiples of this.
DIVISOR = 16
TENSOR_MAP_BYTES = 128

# NumPy's names for types, and Triton's in a signature.
TYPES = {
    "bool": "u1",
    **{f"{kind}{bits}": f"{kind[0]}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"fp{bits}" for bits in (16, 32, 64)},
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
}
_DTYPES = {short: name for name, short in TYPES.items()}


def dtype_of(kind: str) -> np.dtype[Any] | None:
    """Of `fp32`, `*fp32` or `*kfp32`, which points to const. None where NumPy has no such type."""
    import ml_dtypes  # noqa: F401 (registers the names)

    name = _DTYPES.get(re.sub(r"^\*k?", "", kind))
    return np.dtype(name) if name else None


@dataclass(frozen=True)
class Passed:
    """An argument that the launch passes. `type` is as Triton spells it: `i32`, `*fp16`, `tensordesc<fp16[8, 8]>`."""

    type: str
    divisible: bool = False

    def __str__(self) -> str:
        return self.type + f":{DIVISOR}" * self.divisible


class Word(str):
    """A knob's value that stands for the global of that name if there is one, and otherwise for itself."""


class TypeName(str):
    """The `name` of one of `triton.language`'s scalar types."""


@dataclass(frozen=True)
class Constant:
    """An argument that is compiled in. `key` tells apart the values that Python holds equal, such as 1 and True.

    `value` is plain data, or the `Script` that captured any other object.
    """

    key: str
    text: str = field(compare=False, repr=False)
    value: Any = field(compare=False, repr=False)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Members:
    """A tuple. A named one has `fields`."""

    members: tuple[Argument, ...]
    fields: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"({', '.join(map(str, self.members))}{',' * (len(self.members) == 1)})"


Argument = Passed | Constant | Members


@dataclass(frozen=True)
class Specialisation:
    """All that a call decides of a build. `sample` has that call's numbers and shapes, for the heuristics."""

    arguments: tuple[tuple[str, Argument], ...]
    options: tuple[tuple[str, Any], ...] = ()
    sample: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def files(self) -> list[str]:
        """Those that its options have the compiler read."""
        options = dict(self.options)
        return [path for _, path in (*options.get("extern_libs", ()), ("", options.get("ir_override"))) if path]

    def __str__(self) -> str:
        named = (f"{name}={each}" if isinstance(each, Constant) else str(each) for name, each in self.arguments)
        return ", ".join([*named, *(f"{name}={value}" for name, value in self.options)])


@dataclass(frozen=True)
class Param:
    """One parameter of the function. `type` is what an annotation fixes, if anything."""

    name: str
    constexpr: bool = False
    type: str = ""
    const: bool = False
    specialised: bool = True  # Not in `do_not_specialize`,
    aligned: bool = True  # nor in `do_not_specialize_on_alignment`.
    kind: str = "POSITIONAL_OR_KEYWORD"  # As `inspect` names it.


def is_plain(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(is_plain, value))
    return value is None or type(value) in (bool, int, float, str, Word, TypeName)


def constant(value: Any, capture: Callable[[Any], Script]) -> Constant:
    if is_instance(value, "triton.language", "constexpr"):
        value = value.value
    if isinstance(value, np.generic):
        value = value.item()
    if is_instance(value, "triton.language", "dtype") and type(value).__name__ == "dtype":
        value = TypeName(value.name)
    if is_plain(value):
        text = str(value) if isinstance(value, Word | TypeName) else repr(value)
        return Constant(f"{type(value).__name__} {value!r}", text, value)
    script = capture(value)
    return Constant(script.digest, getattr(value, "__name__", None) or f"{value!r:.40}", script)


def classify(param: Param, value: Any, capture: Callable[[Any], Script]) -> Argument:
    """Each array comes as a `Strided` with an `address`, or as the `Passed` that it is. Raises `LaunchError`."""
    if param.constexpr:
        if isinstance(value, Strided | Passed):
            raise LaunchError("got an array, and a tl.constexpr must be known when the kernel is compiled.")
        return constant(value, capture)
    found = _classify(param, value, capture)
    if not param.type or (value is None and param.type[0] == "*"):
        return found
    plain = param.type == "u1" or param.type.startswith(("fp", "bf"))
    return Passed(param.type, isinstance(found, Passed) and found.divisible and not plain)


def _classify(param: Param, value: Any, capture: Callable[[Any], Script]) -> Argument:
    hinted = param.specialised and param.aligned
    if isinstance(value, Strided):
        value = Passed(f"*{type_name(value.dtype)}", getattr(value, "address", 0) % DIVISOR == 0)
    if isinstance(value, Passed):
        return Passed(value.type.replace("*", "*k") if param.const else value.type, value.divisible and hinted)
    if isinstance(value, bool | np.bool_):
        return Passed("u1")
    if isinstance(value, int | np.integer):
        if value == 1 and param.specialised:
            return constant(1, capture)
        kind = type_name(value.dtype) if isinstance(value, np.integer) else _integer_type(value)
        return Passed(kind, hinted and int(value) % DIVISOR == 0)
    if isinstance(value, float):
        return Passed("fp32")
    if isinstance(value, np.generic) and value.dtype.name in TYPES:
        return Passed(TYPES[value.dtype.name])
    if isinstance(value, tuple):  # Triton specialises the members whatever the decorator says of the whole.
        inner = Param(param.name, const=param.const)
        return Members(tuple(_classify(inner, each, capture) for each in value), getattr(value, "_fields", ()))
    if value is None or is_instance(value, "triton.language", "constexpr") or hasattr(value, "cache_key"):
        return constant(value, capture)
    if isinstance(value, list):
        hint = f" Pass tuple({param.name}), or an array."
    else:
        hint = f" For a value to compile in, declare it as `{param.name}: tl.constexpr`."
    raise LaunchError(f"got {describe_value(value)}, where it needs an array, a number, a tuple or None.{hint}")


def _integer_type(value: int) -> str:
    if not -(2**63) <= value < 2**64:
        raise LaunchError(f"{value} does not fit in 64 bits.")
    return "i32" if -(2**31) <= value < 2**31 else "i64" if value < 2**63 else "u64"


def type_name(dtype: np.dtype[Any]) -> str:
    if dtype.name not in TYPES or not dtype.isnative:
        hint = "Pass a view of its real and imaginary parts." if dtype.kind == "c" else "Convert the array first."
        raise LaunchError(f"Triton has no type for {dtype}. {hint}")
    return TYPES[dtype.name]


def passed(name: str, argument: Argument) -> Iterator[tuple[str, Passed]]:
    """The parts of an argument that the launch passes, each with a name."""
    if isinstance(argument, Passed):
        yield name, argument
    elif isinstance(argument, Members):
        for at, member in enumerate(argument.members):
            yield from passed(f"{name}[{at}]", member)


def parameters(types: Specialisation, entry: Entry) -> tuple[Parameter, ...]:
    """The compiled kernel's. Triton adds two pointers to scratch memory, and spreads a descriptor over several."""
    found = []
    for name, each in (part for pair in types.arguments for part in passed(*pair)):
        if described := re.match(r"tensordesc<(\w+)\[(.*?)\]", each.type):
            found += _descriptor(name, described[1], described[2].count(",") + 1, entry.metadata)
        else:
            found.append(_parameter(name, each))
    return (*found, *(Parameter(name, name, "pointer", None, 8) for name in ("global_scratch", "profile_scratch")))


def _parameter(name: str, given: Passed) -> Parameter:
    dtype, spelling = dtype_of(given.type), f"{name}: {given.type}"
    if given.type[0] != "*":
        return Parameter(name, spelling, "value", dtype, dtype.itemsize if dtype is not None else 1)
    alignment = DIVISOR if given.divisible else 1 if dtype is None else dtype.alignment
    return Parameter(name, spelling, "pointer", dtype, 8, given.type.startswith("*k"), alignment, dense=False)


def _descriptor(name: str, element: str, rank: int, metadata: Mapping[str, Any]) -> list[Parameter]:
    """A tensor map where the GPU has TMA, and otherwise a pointer with all that the map would hold."""
    layout = [_parameter(f"{name}.shape", Passed("i32")), _parameter(f"{name}.strides", Passed("i64"))]
    tail = [layout[0]] * rank + [layout[1]] * rank
    if metadata["tensor_maps"]:
        return [Parameter(name, f"{name}: tensordesc", "value", None, TENSOR_MAP_BYTES), *tail]
    flags = [_parameter(f"{name}.{flag}", Passed("u1")) for flag in metadata["descriptor_flags"]]
    return [_parameter(name, Passed(f"*{element}")), *[layout[1]] * 2 * rank, *flags, *tail]
