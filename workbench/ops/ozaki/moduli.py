"""The moduli, and the constants with which `rebuild.cu` turns their residues back into an integer."""

from __future__ import annotations

import functools
import math

import numpy as np

# As in kernels/ozaki/residues.cuh.
MODULI = (256, 255, 253, 251, 247, 241, 239, 233, 229, 227, 223, 217, 211, 199, 197, 193, 191, 181, 179, 173)
COUNTS = range(2, len(MODULI) + 1)

_LIMB_BITS = 40  # Twenty bytes times limbs of this size add up to less than 2^53.
_MARGIN = 2.0**-16  # In bits. It keeps a result far enough from P / 2 for a double to tell which side it is on.
_BASIS = np.dtype([("weights", "f8", (len(MODULI), 4)), ("product", "f8", 4), ("inverse", "f8")])


@functools.cache
def capacity(count: int) -> float:
    """The first `count` moduli tell apart all integers up to 2 to this power, of either sign."""
    return math.log2(math.prod(MODULI[:count])) - 1 - _MARGIN


@functools.cache
def limbs(count: int) -> int:
    return 3 if math.prod(MODULI[:count]).bit_length() <= 3 * _LIMB_BITS else 4


@functools.cache
def basis(count: int) -> np.void:
    """The kernel's `Basis`. Weight i leaves 1 by modulus i, and 0 by every other."""
    product = math.prod(MODULI[:count])

    def cut(number: int) -> list[float]:
        parts = []
        for limb in range(1, 5):
            below = number % (1 << max(product.bit_length() - limb * _LIMB_BITS, 0))
            parts.append(float(number - below))
            number = below
        return parts

    record = np.zeros(1, _BASIS)
    for i, p in enumerate(MODULI[:count]):
        record["weights"][0, i] = cut(product // p * pow(product // p, -1, p))
    record["product"], record["inverse"] = cut(product), 1 / product
    packed: np.void = record[0]
    return packed
