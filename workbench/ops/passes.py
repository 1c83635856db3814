"""Splits a transform into passes over memory, and describes the kernel launch for each. No device is involved."""

from __future__ import annotations

import dataclasses
import functools
import math
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.errors import OptionError, UnsupportedError, WorkbenchWarning
from workbench.ops.tiles import SPREAD_FROM, Element, Method, Tile
from workbench.runtime.limits import capability

PATHS = ("fwt", "tc")
ORDERS = ("natural", "dyadic", "sequency")  # As the kernels number them.

_WIDE_SEGMENT = 8  # Memory runs at full speed on runs of 256 bytes.
_SMALLEST_STRIDED_TILE = 14  # In bytes held.
_REARRANGING_THREADS, _REARRANGED_BY_THREAD = 256, 4
_FEW_ROWS = 64  # One block to a row would leave half of a Hopper card idle.
_SPREAD_RUN = 6  # In L2, runs of 64 bytes are enough.
_TENSOR_WINS_FROM = 15  # The index bits from which 16-bit data is faster on tensor cores.


@dataclass(frozen=True)
class Variant:
    """One instantiation of the kernel template in a file of `kernels/`."""

    file: str
    kernel: str
    knobs: tuple[tuple[str, int], ...]
    arch: str | None = None  # For a kernel that has one target only.
    defines: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Pass:
    """A launch. Its `arguments` follow the array it reads and the one it writes. A last one of None is for signs."""

    variant: Variant
    grid: int
    block: int
    shared: int
    arguments: tuple[Any, ...]

    @property
    def takes_signs(self) -> bool:
        return bool(self.arguments) and self.arguments[-1] is None

    @property
    def overlapping(self) -> bool:
        return bool(dict(self.variant.knobs).get("OVERLAP"))

    @property
    def works_in_place(self) -> bool:
        return self.variant.file != "rearrange.cu" or not dict(self.variant.knobs)["ORDERING"]


class Signs(NamedTuple):
    """A vector of +1 and -1, of `size` bytes each, that multiplies a transform's input, or if `after` its result."""

    after: bool
    size: int


@dataclass(frozen=True)
class Problem:
    """A transform along the middle axis of a dense (`outer`, 2^`bits`, `inner`) array of real numbers."""

    outer: int
    bits: int
    inner: int
    aligned: bool = True  # Whether the arrays start on 16 bytes.
    signs: Signs | None = None
    ordering: int = 0  # A place in ORDERS.
    may_spread: bool = True  # Whether a few long rows get other kernels than many would.

    @property
    def size(self) -> int:
        return self.outer * self.inner << self.bits


def why_no_tensor_cores(element: Element, arch: str) -> str | None:
    needed = 80 if element.name == "__nv_bfloat16" else 75
    if capability(arch) >= needed:
        return None
    return f'path="tc" needs the mma of sm_{needed} or later for this dtype, and the target is {arch}.'


def served_path(path: str, element: Element, arch: str) -> str:
    """Where `tc` is missing it gives way to `fwt`, with a warning. A comparison of the two leaves it out instead."""
    if path == "tc" and (reason := why_no_tensor_cores(element, arch)):
        warnings.warn(f'{reason} path="fwt" is used instead.', WorkbenchWarning, stacklevel=2)
        return "fwt"
    return path


def require_path(path: Any) -> None:
    if not isinstance(path, str) or path not in ("auto", *PATHS):
        raise OptionError(f'path must be "auto", "fwt" or "tc", not {path!r}.')


def choose_method(path: str, element: Element, arch: str, bits: int = 0, inner: int = 1, order: int = 1) -> Method:
    """`auto` takes tensor cores only where they measured faster. At equal speed, the butterfly rounds less.

    `order` is that of the factor.
    """
    require_path(path)
    if path == "tc" and (reason := why_no_tensor_cores(element, arch)):
        raise UnsupportedError(reason)
    much_arithmetic = order > 1 or (inner == 1 and bits >= _TENSOR_WINS_FROM)
    tensor_wins = capability(arch) >= 80 and not element.slices and much_arithmetic
    if path == "tc" or (path == "auto" and tensor_wins):
        return Method("sliced" if element.slices else "tensor", element, arch)
    return Method("butterfly", element, arch)


def _tiles_for(method: Method, bits: int, inner: int) -> list[Tile]:
    """The tiles in which one pass could transform `bits` bits of an axis with a stride of `inner`."""
    inner_bits = (inner - 1).bit_length()
    wide_rows = inner_bits + method.element.size_bits > _WIDE_SEGMENT  # Tiling their columns is faster than a cluster.
    largest = method.largest_block if wide_rows else method.largest_tile
    if inner == 1 << inner_bits and inner_bits + bits <= largest:
        size = max(inner_bits + bits, method.smallest_tile)
        return [Tile(size, size, inner_bits, inner_bits + bits)]
    vector, smallest = method.element.vector_bits, _SMALLEST_STRIDED_TILE - method.word_bits
    wide = max(_WIDE_SEGMENT - method.element.size_bits, smallest - bits)
    widths = range(min(wide, max(inner_bits, vector)), vector - 1, -1)
    return [
        Tile(max(columns + bits, smallest), columns, columns, columns + bits)
        for columns in widths
        if columns + bits <= method.largest_tile
    ]


@functools.lru_cache(maxsize=4096)
def _priced_tiles(method: Method, bits: int, inner: int) -> tuple[tuple[float, Tile], ...]:
    return tuple((method.cost(tile), tile) for tile in _tiles_for(method, bits, inner))


@functools.lru_cache(maxsize=4096)
def cheapest_tiles(method: Method, bits: int, inner: int) -> tuple[float, tuple[Tile, ...]]:
    """The cost, and the tile of each pass, from the lowest bits up."""
    choices, largest = [], method.largest_tile
    for first in range(min(bits, largest), 0 if bits else -1, -1):
        stride = min(inner << first, 1 << largest)  # Strides of a whole tile or more all cost the same.
        cost, rest = cheapest_tiles(method, bits - first, stride) if first < bits else (0.0, ())
        choices += [(cost + price, (tile, *rest)) for price, tile in _priced_tiles(method, first, inner)]
    return min(choices, key=lambda choice: round(choice[0], 6))


def _spread_tiles(method: Method, problem: Problem) -> tuple[Tile, ...] | None:
    """Small tiles for a few long rows, whose time is the latency of one block. None where they would gain nothing.

    Up to 128 KiB a cluster shares a row. A longer one takes two passes, which meet in L2.
    """
    low, size_bits = problem.inner.bit_length() - 1, method.element.size_bits
    bits = low + problem.bits
    if capability(method.arch) != 90 or method.engine == "sliced" or problem.inner > 2 or problem.ordering:
        return None
    if bits + size_bits < SPREAD_FROM or problem.outer > _FEW_ROWS:
        return None
    if bits + size_bits <= SPREAD_FROM + 1:
        return (Tile(bits, bits, low, bits),)
    if problem.size > 1 << (22 if bits > method.largest_tile else 20):
        return None
    first, columns = 10 if bits < 19 else 12 if bits < 21 else 13, _SPREAD_RUN - size_bits
    end = columns + bits - first
    return Tile(first, first, low, first), Tile(max(end, 10), columns, columns, end)


def share_of(scale: float, bits: int) -> float:
    """As much of the scale, in a power of two, as keeps a pass over `bits` bits from overflowing."""
    return 2.0 ** min(max(math.frexp(scale)[1] - 1, -bits), 0)


def tile_knobs(tile: Tile, reg_bits: int, max_registers: int) -> dict[str, int]:
    """The knobs that every kernel has, for a whole-row tile in one block that is aligned and prefetches nothing."""
    return {
        "TILE_BITS": tile.bits,
        "COLUMN_BITS": tile.column_bits,
        "FIRST_BIT": tile.first_bit,
        "END_BIT": tile.end_bit,
        "REG_BITS": reg_bits,
        "MAX_REGS": max_registers,
        "ALIGNED": True,
        "WHOLE": tile.end_bit == tile.bits,
        "AHEAD": 0,
        "CLUSTER_BITS": 0,
        "ORDERING": 0,
        "OVERLAP": False,
        **sign_knobs(None, 0),
    }


def sign_knobs(signs: Signs | None, length: int) -> dict[str, int]:
    before, after = (0, 0) if signs is None else (0, length) if signs.after else (length, 0)
    return {"SIGNS_BEFORE": before, "SIGNS_AFTER": after, "SIGN_BYTES": signs.size if signs else 1}


def holds_whole_rows(method: Method, problem: Problem) -> bool:
    """Whether each transform is in one block, from its load to its store."""
    first, *later = cheapest_tiles(method, problem.bits, problem.inner)[1]
    return not later and not method.cluster_bits(first)


def rearranging_pass(element: Element, problem: Problem, length: int, ordering: int, signs: Signs | None) -> Pass:
    knobs = {
        "BYTES": element.size,
        "ORDERING": ordering,
        "SIGNED": bool(signs),
        "SIGN_BYTES": signs.size if signs else 1,
    }
    variant = Variant("rearrange.cu", f"rearrange<{element.name}>", tuple(knobs.items()))
    grid = -(-problem.size // (_REARRANGING_THREADS * _REARRANGED_BY_THREAD))
    return Pass(variant, grid, _REARRANGING_THREADS, 0, (problem.size, length, problem.inner, None))


def _one_pass(method: Method, tile: Tile, part: Problem, scale: float, packed: bool, slices: int, length: int) -> Pass:
    rows, columns = (part.outer << part.bits, part.inner) if tile.strided else (1, part.size)
    reg_bits, cluster_bits = method.reg_bits(tile), method.cluster_bits(tile)
    knobs = tile_knobs(tile, reg_bits, method.max_registers(tile)) | {
        "ALIGNED": part.aligned and columns * method.element.size % 16 == 0,
        "WHOLE": tile.end_bit == tile.bits and columns % (1 << tile.column_bits) == 0,
        "AHEAD": method.ahead(tile),
        "CLUSTER_BITS": cluster_bits,
        "ORDERING": part.ordering,
        "OVERLAP": method.spread,
        **sign_knobs(part.signs, length),
    }
    if method.engine == "tensor":
        knobs["PACKED"] = packed
        knobs["KEEP_REST"] = method.keeps_rest(tile)
    elif method.engine == "sliced":
        knobs["SLICES"] = slices
    kernel = f"fwt_{method.engine}<{method.element.name}>"
    tiles = -(-columns >> tile.column_bits) * -(-rows >> (tile.bits - tile.column_bits))
    return Pass(
        Variant(f"{method.engine}.cu", kernel, tuple(knobs.items())),
        tiles << cluster_bits,
        1 << (tile.bits - cluster_bits - reg_bits),
        method.dynamic_shared(tile),
        (rows, columns, scale, None),
    )


def transform_passes(
    method: Method, problem: Problem, scale: float = 1.0, slices: int | None = None
) -> tuple[Pass, ...]:
    """The first pass may read one array and write another. The rest work in place."""
    # The 16-bit products span the nine lowest bits of an index.
    packed = problem.inner > 1 or problem.bits < 9
    passes, done = [], 0
    if tiles := _spread_tiles(method, problem) if problem.may_spread else None:
        method = dataclasses.replace(method, spread=True)
    for tile in tiles or cheapest_tiles(method, problem.bits, problem.inner)[1]:
        bits = tile.end_bit - tile.first_bit
        later = problem.bits - done - bits
        share = share_of(scale, bits) if later else scale
        signs = problem.signs if problem.signs and not (later if problem.signs.after else done) else None
        part = dataclasses.replace(
            problem, outer=problem.outer << later, bits=bits, inner=problem.inner << done, signs=signs
        )
        passes.append(_one_pass(method, tile, part, share, packed, slices or method.element.slices, 1 << problem.bits))
        done, scale = done + bits, scale / share if later else 1.0
    return tuple(passes)
