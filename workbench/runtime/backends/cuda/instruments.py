"""Measuring a card: a stopwatch of device events, and workloads that run at its limits. The card must be current."""

from __future__ import annotations

import functools
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from workbench.runtime.backends.backend import Work
from workbench.runtime.backends.cuda.cards import Card

_CYCLES_PER_SECOND = 3e9  # Above any card's clock, so that a hold is never too short.
_LONGEST_HOLD_SECONDS = 0.005
_OVERHEAD_SAMPLES = 60
_COPY_BYTES = 1 << 30
_THREADS, _CHAINS, _ROUNDS = 256, 8, 2048


@functools.cache
def _kernels(card: Card) -> Any:
    import cupy

    return cupy.RawModule(code=Path(__file__).with_suffix(".cu").read_text(), options=("-std=c++17",))


def l2_flush(card: Card) -> Callable[[], None]:
    """A function that queues a flush of L2 on CuPy's current stream."""
    import cupy

    flush, scratch = _kernels(card).get_function("flush_l2"), cupy.zeros(2 * card.l2_bytes, np.uint8)
    return functools.partial(flush, (4 * card.multiprocessors,), (512,), (scratch, np.uint32(scratch.size // 16)))


class _Events:
    """Takes single samples on CuPy's current stream."""

    def __init__(self, card: Card, cold: bool) -> None:
        import cupy

        self._elapsed = cupy.cuda.get_elapsed_time
        self._start, self._stop = cupy.cuda.Event(), cupy.cuda.Event()
        self._hold = _kernels(card).get_function("hold")
        self._flush = l2_flush(card) if cold else None
        self._queueing = 0.0

    def sample(self, work: Work) -> float:
        if self._flush:
            self._flush()
        hold = min(2 * self._queueing + 20e-6, _LONGEST_HOLD_SECONDS)
        self._hold((1,), (1,), (np.int64(hold * _CYCLES_PER_SECOND),))
        began = time.perf_counter()
        self._start.record()
        work()
        self._stop.record()
        self._queueing = time.perf_counter() - began
        self._stop.synchronize()
        return float(self._elapsed(self._start, self._stop)) / 1e3


@functools.cache
def _event_overhead(card: Card) -> float:
    """What two events read with nothing between them. It is no part of any kernel's time."""
    events = _Events(card, cold=False)
    return statistics.median(events.sample(lambda: None) for _ in range(_OVERHEAD_SAMPLES))


def stopwatch(card: Card, cold: bool) -> Callable[[Work], float]:
    events, overhead = _Events(card, cold), _event_overhead(card)
    return lambda work: max((seconds := events.sample(work)) - overhead, seconds / 10)


def copy_workload() -> tuple[Work, int]:
    import cupy

    runtime, stream = cupy.cuda.runtime, cupy.cuda.get_current_stream().ptr
    size: int = min(_COPY_BYTES, runtime.memGetInfo()[0] // 4 >> 20 << 20)
    source, target = cupy.cuda.alloc(size), cupy.cuda.alloc(size)
    runtime.memsetAsync(source.ptr, 0x5A, size, stream)
    return lambda: runtime.memcpyAsync(target.ptr, source.ptr, size, runtime.memcpyDefault, stream), 2 * size


def fma_workload(card: Card, dtype: str) -> tuple[Work, int]:
    import cupy

    blocks = 48 * card.multiprocessors  # Whole waves on every architecture.
    values = _THREADS * _CHAINS * (2 if dtype == "float16" else 1)
    kernel = _kernels(card).get_function(f"fma_{dtype}")
    arguments = cupy.zeros(values, dtype), np.float32(0.37), np.int32(_ROUNDS)
    return lambda: kernel((blocks,), (_THREADS,), arguments), 2 * values * _ROUNDS * blocks
