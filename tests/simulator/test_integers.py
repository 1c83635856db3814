"""Seeded property tests of the integer instructions, against Python's unbounded integers."""

import numpy as np
import pytest

import workbench as wb
from tests.support.corpus import edges
from tests.support.instructions import execute

TYPES = {f"{family}{8 * size}": np.dtype(f"{kind}{size}") for family, kind in ("si", "uu") for size in (2, 4, 8)}
COUNT = 400


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def operands(dtype, count, seed=0):
    rng = np.random.default_rng(seed)
    return [edges(rng, COUNT, dtype) for _ in range(count)]


def check(mnemonic, dtype, rule, *values):
    got = execute(mnemonic, f"u{np.dtype(dtype).itemsize}", *values)
    rows = zip(*[x.tolist() for x in values], strict=True)
    assert got.tolist() == [rule(*row) % 2 ** (8 * got.itemsize) for row in rows]


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize(
    ("opcode", "rule"),
    [
        ("add", lambda n, a, b, c: a + b),
        ("sub", lambda n, a, b, c: a - b),
        ("mul.lo", lambda n, a, b, c: a * b),
        ("mul.hi", lambda n, a, b, c: a * b >> n),
        ("div", lambda n, a, b, c: quotient(a, b)),
        ("rem", lambda n, a, b, c: a - b * quotient(a, b)),
        ("min", lambda n, a, b, c: min(a, b)),
        ("max", lambda n, a, b, c: max(a, b)),
        ("mad.lo", lambda n, a, b, c: a * b + c),
        ("mad.hi", lambda n, a, b, c: (a * b >> n) + c),
        ("sad", lambda n, a, b, c: abs(a - b) + c),
    ],
)
def test_arithmetic(opcode, rule, name):
    values = operands(TYPES[name], 3 if opcode[1:3] == "ad" else 2)
    values[1][values[1] == 0] = 3
    check(f"{opcode}.{name}", TYPES[name], lambda a, b, c=0: rule(int(name[1:]), a, b, c), *values)


@pytest.mark.parametrize("name", ["s16", "u16", "s32", "u32"])
def test_widening_multiply(name):
    check(f"mul.wide.{name}", f"u{2 * TYPES[name].itemsize}", lambda a, b: a * b, *operands(TYPES[name], 2))


@pytest.mark.parametrize("name", TYPES)
def test_shifts_past_the_width(name):
    (a,), count = (
        operands(TYPES[name], 1),
        np.random.default_rng(1).choice(np.uint32([*range(70), 256, 2**32 - 1]), COUNT),
    )
    check(f"shr.{name}", a.dtype, lambda a, n: a >> n, a, count)
    check(f"shl.b{name[1:]}", a.dtype, lambda a, n: a << min(n, 64), a, count)


@pytest.mark.parametrize("bits", [32, 64])
def test_bit_counts(bits):
    (a,) = operands(TYPES[f"u{bits}"], 1)
    check(f"popc.b{bits}", "u4", int.bit_count, a)
    check(f"clz.b{bits}", "u4", lambda a: bits - a.bit_length(), a)
    check(f"brev.b{bits}", a.dtype, lambda a: int(f"{a:0{bits}b}"[::-1], 2), a)
    check(f"bfind.s{bits}", "u4", lambda a: max(a, ~a).bit_length() - 1, a.view(TYPES[f"s{bits}"]))


@pytest.mark.parametrize("name", ["s32", "u32", "s64", "u64"])
def test_bit_fields(name):
    bits, (a, b) = int(name[1:]), operands(TYPES[name], 2)
    start, length = np.random.default_rng(2).integers(0, bits + 8, (2, COUNT), np.uint32)

    def extract(a, start, length):
        field = (a >> start) % 2**length
        return field - 2**length if name[0] == "s" and length and field >> length - 1 else field

    def insert(a, b, start, length):
        return sum((a >> i - start if start <= i < start + length else b >> i) % 2 << i for i in range(bits))

    check(f"bfe.{name}", a.dtype, extract, a, start, length)
    check(f"bfi.b{bits}", a.dtype, insert, a, b, start, length)


def test_permutes_and_funnels():
    def permute(a, b, c):
        picked = [((b << 32 | a) >> 8 * (c >> 4 * i & 7) & 255, c >> 4 * i & 8) for i in range(4)]
        return sum((255 * (byte >> 7) if sign else byte) << 8 * i for i, (byte, sign) in enumerate(picked))

    values = operands(TYPES["u32"], 3)
    check("prmt.b32", "u4", permute, *values)
    check("shf.l.wrap.b32", "u4", lambda a, b, n: (b << 32 | a) << n % 32 >> 32, *values)
    check("shf.r.clamp.b32", "u4", lambda a, b, n: (b << 32 | a) >> min(n, 32), *values)


@pytest.mark.parametrize("source", TYPES)
@pytest.mark.parametrize("result", ["s16", "u32", "s64"])
def test_conversions_wrap_or_saturate(result, source):
    (a,), limits = operands(TYPES[source], 1), np.iinfo(TYPES[result])
    check(f"cvt.{result}.{source}", TYPES[result], lambda a: a, a)
    check(f"cvt.sat.{result}.{source}", TYPES[result], lambda a: max(limits.min, min(limits.max, a)), a)


def test_128_bit_division_mixes_borrows_and_carries():
    source = """__global__ void k(const unsigned long long* x, unsigned long long* y) {
        x += 3 * threadIdx.x;
        auto product = (unsigned __int128)x[0] * x[1];
        y[2 * threadIdx.x] = product / x[2];
        y[2 * threadIdx.x + 1] = product % x[2];
    }"""
    x, y = np.stack(operands(np.dtype("u8"), 3), axis=1), np.zeros((COUNT, 2), np.uint64)
    x[:, 2] |= 1
    wb.compile(source, device="sim", isolate="never", compiler_flags=["--device-int128"])["k"][1, COUNT](x, y)
    assert y.tolist() == [[a * b // c % 2**64, a * b % c] for a, b, c in x.tolist()]
