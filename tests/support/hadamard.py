"""References for the library's tests, straight from the definitions and in extended precision."""

import ml_dtypes
import numpy as np

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
DTYPES = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]

# Relative L2 error: the stated bounds, for random data.
BOUND = {
    "float16": 4.3e-4,
    "bfloat16": 3.4e-3,
    "float32": 2e-7,
    "complex64": 2e-7,
    "float64": 1e-15,
    "complex128": 1e-15,
}


def matrix(length):
    index = np.arange(length)
    return 1 - 2 * (np.bitwise_count(index[:, None] & index) % 2).astype(np.int8)


def widen(x):
    if x.dtype.kind == "c":
        return x.astype(np.clongdouble)
    return (x.astype(np.float32) if x.dtype == BFLOAT16 else x).astype(np.longdouble)


def transform(x, axis=-1):
    """By explicit matrices: H of a length ab is the Kronecker product of those of a and b."""
    moved = np.moveaxis(widen(x), axis, -1)
    y, done = moved, 1
    while done < moved.shape[-1]:
        factor = min(8, moved.shape[-1] // done)
        y = np.einsum("ij,ajb->aib", matrix(factor), y.reshape(-1, factor, done))
        done *= factor
    return np.moveaxis(y.reshape(moved.shape), -1, axis)


def iqp(params, qubits):
    bits = np.arange(1 << qubits)[:, None] >> np.arange(qubits) & 1
    pairs = [bits[:, i] * bits[:, j] for i in range(qubits) for j in range(i + 1, qubits)]
    terms = np.column_stack([bits, *pairs])[:, : params.shape[1]]
    return transform(np.exp(1j * (params.astype(np.longdouble) @ terms.T))) / (1 << qubits)


def random(shape, dtype, seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def error(got, wanted):
    """Relative L2; NaN if there is any, which fails every comparison."""
    return float(np.sqrt(np.sum(np.abs(widen(got) - wanted) ** 2) / np.sum(np.abs(wanted) ** 2)))


def ordered_matrix(length, order):
    """Walsh's order is by the number of sign changes. Paley's doubles each row's entries, and then alternates them."""
    rows = matrix(length)
    if order == "sequency":
        return rows[np.argsort(np.count_nonzero(np.diff(rows), axis=1))]
    paley = np.ones((1, 1), np.int8)
    while len(paley) < length:
        paley = np.vstack([np.kron(paley, [1, 1]), np.kron(paley, [1, -1])])
    return paley if order == "dyadic" else rows


def rotated(x, factor, axis=-1, signs=1, inverse=False):
    """kron(factor, Sylvester's matrix) times signs * x; or if `inverse`, the transposes in the other order."""
    moved = np.moveaxis(widen(x), axis, -1)
    stacked = (moved if inverse else moved * signs).reshape(-1, len(factor), moved.shape[-1] // len(factor))
    y = ((factor.T if inverse else factor) @ transform(stacked)).reshape(moved.shape)
    return np.moveaxis(y * signs if inverse else y, -1, axis)


def random_signs(shape, dtype="int8", seed=1):
    return np.random.default_rng(seed).choice([-1, 1], shape).astype(dtype)
