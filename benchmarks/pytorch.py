"""A launch on tensors against CuPy's and Triton's, and the wait after an edit against `load_inline`. Needs a GPU.

    python benchmarks/pytorch.py [launch] [edit]

The exit status is 1 if a figure misses its target.
"""

import itertools
import os
import statistics
import sys
import tempfile
import time

import cupy as cp
import numpy as np
import torch
import triton
import triton.language as tl
from launch import SOURCE, microseconds
from torch.utils.cpp_extension import load_inline

import workbench as wb

TEMPLATE = SOURCE.replace('extern "C"', "template <class T>").replace("float*", "T*").replace("a * x", "T(a) * x")
RMS = """
template <class T> __global__ void rms(const T* x, const T* w, T* y, int n) {
    const size_t row = size_t(blockIdx.x) * n;
    float sum = 0;
    for (int i = threadIdx.x; i < n; i += 32) sum += float(x[row + i]) * float(x[row + i]);
    for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    const float r = rsqrtf(sum / n + EDIT);
    for (int i = threadIdx.x; i < n; i += 32) y[row + i] = T(float(x[row + i]) * r * float(w[i]));
}
"""
HOST = """
torch::Tensor run(torch::Tensor x, torch::Tensor w) {
    auto y = torch::empty_like(x);
    rms<<<x.size(0), 32>>>(x.data_ptr<float>(), w.data_ptr<float>(), y.data_ptr<float>(), x.size(1));
    return y;
}
"""


@triton.jit
def triton_saxpy(a, x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(y + i, i < n) + a * tl.load(x + i, i < n), i < n)


def launches():
    cx, cy, a, n = cp.ones(256, np.float32), cp.zeros(256, np.float32), np.float32(1), np.int32(256)
    x, y, out = (torch.full((256,), value, device="cuda") for value in (1.0, 0.0, 0.0))
    hx, hy, grids = x.half(), y.half(), itertools.cycle(range(1, 1000))
    pairs = itertools.cycle([(x, out), (hx, hy)])
    raw, ours, deduced = cp.RawKernel(SOURCE, "saxpy"), wb.compile(SOURCE)["saxpy"], wb.compile(TEMPLATE)["saxpy"]

    @wb.torch_op("benchmark::saxpy", mutates="y")
    def operator(x: torch.Tensor, y: torch.Tensor) -> None:
        ours[1, 256](1.0, x, y, 256)

    @torch.library.custom_op("benchmark::nothing", mutates_args=["y"])
    def nothing(x: torch.Tensor, y: torch.Tensor) -> None:
        pass

    rivals = {
        "RawKernel, CuPy arrays": lambda: raw((1,), (256,), (a, cx, cy, n)),
        "workbench, CuPy arrays": lambda: ours[1, 256](1.0, cx, cy, 256),
        "workbench, tensors": lambda: ours[1, 256](1.0, x, y, 256),
        "  a deduced template": lambda: deduced[1, 256](1.0, x, y, 256),
        "  two dtypes in turn": lambda: deduced[1, 256](1.0, *next(pairs), 256),
        "  a new grid each time": lambda: ours[next(grids), 256](1.0, x, y, 256),
        "Triton, tensors": lambda: triton_saxpy[(1,)](1.0, x, y, 256, BLOCK=256),
        "torch.neg(out=)": lambda: torch.neg(x, out=out),
        "wb.torch_op": lambda: operator(x, y),
        "  an empty custom_op": lambda: nothing(x, y),
    }
    rounds = [{name: microseconds(launch) for name, launch in rivals.items()} for _ in range(41)]
    assert float(y.min()) == 2.5 * float(cy.max())  # Five rivals add to the one, and two to the other.
    medians = {name: statistics.median(times[name] for times in rounds) for name in rivals}
    base, tensors = medians["RawKernel, CuPy arrays"], medians["workbench, tensors"]
    for name, median in medians.items():
        print(f"{name:24} {median:6.2f} µs a launch  {median / base:.2f} ×")
    print("Targets on tensors: at most 1.6 × RawKernel, and less than Triton.")
    return tensors <= 1.6 * base and tensors < medians["Triton, tensors"]


def edits():
    x, w = torch.randn(1024, 1024, device="cuda"), torch.randn(1024, device="cuda")
    epsilons = (1e-6 * (1 + number / 64) for number in itertools.count())

    def ours(source, reference):
        args = {"x": x, "w": w, "y": wb.out(x.shape, x.dtype), "n": 1024}
        assert wb.check(wb.compile(source), wb.Case(args, grid=1024, block=32, arrays="torch", reference=reference)).ok

    def theirs(source, reference):
        declaration = "torch::Tensor run(torch::Tensor x, torch::Tensor w);"
        extension = load_inline("rms", declaration, source + HOST, functions=["run"], extra_cuda_cflags=["-O3"])
        torch.testing.assert_close(extension.run(x, w), reference(x, w))

    def seconds(way):
        eps, start = next(epsilons), time.perf_counter()
        way(RMS.replace("EDIT", f"{eps!r}f"), lambda x, w: torch.nn.functional.rms_norm(x, w.shape, w, eps))
        return time.perf_counter() - start

    first, *later = (seconds(ours) for _ in range(8))
    print(
        f"workbench    {first:6.2f} s at first, then {statistics.median(later):6.2f} s from an edit to its check",
        flush=True,
    )
    their_first, their_edit = seconds(theirs), seconds(theirs)
    ratio = their_edit / statistics.median(later)
    print(f"load_inline  {their_first:6.2f} s at first, then {their_edit:6.2f} s: {ratio:.0f} × (target: at least 20)")
    return ratio >= 20


def main():
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, Triton {triton.__version__}")
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(WB_CACHE_DIR=cache, TORCH_EXTENSIONS_DIR=cache)
        os.environ["TORCH_CUDA_ARCH_LIST"] = "{}.{}".format(*torch.cuda.get_device_capability())
        parts = {"launch": launches, "edit": edits}
        met = [parts[name]() for name in sys.argv[1:] or parts]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
