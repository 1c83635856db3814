"""Matrices for the Ozaki product's tests, and their true products in Python's integers."""

import math
from fractions import Fraction

import numpy as np

U = Fraction(1, 2**53)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def whole(*shape, largest=1000):
    return np.random.default_rng(shape).integers(-largest, largest + 1, shape).astype(np.float64)


def spread(*shape, bits, seed=0):
    """Normal entries, each times a power of two from 2^-bits to 2^bits."""
    return np.ldexp(normal(*shape, seed=seed), np.random.default_rng(seed).integers(-bits, bits + 1, shape))


def fractions(x):
    return np.vectorize(Fraction, otypes=[object])(x)


def _integers(x):
    exact = fractions(x)
    scale = max(value.denominator for value in exact.flat)
    return np.vectorize(int, otypes=[object])(exact * scale), scale


def true_product(a, b):
    (left, a_scale), (right, b_scale) = _integers(a), _integers(b)
    return (left @ right) * Fraction(1, a_scale * b_scale)


def share_of_bound(c, a, b):
    """The worst entry's error, over the bound that `moduli="auto"` promises for it."""
    errors = abs(fractions(c) - true_product(a, b))
    bounds = true_product(abs(a), abs(b)) * Fraction(4 * math.sqrt(len(b)) + 1) * U
    pairs = zip(errors.flat, bounds.flat, strict=True)
    return max(float(error / bound) if bound else math.inf if error else 0.0 for error, bound in pairs)


def relative_error(c, a, b):
    wanted = a.astype(np.longdouble) @ b.astype(np.longdouble)
    return float(np.linalg.norm(c - wanted) / np.linalg.norm(wanted))


# Pairs of factors that `"auto"` must take on, by what makes them hard.
HARD = {
    "normal": lambda: (normal(9, 300), normal(300, 7)),
    "one term": lambda: (normal(5, 1), normal(1, 6)),
    "all of one sign and size": lambda: (np.full((3, 256), 2 - 2.0**-52), np.full((256, 4), -(2 - 2.0**-52))),
    "a spread of exponents": lambda: (spread(6, 200, bits=8), spread(200, 5, bits=8, seed=1)),
    "scales that cancel": lambda: (normal(6, 40) * 1.4 ** np.arange(40), normal(40, 5) / 1.4 ** np.arange(40)[:, None]),
    "lines of any scale": lambda: (
        np.ldexp(normal(5, 50), np.array([[-500], [-320], [0], [310], [500]])),
        np.ldexp(normal(50, 3), np.array([-400, 0, 490])),
    ),
    "huge by tiny": lambda: (np.ldexp(normal(4, 33), 1020), np.ldexp(normal(33, 4), -1010)),
    "subnormal": lambda: (np.ldexp(normal(4, 9), -1060), np.ldexp(normal(9, 4), 900)),
    "one tiny entry": lambda: (np.where(np.eye(4, 400), 1e-300, normal(4, 400)), normal(400, 4)),
    "half zeros": lambda: (np.maximum(normal(6, 200), 0), normal(200, 6)),
    "triangular": lambda: (np.triu(normal(24, 24)), np.tril(normal(24, 24, seed=1))),
    "a line of zeros": lambda: (normal(4, 50) * [[1], [0], [1], [1]], normal(50, 3) * [0, 1, 1]),
    "a product that cancels": lambda: (normal(20, 20), np.linalg.inv(normal(20, 20))),
}
