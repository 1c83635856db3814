"""Turns a device's single samples into a time, in the process that holds the device."""

from __future__ import annotations

import dataclasses
import math
import statistics
import time
from collections.abc import Callable, Collection

from workbench import worker
from workbench.compiler.model import compute_capability
from workbench.errors import OptionError
from workbench.measure.records import Ceilings, Origin, Timing
from workbench.options import Options
from workbench.runtime import backend_for, run_on_device
from workbench.runtime.backends.backend import Hardware, Work

_WARM_UP_SECONDS = 0.005
_BUDGET_SECONDS = 0.25
_FEWEST_SAMPLES, _BATCH, _MOST_SAMPLES = 3, 15, 600
_SETTLED = 0.002  # The median's standard error, as a share of it.
_EVENT_TICK_SECONDS = 32e-9  # Events read in steps of this, so no number of samples resolves a finer difference.

_ceilings: dict[Hardware, Ceilings] = {}


def checked_l2(l2: str) -> str:
    if l2 not in ("cold", "warm"):
        raise OptionError(f'l2 must be "cold" or "warm", not {l2!r}.')
    return l2


def origin_of(options: Options, l2: str = "cold") -> Origin:
    backend = backend_for(options)
    timed = f"CUDA events, median, {checked_l2(l2)} L2, inputs restored before each sample"
    method = timed if backend.hardware else "PTX run on the CPU; nothing is timed"
    return Origin(backend.kind, backend.name, backend.arch or options.arch, backend.driver, method)


def as_run(origin: Origin, targets: Collection[str]) -> Origin:
    """With the targets of the builds that were simulated, which for a Triton kernel may not be the one asked for."""
    other = origin.kind == "sim" and {*map(compute_capability, targets)} - {compute_capability(origin.arch)}
    return dataclasses.replace(origin, arch=" and ".join(sorted(targets))) if other else origin


def settled(samples: list[float]) -> bool:
    """Whether more samples would hardly move the median. The quartiles give the spread, so outliers do not count."""
    low, median, high = statistics.quantiles(samples, n=4)
    deviation = (high - low) / 1.349
    return 1.253 * deviation / math.sqrt(len(samples)) <= max(_SETTLED * median, _EVENT_TICK_SECONDS)


def time_work(
    hardware: Hardware,
    work: Work,
    *,
    restore: Callable[[], None] | None = None,
    l2: str = "cold",
    limit: float | None = None,
) -> Timing:
    """Times what `work` queues on CuPy's current stream.

    `restore` runs before each sample, outside the timed region. In a worker, `limit` bounds each sample's seconds.
    """
    stopwatch = hardware.stopwatch(cold=checked_l2(l2) == "cold")

    def sample() -> float:
        with worker.time_limit(limit):
            if restore:
                restore()
            return stopwatch(work)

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


def ceilings(options: Options) -> Ceilings | None:
    """The card's own limits, measured once in this process's life. FMA rates are without tensor cores."""
    if (hardware := backend_for(options).hardware) is None:
        return None
    if hardware not in _ceilings:
        _ceilings[hardware] = run_on_device(options, _ceilings_of, hardware, subject="Measuring the card's ceilings")
    return _ceilings[hardware]


def _ceilings_of(hardware: Hardware) -> Ceilings:
    def rate(kind: str, l2: str) -> float:
        work, amount = hardware.peak_workload(kind)
        return amount / time_work(hardware, work, l2=l2).median

    return Ceilings(rate("copy", "cold"), {dtype: rate(dtype, "warm") for dtype in ("float16", "float32", "float64")})
