"""The groups in which `cp.async`, bulk copies and `wgmma` are committed, and waited for in order."""

from __future__ import annotations

import numpy as np

from workbench.simulator.group import Group
from workbench.simulator.races.ordering import Ordering
from workbench.simulator.values import Array

_KEPT = 16


class CommitGroups:
    """By thread: how many groups it has `committed`, and how many of them it knows to be `finished`."""

    def __init__(self, ordering: Ordering) -> None:
        self._ordering = ordering
        self.committed, self.finished = np.zeros((2, ordering.size), np.int64)
        self._times = np.zeros((_KEPT, ordering.size), np.int32)  # Of the latest commits.

    def commit(self, group: Group) -> None:
        self._times[self.committed[group.ids] % _KEPT, group.ids] = self._ordering.tick()
        self.committed[group.ids] += 1

    def wait(self, group: Group, unfinished: int) -> Array:
        """Finishes all but the latest few. Gives the time at which each thread committed the last of those, or 0."""
        due = self.committed[group.ids] - unfinished
        self.finished[group.ids] = np.maximum(self.finished[group.ids], due)
        slots = (due - 1 + max(unfinished + 1 - _KEPT, 0)) % _KEPT
        return np.asarray(self._times[slots, group.ids].astype(np.int64) * (due > 0))
