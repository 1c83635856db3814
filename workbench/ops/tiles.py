"""The tile that each pass of a transform works in, and the tuned knobs for it. `kernels/tile.cuh` explains them.

Sizes are log2 throughout. The choices were measured on Hopper, where `benchmarks/fwt.py` shows their effect.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from workbench.runtime.limits import capability, limits

# Each is a file in kernels/, and names the kernel in it.
Engine = Literal["butterfly", "tensor", "sliced"]

_STATIC_SHARED_BYTES = 48 << 10
_LARGEST_TILE = 17  # 128 KiB: half of a multiprocessor's registers.
_AHEAD_BYTES = 8 << 20  # Twice as much is evicted from Hopper's L2 before its turn comes.


@dataclass(frozen=True)
class Element:
    """A real type as the kernels know it. A complex number is two of them."""

    name: str
    size_bits: int
    slices: int = 0  # The INT8 slices that hold all of its precision.

    @property
    def size(self) -> int:
        return 1 << self.size_bits

    @property
    def vector_bits(self) -> int:
        return 4 - self.size_bits


_FLOAT, _DOUBLE = Element("float", 2, slices=4), Element("double", 3, slices=7)
ELEMENTS = {
    "float16": Element("__half", 1),
    "bfloat16": Element("__nv_bfloat16", 1),
    "float32": _FLOAT,
    "float64": _DOUBLE,
    "complex64": _FLOAT,
    "complex128": _DOUBLE,
}


@dataclass(frozen=True)
class Tile:
    """2^`bits` elements, 2^`column_bits` to a row, of whose index `first_bit` up to `end_bit` are transformed."""

    bits: int
    column_bits: int
    first_bit: int
    end_bit: int

    @property
    def strided(self) -> bool:
        return self.column_bits < self.bits


@dataclass(frozen=True)
class Method:
    """One way to transform one type on one architecture."""

    engine: Engine
    element: Element
    arch: str

    @property
    def word_bits(self) -> int:
        """The bytes that an element takes in registers and shared memory."""
        return self.element.size_bits if self.engine == "tensor" else max(self.element.size_bits, 2)

    @property
    def smallest_tile(self) -> int:
        """Small blocks come closest to a copy's speed: one warp, with 128 bytes a thread."""
        return 12 - self.word_bits if self.engine == "butterfly" else 11

    @property
    def largest_tile(self) -> int:
        return min(limits(self.arch).shared_per_block.bit_length() - 1, _LARGEST_TILE) - self.word_bits

    def dynamic_shared(self, tile: Tile) -> int:
        size = 1 << (tile.bits + self.word_bits)
        return size if size > _STATIC_SHARED_BYTES else 0

    def reg_bits(self, tile: Tile) -> int:
        """More elements a thread mean fewer exchanges; fewer mean more warps to hide latency with."""
        held = tile.bits + self.word_bits
        if self.engine == "tensor":
            return 7 if held >= 16 else 6 if tile.strided and held == 15 else 5
        if self.engine == "sliced":
            return (8 if held >= 14 + self.word_bits else 7) - self.word_bits
        if self.element.size == 2:
            return 6 if held >= 15 else 5
        if held == 17 or (tile.strided and held == 16):
            return 8 - self.word_bits
        return (6 if held in (13, 14) and not tile.strided else 7) - self.word_bits

    def max_registers(self, tile: Tile) -> int:
        """Twice what the data takes, so that a multiprocessor holds 128 KiB of it."""
        data = 1 << (self.reg_bits(tile) + self.word_bits - 2)
        if self.engine == "sliced":
            return min(128, 65536 >> (tile.bits - self.reg_bits(tile)))
        return min(128, max(48, data * (4 if self.engine == "tensor" else 2)))

    def ahead(self, tile: Tile) -> int:
        """How many tiles ahead a block prefetches. The distance depends on the L2, so only Hopper does."""
        held = tile.bits + self.word_bits
        wanted = held == 17 or (held == 16 and self.engine == "butterfly" and not tile.strided)
        if not wanted or self.engine == "sliced" or capability(self.arch) != 90:
            return 0
        return _AHEAD_BYTES >> (tile.bits + self.element.size_bits)

    def cost(self, tile: Tile) -> float:
        """Roughly the time of one pass, in copies of the array."""
        segment = 1 << (tile.column_bits + self.element.size_bits)
        narrow = {16: 1.5, 32: 0.7, 64: 0.28, 128: 0.09}.get(segment, 0.0)
        held = tile.bits + self.word_bits
        if self.element.size == 2:
            large = {16: 0.03, 17: 0.35 if tile.strided else 0.15}.get(held, 0.0)
        else:
            large = {16: 0.01, 17: 0.05 if tile.strided else 0.02}.get(held, 0.0)
        return 1 + narrow + large
