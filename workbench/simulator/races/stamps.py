"""A stamp records one access in 63 bits: the logical time, the site, and the thread's number in its batch.

Time runs on from batch to batch, so it also tells which batch that was.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from workbench.compiler.bounds.message import Verb
from workbench.simulator.access import Trait
from workbench.simulator.values import Array

THREAD_BITS = 19
THREAD = (1 << THREAD_BITS) - 1
ASYNC = 1 << THREAD_BITS  # Set if the thread only started the access, so that it differs from the thread's own.
AGENT = THREAD | ASYNC
TIME_SHIFT = 33
NEVER, OBSERVED = 0, 1  # Stamps at time 0: no access, and a write that its readers have synchronised with.

_SITE_SHIFT = THREAD_BITS + 1
_SITES = 1 << TIME_SHIFT - _SITE_SHIFT
_SITES_WITH_LINES = _SITES - 1024


class Site(NamedTuple):
    line: int | None
    verb: Verb
    traits: int


class Sites:
    def __init__(self) -> None:
        self._numbers: dict[tuple[int | None, Verb, int], int] = {}
        self._sites: list[Site] = []
        self._traits = np.zeros(_SITES, np.int64)
        self._verbs = np.zeros(_SITES, "U1")

    def bits(self, line: int | None, verb: Verb, traits: int) -> int:
        """The part of a stamp that stands for a site."""
        if (number := self._numbers.get((line, verb, traits))) is None:
            if line is not None and len(self._sites) >= _SITES_WITH_LINES:
                return self.bits(None, verb, traits)
            number = self._numbers[line, verb, traits] = len(self._sites)
            self._sites.append(Site(line, verb, traits))
            self._traits[number], self._verbs[number] = traits, verb[0]
        return number << _SITE_SHIFT | (ASYNC if traits & Trait.ASYNC else 0)

    def of(self, stamp: int) -> Site:
        return self._sites[stamp >> _SITE_SHIFT & _SITES - 1]

    def traits(self, stamps: Array) -> Array:
        return self._traits.take(stamps >> _SITE_SHIFT & _SITES - 1)

    def do(self, stamps: Array, verb: Verb) -> Array:
        return np.asarray(self._verbs.take(stamps >> _SITE_SHIFT & _SITES - 1) == verb[0])
