"""The words for a race: both accesses, and the usual cure."""

from __future__ import annotations

import numpy as np

from workbench.simulator.access import MemoryRequest, Trait
from workbench.simulator.faults import at_line
from workbench.simulator.races.ordering import Ordering
from workbench.simulator.races.stamps import Site

_DID = {"reads": "read", "writes": "wrote", "updates": "updated"}
# What runs in the background, and how it is waited for.
_OPERATIONS = {
    Trait.COPY: ("cp.async", "Commit it and wait for it with cp.async.wait_group, in the thread that started it"),
    Trait.BULK_LOAD: ("a bulk copy", "Wait for the phase of its mbarrier that the copy ends"),
    Trait.BULK_SOURCE: ("a bulk copy", "Commit it and wait for it with cp.async.bulk.wait_group.read"),
    Trait.BULK_TARGET: ("a bulk copy", "Commit it and wait for it with cp.async.bulk.wait_group"),
    Trait.WGMMA: ("wgmma", "Commit it and wait for it with wgmma.wait_group"),
}


def _access(request: MemoryRequest, where: str) -> str:
    operation = _OPERATIONS.get(request.traits & Trait.ASYNC)
    return f"{f'starts {operation[0]} that ' if operation else ''}{request.verb} {where}"


def _thread(ordering: Ordering, number: int, own_block: int) -> str:
    block, rank = divmod(number, ordering.stride)
    elsewhere = f" of block {ordering.launch.block_index(block)}" if block != own_block else ""
    return f"thread {ordering.launch.thread_index(rank)}{elsewhere}"


def race(
    ordering: Ordering, request: MemoryRequest, row: int, where: str, stamp: int, *, shared: bool, at_once: bool
) -> str:
    """`at_once` is for two threads that write different values in one instruction."""
    site, other = ordering.sites.of(stamp), int(ordering.thread_numbers(np.array([stamp]))[0])
    own = ordering.first * ordering.stride + int(request.group.ids[row])
    who, space = _thread(ordering, other, own // ordering.stride), "shared" if shared else "global"
    if operation := _OPERATIONS.get(site.traits & Trait.ASYNC):
        doing = "reading" if site.verb == "reads" else "writing"
        then = (
            ""
            if own == other or site.traits & Trait.BULK_LOAD
            else f", and then synchronise with this thread, as {ordering.launch.words.barrier} does"
        )
        return (
            f"{space}-memory race: {_access(request, where)}, which {operation[0]} may still be {doing}: {who} started "
            f"it{at_line(site.line)}. {operation[1]}{then}."
        )
    did = "writes another value to" if at_once else _DID[site.verb]
    signalled = bool(ordering.signalled(request.group.ids[row : row + 1], np.array([stamp]))[0])
    gap = "nothing that orders them" if signalled or own // ordering.stride != other // ordering.stride else ""
    cure = (
        "Let one thread write, or use an atomic." if at_once else _cure(ordering, request, site, own, other, signalled)
    )
    return (
        f"{space}-memory race: {_access(request, where)}, which {who} {did}{at_line(site.line)} with "
        f"{gap or 'no barrier in between'}. {cure}"
    )


def _cure(ordering: Ordering, request: MemoryRequest, site: Site, own: int, other: int, signalled: bool) -> str:
    words, both = ordering.launch.words, request.traits & site.traits
    block, other_block = own // ordering.stride, other // ordering.stride
    if both & Trait.STRONG and not both & Trait.VOLATILE:
        return (
            "Their scope does not hold both threads: use the device's, as atomicAdd does and atomicAdd_block does not."
        )
    if signalled:
        return (
            f"A flag, a lock or an mbarrier orders only what comes before its release, and only for those who then "
            f"acquire that same address. Look for a missing {words.fence}, a scope that is too narrow, or a thread "
            f"that takes no part; or use {words.barrier} within a block."
        )

    if site.line == request.line and request.verb == "writes" and len(np.unique(request.cells)) < len(request.cells):
        return f"Several threads update it at once: use an atomic, such as {words.atomic}."
    if block != other_block:
        if block // ordering.cluster == other_block // ordering.cluster:
            return "Put a barrier of the whole cluster between them, such as cluster.sync()."
        return (
            f"{words.barrier} does not order blocks: write to another array, use an atomic such as {words.atomic}, or "
            "split the kernel in two."
        )
    volatile = "volatile orders nothing between warps. " if both & Trait.VOLATILE else ""
    warp = f", or a {words.warp_barrier} if only one warp is concerned" if own >> 5 == other >> 5 else ""
    return f"{volatile}Put a {words.barrier} between them{warp}."


def missing_proxy_fence(ordering: Ordering, request: MemoryRequest, where: str, stamp: int) -> str:
    other = int(ordering.thread_numbers(np.array([stamp]))[0])
    return (
        f"shared-memory race: {_access(request, where)}, which {_thread(ordering, other, other // ordering.stride)} "
        f"wrote{at_line(ordering.sites.of(stamp).line)} with no fence.proxy.async in between. A barrier does not show "
        "ordinary stores to bulk copies or wgmma: put that fence after the stores, before the barrier."
    )
