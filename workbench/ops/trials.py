"""Checks the library's paths at one size: timed, in the process that holds the GPU, or in the simulator."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.measure.compare import compare, default_rtol
from workbench.measure.records import Check, Point, Status, Timing
from workbench.measure.timing import time_work
from workbench.ops import library, reference
from workbench.ops.library import Launch
from workbench.ops.operands import real_dtype
from workbench.options import resolve
from workbench.runtime import backend_for
from workbench.runtime.interop import as_dtype

Paths = Mapping[str, tuple[Launch, ...]]

_CHECKED_ELEMENTS = 1 << 15  # About this many results are compared, from rows spread over the batch.
_ON_HOST_UP_TO = 1 << 16  # The reference of a longer row is worked out on the GPU.
_PERIOD = 16_777_213  # Random data repeats after this many numbers: a prime, so that no two rows are alike.


@dataclass(frozen=True)
class Trial:
    """`size` is the operation's own: a length, or a number of qubits. `knob` is set if it gives up precision."""

    size: int
    batch: int
    dtype: str
    paths: Paths
    knob: int | None = None
    limit: float | None = None  # Seconds for one run.


def time_on_gpu(work: Callable[[], object], limit: float | None = None) -> Timing:
    hardware = backend_for(resolve()).hardware
    assert hardware is not None
    return time_work(hardware, work, limit=limit)


def normal_data(count: int, dtype: str) -> Any:
    """Standard normal real numbers on the GPU, for `count` elements of `dtype`."""
    import cupy

    real = real_dtype(as_dtype(dtype))
    block = cupy.asarray(_normal_block(real.name).view(np.uint8))
    data = cupy.empty(count * as_dtype(dtype).itemsize, np.uint8)
    for start in range(0, data.size, block.size):
        data[start : start + block.size] = block[: data.size - start]
    return data.view(real)


@functools.lru_cache(maxsize=1)
def _normal_block(dtype: str) -> Any:
    return np.random.default_rng(0).standard_normal(_PERIOD).astype(as_dtype(dtype))


def random_angles(batch: int, count: int) -> Any:
    """Uniform in [0, 2 pi), in multiples of 2^-30 so that the reference sums them exactly."""
    return np.round(np.random.default_rng(0).uniform(0, 2 * np.pi, (batch, count)) * 2**30) / 2**30


def _joined(high: Any, low: Any) -> Any:
    return high.astype(np.result_type(high.dtype, np.longdouble)) + low


class Sample:
    """The results that are checked: the first and last rows and some between, or every few of a long row."""

    def __init__(self, batch: int, length: int, dtype: str) -> None:
        self._dtype, self._length = as_dtype(dtype), length
        wanted = max(_CHECKED_ELEMENTS // length, 2)
        self.rows = np.unique(np.linspace(0, batch - 1, wanted).astype(np.int64))
        self._every = length // _CHECKED_ELEMENTS | 1  # Odd, so that every index bit varies.
        self.on_host = length <= _ON_HOST_UP_TO

    def _take(self, data: Any) -> Any:
        """As unsigned words, since CuPy cannot index every dtype."""
        word = np.dtype(f"u{min(self._dtype.itemsize, 8)}")
        return data.view(word).reshape(-1, self._length, self._dtype.itemsize // word.itemsize)[self.rows]

    def inputs(self, data: Any) -> Any:
        """The chosen rows, on the side that works out the reference."""
        words = self._take(data)
        if self.on_host:
            return words.get().view(self._dtype)[..., 0]
        if self._dtype.name == "bfloat16":
            return (words.astype(np.uint32) << 16).view(np.float32)[..., 0]
        return words.view(self._dtype)[..., 0]

    def expected(self, parts: tuple[Any, Any]) -> Any:
        high, low = (part[:, :: self._every] if self.on_host else part[:, :: self._every].get() for part in parts)
        return _joined(high, low)

    def check(self, result: Any, expected: Any, slices: int | None = None) -> Check:
        got = self._take(result)[:, :: self._every].get().view(self._dtype)[..., 0]
        return _verdict(got, expected, slices)


def _verdict(got: Any, expected: Any, slices: int | None) -> Check:
    rtol = max(default_rtol(got.dtype), 2.0 ** (6 - 8 * slices) if slices else 0.0)
    return compare(got, expected, name="out", rtol=rtol)


def _untimed(trial: Trial, path: str, verdict: Check) -> Point:
    first = trial.paths[path][0]
    status: Status = "ok" if verdict.ok else "wrong"
    message = "" if verdict.ok else str(verdict.mismatch)
    return Point(path, trial.size, status, message, check=verdict, block=first.block, shared=first.shared)


def _points(trial: Trial, source: Any, target: Any, moved: int, check: Callable[[int | None], Check]) -> list[Point]:
    import cupy

    points = []
    for path, launches in trial.paths.items():
        work = functools.partial(library.run, launches, source, target)
        cupy.cuda.runtime.memset(target.data.ptr, 0xFF, target.nbytes)  # NaN, in every format.
        work()
        verdict = check(trial.knob if path == "tc" else None)
        timing = time_on_gpu(work, limit=trial.limit)
        points.append(dataclasses.replace(_untimed(trial, path, verdict), timing=timing, bytes=moved))
    return points


def run_fwt(trial: Trial) -> list[Point]:
    """Bytes count one read and one write of the array, however many passes there are."""
    import cupy

    x = normal_data(trial.batch * trial.size, trial.dtype)
    sample = Sample(trial.batch, trial.size, trial.dtype)
    scale = orthonormal(trial.size)
    high, low = reference.fwt(sample.inputs(x), extended=x.itemsize == 8)
    expected = sample.expected((high, low)) * scale
    del high, low
    y = cupy.empty_like(x)
    return _points(trial, x, y, 2 * x.nbytes, functools.partial(sample.check, y, expected))


def run_iqp(trial: Trial) -> list[Point]:
    """Bytes count one write of the state."""
    import cupy

    qubits, dtype = trial.size, as_dtype(trial.dtype)
    count = qubits * (qubits + 1) // 2
    # A large batch repeats an odd number of samples, which spares the host from drawing them all.
    params = cupy.resize(cupy.asarray(random_angles(min(trial.batch, 4099), count)), (trial.batch, count))
    sample = Sample(trial.batch, 1 << qubits, trial.dtype)
    chosen = params[sample.rows]
    expected = sample.expected(
        reference.iqp(chosen.get(), qubits) if sample.on_host else reference.iqp(chosen, qubits, cupy)
    )
    y = cupy.empty(trial.batch << (qubits + 1), real_dtype(dtype))
    return _points(trial, params, y, y.nbytes, functools.partial(sample.check, y, expected))


def _simulated(trial: Trial, source: Any, expected: Any) -> list[Point]:
    points = []
    for path, launches in trial.paths.items():
        result = np.full(expected.shape, np.nan, as_dtype(trial.dtype))
        library.run(launches, source, result.view(real_dtype(result.dtype)))
        points.append(_untimed(trial, path, _verdict(result, expected, trial.knob if path == "tc" else None)))
    return points


def simulate_fwt(trial: Trial) -> list[Point]:
    dtype = as_dtype(trial.dtype)
    real = real_dtype(dtype)
    shape = trial.batch, trial.size * dtype.itemsize // real.itemsize
    x = np.random.default_rng(0).standard_normal(shape).astype(real)
    return _simulated(trial, x, _joined(*reference.fwt(x.view(dtype), extended=True)) * orthonormal(trial.size))


def simulate_iqp(trial: Trial) -> list[Point]:
    params = random_angles(trial.batch, trial.size * (trial.size + 1) // 2)
    return _simulated(trial, params, _joined(*reference.iqp(params, trial.size)))


def orthonormal(length: int) -> float:
    """The scale that comparisons use: without it, long fp16 transforms would overflow."""
    return float(length**-0.5)
