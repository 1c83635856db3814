"""Knobs: named values that a kernel is built over."""

from __future__ import annotations

import keyword
import math
import numbers
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from workbench.compiler.model import KnobValue
from workbench.errors import OptionError

MAX_VALUES = 4096

# NumPy's names for types, and C++'s.
CPP_TYPES = {
    "bool": "bool",
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "float32": "float",
    "float64": "double",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned int",
    "uint64": "unsigned long long",
    "complex64": "float2",
    "complex128": "double2",
}
ELEMENT_TYPES = CPP_TYPES | {"float8_e4m3fn": "__nv_fp8_e4m3", "float8_e5m2": "__nv_fp8_e5m2"}
_EXAMPLE = "Write NAME=64,[128],256: brackets mark the current value, else the first is."


@dataclass(frozen=True)
class Knob:
    name: str
    values: tuple[KnobValue, ...]
    current: KnobValue

    def at(self, value: Any) -> Knob:
        """This knob moved to `value`, which joins its values if it is new."""
        value = knob_value(self.name, value)
        known = any(spell(value) == spell(other) for other in self.values)
        return Knob(self.name, self.values if known else (*self.values, value), value)

    def __str__(self) -> str:
        """What `parse_knob` reads back."""
        current = spell(self.current)
        words = [f"[{word}]" if word == current else word for word in map(spell, self.values)]
        return f"{self.name}={','.join(words) if len(words) > 1 else current}"


def spell(value: KnobValue) -> str:
    """As C++ source."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _check_name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or keyword.iskeyword(name):
        raise OptionError(f"{name!r} cannot name a knob: it must be an identifier in both C++ and Python.")
    return name


def knob_value(name: str, value: Any) -> KnobValue:
    """`value` as a plain Python one. NumPy's and PyTorch's dtypes, `int`, `float` and `bool` name C++ types."""
    if isinstance(value, str):
        if not value.strip() or re.search(r"[\n\r\0]|//|/\*|\\$", value):
            raise OptionError(f"Knob {name} cannot be {value!r}: give a number, a type or a short expression.")
        return value.strip()
    if isinstance(value, bool) or type(value).__name__ in ("bool", "bool_"):
        return bool(value)
    if isinstance(value, numbers.Integral) and -(2**63) <= int(value) < 2**64:
        return int(value)
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral) and math.isfinite(value):
        return float(value)
    if value is int or value is float:
        return "int" if value is int else "double"
    if (type(value).__module__, type(value).__name__) == ("triton.language.core", "dtype"):
        return f"tl.{value.codegen_name()}"
    type_name = value.__name__ if isinstance(value, type) else getattr(value, "name", None)
    if (type(value).__module__, type(value).__name__) == ("torch", "dtype"):
        type_name = str(value).removeprefix("torch.")
    if isinstance(type_name, str) and type_name.rstrip("_") in ELEMENT_TYPES:
        return ELEMENT_TYPES[type_name.rstrip("_")]
    raise OptionError(
        f"Knob {name} cannot be {value!r}. Give a bool, a 64-bit integer, a finite float, a dtype, or a string."
    )


def _make(name: str, values: Iterable[Any], current: int = 0) -> Knob:
    plain: list[KnobValue] = []
    for value in values:
        plain.append(knob_value(name, value))
        if len(plain) > MAX_VALUES:
            raise OptionError(f"Knob {name} has more than {MAX_VALUES} values.")
    if not plain:
        raise OptionError(f"Knob {name} has no values.")
    # By spelling, since Python holds 1, 1.0 and True equal and C++ does not.
    return Knob(name, tuple({spell(value): value for value in plain}.values()), plain[current])


def knobs_from(mapping: Mapping[str, Any] | None) -> dict[str, Knob]:
    """Each value is a `Knob`, one value, several of which the first is current, or a list as `--knob` writes it."""
    if mapping is not None and not isinstance(mapping, Mapping):
        raise OptionError(f"knobs must map names to values, as {{'BLOCK': [128, 256]}} does; got {mapping!r}.")
    knobs = {}
    for name, given in (mapping or {}).items():
        _check_name(name)
        if isinstance(given, Knob):
            knobs[name] = Knob(name, given.values, given.current)
        elif isinstance(given, str) and (len(split_values(given)) > 1 or re.fullmatch(r"\d[\d*<]*\.\.\d.*", given)):
            knobs[name] = parse_knob(f"{name}={given}")
        elif isinstance(given, Iterable) and not isinstance(given, str | bytes | type | Mapping):
            knobs[name] = _make(name, sorted(given) if isinstance(given, set | frozenset) else given)
        else:
            knobs[name] = _make(name, [given])
    return knobs


def split_values(text: str) -> list[str]:
    """At the commas outside all brackets: `Tile<4,4>,Tile<8,8>` is two values, and so is `1<<4,1<<5`."""
    words, depth, angles = [""], 0, 0
    for token in re.findall(r"<<|\w+|.", text):
        if token == "," and not depth and not angles:
            words.append("")
            continue
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "<" and re.search(r"[A-Za-z_]\w*$", words[-1]):
            angles += 1
        elif token == ">" and angles:
            angles -= 1
        words[-1] += token
    return [word.strip() for word in words]


def _read(word: str) -> KnobValue:
    if word in ("true", "True", "false", "False"):
        return word.lower() == "true"
    if re.fullmatch(r"[+-]?(0|[1-9][0-9]{0,30}|0[xX][0-9a-fA-F]+|0[bB][01]+)", word):
        return int(word, 0)
    if power := re.fullmatch(r"([0-9]{1,9})(\*\*|<<)([0-9]{1,2})", word):
        base, exponent = int(power[1]), int(power[3])
        return int(base**exponent) if power[2] == "**" else base << exponent
    if re.fullmatch(r"[+-]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+)", word):
        return float(word)
    return word


def _expand(name: str, word: str) -> Iterable[KnobValue]:
    """`a..b` doubles and `a..b:step` adds, as in sizes."""
    span = re.fullmatch(r"([^.:]+)\.\.([^.:]+)(?::(.+))?", word)
    if not span:
        return [_read(word)]
    low, high, step = (_read(part) for part in span.groups("1"))
    if type(low) is int and type(high) is int and type(step) is int and low <= high and step > 0:
        if span[3]:
            return range(low, min(high, low + step * MAX_VALUES) + 1, step)
        if low > 0:
            return [low << shift for shift in range((high // low).bit_length())]
    raise OptionError(f"Knob {name} cannot range over {word!r}. Write 32..256 to double, or 0..8:2 to add.")


def parse_knob(text: str) -> Knob:
    """Reads `BLOCK=64,[128],256`."""
    name, equals, listed = text.partition("=")
    words = split_values(listed)
    if not equals or not all(words):
        raise OptionError(f"--knob {text}: a value is missing. {_EXAMPLE}")
    name = _check_name(name.strip())
    values: list[KnobValue] = []
    marked = []
    for word in words:
        if word.startswith("[") and word.endswith("]"):
            marked.append(len(values))
            word = word[1:-1].strip()
            if len(split_values(word)) > 1 or ".." in word:
                raise OptionError(f"--knob {text}: brackets hold one value. {_EXAMPLE}")
        elif word.count("[") != word.count("]"):
            raise OptionError(f"--knob {text}: a bracket is not closed. {_EXAMPLE}")
        values += _expand(name, word)
    if len(marked) > 1:
        raise OptionError(f"--knob {text}: only one value can be current. {_EXAMPLE}")
    knob = _make(name, values, marked[0] if marked else 0)
    if ".." in listed and all(type(value) is int for value in knob.values):
        return Knob(name, tuple(sorted(knob.values)), knob.current)  # `32..256,[128]` marks one of a range.
    return knob
