"""The special registers: `%tid`, `%ctaid`, `%laneid` and the rest."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from workbench.simulator.faults import Unsupported
from workbench.simulator.launch import coordinate
from workbench.simulator.machine.batch import Batch
from workbench.simulator.machine.threads import Reader, Threads
from workbench.simulator.memory.addresses import GRID_WORKSPACE, RESERVED_SHARED_SLOT, shared_base
from workbench.simulator.values import WARP, Array, select

_Rule = Callable[[Batch], Array | int]


def _each_block(batch: Batch, values: Array) -> Array:
    return values if len(values) == 1 else values.repeat(batch.stride)


def _each_rank(batch: Batch, values: Array) -> Array:
    return values if len(values) == 1 else np.tile(values, batch.blocks)


def _along(axis: int) -> dict[str, _Rule]:
    return {
        "%tid": lambda b: _each_rank(b, coordinate(np.arange(b.stride), b.launch.block, axis)),
        "%ntid": lambda b: b.launch.block[axis],
        "%ctaid": lambda b: _each_block(b, b.block_coordinates(axis)),
        "%nctaid": lambda b: b.launch.grid[axis],
        "%clusterid": lambda b: _each_block(b, b.block_coordinates(axis) // b.cluster[axis]),
        "%nclusterid": lambda b: b.launch.grid[axis] // b.cluster[axis],
        "%cluster_ctaid": lambda b: _each_block(b, b.block_coordinates(axis) % b.cluster[axis]),
        "%cluster_nctaid": lambda b: b.cluster[axis],
    }


def _lanes(batch: Batch) -> Array:
    return np.arange(batch.size) % WARP


_RULES: dict[str, _Rule] = {
    **{f"{name}.{letter}": rule for axis, letter in enumerate("xyz") for name, rule in _along(axis).items()},
    "%laneid": _lanes,
    "%warpid": lambda b: _each_rank(b, np.arange(b.stride) // WARP),
    "%nwarpid": lambda b: 64,
    "%smid": lambda b: 0,
    "%nsmid": lambda b: 1,
    "%gridid": lambda b: 1,
    "%lanemask_eq": lambda b: 1 << _lanes(b),
    "%lanemask_lt": lambda b: (1 << _lanes(b)) - 1,
    "%lanemask_le": lambda b: (2 << _lanes(b)) - 1,
    "%lanemask_ge": lambda b: -(1 << _lanes(b)),
    "%lanemask_gt": lambda b: -(2 << _lanes(b)),
    "%dynamic_smem_size": lambda b: b.launch.dynamic_shared,
    "%total_smem_size": lambda b: b.launch.dynamic_shared + b.launch.static_shared,
    "%reserved_smem_offset_1": lambda b: shared_base(RESERVED_SHARED_SLOT),
    "%cluster_ctarank": lambda b: _each_block(b, np.arange(b.blocks) % math.prod(b.cluster)),
    "%cluster_nctarank": lambda b: math.prod(b.cluster),
    "%is_explicit_cluster": lambda b: b.launch.cluster is not None,
    # Where the driver leaves the address of the counter that a grid synchronises on.
    "%envreg1": lambda b: GRID_WORKSPACE >> 32 if b.launch.cooperative else 0,
    "%envreg2": lambda b: GRID_WORKSPACE if b.launch.cooperative else 0,
}
_CLOCKS = ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")
_TICKS_A_READING = 1000


def _clock(threads: Threads) -> Array:
    """Time here only moves forward, so that a wait on it ends. It measures nothing."""
    batch = threads.batch
    batch.run.modelled = batch.polled = True
    batch.run.ticks += _TICKS_A_READING
    return np.array([batch.run.ticks], np.uint64)


def reader(name: str) -> Reader:
    if name in _CLOCKS:
        return _clock
    if name not in _RULES:
        raise Unsupported(name)

    def read(threads: Threads) -> Array:
        batch = threads.batch
        if name not in batch.specials:
            batch.specials[name] = np.atleast_1d(_RULES[name](batch)).astype(np.uint32)
        value = batch.specials[name]
        return value if threads.group.size == batch.size else select(value, threads.group.ids)

    return read
