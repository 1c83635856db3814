"""IEEE 754 arithmetic that NumPy lacks: fused multiply-add, directed rounding and the narrow formats.

A narrow result is computed in float64, rounded to odd where that is inexact, and then rounded once more.
Rounding to odd keeps the fact that something was lost, so the second rounding is the correct one.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from workbench.simulator.values import Array, select

MODES = ("rn", "rz", "rm", "rp")


@dataclass(frozen=True)
class Format:
    precision: int  # Bits, the hidden one included.
    least_exponent: int  # Of a normal number.
    largest: float


FORMATS = {
    "e4m3": Format(4, -6, 448.0),
    "e5m2": Format(3, -14, 57344.0),
    "f16": Format(11, -14, 65504.0),
    "bf16": Format(8, -126, (2 - 2.0**-7) * 2.0**127),
    "tf32": Format(11, -126, (2 - 2.0**-10) * 2.0**127),
    "f32": Format(24, -126, (2 - 2.0**-23) * 2.0**127),
    "f64": Format(53, -1022, (2 - 2.0**-52) * 2.0**1023),
}
TO_INTEGER: dict[str, Callable[[Array], Array]] = {
    "rn": np.rint,
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
    "rna": lambda x: np.trunc(x + np.copysign(0.5, x)),
}


def _byte_values(form: Format, infinite: bool) -> Array:
    """What each code of an 8-bit format stands for."""
    exponent, fraction = np.divmod(np.arange(128), 1 << form.precision - 1)
    significand = fraction + (exponent > 0) * (1 << form.precision - 1)
    values = np.ldexp(significand, np.maximum(exponent, 1) + form.least_exponent - form.precision)
    values = np.where(values <= form.largest, values, np.where(infinite & (fraction == 0), np.inf, np.nan))
    return np.concatenate([values, -values])


# ml_dtypes has these formats too, but importing it would add a second to the first launch.
_BYTE_VALUES = {"e4m3": _byte_values(FORMATS["e4m3"], False), "e5m2": _byte_values(FORMATS["e5m2"], True)}


def round_to(x: Array, name: str, mode: str) -> Array:
    """The float64 values `x`, rounded to those that a narrower format can hold."""
    form = FORMATS[name]
    unit = np.maximum(np.frexp(x)[1] - 1, form.least_exponent) - (form.precision - 1)
    rounded = np.ldexp(TO_INTEGER[mode](np.ldexp(x, -unit)), unit)
    beyond = (np.abs(rounded) > form.largest) & np.isfinite(x)
    if beyond.any():
        above = form.largest if mode in ("rz", "rm") else np.inf
        below = form.largest if mode in ("rz", "rp") else np.inf
        rounded = np.where(beyond, np.where(x > 0, above, -below), rounded)
    return np.asarray(rounded)


def widen(value: Array, name: str) -> Array:
    """A register's value as float64."""
    if name in _BYTE_VALUES:
        return np.asarray(_BYTE_VALUES[name][value])
    if name == "bf16":
        value = (value.astype(np.uint32) << 16).view(np.float32)
    return value.astype(np.float64, copy=False)


def narrow(x: Array, name: str, mode: str = "rn") -> Array:
    """Float64 values, rounded into a register's type."""
    if name == "f64":
        return x
    if mode != "rn" or name not in ("f16", "f32"):
        x = round_to(x, name, mode)
    if name in _BYTE_VALUES:
        code = np.searchsorted(_BYTE_VALUES[name][:128], np.abs(x)) + 128 * np.signbit(x)
        return np.where(np.isnan(x), 0x7F, code).astype(np.uint8)
    if name == "f32":
        return x.astype(np.float32)
    if name == "tf32":
        return np.where(np.isnan(x), np.uint32(0x7FFFE000), x.astype(np.float32).view(np.uint32))
    if name == "f16":
        return np.where(np.isnan(x), np.uint16(0x7FFF), x.astype(np.float16).view(np.uint16)).view(np.float16)
    return np.where(np.isnan(x), 0x7FFF, x.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)


def flush(x: Array, name: str) -> Array:
    """Subnormal numbers of the format become zeros of the same sign."""
    small = np.abs(x) < 2.0 ** FORMATS[name].least_exponent
    return np.where(small, x * 0, x) if small.any() else x


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what it lost (Knuth)."""
    total = a + b
    virtual = total - a
    return total, (a - (total - virtual)) + (b - virtual)


def sum_to_odd(a: Array, b: Array) -> Array:
    total, lost = two_sum(a, b)
    inexact = np.abs(lost) > 0
    bits = total.view(np.int64)
    overshot = inexact & ((bits ^ lost.view(np.int64)) < 0)
    return np.asarray((bits - overshot) | inexact).view(np.float64)


def narrow_sum(a: Array, b: Array, mode: str) -> Array:
    """a + b in float64, fit to be rounded in `mode` to a narrower format."""
    return -sum_to_odd(-a, -b) if mode == "rm" else sum_to_odd(a, b)  # Rounding down makes x - x negative.


def fma32(a: Array, b: Array, c: Array) -> Array:
    product = np.multiply(a, b, dtype=np.float64)
    total = product + c
    # Rounding twice can only go wrong where the first result looks like a tie of the second.
    doubtful = total.view(np.int64).astype(np.int32) << 4 == 0
    if doubtful.any():
        at = np.flatnonzero(doubtful)
        total[at] = sum_to_odd(select(product, at), select(c, at).astype(np.float64))
    return np.asarray(total.astype(np.float32))


def _halves(x: Array) -> tuple[Array, Array]:
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def fma64(a: Array, b: Array, c: Array) -> Array:
    """Boldo and Melquiond's emulation. Where its terms would overflow or underflow, exact fractions take over."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product_lost = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    total, total_lost = two_sum(c, product)
    rest = sum_to_odd(total_lost, product_lost)
    result = np.where(rest == 0, total, total + rest)
    sound = np.isfinite(result) & ((np.abs(product) > 2.0**-900) | (a == 0) | (b == 0))
    if not sound.all():
        at = np.flatnonzero(~sound)
        result[at] = exact_fma64(select(a, at), select(b, at), select(c, at), "rn")
    return result


def _round_fraction(exact: Fraction, mode: str) -> float:
    try:
        nearest = float(exact)
    except OverflowError:
        nearest = math.inf if exact > 0 else -math.inf
    if mode == "rz":
        mode = "rm" if exact > 0 else "rp"
    if mode == "rm" and nearest > exact:
        return math.nextafter(nearest, -math.inf)
    if mode == "rp" and nearest < exact:
        return math.nextafter(nearest, math.inf)
    return nearest


def exact_fma64(a: Array, b: Array, c: Array, mode: str) -> Array:
    """Any rounding mode, one element at a time."""
    a, b, c = np.broadcast_arrays(a, b, c)
    result = -(-(a * b) - c) if mode == "rm" else a * b + c
    factors_finite = np.isfinite(a) & np.isfinite(b)
    result = np.where(factors_finite & np.isinf(c), c, result)
    for i in np.flatnonzero(factors_finite & np.isfinite(c) & (a != 0) & (b != 0)):
        exact = Fraction(a[i]) * Fraction(b[i]) + Fraction(c[i])
        result[i] = _round_fraction(exact, mode) if exact else -0.0 if mode == "rm" else 0.0
    return result


def _directed(nearest: Array, excess: Array, mode: str) -> Array:
    """Moves `nearest` a step where it lies on the wrong side. `excess` has the sign of exact - nearest."""
    if mode == "rz":
        return np.where(np.sign(excess) * np.sign(nearest) < 0, np.nextafter(nearest, 0), nearest)
    if mode == "rm":
        return np.where(excess < 0, np.nextafter(nearest, -np.inf), nearest)
    return np.where(excess > 0, np.nextafter(nearest, np.inf), nearest)


def add64(a: Array, b: Array, mode: str) -> Array:
    a_larger = np.abs(a) >= np.abs(b)
    large, small = np.where(a_larger, a, b), np.where(a_larger, b, a)
    total = -(-a - b) if mode == "rm" else a + b
    return _directed(total, small - (total - large), mode)


def multiply64(a: Array, b: Array, mode: str) -> Array:
    return exact_fma64(a, b, np.array([0.0 if mode == "rm" else -0.0]), mode)


def divide64(a: Array, b: Array, mode: str) -> Array:
    a, b = np.broadcast_arrays(a, b)
    result = np.asarray(a / b)
    for i in np.flatnonzero(np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0)):
        result[i] = _round_fraction(Fraction(a[i]) / Fraction(b[i]), mode)
    return result


def sqrt64(a: Array, mode: str) -> Array:
    root, excess = np.sqrt(a), np.zeros(len(a))
    for i in np.flatnonzero(np.isfinite(a) & (a > 0)):
        difference = Fraction(a[i]) - Fraction(root[i]) ** 2
        excess[i] = (difference > 0) - (difference < 0)
    return _directed(root, excess, mode)


def integer_terms(value: Array) -> tuple[Array, Array]:
    """A 64-bit integer as two float64 terms whose sum is exact."""
    low = value & 0xFFFFFFFF
    return (value - low).astype(np.float64), low.astype(np.float64)
