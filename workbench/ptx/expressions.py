"""Operands and initialisers: the expression grammar of PTX.

Failures are `ValueError`s that say what was expected; the statement parser adds the place.
"""

from __future__ import annotations

import functools
import math
import operator
import re
import struct
from collections.abc import Callable

from workbench.ptx.tree import (
    Address,
    Constant,
    Float,
    Group,
    Integer,
    Name,
    Operand,
    Pair,
    Reference,
    Vector,
)

NAME = r"[A-Za-z_$%][\w$]*"
_TOKEN = re.compile(
    rf"""0[fF][0-9a-fA-F]{{8}}\b | 0[dD][0-9a-fA-F]{{16}}\b
    | (?:\d+\.\d*|\.\d+)(?:[eE][+-]?\d+)? | \d+[eE][+-]?\d+ | \d\w*
    | {NAME}(?:\.\w+)* | << | >> | <= | >= | == | != | && | \|\| | \S""",
    re.VERBOSE | re.ASCII,
)
_IS_NAME = re.compile(rf"(?!%$){NAME}", re.ASCII).match
_MAX_DEPTH = 64


def _divide(a: int, b: int) -> int:
    if b == 0:
        raise ValueError("a constant expression divides by zero")
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_LEVELS: tuple[dict[str, Callable[[int, int], int]], ...] = (
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda a, b: a << (b & 63), ">>": lambda a, b: a >> (b & 63)},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda a, b: a - b * _divide(a, b)},
)
_BINARY = {sign: (rank, apply) for rank, level in enumerate(_LEVELS) for sign, apply in level.items()}
_UNARY: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "!": operator.not_,
}


def integer(token: str) -> int:
    digits = token.removesuffix("U")
    try:
        return int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)
    except (ValueError, IndexError):
        raise ValueError(f"expected a number, found {token or 'nothing'!r}") from None


def _float(token: str) -> Float | None:
    if len(token) == 10 and token[:2] in ("0f", "0F"):
        return Float(int(token[2:], 16), 32)
    if len(token) == 18 and token[:2] in ("0d", "0D"):
        return Float(int(token[2:], 16), 64)
    if re.fullmatch(r"\d*\.\d*(?:[eE].*)?|\d+[eE].*", token) and token != ".":
        return Float(struct.unpack("<Q", struct.pack("<d", float(token)))[0], 64)
    return None


class _ExpressionParser:
    def __init__(self, text: str) -> None:
        self._tokens = _TOKEN.findall(text)
        self._at = 0
        self._depth = 0

    def peek(self, ahead: int = 0) -> str:
        at = self._at + ahead
        return self._tokens[at] if at < len(self._tokens) else ""

    def next(self) -> str:
        token = self.peek()
        self._at += 1
        return token

    def take(self, token: str) -> bool:
        found = self.peek() == token
        self._at += found
        return found

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise ValueError(f"expected {token or 'the end'!r}, found {self.peek() or 'the end'!r}")

    def descend(self) -> None:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise ValueError(f"an expression nests more than {_MAX_DEPTH} deep")

    def expression(self, rank: int = 0) -> int:
        self.descend()
        token = self.next()
        if token in _UNARY:
            value = int(_UNARY[token](self.expression(len(_LEVELS))))
        elif token == "(":
            value = self.expression()
            self.expect(")")
        else:
            value = 32 if token == "WARP_SZ" else integer(token)
        while (binary := _BINARY.get(self.peek())) and binary[0] >= rank:
            self.next()
            value = int(binary[1](value, self.expression(binary[0] + 1)))
        self._depth -= 1
        return value

    def number(self) -> Integer | Float:
        negative = self.peek() == "-"
        if literal := _float(self.peek(negative)):
            self._at += 1 + negative
            return Float(literal.bits ^ (negative << literal.width - 1), literal.width)
        return Integer(self.expression())

    def at_name(self, ahead: int = 0) -> bool:
        return bool(_IS_NAME(self.peek(ahead))) and self.peek(ahead) != "WARP_SZ"

    def offset(self) -> int:
        return self.expression() if self.peek() in ("+", "-") else 0

    def items(self, closer: str) -> tuple[Operand, ...]:
        self.descend()
        items: list[Operand] = []
        while not self.take(closer):
            if items:
                self.expect(",")
            items.append(self.operand())
        self._depth -= 1
        return tuple(items)

    def operand(self) -> Operand:
        first = self.single()
        return Pair(first, self.single()) if self.take("|") else first

    def single(self) -> Operand:
        if self.take("{"):
            return Vector(self.items("}"))
        if self.take("["):
            base, offset = (self.next(), self.offset()) if self.at_name() else (None, self.expression())
            if self.take(","):
                return Address(base, offset, self.items("]"))
            self.expect("]")
            return Address(base, offset)
        if self.peek() == "!" and self.at_name(1):
            self.next()
            return Name(self.next(), negated=True)
        if self.at_name():
            return Name(self.next(), offset=self.offset())
        return self.number()

    def reference(self, mask: int | None = None) -> Reference:
        generic = self.peek() == "generic" and self.peek(1) == "("
        self._at += 2 * generic
        if not self.at_name():
            raise ValueError(f"expected a name, found {self.peek()!r}")
        name = self.next()
        if generic:
            self.expect(")")
        return Reference(name, self.offset(), generic, mask)

    def constant(self) -> Constant:
        if self.at_name():
            return self.reference()
        if self.peek(1) == "(" and self.peek()[:1].isdigit():
            mask = integer(self.next())
            self.next()
            value: Constant
            if self.at_name():
                value = self.reference(mask)
            else:
                value = Integer((self.expression() & mask) // (mask & -mask or 1))
            self.expect(")")
            return value
        return self.number()

    def constants(self, shape: tuple[int, ...]) -> list[Constant]:
        if not self.take("{"):
            return [self.constant()]
        self.descend()
        row = math.prod(shape[1:])
        values: list[Constant] = []
        while not self.take("}"):
            if values:
                self.expect(",")
            if self.peek() == "{":
                values += [Integer(0)] * (-len(values) % max(row, 1))  # The row before was cut short.
            values += self.constants(shape[1:])
        self._depth -= 1
        return values


@functools.lru_cache(maxsize=1 << 15)
def parse_operand(text: str, in_call: bool = False) -> Operand:
    """Parentheses are a list in a call, and arithmetic anywhere else."""
    reader = _ExpressionParser(text)
    operand = Group(reader.items(")")) if in_call and reader.take("(") else reader.operand()
    reader.expect("")
    return operand


_BYTES = {str(value): Integer(value) for value in range(256)}


def parse_initialiser(text: str, shape: tuple[int, ...]) -> tuple[Constant, ...]:
    if len(shape) == 1 and text.startswith("{") and text.endswith("}"):
        try:  # Tables come as lists of bytes, and can run to megabytes.
            return tuple([_BYTES[byte] for byte in text[1:-1].split(", ")])
        except KeyError:
            pass
    reader = _ExpressionParser(text)
    values = reader.constants(shape)
    reader.expect("")
    return tuple(values)
