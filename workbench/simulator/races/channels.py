"""What has been released through each word of a region: a release orders only those who read its address."""

from __future__ import annotations

import numpy as np

from workbench.simulator.access import MemoryRequest, Trait
from workbench.simulator.races.ordering import FAR, NEAR, Ordering
from workbench.simulator.values import Array

_WORD = 4
_OWNER = 2


class Channels:
    """A row of nodes for each scope. In global memory, `NEAR` belongs to the cluster that last wrote the word.

    Shared memory needs no scopes, so an mbarrier keeps its present phase in `NEAR`, and its finished ones in `FAR`.
    """

    def __init__(self, size: int, shared: bool, ordering: Ordering) -> None:
        self._size, self._shared, self._ordering = size // _WORD + 1, shared, ordering
        self._tables: Array | None = None

    def _rows(self) -> Array:
        if self._tables is None:
            self._tables = np.zeros((2 if self._shared else 3, self._size), np.int64)
        return self._tables

    @staticmethod
    def _words(request: MemoryRequest) -> Array:
        return np.asarray(request.cells * request.width // _WORD)

    def _clusters(self, request: MemoryRequest) -> Array:
        return np.asarray((self._ordering.first + request.group.blocks) // self._ordering.cluster)

    def release(self, request: MemoryRequest) -> None:
        """For a strong write. Unless it is a release itself, it completes the thread's last fence."""
        ordering, explicit = self._ordering, request.traits & Trait.RELEASES
        if not ordering.checks.costly or not (explicit or ordering.has_fenced(NEAR)):
            return
        rows, words = self._rows(), self._words(request)
        group, near = request.group, np.ones(len(words), bool)
        if not self._shared:
            if not request.traits & Trait.NARROW:
                ordering.release(group, rows[FAR], words, fenced=None if explicit else FAR)
            clusters, before = self._clusters(request), rows[_OWNER].take(words)
            rows[_OWNER, words] = clusters
            rows[NEAR, words] *= rows[_OWNER].take(words) == before
            near = rows[_OWNER].take(words) == clusters
        ordering.release(
            group if near.all() else group.part(near), rows[NEAR], words[near], fenced=None if explicit else NEAR
        )

    def acquire(self, request: MemoryRequest) -> None:
        """For a strong read."""
        if self._tables is None:
            return
        ordering, group, words = self._ordering, request.group, self._words(request)
        near, far = self._tables[NEAR].take(words), np.zeros(len(words), np.int64)
        if not self._shared:
            nearby = self._tables[_OWNER].take(words) == self._clusters(request)
            near *= nearby
            if not request.traits & Trait.NARROW:
                far = self._tables[FAR].take(words)
        for scope, nodes in ((NEAR, near), (FAR, far)):
            if request.traits & Trait.ACQUIRES:
                ordering.acquire(group, nodes)
            else:
                ordering.observe(group, nodes, scope)

    def deliver(self, request: MemoryRequest, began: int) -> None:
        """Bulk copies that started at time `began` count towards the present phase of these mbarriers."""
        self._ordering.deliver(request.group, self._rows()[NEAR], self._words(request), began)

    def end_phase(self, request: MemoryRequest, ended: Array) -> None:
        rows, words = self._rows(), self._words(request)[ended]
        rows[FAR, words] = rows[NEAR, words]

    def acquire_phase(self, request: MemoryRequest, passed: Array) -> None:
        nodes = self._rows()[FAR].take(self._words(request)) * passed
        if request.traits & Trait.ACQUIRES:
            self._ordering.acquire(request.group, nodes)
        else:
            self._ordering.observe(request.group, nodes, NEAR)
