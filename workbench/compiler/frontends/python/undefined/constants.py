"""The value of an expression where it is known before the kernel runs: literals, globals and knobs."""

from __future__ import annotations

import ast
import enum
import operator
import re
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from workbench.compiler.frontends.python.syntax import last_name

UNKNOWN: Any = object()

LookUp = Callable[[str], Any]

_WARP = 32
_LARGEST_POWER = 256
_OPERATORS: Mapping[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_PURE = (abs, bool, float, int, len, max, min)
_NEVER_ZERO = re.compile(r"([\w.]+\.)?(blockDim|gridDim)\.[xyz]")


def _is_plain(value: Any) -> bool:
    """`cuda.laneid` is an object too, but comparing it here would say nothing about the kernel."""
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    if isinstance(value, type):
        return issubclass(value, np.generic)
    return value is None or isinstance(value, int | float | str | np.number | np.bool_ | enum.Enum)


def _object(node: ast.expr, look_up: LookUp) -> Any:
    if isinstance(node, ast.Name):
        return look_up(node.id)
    if isinstance(node, ast.Attribute) and isinstance(
        owner := _object(node.value, look_up), ModuleType | enum.EnumMeta
    ):
        return _WARP if node.attr == "warpsize" else getattr(owner, node.attr, UNKNOWN)
    return UNKNOWN


def _apply(function: Callable[..., Any] | None, operands: list[ast.expr], look_up: LookUp) -> Any:
    values = [value_of(each, look_up) for each in operands]
    if function is None or any(value is UNKNOWN for value in values):
        return UNKNOWN
    try:
        if function in (operator.pow, operator.lshift) and abs(values[1]) > _LARGEST_POWER:
            return UNKNOWN
        with np.errstate(all="ignore"):
            return function(*values)
    except (ArithmeticError, TypeError, ValueError, LookupError):
        return UNKNOWN


def value_of(node: ast.expr, look_up: LookUp) -> Any:
    """Or `UNKNOWN`."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Name() | ast.Attribute():
            return found if _is_plain(found := _object(node, look_up)) else UNKNOWN
        case ast.Tuple(items):
            return _apply(lambda *values: values, items, look_up)
        case ast.UnaryOp(unary, operand):
            return _apply(_OPERATORS.get(type(unary)), [operand], look_up)
        case ast.BinOp(left, binary, right) | ast.Compare(left, [binary], [right]):
            return _apply(_OPERATORS.get(type(binary)), [left, right], look_up)
        case ast.Subscript(items_of, index):
            return _apply(operator.getitem, [items_of, index], look_up)
        case ast.Call(called, arguments, []):
            function = _object(called, look_up)
            cast = isinstance(function, type) and issubclass(function, np.number)
            return _apply(function, arguments, look_up) if cast or any(function is f for f in _PURE) else UNKNOWN
    return UNKNOWN


def first_pass(iterable: ast.expr, look_up: LookUp) -> tuple[bool | None, Any]:
    """Whether a loop over `iterable` runs at all (None if that depends), and its first item."""
    if isinstance(iterable, ast.Call) and last_name(iterable) == "range" and 1 <= len(iterable.args) <= 3:
        bounds = [value_of(each, look_up) for each in iterable.args]
        start = bounds[0] if len(bounds) > 1 else 0
        if len(bounds) == 1 and _NEVER_ZERO.fullmatch(ast.unparse(iterable.args[0])):
            return True, start
        try:
            return bool(range(*bounds)), start
        except (TypeError, ValueError):
            return None, start
    if isinstance(iterable, ast.Call) and last_name(iterable) in ("enumerate", "literal_unroll") and iterable.args:
        return first_pass(iterable.args[0], look_up)[0], UNKNOWN
    if isinstance(iterable, ast.Tuple | ast.List) and not any(isinstance(each, ast.Starred) for each in iterable.elts):
        return bool(iterable.elts), value_of(iterable.elts[0], look_up) if iterable.elts else UNKNOWN
    items = _object(iterable, look_up)
    if isinstance(items, tuple) or (isinstance(items, np.ndarray) and items.ndim):
        return len(items) > 0, UNKNOWN
    return None, UNKNOWN


def is_stable(node: ast.expr) -> bool:
    """Whether the expression keeps its value until one of its names is assigned: it reads no memory."""
    match node:
        case ast.Name() | ast.Constant():
            return True
        case ast.Subscript(ast.Attribute(array, "shape" | "strides"), ast.Constant()):
            return is_stable(array)
        case ast.Call(ast.Name("len"), [array], []) | ast.Attribute(array, "size" | "ndim" | "laneid" | "warpsize"):
            return is_stable(array)
        case ast.Attribute(ast.Name() | ast.Attribute() as owner, "x" | "y" | "z"):
            return last_name(owner) in ("threadIdx", "blockIdx", "blockDim", "gridDim")
        case ast.Call(called, _, []) if last_name(called) in ("grid", "gridsize", "laneid"):
            return all(isinstance(each, ast.Constant) for each in node.args)
        case ast.BoolOp() | ast.BinOp() | ast.UnaryOp() | ast.Compare():
            return all(is_stable(each) for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr))
    return False
