"""How the matrices of the tensor-core instructions are spread over a warp's registers.

Lane 4g + t holds, of each tile of eight rows, a run of neighbouring elements of row g: the t-th of four.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from workbench.simulator.decoding.decoder import Decoder
from workbench.simulator.faults import Unsupported
from workbench.simulator.instructions import rounding
from workbench.simulator.machine.threads import Reader, Threads, Writer
from workbench.simulator.values import DTYPES, UNSIGNED, WARP, Array, bits_of, columns, spread

ELEMENT_BITS = {
    **dict.fromkeys(("s4", "u4"), 4),
    **dict.fromkeys(("s8", "u8", "e4m3", "e5m2"), 8),
    **dict.fromkeys(("f16", "bf16"), 16),
    **dict.fromkeys(("tf32", "f32", "s32"), 32),
    "f64": 64,
}


@functools.cache
def layout(rows: int, width: int, run: int, down_first: bool) -> Array:
    """For each lane, the places (row * width + column) of its elements, tile by tile."""
    tiles = [(row, column) for row in range(0, rows, 8) for column in range(0, width, 4 * run)]
    if down_first:
        tiles.sort(key=lambda tile: tile[::-1])
    g, t = np.divmod(np.arange(WARP), 4)
    return np.stack([(row + g) * width + column + t * run + i for row, column in tiles for i in range(run)], axis=1)


def transposed(places: Array, rows: int, width: int) -> Array:
    """The same layout, as places in the transpose."""
    return np.asarray(places % width * rows + places // width)


def numbers_of(bits: Array, type_name: str) -> Array:
    """As float64, which holds every product and every integer sum exactly."""
    numbers: Array
    if type_name == "tf32":
        numbers = (bits & 0xFFFFE000).view(np.float32)
    elif type_name in ("s4", "u4"):
        numbers = (bits << 4).view(np.int8) >> 4 if type_name == "s4" else bits
    else:
        numbers = bits.view(DTYPES.get(type_name, bits.dtype))  # The 8-bit floats stay as their bits.
    return rounding.widen(numbers, type_name)


@dataclass(frozen=True)
class Fragment:
    """A matrix of `shape` and element `type`. `places` has a row a lane; registers beyond it repeat it."""

    type: str
    shape: tuple[int, int]
    places: Array

    @property
    def register(self) -> str:
        return "f64" if self.type == "f64" else "f32" if self.type == "f32" else "b32"

    @property
    def registers(self) -> int:
        return max(self.places.shape[1] * ELEMENT_BITS[self.type] // (64 if self.type == "f64" else 32), 1)

    def readers(self, d: Decoder, operand: int) -> list[Reader]:
        readers = d.sources(operand, self.register)
        if len(readers) % self.registers:
            raise Unsupported(f"a fragment of {len(readers)} registers")
        return readers[: self.registers]

    def writers(self, d: Decoder, operand: int) -> list[Writer]:
        writers = d.targets(operand, "b64" if self.type == "f64" else "b32")
        if len(writers) % self.registers:
            raise Unsupported(f"a fragment of {len(writers)} registers")
        return writers

    def elements(self, threads: Threads, readers: list[Reader]) -> Array:
        """The bits of each thread's elements."""
        words = spread(columns([bits_of(read(threads)) for read in readers]), threads.group.size)
        if ELEMENT_BITS[self.type] > 4:
            return words.view(UNSIGNED[ELEMENT_BITS[self.type] // 8])
        pairs = words.view(np.uint8)
        return np.stack([pairs & 15, pairs >> 4], axis=2).reshape(len(pairs), -1)

    def assign(self, threads: Threads, writers: list[Writer], elements: Array) -> None:
        words = np.ascontiguousarray(np.ascontiguousarray(elements).view(UNSIGNED[8 if self.type == "f64" else 4]).T)
        for position, write in enumerate(writers):
            write(threads, words[position % len(words)])

    def matrices(self, threads: Threads, readers: list[Reader]) -> Array:
        """One a warp."""
        bits = self.elements(threads, readers).reshape(-1, self.places.size).take(np.argsort(self.places, None), axis=1)
        return numbers_of(bits, self.type).reshape(-1, *self.shape)

    def assign_matrices(self, threads: Threads, writers: list[Writer], matrices: Array) -> None:
        values = matrices.reshape(len(matrices), -1).take(self.places.reshape(-1), axis=1)
        if self.type == "s32":
            values = values.astype(np.int64).astype(np.int32)
        else:  # Tensor cores truncate a single-precision sum.
            values = rounding.narrow(values, self.type, "rz" if self.type == "f32" else "rn")
        self.assign(threads, writers, values.reshape(threads.group.size, -1))


def fragment(role: str, type_name: str, m: int, n: int, k: int) -> Fragment:
    """Of `a` (m x k), `b` (k x n), or the sums (m x n)."""
    run = max(32 // ELEMENT_BITS[type_name], 1)
    if (m, n) == (8, 32):  # The hardware computes the transposed product.
        other = fragment({"a": "b", "b": "a"}.get(role, role), type_name, n, m, k)
        return Fragment(type_name, other.shape[::-1], transposed(other.places, *other.shape))
    if role == "a":
        halves = [layout(min(m, 16), k, run, True) + top * k for top in range(0, m, 16)]
        return Fragment(type_name, (m, k), np.concatenate(halves, axis=1))
    if role == "b":
        return Fragment(type_name, (k, n), transposed(layout(n, k, run, False), n, k))
    return Fragment(type_name, (m, n), layout(m, n, 2, True))
