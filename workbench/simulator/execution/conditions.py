"""Threads that wait for a condition: the end of an mbarrier's phase, a cluster's barrier, or their warpgroup."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from workbench.simulator.decoding.control_flow import Await
from workbench.simulator.execution.warp_collectives import Waiting, WaitPoint
from workbench.simulator.faults import Fault, LostBytes
from workbench.simulator.machine.batch import Batch
from workbench.simulator.machine.threads import Threads
from workbench.simulator.values import spread

_MOST_RETRIES = 4096  # Of waits that all fail while no other thread can run, before that counts as a deadlock.


def _condition(site: WaitPoint) -> Await:
    assert isinstance(site.op.control, Await)
    return site.op.control


class Conditions(Waiting):
    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._retries = 0

    def arrive(self, threads: Threads, index: int, condition: Await) -> bool:
        """True if the threads go straight on."""
        if not condition.ready(threads).all():
            self.hold(threads, index)
            return False
        self._retries = 0
        condition.run(threads)
        return True

    def release(self) -> Iterator[tuple[Threads, int]]:
        for site, group in self.groups():
            self.batch.op = site.op
            going = spread(_condition(site).ready(Threads(self.batch, site.frame, group)), group.size)
            if going.any():
                self._retries = 0
                _condition(site).run(threads := self.resume(site, group, going))
                yield threads, site.index

    def expire(self, idle: bool) -> Iterator[tuple[Threads, int]]:
        """Lets the waits that have a time limit fail. `idle` says that no other thread can run."""
        self._retries += idle
        for site, group in self.groups():
            if _condition(site).expires and self._retries < _MOST_RETRIES:
                _condition(site).run(threads := self.resume(site, group, np.ones(group.size, bool)))
                yield threads, site.index

    def deadlock(self) -> tuple[WaitPoint, Fault]:
        """Of several waits, the likeliest cause of the others: for bytes, then for arrivals, then for threads."""
        faults = [(site, _condition(site).stuck(Threads(self.batch, site.frame, g))) for site, g in self.groups()]
        return max(faults, key=lambda found: (_condition(found[0]).expires, isinstance(found[1], LostBytes)))
