"""Plain, slow and more precise versions of the library's operations, to check it against.

They take NumPy or CuPy arrays, and share no code or layout with the kernels.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np


def _two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded sum, and exactly what the rounding lost (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def fwt(x: Any, *, factor: Any = None, extended: bool = False) -> tuple[Any, Any]:
    """The transform along the last axis, as two float64 or complex128 arrays whose sum it is.

    The second holds the rounding errors if `extended`, which gives about 30 digits; otherwise it is zero. With a
    K x K `factor` of +-1, an array of the same library as `x`, the matrix is `kron(factor, Sylvester)`.
    """
    order = 1 if factor is None else len(factor)
    high = x.astype(np.complex128 if x.dtype.kind == "c" else np.float64, order="C")
    low = high * 0
    for bit in range((x.shape[-1] // order).bit_length() - 1):
        highs, lows = high.reshape(-1, 2, 1 << bit), low.reshape(-1, 2, 1 << bit)
        a, b = highs[:, 0], highs[:, 1]
        if extended:
            (plus, plus_lost), (minus, minus_lost) = _two_sum(a, b), _two_sum(a, -b)
            lows[:, 0], lows[:, 1] = lows[:, 0] + lows[:, 1] + plus_lost, lows[:, 0] - lows[:, 1] + minus_lost
        else:
            plus, minus = a + b, a - b
        highs[:, 0], highs[:, 1] = plus, minus
    return (high, low) if factor is None else _times_factor(factor, high, low, extended)


def _times_factor(factor: Any, high: Any, low: Any, extended: bool) -> tuple[Any, Any]:
    """Block i of each row becomes the sum over j of `factor[i, j]` times block j."""
    blocks = -1, len(factor), high.shape[-1] // len(factor)
    highs, lows = high.reshape(blocks), low.reshape(blocks)
    total, lost = highs * 0, highs * 0
    for j in range(len(factor)):
        signs = factor[:, j, None]
        if extended:
            total, rounding = _two_sum(total, signs * highs[:, j, None])
            lost += rounding + signs * lows[:, j, None]
        else:
            total += signs * highs[:, j, None]
    return total.reshape(high.shape), lost.reshape(high.shape)


def iqp_angles(params: Any, qubits: int, xp: Any = np) -> Any:
    """theta(x) for every x, a row for each sample. It is exact for multiples of 2^-30 below 2^10."""
    pairs = {pair: qubits + k for k, pair in enumerate(itertools.combinations(range(qubits), 2))}
    params, theta = xp.asarray(params), xp.zeros((len(params), 1))
    for j in range(qubits):
        gain = params[:, j : j + 1]  # What setting qubit j adds, for each setting of the qubits below.
        for i in range(j if params.shape[1] > qubits else 0):
            gain = xp.concatenate([gain, gain + params[:, pairs[i, j], None]], axis=1)
        theta = xp.concatenate([theta, theta + gain], axis=1)
    return theta


def iqp(params: Any, qubits: int, xp: Any = np) -> tuple[Any, Any]:
    """The amplitudes, in two parts like `fwt`'s. Rows of only `qubits` parameters have no pair terms."""
    return fwt(xp.exp(1j * iqp_angles(params, qubits, xp)) * 2.0**-qubits, extended=True)
