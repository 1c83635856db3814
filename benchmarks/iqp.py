"""`wb.iqp_encode` against filling its output once, with each result checked first.

python benchmarks/iqp.py
python benchmarks/iqp.py --qubits 20,24,28,30 --batch 1
"""

import argparse
import sys

import numpy as np

from workbench.measure import parse_sizes
from workbench.measure.timing import time_work
from workbench.ops import compare
from workbench.options import resolve
from workbench.runtime import backend_for


def fill_seconds(gpu, count: int, dtype: str) -> tuple[float, float]:
    """By CuPy's `fill`, and by the driver's memset, which is the fastest way to write memory."""
    import cupy

    state = cupy.empty(count, dtype)
    fill = time_work(gpu, lambda: state.fill(np.dtype(dtype).type(1)))
    memset = time_work(gpu, lambda: cupy.cuda.runtime.memsetAsync(state.data.ptr, 1, state.nbytes, 0))
    return fill.median, memset.median


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dtype", default="complex128", choices=compare.OPERATIONS["iqp"].dtypes)
    parser.add_argument("--qubits", default="8..16:2")
    parser.add_argument("--batch", type=int, default=1024)
    args = parser.parse_args()
    options = resolve({"isolate": "never"})
    if not (gpu := backend_for(options)).hardware:
        sys.exit("This benchmark needs an NVIDIA GPU.")

    bench = compare.measure(compare.Comparison("iqp", args.dtype, parse_sizes(args.qubits), args.batch), options)
    print(f"{gpu.name}, driver {gpu.driver}; {args.dtype}, batch {args.batch}")
    print(f"{'qubits':>6}{'path':>6}{'ms':>10}{'x fill':>8}{'x memset':>10}{'error':>10}")
    for point in bench.points:
        seconds = point.timing.median
        fill, memset = fill_seconds(gpu, args.batch << point.size, args.dtype)
        error = f"{point.check.rel_l2:.1e}" if point.check.ok else "WRONG"
        ratios = f"{seconds / fill:8.2f}{seconds / memset:10.2f}"
        print(f"{point.size:6}{point.rival:>6}{seconds * 1e3:10.4f}{ratios}{error:>10}")
    print(*bench.notes, sep="\n")
    return 0 if bench.ok else 1


if __name__ == "__main__":
    sys.exit(main())
