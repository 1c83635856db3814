"""`wb.iqp_encode` against filling its output once, with each result checked first.

python -m benchmarks.iqp
python -m benchmarks.iqp --qubits 20,24,28,30 --batch 1
"""

import argparse
import importlib.util
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import workbench as wb
from benchmarks.clock import back_to_back
from workbench.measure import parse_sizes
from workbench.measure.timing import time_work
from workbench.ops import compare, reference
from workbench.options import resolve
from workbench.runtime import backend_for

BOUND = {"complex128": 2e-14, "complex64": 1e-6}
CHECKED_QUBITS = 16

Work = Callable[[], Any]


def callers(cp: Any, angles: Any, shape: tuple[int, int], dtype: str) -> Iterator[tuple[str, Any, Any, Work]]:
    """A name, `params`, `out`, and that library's own fill: of `out`, or of a new array."""
    params, out, one = cp.asarray(angles), cp.empty(shape, dtype), np.dtype(dtype).type(1)
    yield "CuPy, out=", params, out, lambda: out.fill(one)
    yield "CuPy", params, None, lambda: cp.empty(shape, dtype).fill(one)
    if importlib.util.find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            cp.get_default_memory_pool().free_all_blocks()
            tensor, target = torch.from_dlpack(params), torch.from_dlpack(out)
            yield "PyTorch, out=", tensor, target, lambda: target.fill_(1)
            yield "PyTorch", tensor, None, lambda: target.new_ones(shape)
            torch.cuda.empty_cache()


def some_amplitudes(cp: Any, angles: Any, qubits: int) -> tuple[slice, Any, Any]:
    """Of one sample: which ones, and their values in two parts. The reference of a whole state may not fit the card."""
    fixed = max(qubits - CHECKED_QUBITS, 0)  # The lowest qubits of z, which are all set.
    phases = cp.exp(1j * reference.iqp_angles(angles, qubits, cp))
    for _ in range(fixed):
        phases = phases[:, ::2] - phases[:, 1::2]
    high, low = reference.fwt(phases * 2.0**-qubits, extended=True)
    return slice((1 << fixed) - 1, None, 1 << fixed), high[0], low[0]


def compare_whole_calls(cp: Any, qubits: int, batch: int, dtype: str) -> bool:
    # Multiples of 2^-30, which the reference sums exactly.
    angles = np.random.default_rng(qubits).integers(0, 6 << 30, (batch, qubits * (qubits + 1) // 2)) / 2**30
    picked, high, low = some_amplitudes(cp, angles[-1:], qubits)
    cp.get_default_memory_pool().free_all_blocks()
    sound = True
    for name, params, out, fill in callers(cp, angles, (batch, 1 << qubits), dtype):

        def encode(params: Any = params, out: Any = out) -> Any:
            return wb.iqp_encode(params, qubits, dtype=dtype, out=out)

        # The call that is checked is a repeated one, on memory that holds no answer.
        encode()
        fill()
        error = float(cp.linalg.norm(cp.from_dlpack(encode())[-1, picked] - high - low) / cp.linalg.norm(high))
        ours, filling = back_to_back(cp.cuda.Device().synchronize, encode, fill)
        sound &= error < BOUND[dtype]
        print(f"{qubits:6}  {name:14}{ours * 1e6:10.1f}{filling * 1e6:10.1f}{ours / filling:8.2f}{error:10.1e}")
    return sound


def fill_seconds(gpu: Any, count: int, dtype: str) -> tuple[float, float]:
    """By CuPy's `fill`, and by the driver's memset, which is the fastest way to write memory."""
    import cupy

    state = cupy.empty(count, dtype)
    fill = time_work(gpu, lambda: state.fill(np.dtype(dtype).type(1)))
    memset = time_work(gpu, lambda: cupy.cuda.runtime.memsetAsync(state.data.ptr, 1, state.nbytes, 0))
    return fill.median, memset.median


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dtype", default="complex128", choices=BOUND)
    parser.add_argument("--qubits", default="8..16:2")
    parser.add_argument("--batch", type=int, default=1024)
    args = parser.parse_args()
    options, sizes = resolve({"isolate": "never"}), parse_sizes(args.qubits)
    if not (gpu := backend_for(options)).hardware:
        sys.exit("This benchmark needs an NVIDIA GPU.")
    import cupy as cp

    print(f"{gpu.name}, driver {gpu.driver}; {args.dtype}, batch {args.batch}")
    bench = compare.measure(compare.Comparison("iqp", args.dtype, sizes, args.batch), options)
    print(f"Whole calls\n{'qubits':>6}{'µs':>26}{'fill, µs':>10}{'x fill':>8}{'error':>10}")
    with cp.cuda.Device(gpu.index):
        verdicts = [compare_whole_calls(cp, qubits, args.batch, args.dtype) for qubits in sizes]

    print(f"Kernels alone\n{'qubits':>6}{'path':>6}{'µs':>10}{'x fill':>8}{'x memset':>10}{'error':>10}")
    for point in bench.points:
        seconds = point.timing.median
        fill, memset = fill_seconds(gpu, args.batch << point.size, args.dtype)
        error = f"{point.check.rel_l2:.1e}" if point.check.ok else "WRONG"
        ratios = f"{seconds / fill:8.2f}{seconds / memset:10.2f}"
        print(f"{point.size:6}{point.rival:>6}{seconds * 1e6:10.1f}{ratios}{error:>10}")
    print(*bench.notes, sep="\n")
    return 0 if bench.ok and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
