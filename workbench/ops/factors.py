"""Hadamard matrices, by the constructions of Sylvester, Paley and Williamson.

A length K 2^m has the matrix kron(factor, Sylvester(2^m)). Data that was rotated with one of these needs the very
same one to be rotated back, so no matrix here may ever change.
"""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.errors import LaunchError

MAX_BITS = 30
MAX_ORDER = 172  # Every multiple of 4 up to this has a factor.
LENGTHS = f"a length is 2**m or K * 2**m, where K is a multiple of 4 up to {MAX_ORDER}, and at most 2**{MAX_BITS}"

_LARGEST_MATRIX = 1 << 15  # 1 GiB.
_ORDERS = (1, *range(12, MAX_ORDER + 1, 8))  # Four times an odd number. Sylvester's doubling gives the others.

# Williamson's four symmetric circulants, by their size n: a first row has -1 at these places i, and at n - i.
_WILLIAMSON = {
    23: ((2, 4, 6, 7, 11), (1, 2, 3, 4, 10), (3, 6, 9, 10), (2, 3, 4, 5, 6, 8, 10)),
    29: ((1, 2, 4, 6, 14), (1, 2, 5, 6, 7, 8, 10, 12), (1, 2, 6, 7, 10, 12, 13), (3, 7, 9, 10, 11, 12)),
    39: (
        (1, 5, 8, 9, 10, 11, 12, 13, 15, 16, 18),
        (2, 3, 4, 6, 11, 12, 13, 15, 16, 17, 19),
        (1, 3, 6, 8, 9, 11, 12, 15, 16, 17, 18, 19),
        (1, 3, 6, 7, 8, 9, 13, 14, 17, 18, 19),
    ),
    # Cyclotomic classes: each is a place times the cube roots of unity, 1, 6 and 36.
    43: tuple(
        tuple(place * root % 43 for place in places for root in (1, 6, 36))
        for places in ((1, 3, 10), (1, 2, 4), (3, 4, 9), (1, 3, 4, 5))
    ),
}

Matrix = NDArray[np.int8]


@dataclass(frozen=True)
class Factor:
    """A square matrix of +1 and -1, in a form that can be a key."""

    order: int
    entries: bytes

    @classmethod
    def of(cls, matrix: Any) -> Factor:
        return cls(len(matrix), matrix.astype(np.int8).tobytes())

    @property
    def matrix(self) -> Matrix:
        return np.frombuffer(self.entries, np.int8).reshape(self.order, self.order)

    @property
    def transposed(self) -> Factor:
        return Factor.of(self.matrix.T)

    @property
    def is_hadamard(self) -> bool:
        matrix = self.matrix.astype(np.float32)
        return np.array_equal(matrix @ matrix.T, self.order * np.eye(self.order))


def hadamard(n: int) -> Matrix:
    """The n x n matrix of +1 and -1 that `wb.fwt` multiplies by, as int8.

    Args:
        n: 2**m or K * 2**m, where K is a multiple of 4 up to 172. At most 2**15.

    Returns:
        `np.kron(wb.hadamard(K), wb.hadamard(n // K))`, where K is 1 for a power of two, and otherwise four times the
        odd part of `n`. A power of two has Sylvester's matrix. The others are in general not symmetric.

    Raises:
        LaunchError: There is no such matrix here. The message names the nearest lengths that have one.

    Example:
        >>> h = wb.hadamard(12).astype(int)
        >>> bool((h @ h.T == 12 * np.eye(12)).all())
        True
    """
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or not 1 <= n <= _LARGEST_MATRIX:
        raise LaunchError(
            f"hadamard: n must be a whole number from 1 to 2**15, not {n!r}. wb.fwt takes longer rows, with no matrix."
        )
    if not is_length(int(n)):
        raise LaunchError(f"hadamard: n is {n}, {why_no_matrix(int(n))}")
    factor = default_factor(int(n))
    return np.kron(factor, _sylvester(int(n) // len(factor))).astype(np.int8, copy=False)


def _order_of(length: int) -> int:
    odd = length // (length & -length)
    return 1 if odd == 1 else 4 * odd


def is_length(length: int) -> bool:
    """Whether a factor of ours serves it."""
    return 1 <= length <= 1 << MAX_BITS and _order_of(length) <= MAX_ORDER and length % _order_of(length) == 0


def nearest_lengths(length: int) -> tuple[int, ...]:
    """The next below and the next above, where there is one."""
    served = [order << bits for order in _ORDERS for bits in range(MAX_BITS + 1) if is_length(order << bits)]
    below, above = [n for n in served if n < length], [n for n in served if n > length]
    return (*sorted(below)[-1:], *sorted(above)[:1])


def why_no_matrix(length: int) -> str:
    """Ends a sentence that has named the length."""
    nearest = nearest_lengths(length)
    verb = "lengths that have one are" if len(nearest) > 1 else "length that has one is"
    return f"and has no Hadamard matrix here. The nearest {verb} {' and '.join(map(str, nearest))}: {LENGTHS}."


def default_factor(length: int) -> Matrix:
    """For a length that `is_length`. It is shared, and so read-only."""
    return _factor(_order_of(length))


@functools.cache
def _factor(order: int) -> Matrix:
    if order == 1:
        matrix = _sylvester(1)
    elif order // 4 in _WILLIAMSON:
        matrix = _williamson(order // 4)
    else:
        matrix = _paley_one(order - 1) if _prime_power(order - 1) else _paley_two(order // 2 - 1)
    factor: Matrix = matrix.astype(np.int8)
    factor.flags.writeable = False
    return factor


def _sylvester(size: int) -> Matrix:
    matrix = np.ones((1, 1), np.int8)
    while len(matrix) < size:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return matrix


def _prime_power(number: int) -> tuple[int, int] | None:
    """The prime and the exponent."""
    prime = next(divisor for divisor in range(2, number + 1) if number % divisor == 0)
    return next(((prime, power) for power in range(1, number.bit_length()) if prime**power == number), None)


def _jacobsthal(size: int) -> Any:
    """Entry (i, j) is 1 if j - i is a square in the field of `size` elements, -1 if it is not, and 0 if it is zero.

    The elements are polynomials modulo a prime, reduced by the first monic polynomial that makes them a field.
    """
    field = _prime_power(size)
    assert field is not None
    prime, degree = field
    elements = np.array(list(itertools.product(range(prime), repeat=degree)))  # The leading coefficient is first.
    worth = prime ** np.arange(degree)[::-1]
    for tail in elements:
        remainders = (np.polydiv(np.convolve(element, element), [1, *tail])[1] for element in elements[1:])
        squares = {int(np.polyval(remainder % prime, prime)) for remainder in remainders}
        if len(squares) == size // 2 and 0 not in squares:  # With zero divisors, there would be fewer.
            break
    character = np.array([0] + [1 if number in squares else -1 for number in range(1, size)])
    return character[(elements[None] - elements[:, None]) % prime @ worth]


def _bordered(size: int, column: int) -> Any:
    ones = np.ones((1, size), int)
    return np.block([[np.zeros((1, 1), int), ones], [column * ones.T, _jacobsthal(size)]])


def _paley_one(size: int) -> Any:
    """Of order `size` + 1, for a prime power that leaves 3 by 4."""
    return np.eye(size + 1, dtype=int) + _bordered(size, -1)


def _paley_two(size: int) -> Any:
    """Of order 2 (`size` + 1), for a prime power that leaves 1 by 4."""
    return np.kron(_bordered(size, 1), [[1, 1], [1, -1]]) + np.kron(np.eye(size + 1, dtype=int), [[1, -1], [-1, -1]])


def _williamson(size: int) -> Any:
    offsets = (np.arange(size) - np.arange(size)[:, None]) % size
    a, b, c, d = (np.where(np.isin(offsets, p) | np.isin(offsets.T, p), -1, 1) for p in _WILLIAMSON[size])
    return np.block([[a, b, c, d], [-b, a, -d, c], [-c, d, a, -b], [-d, -c, b, a]])
