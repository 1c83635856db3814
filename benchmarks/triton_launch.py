"""Triton kernels through the workbench and through Triton's own launcher: the host's cost, and the GPU's time.

Needs a GPU, PyTorch and Triton. Each kernel is first checked and tuned, and both sides then run its best point.
"""

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton
from triton_kernels import KERNELS

import workbench as wb

LAUNCHES = 300  # Few enough that the driver's queue never fills.
ROUNDS = 21


def on_gpu(value: Any) -> Any:
    if not hasattr(value, "shape"):
        return value
    dtype = getattr(torch, value.dtype.name)
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value.astype(np.float32)).to("cuda", dtype)
    return torch.empty(value.shape, dtype=dtype, device="cuda")


def rivals(kernel: Any, case: wb.Case) -> dict[str, Callable[[], object]]:
    """The same call, with the arguments by position and the constexprs by keyword."""
    grid = case.grid if callable(case.grid) else (case.grid,)
    given = [on_gpu(value) for name, value in case.args.items() if not name.isupper()]
    keywords = {name: value for name, value in case.args.items() if name.isupper()}
    theirs = kernel.original
    if isinstance(theirs, triton.runtime.Autotuner):  # With one config it searches nothing, and computes no key.
        knobs = dict(kernel.knobs)
        options = {name: knobs.pop(name) for name in ("num_warps", "num_stages")}
        theirs = triton.autotune([triton.Config(knobs, **options)], key=[])(theirs.fn)
    else:
        keywords |= kernel.knobs
    return {"Triton": lambda: theirs[grid](*given, **keywords), "workbench": lambda: kernel[grid](*given, **keywords)}


def host_seconds(launch: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        launch()
    return (time.perf_counter() - start) / LAUNCHES


def device_seconds(launch: Callable[[], object], repeats: int = 20) -> Callable[[], float]:
    """A timer of launches in a CUDA graph, which leaves the host out."""
    launch()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(repeats):
            launch()

    def timed() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1e3 / repeats

    return timed


def compared(timers: dict[str, Callable[[], float]]) -> str:
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS)]
    theirs, ours = (statistics.median(each[name] for each in rounds) * 1e6 for name in timers)
    return f"{theirs:9.1f} {ours:9.1f} {ours / theirs:6.3f} ×"


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, Triton {triton.__version__}. µs through Triton, through the workbench")
    print(f"{'':11}{'on the host':^28}  {'on the GPU':^28}")
    for name, (function, knobs, case, small, large) in KERNELS.items():
        few, many = (case(*size) if isinstance(size, tuple) else case(size) for size in (small, large))
        sweep = wb.tune(wb.compile(function, knobs=knobs), many)
        assert all(trial.status == "ok" for trial in sweep.trials), [trial.message for trial in sweep.trials]
        (kernel,) = sweep.best.module.kernels.values()
        host = compared({who: functools.partial(host_seconds, run) for who, run in rivals(kernel, few).items()})
        launches = rivals(kernel, many)
        device = compared({who: device_seconds(run) for who, run in launches.items()})
        print(f"{name:11}{host}  {device}  {kernel.knobs}", flush=True)


if __name__ == "__main__":
    main()
