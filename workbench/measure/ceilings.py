"""The card's own limits, measured rather than read from a data sheet."""

from __future__ import annotations

import numpy as np

from workbench.measure.records import Ceilings
from workbench.measure.timing import instrument, time_on_gpu
from workbench.options import Options
from workbench.runtime import Card, run_on_device

_COPY_BYTES = 1 << 30
_THREADS, _CHAINS, _ROUNDS = 256, 8, 2048
_LANES = {"float16": 2, "float32": 1, "float64": 1}

_known: dict[Card, Ceilings] = {}


def ceilings(options: Options, card: Card) -> Ceilings:
    """Measured once for each card in this process's life."""
    if card not in _known:
        _known[card] = run_on_device(options, measure_ceilings, subject="Measuring the card's ceilings")
    return _known[card]


def measure_ceilings() -> Ceilings:
    """On the current GPU. The arithmetic rates are those of the FMA units, without tensor cores."""
    return Ceilings(_copy_rate(), {dtype: _fma_rate(dtype) for dtype in _LANES})


def _copy_rate() -> float:
    import cupy

    runtime, stream = cupy.cuda.runtime, cupy.cuda.get_current_stream().ptr
    size: int = min(_COPY_BYTES, runtime.memGetInfo()[0] // 4 >> 20 << 20)
    source, target = cupy.cuda.alloc(size), cupy.cuda.alloc(size)
    runtime.memsetAsync(source.ptr, 0x5A, size, stream)
    timing = time_on_gpu(lambda: runtime.memcpyAsync(target.ptr, source.ptr, size, runtime.memcpyDefault, stream))
    return 2 * size / timing.median


def _fma_rate(dtype: str) -> float:
    import cupy

    device = cupy.cuda.Device()
    blocks: int = 48 * device.attributes["MultiProcessorCount"]  # Whole waves on every architecture.
    kernel = instrument(f"fma_{dtype}", device.id)
    arguments = cupy.zeros(_THREADS * _CHAINS * _LANES[dtype], dtype), np.float32(0.37), np.int32(_ROUNDS)
    timing = time_on_gpu(lambda: kernel((blocks,), (_THREADS,), arguments), l2="warm")
    return 2 * _LANES[dtype] * _CHAINS * _ROUNDS * _THREADS * blocks / timing.median
