"""Lists of problem sizes: `a..b` doubles, `a..b:step` adds, `a,b,c` lists, and a name gives any Python list."""

from __future__ import annotations

import ast
import contextlib
import itertools
import math
import operator
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from workbench.errors import OptionError
from workbench.measure.records import Size

MAX_SIZES = 1000
_MAX_TEXT = 10_000
_MAX_BITS = 63
_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
}


def parse_sizes(text: str, namespace: Mapping[str, Any] | None = None) -> list[Size]:
    namespace = namespace or {}
    if len(text) > _MAX_TEXT:
        raise OptionError(f"sizes: the text is longer than {_MAX_TEXT} characters. Name a Python list instead.")
    if (name := text.strip()).isidentifier():
        if name not in namespace:
            raise OptionError(f"sizes: there is no Python variable {name!r}.")
        return size_list(namespace[name], namespace)
    try:
        return _bounded(itertools.chain.from_iterable(_expand(part, namespace) for part in text.split(",")))
    except (SyntaxError, ValueError, ZeroDivisionError, RecursionError) as error:
        if isinstance(error, OptionError):
            raise
        reason = "it is not arithmetic on whole numbers" if isinstance(error, SyntaxError) else error
        raise OptionError(
            f"sizes {text!r}: {reason}. Write 2**10..2**20, 100..1000:100, 64,256,1024 or the name of a list."
        ) from None


def size_list(sizes: Any, namespace: Mapping[str, Any] | None = None) -> list[Size]:
    """The sizes that text, one number or any iterable stands for, as plain Python values."""
    if isinstance(sizes, str):
        return parse_sizes(sizes, {k: v for k, v in (namespace or {}).items() if v is not sizes})
    return _bounded(map(plain_size, sizes if isinstance(sizes, Iterable) else [sizes]))


def one_size(size: Any) -> Size:
    """What `size=` stands for. Text is arithmetic, as in `sizes=`, if it reads as one number; else it is a label."""
    if isinstance(size, str):
        with contextlib.suppress(ValueError):
            (size,) = parse_sizes(size)
    return None if size is None else plain_size(size)


def plain_size(size: Any) -> Size:
    if isinstance(size, tuple | list | np.ndarray):
        return tuple(_plain(part) for part in size)
    return _plain(size)


def nearest(size: Size, known: Collection[Size]) -> Size:
    """The one of `known` whose numbers are nearest by ratio, and whose labels match. A tie goes to the larger."""

    def parts(each: Size) -> tuple[Any, ...]:
        return each if isinstance(each, tuple) else (each,)

    def distance(other: Size) -> float:
        if len(parts(size)) != len(parts(other)):
            return math.inf
        total = 0.0
        for one, two in zip(parts(size), parts(other), strict=True):
            numbers = isinstance(one, int | float) and isinstance(two, int | float)
            total += (_logarithm(one) - _logarithm(two)) ** 2 if numbers else 0 if one == two else math.inf
        return total

    if list(known) == [None]:  # A fixed case.
        return None
    if not (alike := [other for other in known if distance(other) < math.inf]):
        raise OptionError(f"The size {size!r} is like none that has a best trial: {', '.join(map(repr, known))}.")
    return min(sorted(alike, key=parts, reverse=True), key=distance)


def _logarithm(number: float) -> float:
    return math.log2(max(number, sys.float_info.min))


def _plain(size: Any) -> int | float | str:
    size = size.item() if isinstance(size, np.generic) else size
    if not isinstance(size, int | float | str):
        raise OptionError(f"sizes: {size!r} is not a number, a string or a tuple of them.")
    return size


def _bounded(sizes: Iterable[Size]) -> list[Size]:
    listed = list(itertools.islice(sizes, MAX_SIZES + 1))
    if not 1 <= len(listed) <= MAX_SIZES:
        raise OptionError(f"sizes: give from 1 to {MAX_SIZES} sizes, not {'more' if listed else 'none'}.")
    return list(dict.fromkeys(listed))


def _expand(part: str, namespace: Mapping[str, Any]) -> Iterator[int]:
    def number(text: str) -> int:
        return _evaluate(ast.parse(text.strip(), mode="eval").body, namespace)

    first, dots, rest = part.partition("..")
    if not dots:
        yield number(first)
        return
    last, colon, step = rest.partition(":")
    low, high = number(first), number(last)
    if low > high:
        raise ValueError(f"{low} is above {high}")
    if colon:
        if number(step) < 1:
            raise ValueError("the step must be at least 1")
        yield from range(low, high + 1, number(step))
    elif low < 1:
        raise ValueError("doubling must start from at least 1")
    else:
        yield from (low << doublings for doublings in range((high // low).bit_length()))


def _evaluate(node: ast.expr, namespace: Mapping[str, Any]) -> int:
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        left, right = _evaluate(node.left, namespace), _evaluate(node.right, namespace)
        if isinstance(node.op, ast.Pow | ast.LShift) and right > _MAX_BITS:
            raise ValueError(f"{ast.unparse(node)} is too large")
        value: Any = _OPERATORS[type(node.op)](left, right)
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor):
        raise ValueError("a power is written ** here, not ^")
    elif isinstance(node, ast.Name) and node.id in namespace:
        value = namespace[node.id]
    else:
        value = node.value if isinstance(node, ast.Constant) else None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not 0 <= value < 1 << _MAX_BITS:
        raise ValueError(f"{ast.unparse(node)} is not a whole number from 0 to 2**{_MAX_BITS}")
    return int(value)
