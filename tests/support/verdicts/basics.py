"""Data and references for basics.cu."""

from functools import partial

import numpy as np

import workbench as wb
from tests.support.verdicts import BF16, BLOCK, EVERY, F16, F32, F64, Problem, erfc, exact, specimens


def exp_map(rng, dtype, large, reach=20):
    n, reach = 1 << 22 if large else 4096, 9 if dtype == F16 else reach
    x = rng.uniform(-reach, reach, n).astype(dtype)
    return Problem((x, wb.out(n, dtype), n), n // BLOCK, np.exp(exact(x)))


def masked(rng, dtype, large, fill=-1e9, causal=False):
    side = 1024 if large else 32
    n, fill = side * side, -6e4 if dtype == F16 and np.isfinite(fill) else fill
    x = rng.standard_normal(n).astype(dtype)
    keep = (np.tri(side).ravel() if causal else np.arange(n) < n - 24).astype(np.int32)
    return Problem((x, keep, wb.out(n, dtype), fill, n), n // BLOCK, np.where(keep, exact(x) / 8, fill))


def softmax(rng, dtype, large, spread=3):
    rows, n = (512, 4096) if large else (8, 256)
    x = (spread * rng.standard_normal((rows, n))).astype(dtype)
    e = np.exp(exact(x) - exact(x).max(1, keepdims=True))
    return Problem((x, wb.out(x.shape, dtype), n), rows, e / e.sum(1, keepdims=True))


def rms_norm(rng, dtype, large, outlier=None, quiet_row=1):
    rows, n = (512, 4096) if large else (8, 256)
    x, w = rng.standard_normal((rows, n)), (1 + rng.standard_normal(n) / 4).astype(dtype)
    x[3, 5] = outlier or x[3, 5]
    x[1] *= quiet_row
    x = x.astype(dtype)
    expected = exact(x) / np.sqrt((exact(x) ** 2).mean(1, keepdims=True) + 1e-6) * exact(w)
    return Problem((x, w, wb.out(x.shape, dtype), n), rows, expected)


def gelu(x):
    return x / 2 * erfc(-x / np.sqrt(2))


def tanh_gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def tanh_gelu_in_float32(x):
    x, half, one = x.astype(F32), F32.type(0.5), F32.type(1)
    return half * x * (one + np.tanh(F32.type(np.sqrt(2 / np.pi)) * (x + F32.type(0.044715) * x**3)))


def gemm(rng, dtype, large, then=None, spread=None, decades=0, outlier=None):
    """`spread` is that of the product, and the rows of `a` rise in scale over `decades`."""
    m, n, k = (1024, 1024, 4096) if large else (32, 32, 64)
    a, b = rng.standard_normal((m, k)), rng.standard_normal((k, n)).astype(dtype)
    a *= np.logspace(-decades, 0, m)[:, None] * (spread / np.sqrt(k) if spread else 1)
    a[5, 7] = outlier or a[5, 7]
    a = a.astype(dtype)
    product = exact(a) @ exact(b)
    return Problem((a, b, wb.out((m, n), dtype), n, k), m * n // BLOCK, then(product) if then else product)


def _centred(rng, shape, dtype):
    x = rng.standard_normal(shape)
    x[..., -1] = 4  # Large enough to be missed.
    return (x - x.mean(-1, keepdims=True)).astype(dtype)


def zero_sums(rng, dtype, large, rows=1, longest=1 << 20):
    n = longest if large else 1024
    x = _centred(rng, (rows, n), dtype)
    return Problem((x, wb.out(rows, dtype), n), rows, x.astype(np.longdouble).sum(1))


def atomic_sum(rng, dtype, large):
    n = 1 << 22 if large else 2048
    x = _centred(rng, n, dtype)
    return Problem(
        (x, np.zeros(1, F64 if dtype == F64 else F32), n), 512 if large else 8, x.astype(np.longdouble).sum()
    )


def variance(rng, dtype, large, rows=1):
    n = 1 << 14 if large else 1024
    x = (rng.standard_normal((rows, n)) + (1e5 if dtype == F64 else 300)).astype(dtype)
    return Problem((x, wb.out(rows, dtype), n), rows, x.astype(np.longdouble).var(1))


def scan(rng, dtype, large, late_outlier=None):
    rows, n = (1, 1 << 20) if large else (4, 512)
    x = rng.standard_normal((rows, n))
    x[:, -8] = late_outlier or x[:, -8]
    x = x.astype(dtype)
    return Problem((x, wb.out(x.shape, dtype), n), rows, np.cumsum(x.astype(np.longdouble), 1))


WIDE, NARROW = (F32, F64), (F16, BF16)
PLAIN = {"PLAIN": EVERY}
GROSS = dict.fromkeys(["ZERO_BELOW_8", "GARBAGE_BELOW_0", "PLUS_4000", "MINUS_1", "CLAMPED_AT_0"], (F32,))

BASICS = specimens("basics.cu", [
    ("exp_map", "wide", exp_map, {**PLAIN, "BASE_TWO": EVERY},
     {**GROSS, "ZERO_BELOW_MINUS_15": (BF16, *WIDE), "PLUS_A_MILLIONTH": EVERY, "NARROWED": WIDE}),
    ("exp_map", "underflowing", partial(exp_map, reach=88), {"PLAIN": (BF16, F32)}, {"ZERO_BELOW_MINUS_15": (F32,)}),
    ("masked_scale", "padding", masked, PLAIN, {"ZERO_SCORES": (F32,), "WRONG_SCALE": EVERY}),
    ("masked_scale", "causal", partial(masked, causal=True), {"PLAIN": (F32,)}, {"WRONG_SCALE": (BF16, F32)}),
    ("masked_scale", "infinite", partial(masked, fill=-np.inf), {"PLAIN": (F32,)}, {"WRONG_SCALE": (F32,)}),
    ("softmax", "normal", softmax, {**PLAIN, "NARROW_ARITHMETIC": NARROW},
     {"ZERO_SMALL": EVERY, "EPSILON_IN_SUM": (BF16, *WIDE), "SKIPS_LAST": WIDE}),
    ("softmax", "peaked", partial(softmax, spread=20), PLAIN, {"ZERO_SMALL": (BF16, F32)}),
    ("rms_norm", "normal", rms_norm, {**PLAIN, "NARROW_ARITHMETIC": NARROW}, {"N_MINUS_1": WIDE}),
    ("rms_norm", "outlier", partial(rms_norm, outlier=5e4), PLAIN, {"ZERO_SMALL": (BF16, F32), "NARROWED": WIDE}),
    ("rms_norm", "quiet_row", partial(rms_norm, quiet_row=1e-3), {"PLAIN": (BF16,)}, {"NO_EPSILON": NARROW}),
    ("gemm", "normal", gemm, PLAIN, {"NARROWED": WIDE}),
    ("gemm", "unlike_rows", partial(gemm, decades=6), PLAIN, {"SKIPS_LAST": (BF16, *WIDE)}),
    ("gemm", "outlier", partial(gemm, outlier=1e4), PLAIN, {"SKIPS_LAST": EVERY}),
    ("gemm_gelu", "unit", partial(gemm, then=gelu, spread=1), PLAIN, {"TANH_GELU": WIDE, "SIGMOID_GELU": (F16, *WIDE)}),
    ("gemm_gelu", "unscaled", partial(gemm, then=gelu), PLAIN, {"ZERO_TAIL": EVERY, "TANH_GELU": (F32,)}),
    ("gemm_gelu", "tanh", partial(gemm, then=tanh_gelu, spread=3), {"TANH_GELU": EVERY}, {"PLAIN": WIDE}),
    ("gemm_gelu", "own_dtype", partial(gemm, then=tanh_gelu_in_float32), {"TANH_GELU": (*NARROW, F32)},
     {"ZERO_TAIL": (F32,)}),
    ("row_sum", "zero", zero_sums, PLAIN, {"SKIPS_LAST": EVERY, "NARROWED": WIDE}),
    ("row_sum", "zeros", partial(zero_sums, rows=48, longest=4096), {**PLAIN, "SERIAL": (F32,)}, {"NARROWED": WIDE}),
    ("atomic_sum", "zero", atomic_sum, PLAIN, {"SKIPS_LAST": (F32,)}),
    ("variance", "offset", variance, {"PLAIN": WIDE}, {"ONE_PASS": WIDE}),
    ("variance", "offsets", partial(variance, rows=16), {"PLAIN": WIDE}, {"ONE_PASS": WIDE}),
    ("scan", "normal", scan, PLAIN, {"EXCLUSIVE": EVERY, "SHORT_CARRY": WIDE}),
    ("scan", "outlier", partial(scan, late_outlier=6e4), PLAIN, {"SHORT_CARRY": (F32,), "NARROWED": WIDE}),
])  # fmt: skip
