"""The tile that each pass of a transform works in, and the tuned knobs for it. The kernels' headers explain them.

Sizes are log2 throughout. The choices were measured on Hopper, where `benchmarks/fwt.py` shows their effect.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from workbench.runtime.limits import FREE_SHARED, capability, limits
from workbench.runtime.shape import PORTABLE_CLUSTER

# Each is a file in kernels/, and names the kernel in it.
Engine = Literal["butterfly", "tensor", "sliced"]

_LARGEST_BLOCK = 17  # 128 KiB: half of a multiprocessor's registers.
_LARGEST_CLUSTER = PORTABLE_CLUSTER.bit_length() - 1
_LINE_BYTES = 128

SPREAD_FROM = 16  # A row of 64 KiB is worth a cluster, when there are few.

# What a pass takes beyond a copy's time, as the mean of an H100 and an H200.
_NARROW_COST = {16: 1.5, 32: 0.38, 64: 0.14, 128: 0.05}  # By the bytes in a run of global memory.
_WHOLE_COST = {16: 0.001, 17: 0.005, 18: 0.04, 19: 0.14, 20: 0.31}  # By the size of the tile as it is held.
_STRIDED_COST = {15: 0.005, 16: 0.015, 17: 0.045, 18: 0.1, 19: 0.16, 20: 0.21}
_16_BIT_FACTOR = 2.3  # Of the last two: there are more values to a byte.
_WIDENED_WHOLE_COST = {16: 0.005, 17: 0.11}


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
    """One way to transform one type on one architecture. If `spread`, a few rows are to fill the card."""

    engine: Engine
    element: Element
    arch: str
    spread: bool = False

    @property
    def word_bits(self) -> int:
        """The bytes that an element takes in registers and shared memory."""
        return self.element.size_bits if self.engine == "tensor" else max(self.element.size_bits, 2)

    @property
    def widened(self) -> bool:
        """Whether 16-bit data is held as fp32."""
        return self.word_bits > self.element.size_bits

    @property
    def smallest_tile(self) -> int:
        """Small blocks come closest to a copy's speed: 4 KiB, in one or two warps."""
        return 12 - self.word_bits if self.engine == "butterfly" else 11

    @property
    def largest_block(self) -> int:
        """The largest tile that one block holds."""
        return min(limits(self.arch).shared_per_block.bit_length() - 1, _LARGEST_BLOCK) - self.word_bits

    @property
    def largest_tile(self) -> int:
        """On Hopper a cluster holds more. To send widened data between blocks is slower than another pass."""
        pays = capability(self.arch) == 90 and not self.widened
        return self.largest_block + (_LARGEST_CLUSTER if pays else 0)

    def cluster_bits(self, tile: Tile) -> int:
        """Small blocks share a multiprocessor and fill each other's waits; few blocks send less to each other."""
        if self.spread:
            return _LARGEST_CLUSTER if tile.bits + self.element.size_bits >= SPREAD_FROM and not tile.strided else 0
        needed = max(tile.bits - self.largest_block, 0)
        return _LARGEST_CLUSTER if needed and not tile.strided and self.engine != "sliced" else needed

    def dynamic_shared(self, tile: Tile) -> int:
        size = 1 << (tile.bits - self.cluster_bits(tile) + self.word_bits)
        return size if size > FREE_SHARED else 0

    def reg_bits(self, tile: Tile) -> int:
        """More elements a thread mean fewer exchanges; fewer mean more warps to hide latency with."""
        held = tile.bits + self.word_bits
        if self.spread and self.cluster_bits(tile):  # The bits that name a block must start in registers.
            return self.element.vector_bits + _LARGEST_CLUSTER
        if self.spread:
            return 5 if self.element.size == 2 else 4
        if self.engine == "tensor":
            return 7 if held >= 16 else 6 if held == 15 else 5
        if self.engine == "sliced":
            return (8 if held >= 14 + self.word_bits else 7) - self.word_bits
        if self.element.size == 2:
            return 6 if held >= 15 else 5
        if held >= 15:
            return 8 - self.word_bits
        return (7 if tile.strided else 6) - self.word_bits

    def max_registers(self, tile: Tile) -> int:
        """Twice what the data takes, so that a multiprocessor holds 128 KiB of it."""
        data = 1 << (self.reg_bits(tile) + self.word_bits - 2)
        if self.engine == "sliced" or self.spread:
            return min(128, 65536 >> (tile.bits - self.cluster_bits(tile) - self.reg_bits(tile)))
        return min(128, max(48, data * (4 if self.engine == "tensor" else 2)))

    def keeps_rest(self, tile: Tile) -> bool:
        """Whether 16-bit products carry on what their first step rounds away. Large tiles lack the registers."""
        return not tile.strided and tile.end_bit > 5 and (tile.bits <= 13 or self.spread)

    def run_bytes(self, tile: Tile) -> int:
        """How much of the tile is contiguous in global memory."""
        return 1 << (tile.column_bits + self.element.size_bits)

    def ahead(self, tile: Tile) -> int:
        """How many tiles ahead a block prefetches. The distance depends on the L2, so only Hopper does.

        It must cover the time that a block takes and no more: by 8 MiB, an H100 evicts lines before their turn.
        """
        if self.spread:
            return 0
        held, is_16_bit = tile.bits + self.word_bits, self.element.size == 2
        # On narrow runs a prefetch only adds requests, unless a lone block has long work to hide.
        narrowest = _LINE_BYTES // 2 if is_16_bit and held == _LARGEST_BLOCK else _LINE_BYTES
        if capability(self.arch) != 90 or self.run_bytes(tile) < narrowest or tile.first_bit == tile.end_bit:
            return 0
        mebibytes = 4 if held >= 16 else 2 if held == 15 else 1
        return mebibytes << 20 >> (tile.bits + self.element.size_bits)

    def cost(self, tile: Tile) -> float:
        """Roughly the time of one pass, in copies of the array."""
        held = tile.bits + self.word_bits
        if self.widened and not tile.strided:
            return 1 + _WIDENED_WHOLE_COST.get(held, 0.0)
        large = (_STRIDED_COST if tile.strided else _WHOLE_COST).get(held, 0.0)
        factor = _16_BIT_FACTOR if self.element.size == 2 else 1
        return 1 + _NARROW_COST.get(self.run_bytes(tile), 0.0) + large * factor
