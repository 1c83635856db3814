"""Cuts a product into blocks whose residues fit a fixed amount of memory. No device is involved."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from workbench.runtime.limits import round_up

Engine = Literal["hopper", "cublas", "portable"]  # What makes the INT8 products.

SPAN = 128  # The kernels take the inner index in runs of this length.
MOST_BYTES = 8 << 30

_SHARE_OF_MEMORY = 8  # One part in so many of the card's.
_SIMULATED_BYTES = 256 << 20
_LONGEST_K = 1 << 16  # A sum of this many products of bytes is at most 2^30 if they are signed, and under 2^32 if not.
_MOST_LINES = 1 << 20  # Keeps the kernels' indices within 32 bits.


def line_unit(engine: Engine) -> int:
    """Rows and columns are padded to a multiple of this."""
    return 256 if engine == "hopper" else 64


def memory_cap(card_bytes: int | None) -> int:
    return _SIMULATED_BYTES if card_bytes is None else min(MOST_BYTES, card_bytes // _SHARE_OF_MEMORY)


@dataclass(frozen=True)
class Block:
    """The padded size of the largest part of a product that is worked on at once."""

    m: int
    n: int
    k: int

    def buffers(self, moduli: int, engine: Engine) -> tuple[int, int, int, int]:
        """The bytes for the residues of A, B and C, and for INT32 products where those reach memory."""
        c = moduli * self.m * self.n
        return moduli * self.m * self.k, moduli * self.n * self.k, c, 0 if engine == "hopper" else 4 * c


def largest_block(m: int, n: int, k: int, moduli: int, engine: Engine, cap: int) -> Block:
    """Rows are cut first: B's residues then serve every block, and nothing is split twice."""
    sizes, units = (m, n, k), (line_unit(engine), line_unit(engine), SPAN)
    parts = [-(-m // _MOST_LINES), -(-n // _MOST_LINES), -(-k // _LONGEST_K)]
    while True:
        sides = [round_up(-(-size // count), unit) for size, count, unit in zip(sizes, parts, units, strict=True)]
        block = Block(*sides)
        cuttable = [axis for axis in range(3) if sides[axis] > units[axis]]
        if not cuttable or sum(block.buffers(moduli, engine)) <= cap:
            return block
        axis = max(cuttable, key=lambda axis: sides[axis] * (8, 1, 1)[axis])
        parts[axis] += 1 + parts[axis] // 8
