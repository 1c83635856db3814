"""A node of the `History` for each thread of a batch, which threads pool when they synchronise."""

from __future__ import annotations

import numpy as np

from workbench.simulator.group import Group
from workbench.simulator.races.history import History
from workbench.simulator.values import WARP, Array


class Knowledge:
    def __init__(self, history: History, blocks: int, stride: int) -> None:
        self.nodes = np.zeros(blocks * stride, np.int64)
        self._history, self._stride = history, stride
        self._common = np.zeros(blocks, np.int64)  # What all of a block's threads had after its last barrier.

    def add(self, group: Group, nodes: Array, now: int) -> None:
        self.nodes[group.ids] = self._history.merge(self.nodes[group.ids], nodes, now)

    def share_in_blocks(self, blocks: Array | None, now: int) -> None:
        rows = self.nodes.reshape(-1, self._stride)
        news = rows != self._common[:, None]
        if len(ids := np.flatnonzero(news if blocks is None else news & blocks[:, None])):
            changed, nodes = self._history.join(ids // self._stride, self.nodes[ids], now)
            self._common[changed], rows[changed] = nodes, nodes[:, None]

    def share_in_warps(self, warps: Array, now: int) -> None:
        rows = self.nodes.reshape(-1, WARP)
        taken = rows.take(warps, axis=0)
        if (mixed := (taken != taken[:, :1]).any(axis=1)).any():
            changed, nodes = self._history.join(warps[mixed].repeat(WARP), taken[mixed].reshape(-1), now)
            rows[changed] = nodes[:, None]
