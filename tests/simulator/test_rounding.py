"""Seeded property tests of the floating-point instructions, against exact rational arithmetic."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from tests.support.corpus import edges
from tests.support.instructions import execute

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
MODES = ("rn", "rz", "rm", "rp")
COUNT = 600


def rounded(exact, name, mode):
    """IEEE 754's rounding of a fraction that is not zero."""
    info = ml_dtypes.finfo(FLOATS[name])
    size = abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= Fraction(2) ** exponent > size
    unit = Fraction(2) ** (max(exponent, int(info.minexp)) - int(info.nmant))
    away = mode == ("rp" if exact > 0 else "rm")
    size = (round if mode == "rn" else math.ceil if away else math.floor)(size / unit) * unit
    if size > Fraction(float(info.max)):
        size = math.inf if away or mode == "rn" else info.max
    return float(size) if exact > 0 else -float(size)


def root(x):
    """Far closer to the square root than any two floats are to each other, and exact where that is."""
    scaled = int(x * 4**1200)
    return Fraction(2 * math.isqrt(scaled) + (math.isqrt(scaled) ** 2 != scaled), 2**1201)


OPERATIONS = {
    "add": (2, lambda a, b: a + b),
    "sub": (2, lambda a, b: a - b),
    "mul": (2, lambda a, b: a * b),
    "fma": (3, lambda a, b, c: a * b + c),
    "div": (2, lambda a, b: a / b),
    "rcp": (1, lambda a: 1 / a),
    "sqrt": (1, lambda a: root(a) if isinstance(a, Fraction) else np.sqrt(a)),
}


def reference(opcode, name, mode, values):
    function = OPERATIONS[opcode][1]
    if not all(map(math.isfinite, values)):  # A finite value matters only by its sign here, or by being zero.
        return float(function(*[np.sign(v) if math.isfinite(v) and v else np.float64(v) for v in values]))
    if (opcode in ("div", "rcp") and values[-1] == 0) or (opcode == "sqrt" and values[0] <= 0):
        return float(function(*map(np.float64, values)))
    if exact := function(*map(Fraction, values)):
        return rounded(exact, name, mode)
    zero = float(function(*[np.sign(v) if v else np.float64(v) for v in values]))
    if mode == "rm" and opcode in ("add", "sub", "fma"):  # Terms of unlike sign give -0 in this mode alone.
        flipped = [-v if i or opcode != "fma" else v for i, v in enumerate(values)]
        return -reference(opcode, name, "rn", flipped)
    return zero


def assert_same(got, expected, operands):
    got, expected = got.astype(np.float64), np.array(expected)
    wrong = np.flatnonzero((got.view(np.uint64) != expected.view(np.uint64)) & ~(np.isnan(got) & np.isnan(expected)))
    assert not len(wrong), [([x[i] for x in operands], got[i], expected[i]) for i in wrong[:3]]


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def operands_for(name, arity, seed):
    rng = np.random.default_rng(seed)
    return [edges(rng, COUNT, np.dtype(FLOATS[name])) for _ in range(arity)]


@pytest.mark.parametrize(
    ("opcode", "name", "mode"),
    [(opcode, name, mode) for opcode in OPERATIONS for name in ("f32", "f64") for mode in MODES]
    + [(opcode, name, "rn") for opcode in ("add", "sub", "mul", "fma") for name in ("f16", "bf16")],
)
def test_arithmetic_is_correctly_rounded(opcode, name, mode):
    operands = operands_for(name, OPERATIONS[opcode][0], 1)
    if opcode == "fma":  # Cancellation lays bare the product's low bits.
        operands[2][::3] = -(operands[0] * operands[1])[::3]
    got = execute(f"{opcode}.{mode}.{name}", FLOATS[name], *operands)
    rows = zip(*[x.astype(np.float64).tolist() for x in operands], strict=True)
    assert_same(got, [reference(opcode, name, mode, row) for row in rows], operands)


@pytest.mark.parametrize("name", FLOATS)
def test_fma_rounds_once_where_twice_would_differ(name):
    """The product is an exact tie, and the addend, far too small for any wider format to keep, breaks it."""
    dtype, info, rng = FLOATS[name], ml_dtypes.finfo(FLOATS[name]), np.random.default_rng(2)
    odd = rng.integers(2**info.nmant, 2**info.nmant * 4 // 3, COUNT) | 1
    a, b = odd.astype(np.float64).astype(dtype), np.full(COUNT, 3, dtype)
    c = (rng.choice([-1.0, 1.0], COUNT) * float(info.tiny)).astype(dtype)
    expected = [reference("fma", name, "rn", [float(v) for v in row]) for row in zip(a, b, c, strict=True)]
    assert (np.array(expected) != (a * b).astype(np.float64)).any()
    assert_same(execute(f"fma.rn.{name}", dtype, a, b, c), expected, [a, b, c])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("result", "source"), [("f32", "f64"), ("f16", "f32"), ("f16", "f64"), ("bf16", "f32")])
def test_narrowing(result, source, mode):
    (x,) = operands_for(source, 1, 3)
    expected = [rounded(Fraction(v), result, mode) if math.isfinite(v) and v else v for v in x.tolist()]
    assert_same(execute(f"cvt.{mode}.{result}.{source}", FLOATS[result], x), expected, [x])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("source", ["s32", "s64", "u64"])
@pytest.mark.parametrize("result", ["f16", "f32", "f64"])
def test_integers_to_floats(result, source, mode):
    x = edges(np.random.default_rng(4), COUNT, np.dtype(f"{'i' if source[0] == 's' else 'u'}{int(source[1:]) // 8}"))
    expected = [rounded(Fraction(v), result, mode) if v else 0.0 for v in x.tolist()]
    assert_same(execute(f"cvt.{mode}.{result}.{source}", FLOATS[result], x), expected, [x])


@pytest.mark.parametrize(("mode", "whole"), [("rni", round), ("rzi", int), ("rmi", math.floor), ("rpi", math.ceil)])
@pytest.mark.parametrize(("result", "dtype"), [("s32", np.int32), ("u32", np.uint32), ("s64", np.int64)])
@pytest.mark.parametrize("source", ["f32", "f64"])
def test_floats_to_integers_saturate(source, result, dtype, mode, whole):
    (x,) = operands_for(source, 1, 5)
    x, limits = x[~np.isnan(x)], np.iinfo(dtype)
    expected = [max(limits.min, min(limits.max, whole(v) if math.isfinite(v) else v)) for v in x.tolist()]
    assert execute(f"cvt.{mode}.{result}.{source}", dtype, x).tolist() == expected


@pytest.mark.parametrize(("name", "dtype"), [("e4m3", ml_dtypes.float8_e4m3fn), ("e5m2", ml_dtypes.float8_e5m2)])
def test_every_eight_bit_code(name, dtype):
    codes = np.arange(256, dtype=np.uint8)
    halves = execute(f"cvt.rn.f16x2.{name}x2", np.uint32, codes.view(np.uint16))
    values = codes.view(dtype).astype(np.float64)
    assert_same(halves.view(np.float16), values.tolist(), [codes])
    back = execute(f"cvt.rn.satfinite.{name}x2.f16x2", np.uint16, halves).view(np.uint8)
    np.testing.assert_array_equal(back[np.isfinite(values)], codes[np.isfinite(values)])


def test_packed_single_precision():
    a, b = np.random.default_rng(6).normal(size=(2, COUNT)).astype(np.float32)
    got = execute("mul.rn.f32x2", np.uint64, a.view(np.uint64), b.view(np.uint64))
    assert_same(got.view(np.float32), (a * b).tolist(), [a, b])


def test_flush_to_zero_applies_to_operands_and_results():
    tiny = float(np.finfo(np.float32).tiny)
    a, b = np.float32([tiny / 2, -tiny, tiny]), np.float32([4, 0.5, 1])
    assert_same(execute("mul.ftz.f32", np.float32, a, b), [0.0, -0.0, tiny], [a, b])


def test_min_and_max_order_zeros_and_pass_over_nan():
    a, b = np.float32([0.0, -0.0, np.nan, 1, np.nan]), np.float32([-0.0, 0.0, 2, np.nan, np.nan])
    assert_same(execute("min.f32", np.float32, a, b), [-0.0, -0.0, 2, 1, np.nan], [a, b])
    assert_same(execute("max.f32", np.float32, a, b), [0.0, 0.0, 2, 1, np.nan], [a, b])
    assert np.isnan(execute("max.NaN.f32", np.float32, a, b)[2:]).all()


def test_fast_sine_loses_accuracy_with_the_angle():
    near, far = np.linspace(-3, 3, 500, dtype=np.float32), np.linspace(9000, 10000, 500, dtype=np.float32)
    errors = [np.abs(execute("sin.approx.f32", np.float32, x) - np.sin(x.astype(float))).max() for x in (near, far)]
    assert errors[0] < 2**-20.9  # PTX's stated bound.
    assert 1e-4 < errors[1] < 1e-2
