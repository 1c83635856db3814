"""Launches the steps of a product, on CuPy arrays and their current stream, or on NumPy arrays in the simulator."""

from __future__ import annotations

import dataclasses
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.ops import operands
from workbench.ops.ozaki import accuracy, blocks, cublas, moduli
from workbench.ops.ozaki.accuracy import Choice, Survey
from workbench.ops.ozaki.blocks import SPAN, Block
from workbench.ops.ozaki.kernels import Kernels, engine_on, variants
from workbench.ops.passes import Pass
from workbench.runtime import ArrayView, cdiv
from workbench.runtime.limits import round_up

HOPPER_THREADS = 288
HOPPER_SHARED = 4 * (48 * 1024 + 16) + 1024  # Four stages with their barriers, and room to align them.

_TALLY_BYTES = 48
_SURVEY_THREADS = 2048  # For each multiprocessor: enough to keep memory busy.
_MOST_CHUNKS = 256
_SHORTEST_CHUNK = 32  # Entries for each thread.


def main_passes(count: int | None, arch: str) -> tuple[Pass, ...]:
    """The kernels to show for `count` moduli. Their grids and arguments depend on the data, and are left out."""
    engine, wide = engine_on(arch), "_wide" if count and moduli.limbs(count) > 3 else ""
    middle = ("multiply", HOPPER_THREADS, HOPPER_SHARED) if engine == "hopper" else ("reduce", 256, 0)
    steps = ("survey_along", 256, 0), ("split" + wide, 256, 0), middle, ("rebuild" + wide, 256, 0)
    return tuple(Pass(variants(engine)[name], 1, threads, shared, ()) for name, threads, shared in steps)


@dataclass(frozen=True)
class Lines:
    """A matrix as the kernels take it: entry (line, i) is `memory[origin + line * line_stride + i * stride]`."""

    memory: Any
    origin: int
    line_stride: int
    stride: int
    count: int
    length: int

    @classmethod
    def rows_of(cls, view: ArrayView) -> Lines:
        low, high = view.bounds
        flat = dataclasses.replace(view, address=low, shape=((high - low) // 8,), strides=(8,))
        line_stride, stride = view.strides
        return cls(operands.array_of(flat), (view.address - low) // 8, line_stride // 8, stride // 8, *view.shape)

    @classmethod
    def columns_of(cls, view: ArrayView) -> Lines:
        return cls.rows_of(operands.transposed(view, (1, 0)))

    def part(self, line: int, count: int, start: int, length: int) -> Lines:
        origin = self.origin + line * self.line_stride + start * self.stride
        count, length = min(count, self.count - line), min(length, self.length - start)
        return Lines(self.memory, origin, self.line_stride, self.stride, count, length)

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.memory, self.origin, self.line_stride, self.stride, self.count, self.length


class Product:
    """`a @ b`, for float64 matrices that are not empty. `xp` is CuPy or NumPy. Making one starts the survey."""

    def __init__(self, kernels: Kernels, xp: Any, a: ArrayView, b: ArrayView) -> None:
        self._kernels, self._xp = kernels, xp
        self._a, self._b = Lines.rows_of(a), Lines.columns_of(b)
        self._worst = xp.zeros((2, len(dataclasses.fields(Survey))))
        self._a_norms = self._survey(self._a, self._worst[0])
        self._b_norms = self._survey(self._b, self._worst[1])

    def choose(self, count: int | None) -> Choice:
        """Waits for the survey."""
        a, b = self._worst.tolist()
        return accuracy.choose(Survey(*a), Survey(*b), self._a.length, count)

    def write(self, choice: Choice, result: ArrayView) -> None:
        """All memory is taken before anything is written. `result` must not overlap the factors."""
        count, engine = choice.moduli, self._kernels.engine
        assert count is not None
        m, n, k = self._a.count, self._b.count, self._a.length
        block = blocks.largest_block(m, n, k, count, engine, self._kernels.memory_cap)
        sizes = block.buffers(count, engine)
        edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        memory = self._xp.empty(sum(sizes), np.int8)
        a_residues, b_residues, c_residues, products = (memory[start:stop] for start, stop in edges)
        c_residues, c = c_residues.view(np.uint32), Lines.rows_of(result)

        for column, row in itertools.product(range(0, n, block.n), range(0, m, block.m)):
            a_norms, b_norms = self._a_norms[row:], self._b_norms[column:]
            for start in range(0, k, block.k):
                a, b = self._a.part(row, block.m, start, block.k), self._b.part(column, block.n, start, block.k)
                size = Block(self._padded(a.count), self._padded(b.count), round_up(a.length, SPAN))
                self._split(a, a_norms, choice.a_bits, count, a_residues)
                if row == 0 or block.k < k:  # Otherwise they are still there.
                    self._split(b, b_norms, choice.b_bits, count, b_residues)
                self._multiply(a_residues, b_residues, size, count, start > 0, products, c_residues)
            scales = a_norms, choice.a_bits, b_norms, choice.b_bits
            self._rebuild(c_residues, count, scales, c.part(row, block.m, column, block.n))

    def _padded(self, lines: int) -> int:
        return round_up(lines, blocks.line_unit(self._kernels.engine))

    def _launch(self, name: str, grid: int | tuple[int, int], block: int, *arguments: Any, shared: int = 0) -> None:
        self._kernels.by_name[name][grid, block](*arguments, shared=shared)

    def _survey(self, x: Lines, worst: Any) -> Any:
        along = x.length >= 32 and (x.count < 32 or abs(x.stride) <= abs(x.line_stride))
        name, lanes = ("survey_along", 32) if along else ("survey_across", 1)
        wanted = cdiv(self._kernels.multiprocessors * _SURVEY_THREADS, x.count * lanes)
        length = round_up(cdiv(x.length, min(wanted, _MOST_CHUNKS)), _SHORTEST_CHUNK * lanes)
        chunks = cdiv(x.length, length)
        tallies, norms = self._xp.empty(x.count * chunks * _TALLY_BYTES, np.uint8), self._xp.empty(x.count)
        self._launch(name, cdiv(x.count * chunks * lanes, 256), 256, *x.arguments, length, tallies)
        self._launch("summarize", cdiv(x.count, 64), 64, tallies, x.count, x.length, chunks, norms, worst)
        return norms

    def _split(self, x: Lines, norms: Any, bits: float, count: int, residues: Any) -> None:
        name, lines = "split" if bits <= accuracy.NARROW_BITS else "split_wide", self._padded(x.count)
        self._launch(name, lines // 32 * cdiv(x.length, SPAN), 256, *x.arguments, norms, bits, count, lines, residues)

    def _multiply(self, a: Any, b: Any, size: Block, count: int, accumulate: bool, products: Any, c: Any) -> None:
        m, n, k = size.m, size.n, size.k
        if self._kernels.engine == "hopper":
            clusters = min(self._kernels.multiprocessors // 2, count * (m // 256) * (n // 256))
            arguments = a, b, m, n, k // SPAN, count, accumulate, c
            self._launch("multiply", 2 * clusters, HOPPER_THREADS, *arguments, shared=HOPPER_SHARED)
            return
        products = products.view(np.int32)
        if self._kernels.engine == "cublas":
            cublas.multiply(a, b, size, count, products)
        else:
            self._launch("multiply", (m // 32 * (n // 32), count), 128, a, b, m, n, k, products)
        self._launch("reduce", (cdiv(m * n // 4, 256), count), 256, products, m * n // 4, accumulate, c)

    def _rebuild(self, residues: Any, count: int, scales: tuple[Any, ...], c: Lines) -> None:
        name, row_words = "rebuild" if moduli.limbs(count) == 3 else "rebuild_wide", self._padded(c.length) // 4
        layout = count, self._padded(c.count) * row_words, row_words
        grid = cdiv(c.count * row_words, 256)
        self._launch(name, grid, 256, residues, *layout, moduli.basis(count), *scales, *c.arguments)
