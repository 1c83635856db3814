"""How many moduli a product needs, and how many bits each factor then keeps. No device is involved.

A line is a row of A or a column of B. Each is scaled by a power of two until its norm is just under 2^bits, and is
rounded to integers. By Cauchy-Schwarz no entry of the integer product passes 2^(a_bits + b_bits), so the moduli
recover it exactly, and that first rounding is the only error but the result's own. It moves an entry of a row `a`
by less than |a| 2^-bits, and so the product with a column `b` by less than sqrt(k) |a| |b| 2^-bits.

`"auto"` holds each factor's share to 2 sqrt(k) u sum |a_i b_i|, with u = 2^-53. For that it needs a lower bound on
the sum. If at least n terms are not zero, the sum is at least n times their geometric mean, and that follows from
the mean exponents of the two lines.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from workbench.ops.ozaki.moduli import COUNTS, capacity

NARROW_BITS, MOST_BITS = 62, 92  # What split.cu holds in two words, and in three.

_FEWEST_BITS = 54.5  # With fewer the bound might hold, but the typical error would pass an FP64 product's.
_SLACK = 2.0**-10  # In bits: for second-order terms, and for the room that rounding up takes.


@dataclass(frozen=True)
class Survey:
    """What `summarize.cu` found. Each figure is the largest over the matrix's lines that are not all zero."""

    not_finite: float  # 1 if there is a NaN or an infinity.
    exact_bits: float  # Given this many bits, no entry is rounded.
    spread: float  # log2(norm / largest entry) + depth / k.
    depth: float  # The sum of log2(largest entry / entry), over the entries that are not zero.
    zeros: float  # Subnormal entries count as zeros, here and in `depth`.


@dataclass(frozen=True)
class Choice:
    """How a product is computed: with `moduli` moduli, or if that is None in native FP64, for the given `reason`."""

    moduli: int | None
    a_bits: float = 0.0
    b_bits: float = 0.0
    exact: bool = False  # No entry is rounded, so the result is the true product, rounded once.
    reason: str | None = None


def choose(a: Survey, b: Survey, k: int, moduli: int | None = None) -> Choice:
    """With no `moduli`, the fewest that hold the bound."""
    if a.not_finite or b.not_finite:
        return Choice(None, reason=f"{'a' if a.not_finite else 'b'} holds a NaN or an infinity")
    if moduli is None:
        rounded = _bits_if_rounded(a, b, k)
        needs = min(a.exact_bits, rounded), min(b.exact_bits, rounded)
        moduli = next((count for count in COUNTS if capacity(count) >= sum(needs)), None)
        if moduli is None or max(needs) > MOST_BITS:
            return Choice(None, reason=_too_wide(needs, k > a.zeros + b.zeros))
    total = capacity(moduli)
    # Half each, unless one factor is exact with less.
    fewer = min(a.exact_bits, b.exact_bits, total / 2)
    shares = (fewer, total - fewer) if a.exact_bits <= b.exact_bits else (total - fewer, fewer)
    exact = a.exact_bits <= min(shares[0], MOST_BITS) and b.exact_bits <= min(shares[1], MOST_BITS)
    return Choice(moduli, _kept_bits(a, shares[0], k), _kept_bits(b, shares[1], k), exact)


def _bits_if_rounded(a: Survey, b: Survey, k: int) -> float:
    terms = k - a.zeros - b.zeros
    if terms <= 0:
        return math.inf
    # log2 of |a| |b| over the lower bound on sum |a_i b_i|, for the worst pair of lines.
    excess = a.spread + b.spread + (a.depth + b.depth) * (1 / terms - 1 / k) - math.log2(terms)
    return max(52 + excess + _SLACK, _FEWEST_BITS)


def _kept_bits(survey: Survey, share: float, k: int) -> float:
    share = min(share, MOST_BITS)
    if survey.exact_bits <= share:
        return survey.exact_bits
    # Rounding adds at most sqrt(k) / 2 to a norm, and never more than doubles it.
    return share + math.log2(max(1 - math.sqrt(k) / 2 ** (share + 1), 0.5))


def _too_wide(needs: tuple[float, float], dense: bool) -> str:
    cause = "the entries span too wide a range" if dense else "the entries span too wide a range for so many zeros"
    return (
        f"{cause}: the error bound needs {math.ceil(needs[0])} bits of a's rows and {math.ceil(needs[1])} of b's "
        f"columns, and {COUNTS[-1]} moduli hold {math.floor(capacity(COUNTS[-1]))} in all, at most {MOST_BITS} of each"
    )
