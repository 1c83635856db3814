"""Which bits of a region hold a defined value: one that was written, and computed from defined values alone."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from workbench.simulator.access import Access, Index, gather
from workbench.simulator.footprints import Footprint, Footprints
from workbench.simulator.values import UNSIGNED, Array, select

_WORD = 4
_ALL = 0xFF
_MOST_DEFERRED = 1 << 16


class Marks(NamedTuple):
    """`bits` has the shape of some values, and is set where they are undefined.

    `origins` has, for each thread, the read that they came from, in the numbering of `Origins`. In memory, 0 means
    that they were never written.
    """

    bits: Array
    origins: Array

    def of(self, which: Array | None) -> Marks:
        return Marks(select(self.bits, which), select(self.origins, which))

    def among(self, rows: Array, values: Array) -> Marks:
        """As the marks of those rows of `values`, whose other rows are defined."""
        whole = Marks(np.zeros_like(values), np.zeros(len(values), np.int64))
        whole.bits[rows], whole.origins[rows] = self.bits.reshape(-1, *values.shape[1:]), self.origins
        return whole

    def rows(self) -> Array:
        """Which threads have any undefined bit."""
        return np.asarray(self.bits.reshape(len(self.bits), -1).any(axis=1))


class Definedness:
    """A byte of bits for each byte of memory. Once all are defined, accesses cost nothing.

    For an output, which may never be read, it `defers` writes until it is.
    """

    def __init__(self, size: int, *, defers: bool = False) -> None:
        self._footprints = Footprints() if defers else None
        self._deferred: list[tuple[Access, Footprint]] = []
        self._deferred_bytes = 0
        self.defined = np.zeros(size, np.uint8)
        self._origins: Array | None = None  # By word.
        self._complete = False
        self._changed = 0  # Bytes, since it was last seen to be incomplete.

    def grow(self, size: int) -> None:
        self.defined = np.concatenate([self.defined, np.zeros(size - len(self.defined), np.uint8)])
        if self._origins is not None:
            self._origins = np.concatenate([self._origins, np.zeros(size // _WORD - len(self._origins), np.int64)])
        self._complete = False

    def cells(self, access: Access) -> Array:
        flat = self.defined[: len(self.defined) // access.width * access.width].view(UNSIGNED[access.dtype.itemsize])
        return flat if access.count == 1 else flat.reshape(-1, access.count)

    def read(self, access: Access, cells: Array, index: Index) -> Marks | None:
        """None if all that is read is defined."""
        if self._footprints:
            self._catch_up()
        if 4 * self._changed > len(self.defined) and not self._complete:
            self._complete, self._changed = bool(self.defined.min() == _ALL), 0
        if self._complete:
            return None
        defined = gather(self.cells(access), index)
        if defined.view(np.uint8).min() == _ALL:
            return None
        if self._origins is None:
            return Marks(~defined, np.zeros(len(cells), np.int64))
        words = (cells * access.width // _WORD)[:, None] + np.arange(-(-access.width // _WORD))
        stale = self.defined.view(np.uint32).take(words) == 0xFFFFFFFF
        return Marks(~defined, np.where(stale, 0, self._origins.take(words)).max(axis=1))

    def around(self, access: Access, cells: Array, size: int) -> Array:
        """Whether anything is defined in the aligned `size` bytes that hold each cell."""
        places = (cells * access.width // size * size)[:, None] + np.arange(size)
        return np.asarray(self.defined.take(places, mode="clip").any(axis=1))

    def write(self, access: Access, cells: Array, index: Index, marks: Marks | None = None) -> None:
        if (
            marks is None
            and self._footprints
            and self._deferred_bytes < len(self.defined)
            and len(self._deferred) < _MOST_DEFERRED
        ):
            self._deferred.append((access, self._footprints.of(index)))
            self._deferred_bytes += len(cells) * access.width
            return
        if self._footprints:
            self._catch_up()
        if marks is None:
            self._define(access, index, len(cells))
            return
        self._complete = False
        self.cells(access)[index] = ~marks.bits
        if self._origins is None:
            self._origins = np.zeros(-(-len(self.defined) // _WORD), np.int64)
        rows = np.flatnonzero(marks.rows())
        words = (cells[rows] * access.width // _WORD)[:, None] + np.arange(-(-access.width // _WORD))
        self._origins[words] = marks.origins[rows, None]

    def _define(self, access: Access, index: Index, count: int) -> None:
        if not self._complete:
            self.cells(access)[index] = (1 << 8 * access.dtype.itemsize) - 1
            self._changed += count * access.width

    def _catch_up(self) -> None:
        for access, footprint in self._deferred:
            self._define(access, footprint.selection, footprint.length)
        self._deferred, self._footprints = [], None

    def bits(self, start: int, stop: int) -> Array:
        self._catch_up()
        return self.defined[start:stop]

    def assign(self, start: int, stop: int, bits: Array | None) -> None:
        """For a copy by the host, which is all defined if it has no `bits`."""
        self._catch_up()
        self.defined[start:stop] = _ALL if bits is None else bits
        self._complete &= bits is None
        self._changed += stop - start
        if self._origins is not None:
            self._origins[start // _WORD : stop // _WORD] = 0

    def forget(self, start: int, stop: int) -> None:
        self.defined[start:stop], self._complete = 0, False
