"""Threads that wait at a warp's collective instructions, and the base class that barriers share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from workbench.simulator.decoding.control_flow import Collective
from workbench.simulator.faults import Fault
from workbench.simulator.group import Group
from workbench.simulator.machine import undefined
from workbench.simulator.machine.batch import Batch
from workbench.simulator.machine.threads import Frame, Op, Threads
from workbench.simulator.values import FULL_MASK, WARP, Array, bits_of, spread

_NOTHING = np.zeros((1, WARP), np.uint32)
_ALL_LANES = np.array([FULL_MASK], np.uint32)


def _mask(threads: Threads, collective: Collective) -> Array:
    return collective.mask(threads) if collective.mask else _ALL_LANES


def _sent(threads: Threads, collective: Collective) -> Array:
    return threads.group.by_warp(collective.send(threads)) if collective.send else _NOTHING


@dataclass
class WaitPoint:
    """The threads that are held at the start or the end of one block of one frame."""

    frame: Frame
    index: int
    pieces: list[Array]

    @property
    def key(self) -> tuple[int, ...]:
        return (*self.frame.path, self.index)

    @property
    def op(self) -> Op:
        return self.frame.code.blocks[self.index].last or Op()

    @property
    def line(self) -> int | None:
        return self.op.line or self.frame.line


class Waiting:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.sites: dict[tuple[int, ...], WaitPoint] = {}

    def hold(self, threads: Threads, index: int) -> None:
        threads.save(threads.frame.code.blocks[index].live_at_end)
        site = WaitPoint(threads.frame, index, [])
        self.sites.setdefault(site.key, site).pieces.append(threads.group.ids)

    def groups(self) -> list[tuple[WaitPoint, Group]]:
        found = [(site, self.batch.group(site.pieces)) for site in self.sites.values()]
        for site, group in found:
            site.pieces = [group.ids]
        return found

    def resume(self, site: WaitPoint, group: Group, going: Array) -> Threads:
        site.pieces = [group.ids[~going]]
        if going.all():
            del self.sites[site.key]
        self.batch.op = site.op
        return Threads(self.batch, site.frame, group if going.all() else group.part(going))


class WarpCollectives(Waiting):
    """Lanes synchronise if they name the same mask, even at different instructions, as they may since Volta."""

    def arrive(self, threads: Threads, index: int, collective: Collective) -> bool:
        """Executes the instruction if every lane that it names is here. Otherwise the threads wait."""
        batch, group = self.batch, threads.group
        mask = _mask(threads, collective)
        if len(mask) > 1 or mask[0] != FULL_MASK:
            self._require_member(group, mask)
        if group.size < batch.alive and not group.whole_warps:
            missing = batch.alive_lanes[group.warps] & ~group.lane_masks
            if (missing[group.rows] & mask).any():
                self.hold(threads, index)
                return False
        self._complete(threads, collective, _sent(threads, collective))
        return True

    @staticmethod
    def _require_member(group: Group, mask: Array) -> None:
        named = mask >> group.lanes & 1
        if not named.all():
            first = named.argmin()
            shown = spread(mask, group.size)[first]
            raise Fault(group.ids[first], f"lane {group.lanes[first]} is not in the mask {shown:#010x} that it gives.")

    def _complete(self, threads: Threads, collective: Collective, sent: Array) -> None:
        group = threads.group
        if collective.mask is None and not group.whole_warps:
            row = (group.lane_masks != FULL_MASK).argmax()
            raise Fault(
                group.ids[group.rows == row][0],
                f"all 32 lanes of a warp must execute this instruction together, and only "
                f"{np.bitwise_count(group.lane_masks[row])} do.",
            )
        mask, everyone = _mask(threads, collective), group.size == self.batch.alive
        self.batch.ordering.warp_sync(group, mask, everyone)
        op = self.batch.op
        if isinstance(op, Op) and not threads.frame.undefined.keys().isdisjoint(op.registers):
            undefined.exchange(threads, op, lambda trial: collective.receive(trial, _sent(trial, collective)))
        collective.prepare(threads)
        collective.receive(threads, sent)
        if collective.mask is None:  # It may have used memory on the whole warp's behalf.
            self.batch.ordering.warp_sync(group, mask, everyone)

    def release(self) -> Iterator[tuple[Threads, int]]:
        if not self.sites:
            return
        batch, waiting = self.batch, []
        sent_by_thread = np.zeros(batch.size, np.uint64)
        for site, group in self.groups():
            threads, collective = Threads(batch, site.frame, group), site.op.control
            assert isinstance(collective, Collective)
            mask = _mask(threads, collective)
            sent = collective.send(threads) if collective.send else _NOTHING[0, :1]
            sent_by_thread[group.ids] = bits_of(sent)
            waiting.append((site, group, collective, sent.dtype, group.ids >> 5 << 32 | mask))
        warp_masks, mask_index = np.unique(np.concatenate([entry[4] for entry in waiting]), return_inverse=True)
        here = np.bincount(mask_index, np.concatenate([1 << entry[1].lanes for entry in waiting])).astype(np.int64)
        complete = (warp_masks & batch.alive_lanes[warp_masks >> 32] & ~here) == 0
        for site, group, collective, dtype, names in waiting:
            going = complete[np.searchsorted(warp_masks, names)]
            if going.any():
                threads = self.resume(site, group, going)
                self._complete(threads, collective, sent_by_thread.reshape(-1, WARP)[threads.group.warps].astype(dtype))
                yield threads, site.index

    def deadlock(self) -> tuple[WaitPoint, Fault]:
        site, group = self.groups()[0]
        return site, Fault(
            group.ids[0],
            "waits for lanes of its warp that its mask names, but that wait elsewhere and will never come. "
            "Every lane in the mask must reach a warp instruction with the same mask.",
        )
