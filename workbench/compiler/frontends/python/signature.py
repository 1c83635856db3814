"""The types of a Python kernel's arguments, and the one grammar that spells them for every compiler."""

from __future__ import annotations

import ast
import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from workbench.compiler.frontends.python.syntax import name_of
from workbench.compiler.knobs import CPP_TYPES
from workbench.compiler.model import KnobValue
from workbench.errors import OptionError

MAX_LENGTH = 4096

_NAMES = tuple(CPP_TYPES)
# Numba's other spellings. The digit of a short one counts bytes.
_ALIASES = {
    "boolean": "bool",
    "bool_": "bool",
    "b1": "bool",
    "byte": "uint8",
    "double": "float64",
    "intc": "int32",
    "uintc": "uint32",
    "intp": "int64",
    "uintp": "uint64",
    # Triton's, where they do not clash with those.
    **{f"fp{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    **{f"{name[0]}{np.dtype(name).itemsize}": name for name in _NAMES if name[0] in "iufc"},
}
# A knob that was given a NumPy type holds its C++ name.
_CPP_NAMES = {cpp: name for name, cpp in CPP_TYPES.items()} | {"half": "float16"}
# After Triton's `*`, the digit counts bits.
_POINTEES = {"i8": "int8", "u8": "uint8", "i1": "bool", "u1": "bool"}
_EXAMPLE = "Write the types as in 'float32[::1], float64[:, :], int32'."


@dataclass(frozen=True)
class Scalar:
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        return str(self.dtype)


@dataclass(frozen=True)
class Array:
    """`layout` is C order, Fortran order, or any strides. A `wide` array needs CuPy's 64-bit indexing."""

    dtype: np.dtype[Any]
    ndim: int
    layout: Literal["C", "F", "A"]
    const: bool = False
    wide: bool = False

    def __str__(self) -> str:
        axes = [":"] * self.ndim
        if axes and self.layout != "A":
            axes[-1 if self.layout == "C" else 0] = "::1"
        return f"{'const ' * self.const}{self.dtype}[{', '.join(axes) or '()'}]"


@dataclass(frozen=True)
class Pointer:
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        return f"{self.dtype}*"


@dataclass(frozen=True)
class Group:
    """A tuple. A named one has `fields`."""

    members: tuple[Type, ...]
    fields: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"({', '.join(map(str, self.members))}{',' * (len(self.members) == 1)})"


Type = Scalar | Array | Pointer | Group


@dataclass(frozen=True)
class Signature:
    """`result` is None where it is void, or is left to the compiler."""

    parameters: tuple[Type, ...]
    result: Type | None = None

    def __str__(self) -> str:
        listed = ", ".join(map(str, self.parameters))
        return listed if self.result is None else f"{self.result}({listed})"

    def narrow(self) -> Signature:
        """As it would be declared: the grammar does not speak of index widths."""
        return replace(
            self, parameters=tuple(replace(t, wide=False) if isinstance(t, Array) else t for t in self.parameters)
        )


# Text stays text until a build, because it may name a knob.
Declared = str | Signature


def dtype_named(name: str, *, cpp: bool = False) -> np.dtype[Any] | None:
    """With `cpp`, as a knob's value may spell it."""
    name = _ALIASES.get(name) or (_CPP_NAMES.get(name, name) if cpp else name)
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401 (registers the name)
    return np.dtype(name) if name in _NAMES else None


def parse(declared: Declared, knobs: Mapping[str, KnobValue] | None = None) -> Signature:
    """Reads `float32[::1], int32`, or with a result `void(float32[:], int32)`. A type knob may stand for a name."""
    if isinstance(declared, Signature):
        return declared
    if len(declared) > MAX_LENGTH:
        raise OptionError(f"sig is longer than the limit of {MAX_LENGTH} characters.")
    # What is not Python's syntax becomes some that is.
    text = re.sub(r"(^|[,(])\s*\*(\w+)", lambda found: f"{found[1]}{_POINTEES.get(found[2], found[2])}*", declared)
    text = re.sub(r"([\w.]+)\s*\*", r"CPointer(\1)", re.sub(r"\bconst\s+", "~", text)).strip()
    try:
        tree = ast.parse(text or "()", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise OptionError(f"sig {declared!r:.200} cannot be read. {_EXAMPLE}") from None
    reader = _TypeParser(declared, knobs or {})
    if isinstance(tree, ast.Call) and not tree.keywords and name_of(tree.func) not in ("CPointer", "UniTuple"):
        result = None if name_of(tree.func) in ("void", "none") else reader.type(tree.func)
        return Signature(tuple(map(reader.type, tree.args)), result)
    return Signature(tuple(map(reader.type, tree.elts if isinstance(tree, ast.Tuple) else [tree])))


class _TypeParser:
    def __init__(self, text: str, knobs: Mapping[str, KnobValue]) -> None:
        self._text, self._knobs = text, knobs

    def _refuse(self, reason: str) -> OptionError:
        return OptionError(f"sig {self._text!r:.200}: {reason}")

    def type(self, node: ast.expr) -> Type:
        match node:
            case ast.UnaryOp(ast.Invert(), ast.Subscript() as array):
                return replace(self._array(array), const=True)
            case ast.UnaryOp(ast.Invert()):
                raise self._refuse("only an array can be const.")
            case ast.Subscript():
                return self._array(node)
            case ast.Tuple(members):
                return Group(tuple(map(self.type, members)))
            case ast.Call(called, [target]) if name_of(called) == "CPointer":
                return Pointer(self._dtype(target))
            case ast.Call(called, [item, ast.Constant(int(count))]) if name_of(called) == "UniTuple" and count <= 1000:
                return Group((self.type(item),) * count)
        return Scalar(self._dtype(node))

    def _dtype(self, node: ast.expr) -> np.dtype[Any]:
        name = name_of(node)
        if name in self._knobs:
            if (dtype := dtype_named(str(self._knobs[name]), cpp=True)) is None:
                raise self._refuse(f"the knob {name} is {self._knobs[name]!r}, which is not a type.")
            return dtype
        if (dtype := dtype_named(name)) is not None:
            return dtype
        if name in ("int", "float", "complex"):
            sized = " or ".join(each for each in _NAMES if each.startswith(name) and not each.endswith(("t8", "16")))
            raise self._refuse(f"{name} has no fixed size. Write {sized}.")
        nearest = difflib.get_close_matches(name, _NAMES, n=1)
        advice = f"Did you mean {nearest[0]}?" if nearest else _EXAMPLE
        raise self._refuse(f"{ast.unparse(node)} is not a type. {advice}")

    def _array(self, node: ast.Subscript) -> Array:
        axes = [ast.unparse(axis) for axis in (node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice])]
        rest = [":"] * (len(axes) - 1)
        layouts: dict[tuple[str, ...], Literal["C", "F", "A"]] = {
            (":", *rest): "A",
            ("::1", *rest): "F",
            (*rest, "::1"): "C",
            (): "C",
        }
        if tuple(axes) not in layouts:
            raise self._refuse(
                f"{ast.unparse(node)} is not an array type. Each axis is `:`; the last may be `::1` for C order, "
                "or the first for Fortran order."
            )
        return Array(self._dtype(node.value), len(axes), layouts[tuple(axes)])


def declared_from(given: Any) -> Declared:
    """One signature: text, a Numba signature, or a tuple of NumPy types, Numba types and names."""
    if isinstance(given, str | Signature):
        return given
    if hasattr(given, "return_type") and hasattr(given, "args"):
        result = None if str(given.return_type) in ("none", "None") else _type_from(given.return_type)
        return Signature(tuple(map(_type_from, given.args)), result)
    types = given if isinstance(given, tuple | list) else (given,)
    if any(isinstance(each, str) for each in types):
        return "".join(f"{each if isinstance(each, str) else _type_from(each)}, " for each in types).strip()
    return Signature(tuple(map(_type_from, types)))


def _type_from(given: Any) -> Type:
    if isinstance(given, np.dtype) or (isinstance(given, type) and issubclass(given, np.generic)):
        return Scalar(np.dtype(given))
    if isinstance(given, tuple):
        return Group(tuple(map(_type_from, given)))
    kind = type(given).__name__
    if type(given).__module__.startswith("numba."):
        if kind == "Array":
            return Array(_dtype_from(given.dtype), given.ndim, given.layout, const=not given.mutable)
        if kind == "CPointer":
            return Pointer(_dtype_from(given.dtype))
        if kind in ("Tuple", "UniTuple", "NamedTuple", "NamedUniTuple"):
            return Group(tuple(map(_type_from, given.types)), tuple(getattr(given, "fields", ())))
        return Scalar(_dtype_from(given))
    raise OptionError(f"sig: {given!r:.80} is not a type. {_EXAMPLE}")


def _dtype_from(given: Any) -> np.dtype[Any]:
    dtype = given.dtype if type(given).__name__ == "Record" else dtype_named(str(given), cpp=True)
    if not isinstance(dtype, np.dtype):
        raise OptionError(f"sig: Numba's {given} cannot be passed from here. Use scalars, arrays, pointers or tuples.")
    return dtype
