"""One Python kernel launched by the workbench, against the same function under its own decorator. Needs a GPU."""

import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any

import cupy as cp
import numpy as np
from cupyx import jit
from numba import cuda

import workbench as wb

LAUNCHES = 200  # Few enough that the driver's queue never fills.
LARGE = 2**26

warnings.simplefilter("ignore")  # That rawkernel is experimental, and that a small grid is small.
vars(np).setdefault("row_stack", np.vstack)  # For the peer: on NumPy 2.5, numba-cuda compiles nothing without it.


@jit.rawkernel()
def in_cupy(a, x, y):
    i = jit.grid(1)
    if i < x.size:
        y[i] += a * x[i]


@cuda.jit
def in_numba(a, x, y):
    i = cuda.grid(1)
    if i < x.size:
        y[i] += a * x[i]


def host_seconds(launch: Callable[[], None]) -> float:
    cp.cuda.Device().synchronize()
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        launch()
    return (time.perf_counter() - start) / LAUNCHES


def gpu_seconds(launch: Callable[[], None]) -> float:
    start, end = cp.cuda.Event(), cp.cuda.Event()
    launch()  # The GPU is then busy while the host queues the rest.
    start.record()
    for _ in range(10):
        launch()
    end.record()
    end.synchronize()
    return cp.cuda.get_elapsed_time(start, end) / 1e4


def race(function: Any, n: int, seconds: Callable[[Callable[[], None]], float]) -> tuple[float, float]:
    """The medians of its own launcher and of ours. Each gets the arrays that it is fastest on."""
    ours, a, grid = wb.compile(function)[function.__name__], np.float32(1), wb.cdiv(n, 256)
    x, y, z = cp.ones(n, np.float32), cp.zeros(n, np.float32), cp.zeros(n, np.float32)
    own = [cuda.as_cuda_array(each, sync=False) for each in (x, z)] if function is in_numba else [x, z]
    rivals = [lambda: function[grid, 256](a, *own), lambda: ours[grid, 256](a, x, y)]
    rounds = [[seconds(launch) for launch in rivals] for _ in range(15)]
    assert y[0] > 0
    assert (y == z).all()
    theirs, mine = map(statistics.median, zip(*rounds, strict=True))
    return theirs, mine


def main() -> None:
    print(cp.cuda.runtime.getDeviceProperties(0)["name"].decode())
    for function in (in_cupy, in_numba):
        for title, n, seconds in (("a launch, on the host", 256, host_seconds), ("the kernel", LARGE, gpu_seconds)):
            theirs, mine = race(function, n, seconds)
            times = f"own {theirs * 1e6:7.1f} µs  ours {mine * 1e6:7.1f} µs"
            print(f"{function.__name__:9}{title:23}{times}  {mine / theirs:.2f} ×", flush=True)


if __name__ == "__main__":
    main()
