"""The counts of one launch for a profile: by instruction and by array, with what repeats and who sits idle."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from workbench import ptx
from workbench.simulator.access import Access, Provenance
from workbench.simulator.counts import AccessCounts, LaunchCounts, LineWork, WarpAccess
from workbench.simulator.group import Group
from workbench.simulator.launch import Launch
from workbench.simulator.machine import requests
from workbench.simulator.machine.tally import Tally, diverging
from workbench.simulator.memory.regions import Region
from workbench.simulator.values import WARP, Array, spread

_MOST_LOGGED = 1 << 21  # Addresses of loads, and as many of atomics.
_THREAD_BITS = 14  # A cluster has at most 16 blocks of 1,024 threads.
_ARITHMETIC = {"add", "sub", "mul", "fma", "mad", "div", "rcp", "sqrt", "rsqrt", "min", "max", "setp"}


def _class_of(instruction: ptx.Instruction | None) -> str | None:
    """The field of `LineWork` that counts it, beside `executed`."""
    opcode, modifiers = (instruction.opcode, instruction.modifiers) if instruction else ("", ())
    if "f64" in modifiers:
        return "fp64_conversions" if opcode == "cvt" else "fp64" if opcode in _ARITHMETIC else None
    return None


@dataclass
class _Site:
    """Gathers an `AccessCounts`."""

    worst: WarpAccess | None = None
    ops: set[int] = field(default_factory=set)
    totals: Counter[str] = field(default_factory=Counter)
    updated: list[Array] = field(default_factory=list)


def _repeated(keys: Array) -> Array:
    """Which have appeared before."""
    repeats = np.ones(len(keys), bool)
    repeats[np.unique(keys, return_index=True)[1]] = False
    return repeats


class Trace(Tally):
    """The first block, or cluster, is run alone. `end_first_block` is called after it."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._work: defaultdict[int | None, Counter[str]] = defaultdict(Counter)
        self._executed: Counter[tuple[int, int | None]] = Counter()
        self._classes: dict[int, str | None] = {}
        self._sites: defaultdict[tuple[object, ...], _Site] = defaultdict(_Site)
        self._split_at: int | None = None
        self._first_block: dict[tuple[int, str], list[tuple[_Site, Array]]] | None = defaultdict(list)
        self._logged: Counter[str] = Counter()
        self._last_warp, self._last_lanes = divmod(math.prod(launch.block), WARP)

    def instruction(self, op: Provenance, line: int | None, group: Group, flops: int) -> None:
        warps = len(group.warps)
        self._executed[id(op), line] += warps
        if id(op) not in self._classes:
            self._classes[id(op)] = _class_of(op.instruction)
        self._work[line]["threads"] += group.size
        if idle := warps * WARP - group.size:
            if self._last_lanes:  # Lanes that the block never had did not branch away.
                short = np.count_nonzero(group.warps % (self._last_warp + 1) == self._last_warp)
                idle -= int(short) * (WARP - self._last_lanes)
            self._work[self._split_at]["idled"] += idle

    def branch(self, line: int | None, group: Group, choice: Array) -> None:
        if split := diverging(group, choice):
            self._split_at = line
        self._work[line].update(branches=len(group.warps), divergent_branches=split)

    def access(
        self, op: Provenance, line: int | None, access: Access, region: Region, group: Group, offsets: Array
    ) -> None:
        if region.space == "local" and op.instruction and "param" not in op.instruction.modifiers:
            self._work[line]["local_loads" if access.verb == "reads" else "local_stores"] += len(group.warps)
        if region.space not in ("global", "shared"):
            return
        site = self._sites[line, region.base, access.verb, access.width]
        site.ops.add(id(op))
        space: Literal["global", "shared"] = "global" if region.space == "global" else "shared"
        if space == "global":
            moved, ideal = requests.sectors(group, offsets, access.width)
            together = np.full(len(group.warps), WARP)
        else:
            moved, ideal, together = requests.wavefronts(group, offsets, access.width, access.verb == "reads")
        site.totals.update(
            requests=len(group.warps), threads=group.size, moved=int(moved.sum()), ideal=int(ideal.sum())
        )
        row = int((moved - ideal).argmax())
        if site.worst is None or moved[row] - ideal[row] > site.worst.moved - site.worst.ideal:
            lanes = group.by_warp(offsets, requests.ABSENT)[row]
            name, start = self._array(region, int(lanes.max()))
            places = tuple(None if each == requests.ABSENT else each - start for each in lanes.tolist())
            cost = int(moved[row]), int(ideal[row]), int(together[row])
            site.worst = WarpAccess(line, space, access.verb, name, access.width, places, *cost)
        if access.verb == "updates":
            site.totals["warp_repeats"] += group.size - int(requests.touched(group, offsets, access.width).sum())
        if access.verb == "updates" or (space == "global" and access.verb == "reads" and not access.strong):
            self._log(site, access, region, group, spread(offsets, group.size))

    def bulk_copy(self, line: int | None, copies: int, sectors: int, size: int) -> None:
        """No lanes take part in one, so no finding can be about it."""

    def _array(self, region: Region, offset: int) -> tuple[str, int]:
        """Its name, and the start of the 128-byte cache line in which it begins."""
        for argument in self._launch.arguments:
            if 0 <= region.base + offset - argument.address < argument.size:
                return argument.name, (argument.address - region.base) & -128
        return region.name, 0

    def _log(self, site: _Site, access: Access, region: Region, group: Group, offsets: Array) -> None:
        if self._logged[access.verb] > _MOST_LOGGED:
            return
        if self._first_block is not None:
            keys = offsets << _THREAD_BITS | group.ids
            self._first_block[region.base, access.verb].append((site, keys[group.blocks == 0]))
        if access.verb == "updates" and (region.space == "global" or self._first_block is not None):
            site.updated.append(offsets)
        self._logged[access.verb] += group.size

    def end_first_block(self) -> None:
        for log in (self._first_block or {}).values():
            keys = np.concatenate([keys for _, keys in log])
            in_block, in_thread, start = _repeated(keys >> _THREAD_BITS), _repeated(keys), 0
            for site, own in log:
                part = slice(start, start := start + len(own))
                site.totals.update(
                    sampled=len(own), block_repeats=int(in_block[part].sum()), thread_repeats=int(in_thread[part].sum())
                )
        self._first_block = None

    def launch_counts(self, blocks: int) -> LaunchCounts:
        self.end_first_block()
        work = defaultdict(Counter, {line: counts.copy() for line, counts in self._work.items()})
        for (op, line), executed in self._executed.items():
            work[line]["executed"] += executed
            work[line]["reached"] = max(work[line]["reached"], executed)
            if name := self._classes[op]:
                work[line][name] += executed
        accesses = []
        for site in self._sites.values():
            assert site.worst is not None
            updates = np.unique(np.concatenate(site.updated), return_counts=True)[1] if site.updated else np.zeros(0)
            spread_over = {"addresses": len(updates), "busiest": int(updates.max(initial=0))}
            accesses.append(AccessCounts(site.worst, len(site.ops), **site.totals, **spread_over))
        return LaunchCounts(blocks, tuple(LineWork(line, **counts) for line, counts in work.items()), tuple(accesses))
