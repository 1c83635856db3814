from fractions import Fraction

import numpy as np
import pytest

from tests.support import hadamard
from workbench.ops import cases, factors, reference


def test_extended_sums_have_twice_the_digits():
    x = hadamard.random((1, 64), "float64")
    high, low = reference.fwt(x, extended=True)
    for signs, a, b in zip(hadamard.matrix(64).tolist(), high[0], low[0], strict=True):
        exact = sum(sign * Fraction(value) for sign, value in zip(signs, x[0], strict=True))
        assert abs(Fraction(a) + Fraction(b) - exact) < 1e-28


@pytest.mark.parametrize(("extended", "bound"), [(False, 1e-13), (True, 1e-28)])
@pytest.mark.parametrize("length", [12, 80])
def test_a_factor_stands_left_of_sylvesters_matrix(length, extended, bound):
    factor, x = factors.default_factor(length), hadamard.random((2, length), "float64")
    assert (factor != factor.T).any()
    high, low = reference.fwt(x, factor=factor, extended=extended)
    matrix = np.kron(factor, hadamard.matrix(length // len(factor))).astype(int)
    for signs, a, b in zip(matrix.tolist(), high[1], low[1], strict=True):
        exact = sum(sign * Fraction(value) for sign, value in zip(signs, x[1], strict=True))
        assert abs(Fraction(a) + Fraction(b) - exact) < bound


def test_plain_sums_leave_the_input_alone():
    x = hadamard.random((3, 128), "complex128")
    high, _ = reference.fwt(x)
    assert hadamard.error(high, hadamard.transform(x)) < 1e-15


@pytest.mark.parametrize("count", [6, 21])
def test_iqp(count):
    params = cases.random_angles(3, count)
    high, low = reference.iqp(params, 6)
    assert hadamard.error(high + low, hadamard.iqp(params, 6)) < 2e-16
