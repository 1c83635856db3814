"""Times work on the GPU with device events, in the process that holds the GPU."""

from __future__ import annotations

import functools
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from workbench import worker
from workbench.errors import OptionError
from workbench.measure.records import Origin, Timing
from workbench.runtime import Card

_WARM_UP_SECONDS = 0.005
_BUDGET_SECONDS = 0.25
_FEWEST_SAMPLES, _BATCH, _MOST_SAMPLES = 3, 15, 600
_SETTLED = 0.002  # The median's standard error, as a share of it.
_CYCLES_PER_SECOND = 3e9  # Above any card's clock, so that a hold is never too short.
_LONGEST_HOLD_SECONDS = 0.005


def checked_l2(l2: str) -> str:
    if l2 not in ("cold", "warm"):
        raise OptionError(f'l2 must be "cold" or "warm", not {l2!r}.')
    return l2


def origin(card: Card, l2: str = "cold") -> Origin:
    method = f"CUDA events, median, {checked_l2(l2)} L2, inputs restored before each sample"
    return Origin("gpu", card.name, card.arch, card.driver, method)


@functools.cache
def instrument(name: str, device: int) -> Any:
    return _instruments(device).get_function(name)


@functools.cache
def _instruments(device: int) -> Any:
    import cupy

    return cupy.RawModule(code=Path(__file__).with_name("instruments.cu").read_text(), options=("-std=c++17",))


class _Stopwatch:
    """Takes single samples on CuPy's current stream."""

    def __init__(self, cold: bool) -> None:
        import cupy

        device = cupy.cuda.Device()
        self._elapsed = cupy.cuda.get_elapsed_time
        self._start, self._stop = cupy.cuda.Event(), cupy.cuda.Event()
        self._hold, self._flush = instrument("hold", device.id), instrument("flush_l2", device.id)
        self._blocks = 4 * device.attributes["MultiProcessorCount"]
        self._scratch = cupy.zeros(2 * device.attributes["L2CacheSize"], np.uint8) if cold else None
        self._queueing = 0.0

    def sample(self, work: Callable[[], object]) -> float:
        if self._scratch is not None:
            self._flush((self._blocks,), (512,), (self._scratch, np.uint32(self._scratch.size // 16)))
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
def event_overhead(device: int) -> float:
    """What two events read with nothing between them. It is no part of any kernel's time."""
    stopwatch = _Stopwatch(cold=False)
    return statistics.median(stopwatch.sample(lambda: None) for _ in range(4 * _BATCH))


def settled(samples: list[float]) -> bool:
    """Whether more samples would hardly move the median. The quartiles give the spread, so outliers do not count."""
    low, median, high = statistics.quantiles(samples, n=4)
    deviation = (high - low) / 1.349
    return 1.253 * deviation / math.sqrt(len(samples)) <= _SETTLED * median


def time_on_gpu(
    work: Callable[[], object],
    *,
    restore: Callable[[], None] | None = None,
    l2: str = "cold",
    limit: float | None = None,
) -> Timing:
    """Times what `work` queues on CuPy's current stream.

    `restore` runs before each sample, outside the timed region. In a worker, `limit` bounds each sample's seconds.
    """
    import cupy

    stopwatch = _Stopwatch(cold=checked_l2(l2) == "cold")
    overhead = event_overhead(cupy.cuda.runtime.getDevice())

    def sample() -> float:
        with worker.time_limit(limit):
            if restore:
                restore()
            seconds = stopwatch.sample(work)
        return max(seconds - overhead, seconds / 10)

    sample()  # A first call may compile or allocate, and is no part of the warm-up's time.
    warm = time.perf_counter() + _WARM_UP_SECONDS
    while time.perf_counter() < warm:
        sample()
    samples: list[float] = []
    deadline = time.perf_counter() + _BUDGET_SECONDS
    while len(samples) < _FEWEST_SAMPLES or (time.perf_counter() < deadline and len(samples) < _MOST_SAMPLES):
        samples.append(sample())
        if len(samples) % _BATCH == 0 and settled(samples):
            break
    low, median, high = statistics.quantiles(samples, n=4, method="inclusive")
    return Timing(median, low, high, len(samples))
