"""Floating-point arithmetic in every format and rounding mode, and models of the approximate instructions."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.faults import Unsupported
from workbench.simulator.instructions import rounding
from workbench.simulator.machine.threads import Step, Threads
from workbench.simulator.values import DTYPES, Array, bits_of, join, split

Function = Callable[..., Array]

_ARITY = {"add": 2, "sub": 2, "mul": 2, "div": 2, "fma": 3, "mad": 3, "sqrt": 1, "rcp": 1}
_NEAREST: dict[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "sqrt": np.sqrt,
    "rcp": np.reciprocal,
}
_APPROXIMATE: dict[str, Function] = {
    "sin": lambda x: np.sin(_within_a_turn(x)),
    "cos": lambda x: np.cos(_within_a_turn(x)),
    "ex2": np.exp2,
    "lg2": np.log2,
    "tanh": np.tanh,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


def _within_a_turn(x: Array) -> Array:
    """The hardware counts turns in single precision first, so the error of sin and cos grows with the angle."""
    turns = rounding.round_to(x * float(np.float32(1 / (2 * np.pi))), "f32", "rz")
    return np.asarray((turns - np.rint(turns)) * (2 * np.pi))


def flushed(value: Array, name: str) -> Array:
    """A register's value, with subnormal numbers as zeros."""
    if name == "bf16":
        return np.where(value & 0x7F80, value, value & 0x8000)
    return rounding.flush(value, name)


def saturated(value: Array, name: str) -> Array:
    x = rounding.widen(value, name)
    return rounding.narrow(np.where(x > 0, np.minimum(x, 1), 0), name)


def rectified(value: Array, name: str) -> Array:
    x = rounding.widen(value, name)
    return rounding.narrow(np.where(x <= 0, 0, x), name)


def on_halves(function: Function, name: str) -> Function:
    """For a packed type, applies `function` to the low halves and to the high ones."""
    if not name.endswith("x2"):
        return function
    half = DTYPES[name.removesuffix("x2")]
    return lambda *packed: join([function(*[split(value, half)[:, i] for value in packed]) for i in range(2)])


def _step(d: Decoder, function: Function, name: str, arity: int) -> Step:
    """Adds what `.ftz`, `.sat` and `.relu` ask for around `function`, which takes single values."""
    single = name.removesuffix("x2")
    flush, saturate, rectify = d.flag("ftz"), d.flag("sat"), d.flag("relu")

    def adjusted(*values: Array) -> Array:
        result = flushed(function(*[flushed(v, single) for v in values]), single) if flush else function(*values)
        return saturated(result, single) if saturate else rectified(result, single) if rectify else result

    return d.compute(on_halves(adjusted if flush or saturate or rectify else function, name), name, *[name] * arity)


def _double(opcode: str, mode: str) -> Function:
    functions: dict[str, Function] = {
        "add": lambda a, b: rounding.add64(a, b, mode),
        "sub": lambda a, b: rounding.add64(a, -b, mode),
        "mul": lambda a, b: rounding.multiply64(a, b, mode),
        "div": lambda a, b: rounding.divide64(a, b, mode),
        "rcp": lambda a: rounding.divide64(np.ones(1), a, mode),
        "sqrt": lambda a: rounding.sqrt64(a, mode),
        "fma": lambda a, b, c: rounding.exact_fma64(a, b, c, mode),
    }
    return functions[opcode]


def exact(opcode: str, name: str, mode: str) -> Function:
    """The correctly rounded operation on single values of the type."""
    if mode == "rn" and name in ("f32", "f64"):
        return _NEAREST.get(opcode) or (rounding.fma32 if name == "f32" else rounding.fma64)
    if name == "f64":
        return _double(opcode, mode)
    sums: dict[str, Function] = {
        "add": lambda a, b: rounding.narrow_sum(a, b, mode),
        "sub": lambda a, b: rounding.narrow_sum(a, -b, mode),
        "fma": lambda a, b, c: rounding.narrow_sum(a * b, c, mode),
    }
    return _through_double(sums.get(opcode) or _NEAREST[opcode], name, mode)


def _through_double(function: Function, name: str, mode: str = "rn") -> Function:
    return lambda *values: rounding.narrow(function(*[rounding.widen(v, name) for v in values]), name, mode)


def modelled(step: Step) -> Step:
    def run(threads: Threads) -> None:
        threads.batch.run.modelled = True
        step(threads)

    return run


def _count_flops(d: Decoder, name: str, each: int) -> None:
    d.op.flops = each * (2 if name.endswith("x2") else 1)


def _upper_word(function: Function) -> Function:
    """The fast double-precision approximations see and give only the upper 32 bits."""

    def upper(x: Array) -> Array:
        return np.asarray(bits_of(x) & 0xFFFFFFFF00000000).view(np.float64)

    return lambda x: np.where(np.isnan(x), x, upper(function(upper(x))))


def _fast_quotient(a: Array, b: Array) -> Array:
    return np.asarray(a * rounding.flush(np.reciprocal(b), "f32"))


@decodes(*_ARITY, floating=True)
def _arithmetic(d: Decoder) -> Step:
    name, opcode = d.type(), "fma" if d.opcode == "mad" else d.opcode
    _count_flops(d, name, 2 if opcode == "fma" else 1)
    if quality := d.take("approx", "full"):
        function = _fast_quotient if (opcode, quality) == ("div", "approx") else _NEAREST[opcode]
        return modelled(_step(d, _upper_word(function) if name == "f64" else function, name, _ARITY[opcode]))
    function = exact(opcode, name.removesuffix("x2"), d.take(*rounding.MODES) or "rn")
    return _step(d, function, name, _ARITY[opcode])


@decodes(*_APPROXIMATE)
def _approximate(d: Decoder) -> Step:
    name, function = d.type(), _APPROXIMATE[d.opcode]
    d.need("approx")
    _count_flops(d, name, 1)
    if name == "f64" and "ftz" in d.modifiers:
        function = _upper_word(function)
    return modelled(_step(d, _through_double(function, name.removesuffix("x2")), name, 1))


def _sign_bit(value: Array) -> int:
    return 1 << 8 * value.itemsize - 1


@decodes("abs", "neg", floating=True)
def _sign(d: Decoder) -> Step:
    if d.opcode == "abs":
        return _step(d, lambda a: (bits_of(a) & _sign_bit(a) - 1).view(a.dtype), d.type(), 1)
    return _step(d, lambda a: (bits_of(a) ^ _sign_bit(a)).view(a.dtype), d.type(), 1)


@decodes("copysign")
def _copy_sign(d: Decoder) -> Step:
    return _step(d, lambda sign, magnitude: np.copysign(magnitude, sign), d.need("f32", "f64"), 2)


def extreme(least: bool, keep_nan: bool, a: Array, b: Array) -> Array:
    """-0 counts as less than +0, and unless `keep_nan`, a number wins over a NaN."""
    choose = (np.minimum if least else np.maximum) if keep_nan else (np.fmin if least else np.fmax)
    result, equal = choose(a, b), a == b
    if equal.any():
        signed = bits_of(a) | bits_of(b) if least else bits_of(a) & bits_of(b)
        result = np.where(equal, signed.view(a.dtype), result)
    return np.asarray(result)


@decodes("min", "max", floating=True)
def _extreme(d: Decoder) -> Step:
    name, mix_signs, magnitudes = d.type(), d.flag("xorsign"), d.flag("abs")
    pick = functools.partial(extreme, d.opcode == "min", d.flag("NaN"))
    if len(d.operands) not in (3, 4):
        raise Unsupported(f"{len(d.operands)} operands")

    def function(*values: Array) -> Array:
        result = functools.reduce(pick, map(np.abs, values) if magnitudes else values)
        return np.where(np.signbit(values[0]) != np.signbit(values[1]), -result, result) if mix_signs else result

    whole = function if name in ("f32", "f64") else _through_double(function, name.removesuffix("x2"))
    return _step(d, whole, name, len(d.operands) - 1)


_CLASSES: dict[str, Function] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda x: ~np.isnan(x),
    "notanumber": np.isnan,
    "normal": lambda x: np.isfinite(x) & ((x == 0) | (np.abs(x) >= np.finfo(x.dtype).tiny)),
    "subnormal": lambda x: (x != 0) & (np.abs(x) < np.finfo(x.dtype).tiny),
}


@decodes("testp")
def _classify(d: Decoder) -> Step:
    return d.compute(_CLASSES[d.need(*_CLASSES)], "pred", d.need("f32", "f64"))
