"""The launches of a product, as far as shapes and strides decide them. No device is involved."""

from __future__ import annotations

import itertools
import struct
from dataclasses import dataclass
from typing import NamedTuple

from workbench.ops.ozaki import blocks
from workbench.ops.ozaki.blocks import SPAN, Block, Engine
from workbench.runtime import ArrayView, cdiv
from workbench.runtime.limits import round_up

MOST_SUMMARIES = 256  # Blocks of `summarize.cu` for each factor.
SUMMARY_THREADS = 128

_TALLY_BYTES = 48
_SURVEY_THREADS = 2048  # For each multiprocessor: enough to keep memory busy.
_MOST_CHUNKS = 256
_SHORTEST_CHUNK = 32  # Entries for each thread.
_SPLIT_LINES = 32  # In a block of `split.cu`.


class Lines(NamedTuple):
    """A matrix as the kernels take it: entry (line, i) is `origin + line * line_stride + i * stride` doubles from its
    lowest address."""

    origin: int
    line_stride: int
    stride: int
    lines: int
    length: int

    @classmethod
    def rows_of(cls, view: ArrayView) -> Lines:
        (line_stride, stride), (lines, length) = view.strides, view.shape
        return cls(-view.span()[0] // 8, line_stride // 8, stride // 8, lines, length)

    def transposed(self) -> Lines:
        return Lines(self.origin, self.stride, self.line_stride, self.length, self.lines)

    def part(self, line: int, lines: int, start: int, length: int) -> Lines:
        origin = self.origin + line * self.line_stride + start * self.stride
        lines, length = min(lines, self.lines - line), min(length, self.length - start)
        return Lines(origin, self.line_stride, self.stride, lines, length)

    def packed(self) -> bytes:
        return struct.pack("<5q", *self)


@dataclass(frozen=True)
class SurveySchedule:
    """`layout` is what the arguments of `survey.cu` and `summarize.cu` start with."""

    layout: tuple[bytes, ...]
    a_blocks: int
    blocks: int
    summaries: int
    buffers: tuple[int, int, int]  # The bytes for the tallies, and for the norms of A and of B.


@dataclass(frozen=True)
class Step:
    """A block of the product. The layouts are what the arguments of `split.cu` and `rebuild.cu` start with."""

    row: int
    column: int
    size: Block
    accumulate: bool  # Whether an earlier block of k has left residues to add.
    split_blocks: int
    split_layout: tuple[bytes, bytes, int]
    rebuild_blocks: int  # 0 until the last block of k.
    rebuild_layout: tuple[bytes, int, int]


@dataclass(frozen=True)
class Schedule:
    steps: tuple[Step, ...]
    buffers: tuple[int, ...]  # As `Block.buffers`.


def for_survey(a: Lines, b: Lines, multiprocessors: int) -> SurveySchedule:
    chunkings, grids, tallies = [], [], 0
    for x in (a, b):
        along = x.length >= 32 and (x.lines < 32 or abs(x.stride) <= abs(x.line_stride))
        threads = 32 if along else 8  # For each line, of a block's 256.
        wanted = cdiv(multiprocessors * _SURVEY_THREADS, x.lines * threads)
        length = round_up(cdiv(x.length, min(wanted, _MOST_CHUNKS)), _SHORTEST_CHUNK * threads)
        chunks = cdiv(x.length, length)
        chunkings.append(struct.pack("<3q", chunks, length, along))
        grids.append(chunks * cdiv(x.lines * threads, 256))
        tallies += chunks * x.lines
    summaries = min(cdiv(max(a.lines, b.lines), SUMMARY_THREADS), MOST_SUMMARIES)
    buffers = tallies * _TALLY_BYTES, 8 * a.lines, 8 * b.lines
    return SurveySchedule((a.packed(), b.packed(), *chunkings), grids[0], sum(grids), summaries, buffers)


def for_product(a: Lines, b: Lines, c: Lines, moduli: int, engine: Engine, memory_cap: int) -> Schedule:
    """`a` and `c` are rows, and `b` is columns."""
    m, n, k, unit = a.lines, b.lines, a.length, blocks.line_unit(engine)
    block = blocks.largest_block(m, n, k, moduli, engine, memory_cap)

    def step(column: int, row: int, start: int) -> Step:
        left, right = a.part(row, block.m, start, block.k), b.part(column, block.n, start, block.k)
        size = Block(round_up(left.lines, unit), round_up(right.lines, unit), round_up(left.length, SPAN))
        a_blocks, b_blocks = (lines // _SPLIT_LINES * (size.k // SPAN) for lines in (size.m, size.n))
        b_is_split = row > 0 and block.k >= k  # Its residues are still there.
        split = a_blocks + (0 if b_is_split else b_blocks), (left.packed(), right.packed(), a_blocks)
        row_words = size.n // 4
        rebuild_blocks = cdiv(left.lines * row_words, 256) if start + block.k >= k else 0
        rebuild_layout = c.part(row, block.m, column, block.n).packed(), size.m * row_words, row_words
        return Step(row, column, size, start > 0, *split, rebuild_blocks, rebuild_layout)

    corners = itertools.product(range(0, n, block.n), range(0, m, block.m), range(0, k, block.k))
    return Schedule(tuple(itertools.starmap(step, corners)), block.buffers(moduli, engine))
