"""Data and references for assorted.cu."""

import functools
from functools import partial

import numpy as np

import workbench as wb
from tests.support.verdicts import BF16, BLOCK, EVERY, F16, F32, F64, Problem, exact, specimens

N = 2048


def _map(inputs, dtype, expected, *more):
    return Problem((*inputs, wb.out(expected.shape, dtype), *more), expected.size // BLOCK, expected)


def softplus(rng, dtype, _):
    x = rng.uniform(-25, 25, N).astype(dtype)
    return _map([x], dtype, np.logaddexp(0, exact(x)))


def exp_minus_one(rng, dtype, _):
    x = (rng.choice([-1, 1], N) * 10 ** rng.uniform(-12 if dtype == F64 else -7, 0, N)).astype(dtype)
    return _map([x], dtype, np.expm1(exact(x)))


def swiglu(rng, dtype, _):
    x, gate = rng.standard_normal(N).astype(dtype), rng.normal(0, 3 if dtype == F16 else 5, N).astype(dtype)
    return _map([x, gate], dtype, exact(x) * exact(gate) / (1 + np.exp(-exact(gate))))


def tanh_backward(rng, dtype, _):
    x, gradient = rng.normal(0, 2, N).astype(dtype), rng.standard_normal(N).astype(dtype)
    return _map([x, gradient], dtype, exact(gradient) / np.cosh(exact(x)) ** 2)


def rotary(rng, dtype, _):
    x = rng.standard_normal((64, 32)).astype(dtype)
    turned = exact(x).view(np.complex128) * np.exp(1j * np.outer(np.arange(64), 10000 ** (-np.arange(16) / 16)))
    return _map([x], dtype, turned.view(np.float64))


def adam(rng, dtype, _):
    scale = 10 ** rng.uniform(-5, 0, N)
    m, v = (scale * rng.standard_normal(N)).astype(dtype), (scale**2).astype(dtype)
    return _map([m, v], dtype, exact(m) / 0.9 / (np.sqrt(exact(v) / 0.9) + 1e-8))


def laplacian(rng, dtype, _):
    x = (np.sin(np.arange(N) / 3) * np.exp(-np.arange(N) / 200)).astype(dtype)
    return _map([x], dtype, np.diff(np.pad(x.astype(np.longdouble), 1, "edge"), 2), N)


def layer_norm(rng, dtype, _):
    x = ((rng.standard_normal((8, 256)) + 5) * np.logspace(-2, 1, 8)[:, None]).astype(dtype)
    centred = exact(x) - exact(x).mean(1, keepdims=True)
    return Problem((x, wb.out(x.shape, dtype), 256), 8, centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5))


def log_softmax(rng, dtype, _, confident=0):
    x = rng.normal(0, 2, (16, 128))
    x[:, 3] += confident
    x = x.astype(dtype)
    shifted = x.astype(np.longdouble) - exact(x).max(1, keepdims=True)
    return Problem((x, wb.out(x.shape, dtype), 128), 16, shifted - np.log(np.exp(shifted).sum(1, keepdims=True)))


def attention(rng, dtype, _):
    scores, values = rng.standard_normal((32, 32)).astype(dtype), rng.standard_normal((32, BLOCK)).astype(dtype)
    p = np.tril(np.exp(exact(scores)))
    return _map([scores, values], dtype, p / p.sum(1, keepdims=True) @ exact(values), 32)


def tones(rng, dtype, _):
    x = np.cos(2 * np.pi * np.outer(np.arange(128), rng.integers(1, 60, 3)) / 128).sum(1).astype(dtype)
    return _map([x], dtype, np.fft.fft(exact(x)).real, 128)


def butterflies(rng, dtype, _):
    x = (rng.standard_normal((64, 32)) * np.logspace(-3, 2, 64)[:, None]).astype(dtype)
    return _map([x], dtype, exact(x) @ functools.reduce(np.kron, [np.array([[1, 1], [1, -1]])] * 5))


def distances(rng, dtype, _):
    x = (rng.standard_normal((32, 8)) * np.repeat([1e-3, 1], 16)[:, None] + 3).astype(dtype)
    return _map([x], dtype, ((exact(x)[:, None] - exact(x)) ** 2).sum(2), 32)


def high_pass(rng, dtype, _):
    x = np.where(np.arange(N) % 256 < 64, 200, rng.integers(0, 256, N)).astype(np.uint8)
    weighted = (w * np.roll(exact(x), -i) for i, w in enumerate([-0.1, -0.2, 0.6, -0.2, -0.1]))
    return _map([x], dtype, sum(weighted), N)


def relu_gemm(rng, dtype, _, narrow_reference=False):
    a, b = rng.standard_normal((32, 64)).astype(dtype), rng.standard_normal((64, 32)).astype(dtype)
    product = (a.astype(F32) @ b.astype(F32)).astype(dtype) if narrow_reference else exact(a) @ exact(b)
    return _map([a, b], dtype, np.maximum(product, product.dtype.type(0)), 32, 64)


def decay(rng, dtype, _):
    x = (rng.standard_normal((64, BLOCK)) * (np.arange(64) < 8)[:, None]).astype(dtype)
    steps = np.subtract.outer(np.arange(64), np.arange(64))
    return Problem((x, wb.out(x.shape, dtype), 64), 1, np.tril(0.7**steps) @ exact(x))


WIDE, NARROW, RANGY = (F32, F64), (F16, BF16), (BF16, F32, F64)
PLAIN = {"PLAIN": EVERY}
EITHER = {**PLAIN, "NARROW_ARITHMETIC": NARROW}
REORDERED = {**PLAIN, "REORDERED": EVERY}

ASSORTED = specimens("assorted.cu", [
    ("softplus", "wide", softplus, PLAIN, {"NAIVE": RANGY, "CUT_OFF": EVERY}),
    ("exp_minus_one", "small", exp_minus_one, PLAIN, {"NAIVE": RANGY, "SHORT_SERIES": EVERY}),
    ("swiglu", "wide", swiglu, {**EITHER, **REORDERED}, {"CUT_OFF": EVERY}),
    ("tanh_backward", "normal", tanh_backward, PLAIN, {"CUT_OFF": EVERY}),
    ("rotary", "normal", rotary, EITHER, {"ROUGH_CONSTANT": EVERY}),
    ("adam", "unlike", adam, {"PLAIN": RANGY}, {"EPSILON_OUTSIDE": RANGY, "NO_BIAS_CORRECTION": RANGY}),
    ("laplacian", "fading", laplacian, REORDERED, {"ZERO_EDGE": EVERY, "WRAPS": WIDE}),
    ("layer_norm", "offset", layer_norm, PLAIN, {"EPSILON_OUTSIDE": EVERY}),
    ("log_softmax", "normal", log_softmax, REORDERED, {"CUT_OFF": EVERY}),
    ("log_softmax", "confident", partial(log_softmax, confident=20), REORDERED, {}),
    ("attention", "causal", attention, EITHER, {"NO_RESCALE": EVERY, "MASK_OFF_BY_ONE": EVERY}),
    ("cosine_transform", "tones", tones, PLAIN, {"DROPS_A_TERM": EVERY, "ROUGH_CONSTANT": EVERY}),
    ("butterflies", "unlike_rows", butterflies, EITHER, {"CUT_OFF": EVERY}),
    ("distances", "cluster", distances, PLAIN, {"EXPANDED": (F32,)}),
    ("high_pass", "bytes", high_pass, PLAIN, {"TRUNCATES": EVERY}),
    ("relu_gemm", "normal", relu_gemm, EITHER, {"STALE_TILE": EVERY}),
    ("relu_gemm", "own_dtype", partial(relu_gemm, narrow_reference=True), {"PLAIN": (*NARROW, F32)}, {}),
    ("decay", "impulse", decay, PLAIN, {"ROUGH_CONSTANT": EVERY, "CUT_OFF": RANGY}),
])  # fmt: skip
