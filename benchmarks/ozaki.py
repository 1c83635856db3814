"""`wb.ozaki_gemm` against cuBLAS DGEMM, on square matrices of normal numbers, with each result checked first.

python benchmarks/ozaki.py
python benchmarks/ozaki.py --sizes 8192 --moduli 7 --moduli 12 --moduli 20
"""

import argparse
import statistics
import sys
import time

import numpy as np

import workbench as wb
from workbench.measure import parse_sizes
from workbench.ops.ozaki import choose_moduli
from workbench.options import resolve
from workbench.runtime import backend_for


def sustained_seconds(cp, work, duration: float) -> float:
    """Whole calls by the wall clock, back to back. The first half is dropped, while the clock settles under load."""
    samples, deadline = [], time.perf_counter() + duration
    while len(samples) < 4 or time.perf_counter() < deadline:
        began = time.perf_counter()
        work()
        cp.cuda.Device().synchronize()
        samples.append(time.perf_counter() - began)
    return statistics.median(samples[len(samples) // 2 :])


def compare_at(cp, n: int, counts: list[int | str], duration: float) -> bool:
    generator = cp.random.default_rng(n)
    a, b, c = generator.standard_normal((n, n)), generator.standard_normal((n, n)), cp.empty((n, n))
    lines = np.unique(np.linspace(0, n - 1, 48).astype(np.int64))  # Checked where these rows and columns cross.
    exact = a[lines].get().astype(np.longdouble) @ b[:, lines].get().astype(np.longdouble, order="F")

    def measured(name, work, native_seconds=None):
        c.fill(np.nan)
        work()
        wrong = c[lines].get()[:, lines] - exact
        error = float(np.linalg.norm(wrong) / np.linalg.norm(exact))
        seconds = sustained_seconds(cp, work, duration)
        speed = f"{seconds * 1e3:10.3f}{2 * n**3 / seconds / 1e12:8.1f}{(native_seconds or seconds) / seconds:8.2f} ×"
        print(f"{n:6}  {name:16}{speed}{error:11.2e}{float(abs(wrong).max()):11.2e}", flush=True)
        return seconds, error

    native, native_error = measured("cuBLAS DGEMM", lambda: cp.matmul(a, b, out=c))
    sound = True
    for count in counts:
        name = f"auto: {choose_moduli(a, b).moduli} moduli" if count == "auto" else f"{count} moduli"
        _, error = measured(name, lambda count=count: wb.ozaki_gemm(a, b, moduli=count, out=c), native)
        sound &= count != "auto" or error <= native_error
    return sound


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", default="1024..16384")
    parser.add_argument("--moduli", type=int, action="append", default=[], help="beside auto; may be repeated")
    parser.add_argument("--seconds", type=float, default=1.0, help="how long each row runs")
    args = parser.parse_args()
    if not (gpu := backend_for(resolve())).hardware:
        sys.exit("This benchmark needs an NVIDIA GPU.")
    import cupy as cp

    print(f"{gpu.name}, driver {gpu.driver}")
    print(f"{'n':>6}{'ms':>28}{'TFLOPS':>8}{'speed-up':>10}{'rel. L2':>11}{'max abs':>11}")
    with cp.cuda.Device(gpu.index):
        verdicts = [compare_at(cp, n, ["auto", *args.moduli], args.seconds) for n in parse_sizes(args.sizes)]
    return 0 if all(verdicts) else "auto had more error than cuBLAS."


if __name__ == "__main__":
    sys.exit(main())
