"""The host's cost of one checked launch on device arrays, against CuPy's `RawKernel`. Needs a GPU."""

import statistics
import time
from collections.abc import Callable

import cupy as cp
import numpy as np

import workbench as wb

SOURCE = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
"""
LAUNCHES = 500  # Few enough that the driver's queue never fills.


def microseconds(launch: Callable[[], None]) -> float:
    cp.cuda.Device().synchronize()
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        launch()
    return (time.perf_counter() - start) / LAUNCHES * 1e6


def main() -> None:
    x, y = cp.ones(256, np.float32), cp.zeros(256, np.float32)
    ours, raw = wb.compile(SOURCE)["saxpy"], cp.RawKernel(SOURCE, "saxpy")
    a, n = np.float32(1), np.int32(256)
    rivals = {"RawKernel": lambda: raw((1,), (256,), (a, x, y, n)), "workbench": lambda: ours[1, 256](1.0, x, y, 256)}
    rounds = [{name: microseconds(launch) for name, launch in rivals.items()} for _ in range(41)]
    assert (y == len(rounds) * len(rivals) * LAUNCHES).all()
    medians = {name: statistics.median(times[name] for times in rounds) for name in rivals}
    for name, median in medians.items():
        print(f"{name:10} {median:6.2f} µs a launch  {median / medians['RawKernel']:.2f} ×")


if __name__ == "__main__":
    main()
