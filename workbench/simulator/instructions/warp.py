"""What the lanes of a warp do together: shuffles, votes, matches and reductions."""

from __future__ import annotations

import numpy as np

from workbench.simulator.decoding.control_flow import Collective
from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.group import ballot
from workbench.simulator.machine import undefined
from workbench.simulator.machine.threads import Reader, Step, Threads
from workbench.simulator.values import DTYPES, FULL_MASK, REDUCTIONS, WARP, Array

_LANES = np.arange(WARP)


def _members(threads: Threads, mask: Reader) -> Array:
    """For each thread, the lanes that it names and that have not exited."""
    return np.asarray(mask(threads) & threads.batch.alive_lanes[threads.group.ids >> 5])


def _source_lanes(mode: str, lanes: Array, b: Array, c: Array) -> tuple[Array, Array]:
    """Which lane each one reads, and whether that was in range."""
    b, segment = b & 31, c >> 8 & 31
    first = lanes & segment
    bound = first | c & 31 & ~segment
    if mode == "up":
        source = lanes - b
    else:
        source = lanes + b if mode == "down" else lanes ^ b if mode == "bfly" else first | b & ~segment
    valid = source >= bound if mode == "up" else source <= bound
    return np.where(valid, source, lanes), valid


@decodes("shfl")
def _shuffle(d: Decoder) -> Collective:
    d.need("sync")
    mode, name, targets = d.need("up", "down", "bfly", "idx"), d.need("b32"), d.items(0)
    write = d.target(targets[0], name)
    write_valid, valid_used = d.target(targets[-1], "pred") if len(targets) > 1 else None, d.is_used(targets[-1])
    lane, limits = d.source(2, "s32"), d.source(3, "s32")
    mask, register = d.source(4, "u32"), d.register_number(targets[0])

    def receive(threads: Threads, sent: Array) -> None:
        group, b, c = threads.group, lane(threads), limits(threads)
        if len(b) == len(c) == 1 and group.whole_warps:
            source, valid = _source_lanes(mode, _LANES, b, c)
            write(threads, sent.take(source, axis=1).reshape(-1))
            valid = np.tile(valid, len(sent)) if write_valid and valid_used() else valid[:1]
        else:
            source, valid = _source_lanes(mode, group.lanes, b, c)
            write(threads, sent[group.rows, source])
        if write_valid:
            write_valid(threads, valid)

    def mark_absent(threads: Threads) -> None:
        batch, group, named = threads.batch, threads.group, mask(threads)
        if (group.whole_warps and (named == FULL_MASK).all()) or register is None or not batch.checks.enabled:
            return
        source = _source_lanes(mode, group.lanes, lane(threads), limits(threads))[0]
        if (absent := _members(threads, mask) >> source & 1 == 0).any() and not batch.op.in_toolkit:
            undefined.absent_lanes(threads, register, absent, source)

    return Collective(mask, d.source(1, name), receive, mark_absent)


@decodes("vote")
def _vote(d: Decoder) -> Collective:
    d.need("sync")
    mode, mask = d.need("all", "any", "uni", "ballot"), d.source(2, "u32")
    write = d.target(0, d.type())

    def receive(threads: Threads, sent: Array) -> None:
        members = _members(threads, mask)
        votes = ballot(sent)[threads.group.rows] & members
        if mode in ("all", "uni"):
            votes = (votes == members) | ((votes == 0) & (mode == "uni"))
        write(threads, votes)

    return Collective(mask, d.source(1, "pred"), receive)


@decodes("match")
def _match(d: Decoder) -> Collective:
    d.need("sync")
    mode, value, mask = d.need("any", "all"), d.source(1, d.need("b32", "b64")), d.source(2, "u32")
    writers = [d.target(item, name) for item, name in zip(d.items(0), ("b32", "pred"), strict=False)]

    def receive(threads: Threads, sent: Array) -> None:
        members = _members(threads, mask)
        same = ballot(sent[threads.group.rows] == value(threads)[:, None]) & members
        for write in writers:
            write(threads, same if mode == "any" else np.where(same == members, members, 0))

    return Collective(mask, value, receive)


@decodes("redux", floating=False)
def _reduce(d: Decoder) -> Collective:
    d.need("sync")
    kind, name, mask = d.need(*REDUCTIONS), d.type(), d.source(2, "u32")
    write, dtype = d.target(0, name), DTYPES[name]
    limits = np.iinfo(dtype)
    neutral = np.array({"min": limits.max, "max": limits.min, "and": limits.max}.get(kind, 0), dtype)

    def receive(threads: Threads, sent: Array) -> None:
        parties, party = np.unique(threads.group.rows << 32 | _members(threads, mask), return_inverse=True)
        values = np.where(parties[:, None] >> _LANES & 1, sent[parties >> 32], neutral)
        write(threads, REDUCTIONS[kind].reduce(values, axis=1)[party])

    return Collective(mask, d.source(1, name), receive)


@decodes("elect")
def _elect(d: Decoder) -> Collective:
    d.need("sync")
    mask, (lane, chosen) = d.source(1, "u32"), d.items(0)
    write_lane, write_chosen = d.target(lane, "u32"), d.target(chosen, "pred")

    def receive(threads: Threads, sent: Array) -> None:
        members = _members(threads, mask)
        leader = np.bitwise_count(~members & members - 1)
        write_lane(threads, leader)
        write_chosen(threads, leader == threads.group.lanes)

    return Collective(mask, None, receive)


@decodes("activemask")
def _active_mask(d: Decoder) -> Step:
    write = d.target(0, d.need("b32"))
    return lambda threads: write(threads, threads.group.lane_masks[threads.group.rows])
