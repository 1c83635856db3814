"""A job's floating-point inputs, and the same job with each of them moved a little."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.measure.verdict.tolerance import finfo
from workbench.runtime.binding.dtypes import is_float
from workbench.runtime.interop import Bytes
from workbench.runtime.job import HostStep, Job, Step, Window

# A scalar moves less than the arrays do: it is moved only to excuse its own rounding, which a power can multiply.
_SCALAR_SHARE = 1 / 64


def _floats(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Views of the real floats in an array of any dtype."""
    if array.dtype.names:
        for field in array.dtype.names:
            yield from _floats(array[field])
    elif array.dtype.kind == "c":
        yield from (array.real, array.imag)
    elif is_float(array.dtype):
        yield array


def _computable(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(np.float32) if values.itemsize < 4 else values


class Inputs:
    """`windows` are the arrays that the job's kernels, or its baseline, are given."""

    def __init__(self, job: Job, windows: Iterable[Window]) -> None:
        self._job = job
        self._given = [window for window in dict.fromkeys(windows) if job.buffers[window.buffer].data is not None]

    def _arrays(self, window: Window, data: Bytes | None = None) -> Iterator[NDArray[Any]]:
        buffer = self._job.buffers[window.buffer]
        data = buffer.data if data is None else data
        assert data is not None
        if data.size == buffer.size:
            return _floats(window.of(data))
        return _floats(np.ndarray(data.size // window.dtype.itemsize, window.dtype, data))  # A pattern, to be repeated.

    @property
    def longest(self) -> int:
        """The number of elements in the largest array of floats."""
        return max((window.size for window in self._given for _ in self._arrays(window)), default=0)

    @functools.cached_property
    def fractional(self) -> list[Window]:
        """The arrays that hold more than whole numbers, which may be indices or counts."""
        with np.errstate(all="ignore"):
            return [
                window
                for window in self._given
                if any((abs(each - np.rint(each)) > 0).any() for each in map(_computable, self._arrays(window)))
            ]

    @functools.cached_property
    def _movable(self) -> list[Window]:
        return self.fractional or [w for w in self._given if any((each != 0).any() for each in self._arrays(w))]

    @property
    def scalars(self) -> bool:
        return any(map(_fractions, self._job.steps))

    @property
    def epsilons(self) -> set[float]:
        """Those of the arrays that `moved` moves."""
        return {float(finfo(array.dtype).eps) for window in self._movable for array in self._arrays(window)}

    @np.errstate(all="ignore")
    def moved(self, step: float, seed: int) -> Job:
        """Each float loses a random share of itself, up to `step`. Towards zero, it keeps its sign and its bounds."""
        rng, buffers = np.random.default_rng(seed), list(self._job.buffers)
        copies: dict[int, Bytes] = {}
        for window in self._movable if step else ():
            if window.buffer not in copies:
                copies[window.buffer] = np.array(buffers[window.buffer].data)
            for first, moved in zip(self._arrays(window), self._arrays(window, copies[window.buffer]), strict=True):
                values = _computable(first)
                moved[...] = values * (1 - step * rng.random(values.shape, np.float32).astype(values.dtype, copy=False))
        for index, data in copies.items():
            buffers[index] = dataclasses.replace(buffers[index], data=data)
        steps = tuple(_with_scalars(each, 1 - step * _SCALAR_SHARE * rng.random()) for each in self._job.steps)
        return dataclasses.replace(self._job, buffers=tuple(buffers), steps=steps, counts=False)


@np.errstate(invalid="ignore")
def _fractions(step: Step | HostStep) -> dict[int, NDArray[Any]]:
    """By slot, each scalar argument that is a float and no whole number."""
    values = {slot: np.frombuffer(step.slots[slot], dtype) for slot, dtype in step.floats}
    return {slot: value for slot, value in values.items() if value[0] % 1 > 0}


def _with_scalars(step: Step | HostStep, factor: float) -> Step | HostStep:
    slots = list(step.slots)
    for slot, value in _fractions(step).items():
        slots[slot] = (value.astype(np.float64) * factor).astype(value.dtype).tobytes()
    return dataclasses.replace(step, slots=tuple(slots))
