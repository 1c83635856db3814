"""A 64-point sweep of a tiled SGEMM, against Kernel Tuner's. Needs a GPU and `pip install kernel_tuner`.

Both start cold, with their own defaults and no compiler cache, and both check every point. Imports are not timed.
"""

import os
import tempfile
import time
from pathlib import Path

os.environ["CUDA_CACHE_DISABLE"] = "1"
os.environ["CUPY_CACHE_DIR"] = (cupy_cache := tempfile.TemporaryDirectory()).name

import cupy as cp
import cupyx
import kernel_tuner
import numpy as np

import workbench as wb

N = 2048
SOURCE = Path(__file__).with_name("sgemm.cu")
SPACE = {"TM": [1, 2, 4, 8], "TN": [1, 2, 4, 8], "BK": [4, 8, 16, 32]}
A, B = np.random.default_rng(0).standard_normal((2, N, N), np.float32)
PRODUCT = (A.astype(np.float64) @ B).astype(np.float32)


def case(TM: int, TN: int) -> wb.Case:
    arguments = A, B, wb.out((N, N), np.float32), N
    return wb.Case(arguments, grid=(N // 16 // TN, N // 16 // TM), block=256, expect={"C": PRODUCT})


def ours() -> dict[str, int]:
    sweep = wb.tune(wb.compile(SOURCE, knobs=SPACE, offline_cache=False), case, on_progress=lambda _: None)
    assert [trial.status for trial in sweep.trials] == ["ok"] * 64
    return sweep.best.knobs


def theirs() -> dict[str, int]:
    results, _ = kernel_tuner.tune_kernel(
        "sgemm",
        SOURCE.read_text(),
        (N // 16, N // 16),
        [A, B, np.zeros((N, N), np.float32), np.int32(N)],
        {"block_size_x": [256], **SPACE},
        grid_div_x=["TN"],
        grid_div_y=["TM"],
        answer=[None, None, PRODUCT, None],
        atol=1e-5 * float(np.abs(PRODUCT).max()),
        lang="cupy",
        quiet=True,
    )
    assert len(results) == 64
    best = min(results, key=lambda result: result["time"])
    return {name: best[name] for name in SPACE}


def main() -> None:
    cp.zeros(1)
    cupyx.get_runtime_info()  # Kernel Tuner asks for this, which imports every CUDA library.
    seconds = {}
    for name, sweep in (("workbench", ours), (f"Kernel Tuner {kernel_tuner.__version__}", theirs)):
        start = time.perf_counter()
        winner = sweep()
        seconds[name] = time.perf_counter() - start
        bench = wb.bench(wb.compile(SOURCE, knobs=winner), case)
        timing = bench.points[0].timing
        print(
            f"{name:20} {seconds[name]:6.2f} s ({seconds[name] / seconds['workbench']:.2f} ×); winner {winner}: "
            f"{timing.median * 1e6:.1f} µs ({timing.low * 1e6:.1f} to {timing.high * 1e6:.1f}) on {bench.origin.card}"
        )


if __name__ == "__main__":
    main()
