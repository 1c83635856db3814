"""Integer arithmetic."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.faults import Unsupported
from workbench.simulator.instructions.floating import Function
from workbench.simulator.machine.threads import Step, Threads
from workbench.simulator.values import DTYPES, Array, bits_of, split


def _saturate32(wide: Array) -> Array:
    return np.clip(wide, -(2**31), 2**31 - 1)


def _elementwise(d: Decoder, function: Function, name: str, arity: int) -> Step:
    """Also for the types that pack two 16-bit integers."""
    if not name.endswith("x2"):
        return d.compute(function, name, *[name] * arity)
    half = DTYPES[name[:3]]
    return d.compute(lambda *x: function(*[split(v, half) for v in x]).view(np.uint32)[:, 0], name, *[name] * arity)


def _with_carry(d: Decoder, name: str, terms: Callable[[Threads], tuple[Array, Array]], subtract: bool) -> Step:
    """The extended-precision forms: `.cc` sets the carry, and an opcode that ends in c takes it.

    The hardware subtracts by adding the complement, so there a carry means no borrow. The PTX manual says otherwise,
    but NVIDIA's own 128-bit division follows `sub.cc` with `addc`, and depends on it.
    """
    flag, first = DTYPES["pred"], np.array([subtract])
    carry_in = d.read_register(d.symbols.carry, flag) if d.opcode.endswith("c") else lambda _: first
    carry_out = d.write_register(d.symbols.carry, flag) if d.flag("cc") else None
    write = d.target(0, name)

    def run(threads: Threads) -> None:
        a, b = map(bits_of, terms(threads))
        partial = a + (~b if subtract else b)
        total = partial + carry_in(threads)
        write(threads, total)
        if carry_out:
            carry_out(threads, (partial < a) | (total < partial))

    return run


@decodes("add", "sub", "addc", "subc", floating=False)
def _add(d: Decoder) -> Step:
    name, subtract = d.type(), d.opcode.startswith("sub")
    function = np.subtract if subtract else np.add
    if d.opcode.endswith("c") or "cc" in d.modifiers:
        a, b = d.source(1, name), d.source(2, name)
        return _with_carry(d, name, lambda threads: (a(threads), b(threads)), subtract)
    if name == "s32" and d.flag("sat"):
        return d.compute(lambda a, b: _saturate32(function(a, b, dtype=np.int64)), name, name, name)
    return _elementwise(d, function, name, 2)


def _high64(a: Array, b: Array) -> Array:
    x, y = bits_of(a), bits_of(b)
    x_low, x_high, y_low, y_high = x & 0xFFFFFFFF, x >> 32, y & 0xFFFFFFFF, y >> 32
    middle = x_high * y_low + (x_low * y_low >> 32)
    high = x_high * y_high + (middle >> 32) + (x_low * y_high + (middle & 0xFFFFFFFF) >> 32)
    return np.asarray(high - (a < 0) * y - (b < 0) * x).view(a.dtype)


def _product(d: Decoder, name: str) -> tuple[Function, str]:
    """The multiplication that the modifiers ask for, and its type."""
    part, bits = d.need("lo", "hi", "wide"), int(name[1:])
    wide = f"{name[0]}{2 * bits}"
    if d.opcode.endswith("24"):
        shift = 16 if part == "hi" else 0
        return lambda a, b: (np.multiply(a << 8 >> 8, b << 8 >> 8, dtype=np.int64) >> shift).astype(a.dtype), name
    if part == "lo":
        return np.multiply, name
    if bits == 64:
        return _high64, name
    if part == "wide":
        return lambda a, b: np.multiply(a, b, dtype=DTYPES[wide]), wide
    return lambda a, b: (np.multiply(a, b, dtype=DTYPES[wide]) >> bits).astype(a.dtype), name


@decodes("mul", "mul24", floating=False)
def _multiply(d: Decoder) -> Step:
    name = d.type()
    product, result = _product(d, name)
    return d.compute(product, result, name, name)


@decodes("mad", "mad24", "madc", floating=False)
def _multiply_add(d: Decoder) -> Step:
    name = d.type()
    product, result = _product(d, name)
    if d.opcode == "madc" or "cc" in d.modifiers:
        a, b, c = (d.source(position, name) for position in (1, 2, 3))
        return _with_carry(d, name, lambda threads: (product(a(threads), b(threads)), c(threads)), False)
    if result == "s32" and d.flag("sat"):
        return d.compute(lambda a, b, c: _saturate32(product(a, b).astype(np.int64) + c), name, name, name, name)
    return d.compute(lambda a, b, c: product(a, b) + c, result, name, name, result)


def _quotient(a: Array, b: Array) -> Array:
    if a.dtype.kind == "u" or min(a.min(), b.min()) >= 0:
        return np.asarray(a // b)
    magnitude = (bits_of(np.abs(a)) // bits_of(np.abs(b))).view(a.dtype)
    return np.where((a < 0) != (b < 0), -magnitude, magnitude)


@decodes("div", "rem", floating=False)
def _divide(d: Decoder) -> Step:
    name, remainder = d.type(), d.opcode == "rem"
    write, dividend, divisor = d.target(0, name), d.source(1, name), d.source(2, name)

    def run(threads: Threads) -> None:
        a, b = dividend(threads), divisor(threads)
        result = a - _quotient(a, b) * b if remainder else _quotient(a, b)
        if not b.all():  # PTX leaves this to the machine, which does not trap.
            threads.batch.run.modelled = True
            result = np.where(b == 0, ~np.zeros(1, a.dtype), result)
        write(threads, result)

    return run


@decodes("abs", "neg", floating=False)
def _sign(d: Decoder) -> Step:
    return _elementwise(d, np.abs if d.opcode == "abs" else np.negative, d.type(), 1)


@decodes("min", "max", floating=False)
def _extreme(d: Decoder) -> Step:
    function = np.minimum if d.opcode == "min" else np.maximum
    return _elementwise(d, (lambda a, b: np.maximum(function(a, b), 0)) if d.flag("relu") else function, d.type(), 2)


@decodes("sad")
def _sum_of_difference(d: Decoder) -> Step:
    name = d.type()
    return d.compute(lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c, name, name, name, name)


@decodes("dp4a", "dp2a")
def _dot_product(d: Decoder) -> Step:
    first = DTYPES[d.type()[0] + ("8" if d.opcode == "dp4a" else "16")]
    second = DTYPES[d.type()[0] + "8"]
    chosen = slice(0, 4) if d.opcode == "dp4a" else slice(0, 2) if d.need("lo", "hi") == "lo" else slice(2, 4)

    def dot(a: Array, b: Array, c: Array) -> Array:
        return np.asarray((split(a, first).astype(np.int64) * split(b, second)[:, chosen]).sum(axis=1) + c)

    return d.compute(dot, "u32", "u32", "u32", "u32")


_VIDEO: dict[str, Function] = {
    "vadd": np.add,
    "vsub": np.subtract,
    "vabsdiff": lambda a, b: np.abs(a - b),
    "vmin": np.minimum,
    "vmax": np.maximum,
    "vavrg": lambda a, b: a + b + (a + b >= 0) >> 1,
}
_VIDEO_TESTS = {"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal}
_VIDEO_TESTS |= {"gt": np.greater, "ge": np.greater_equal}


@decodes(*(f"{name}{count}" for name in (*_VIDEO, "vset") for count in (2, 4)))
def _video(d: Decoder) -> Step:
    """The SIMD forms behind `__vadd4` and its kin, without byte selectors."""
    bits, testing = 32 // int(d.opcode[-1]), d.opcode.startswith("vset")
    function: Function = _VIDEO_TESTS[d.need(*_VIDEO_TESTS)] if testing else _VIDEO[d.opcode[:-1]]
    result, first, second = (DTYPES[f"{name[0]}{bits}"] for name in ("u" if testing else d.type(), d.type(), d.type()))
    saturate, accumulate = d.flag("sat"), d.flag("add")
    if saturate and accumulate:
        raise Unsupported(".sat with .add")

    def compute(a: Array, b: Array, c: Array) -> Array:
        fields = function(split(a, first).astype(np.int64), split(b, second).astype(np.int64))
        if accumulate:
            return np.asarray(fields.sum(axis=1) + c)
        if saturate:
            fields = np.clip(fields, np.iinfo(result).min, np.iinfo(result).max)
        return np.asarray(fields.astype(result).view(np.uint32)[:, 0])

    return d.compute(compute, "u32", "u32", "u32", "u32")
