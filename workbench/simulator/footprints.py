"""The cells of an access, kept for later in little memory. A kernel's accesses are mostly shifts of a few patterns."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from workbench.simulator.access import Index
from workbench.simulator.values import Array

_KEPT = 4


class Pattern:
    def __init__(self, offsets: Array) -> None:
        self.offsets = offsets

    @cached_property
    def ascending(self) -> Array:
        """In this order a table is walked with few cache misses."""
        return np.sort(self.offsets)

    @cached_property
    def distinct(self) -> bool:
        return bool((self.ascending[1:] > self.ascending[:-1]).all())


class Footprint(NamedTuple):
    """With no `pattern`, the cells are `length` consecutive ones."""

    start: int
    length: int
    pattern: Pattern | None = None

    @property
    def selection(self) -> Index:
        return self.pattern.offsets + self.start if self.pattern else slice(self.start, self.start + self.length)

    @property
    def ascending(self) -> Index:
        return self.pattern.ascending + self.start if self.pattern else self.selection


class Footprints:
    def __init__(self) -> None:
        self._patterns: list[Pattern] = []

    def of(self, selection: Index) -> Footprint:
        if isinstance(selection, slice):
            return Footprint(selection.start, selection.stop - selection.start)
        offsets = selection - (start := int(selection[0]))
        for pattern in self._patterns:
            if pattern.offsets[-1] == offsets[-1] and np.array_equal(pattern.offsets, offsets):
                return Footprint(start, len(offsets), pattern)
        self._patterns = [Pattern(offsets), *self._patterns[: _KEPT - 1]]
        return Footprint(start, len(offsets), self._patterns[0])
