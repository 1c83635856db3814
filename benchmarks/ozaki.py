"""`wb.ozaki_gemm` against cuBLAS DGEMM, on square matrices of normal numbers, with each result checked first.

python benchmarks/ozaki.py
python benchmarks/ozaki.py --sizes 8192 --moduli 7 --moduli 12 --moduli 20
"""

import argparse
import collections
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import workbench as wb
from workbench.measure import parse_sizes
from workbench.ops import library
from workbench.ops.operands import view_of
from workbench.ops.ozaki import choose_moduli, kernels, launchers
from workbench.ops.ozaki.product import Product
from workbench.ops.ozaki.schedule import Lines
from workbench.options import resolve
from workbench.runtime import backend_for

ROUND_SECONDS = 0.01

Work = Callable[[], object]


def sustained_seconds(cp: Any, work: Work, duration: float, wait_for_each: bool = False) -> float:
    """Calls back to back, by the wall clock. The first half is dropped, while the card's clock settles under load."""
    samples: list[float] = []
    calls, deadline = 1, time.perf_counter() + duration
    while len(samples) < 4 or time.perf_counter() < deadline:
        began = time.perf_counter()
        for _ in range(calls):
            work()
        cp.cuda.Device().synchronize()
        samples.append((time.perf_counter() - began) / calls)
        calls = 1 if wait_for_each else max(round(ROUND_SECONDS / samples[-1]), 1)
    return statistics.median(samples[len(samples) // 2 :])


class Recorder(launchers.PackedLauncher):
    """Keeps one product's launches and memory, so that its kernels can run again with no host between them."""

    def __init__(self, bare: launchers.PackedKernels) -> None:
        super().__init__(bare, 0)
        self.memory: list[object] = []
        self.launches: list[tuple[str, Work]] = []

    def allocate(self, sizes: Sequence[int]) -> tuple[object, list[int]]:
        self.memory.append(taken := super().allocate(sizes))
        return taken

    def launch(self, name: str, grid: tuple[int, int, int], arguments: Sequence[Any]) -> None:
        launch = super().launch
        launch(name, grid, arguments)
        self.launches.append((name, lambda: launch(name, grid, arguments)))


def kernel_seconds(cp: Any, a: Any, b: Any, c: Any, count: int | None, duration: float) -> dict[str, float]:
    """Each kernel's time by CUDA events, under sustained load. Empty where cuBLAS makes the INT8 products."""
    built = kernels.built(library.targeting(resolve(), a.device.id))
    if built.engine != "hopper" or not (bare := launchers.packed(built, a.device.id)):
        return {}
    recorder, (rows, columns, result) = Recorder(bare), (Lines.rows_of(view_of(x)) for x in (a, b.T, c))
    Product(built.target, rows, columns, result, count).run(recorder, a.data.ptr, b.data.ptr, c.data.ptr)
    rounds = []

    def replay() -> None:
        cp.matmul(a[:1024], b, out=c[:1024])  # It keeps the card busy while the host queues the rest.
        events = [cp.cuda.get_current_stream().record()]
        for _, launch in recorder.launches:
            launch()
            events.append(cp.cuda.get_current_stream().record())
        rounds.append(events)

    sustained_seconds(cp, replay, duration)
    seconds: dict[str, float] = collections.defaultdict(float)
    for at, (name, _) in enumerate(recorder.launches):
        times = (cp.cuda.get_elapsed_time(*events[at : at + 2]) for events in rounds[len(rounds) // 2 :])
        seconds[name] += statistics.median(times) / 1e3
    return seconds


def compare_at(cp: Any, n: int, counts: list[int | None], duration: float) -> bool:
    generator = cp.random.default_rng(n)
    a, b, c = generator.standard_normal((n, n)), generator.standard_normal((n, n)), cp.empty((n, n))
    lines = np.unique(np.linspace(0, n - 1, 48).astype(np.int64))  # Checked where these rows and columns cross.
    exact = a[lines].get().astype(np.longdouble) @ b[:, lines].get().astype(np.longdouble, order="F")

    def measured(name: str, work: Work, native: Sequence[float] = ()) -> tuple[list[float], float]:
        for _ in range(3):  # The call that is checked is a repeated one, like those that are timed.
            c.fill(np.nan)
            work()
        error = float(np.linalg.norm(c[lines].get()[:, lines] - exact) / np.linalg.norm(exact))
        seconds = [sustained_seconds(cp, work, duration, wait) for wait in (False, True)]
        speeds = (f"{t * 1e3:10.3f}{theirs / t:8.2f} ×" for t, theirs in zip(seconds, native or seconds, strict=True))
        print(f"{n:6}  {name:16}{2 * n**3 / seconds[0] / 1e12:8.1f}{''.join(speeds)}{error:11.2e}", flush=True)
        return seconds, error

    native, native_error = measured("cuBLAS DGEMM", lambda: cp.matmul(a, b, out=c))
    sound = True
    for count in counts:
        name = f"{count} moduli" if count else f"auto: {choose_moduli(a, b).moduli} moduli"
        _, error = measured(name, lambda count=count: wb.ozaki_gemm(a, b, moduli=count or "auto", out=c), native)
        sound &= count is not None or error <= native_error
        if steps := kernel_seconds(cp, a, b, c, count, duration):
            each = ", ".join(f"{name} {seconds * 1e3:.3f}" for name, seconds in steps.items())
            print(f"{'':8}{'  its kernels':24}{sum(steps.values()) * 1e3:10.3f}: {each}")
    return sound


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", default="1024..16384")
    parser.add_argument("--moduli", type=int, action="append", default=[], help="beside auto; may be repeated")
    parser.add_argument("--seconds", type=float, default=1.0, help="how long each timing runs")
    args = parser.parse_args()
    if not (gpu := backend_for(resolve())).hardware:
        sys.exit("This benchmark needs an NVIDIA GPU.")
    import cupy as cp

    print(f"{gpu.name}, driver {gpu.driver}")
    print(f"{'n':>6}{'TFLOPS':>26}{'back to back, ms':>20}{'waiting for each':>20}{'rel. L2':>11}")
    with cp.cuda.Device(gpu.index):
        verdicts = [compare_at(cp, n, [None, *args.moduli], args.seconds) for n in parse_sizes(args.sizes)]
    return 0 if all(verdicts) else "auto had more error than cuBLAS."


if __name__ == "__main__":
    sys.exit(main())
