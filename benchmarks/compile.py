"""What the workbench adds to, and saves from, a bare NVRTC call. It needs no GPU.

    python benchmarks/compile.py

Each ratio comes from calls that alternate within this run, and every compile is of text never seen before.
The exit status is 1 if a figure misses its target.
"""

import importlib.util
import itertools
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time

from cuda.bindings import nvrtc

import workbench as wb
from workbench.compiler import cache
from workbench.compiler.toolchain import toolkit

SMALL = """
__global__ void exp_map(const float* x, float* y, int n) {
    int i = blockIdx.x * 256 + threadIdx.x;
    if (i < n) y[i] = expf(x[i]) + EDIT;
}
"""
CUB = """#include <cub/block/block_reduce.cuh>
__global__ void total(const float* x, float* y) {
    using Reduce = cub::BlockReduce<float, 256>;
    __shared__ Reduce::TempStorage storage;
    float sum = Reduce(storage).Sum(x[threadIdx.x]);
    if (threadIdx.x == 0) y[0] = sum + EDIT;
}
"""
RUNAWAY = """%%cuda_kernel --quiet
template <int D, long P> constexpr long tree = tree<D - 1, 2 * P> + tree<D - 1, 2 * P + 1>;
template <long P> constexpr long tree<0, P> = P;
__global__ void k(long* o) { o[0] = tree<22, 1>; }
"""

edits = itertools.count(1)


def edited(source):
    return source.replace("EDIT", str(next(edits)))


def seconds(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def bare(source):
    """The least that gives PTX and a cubin: no line data, no report, no other process."""
    flags = [b"-arch=sm_90", b"-std=c++20", b"--no-cache"]
    flags += [os.fsencode(f"-I{path}") for path in toolkit.installed().include_dirs]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"k.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    assert status == 0
    nvrtc.nvrtcGetPTX(program, bytearray(nvrtc.nvrtcGetPTXSize(program)[1]))
    nvrtc.nvrtcGetCUBIN(program, bytearray(nvrtc.nvrtcGetCUBINSize(program)[1]))
    nvrtc.nvrtcDestroyProgram(program)


def ours(source, hit=False):
    module = wb.compile(source)
    (kernel,) = module.kernels.values()
    assert kernel.resources.registers > 0
    assert ".entry" in kernel.ptx
    assert module.timings.cache_hit == hit


def rounds(source, count):
    """Medians of a bare compile, ours, and a hit on disk; and our first build."""
    first = seconds(ours, edited(source))
    bare(edited(source))
    samples = []
    for _ in range(count):
        text = edited(source)
        sample = [seconds(bare, edited(source)), seconds(ours, text)]
        cache.forget()
        samples.append([*sample, seconds(ours, text, True)])
    return *map(statistics.median, zip(*samples, strict=True)), first


def import_time():
    script = "import time; t = time.perf_counter(); import workbench; print(time.perf_counter() - t)"
    return statistics.median(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(9))


def interrupt_time():
    """From Interrupt to the cell's reply, in a real kernel: the worst of five."""
    from jupyter_client.manager import start_new_kernel

    kernel, client = start_new_kernel()
    try:
        setup = "%load_ext workbench\nimport workbench; workbench.compile('__global__ void k() {}')"
        assert client.execute(setup, reply=True, timeout=60)["content"]["status"] == "ok"
        waits = []
        for _ in range(5):
            client.execute(RUNAWAY, stop_on_error=False)
            time.sleep(2)
            started = time.perf_counter()
            kernel.interrupt_kernel()
            assert client.get_shell_msg(timeout=60)["content"]["ename"] == "KeyboardInterrupt"
            waits.append(time.perf_counter() - started)
        return max(waits)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def measure():
    """Rows of a label, a figure in words, and whether it meets its target."""
    taken = import_time()
    yield "import workbench", f"{taken * 1e3:.0f} ms (target: under 300)", taken < 0.3

    plain, built, hit, _ = rounds(SMALL, 25)
    ratio = built / plain
    yield "small kernel", f"{built * 1e3:.1f} ms, {ratio:.2f} x bare NVRTC (target: at most 2)", ratio <= 2
    ratio = built / hit
    yield "  hit on disk", f"{hit * 1e3:.2f} ms, {ratio:.0f} x faster (target: at least 10)", ratio >= 10

    plain, built, hit, first = rounds(CUB, 5)
    ratio = plain / built
    figure = f"{built * 1e3:.0f} ms, {ratio:.1f} x faster than bare NVRTC's {plain:.2f} s (target: at least 4)"
    yield "edited CUB kernel", f"{figure}; first build {first:.2f} s", ratio >= 4

    if importlib.util.find_spec("ipykernel"):
        taken = interrupt_time()
        yield "Interrupt", f"{taken * 1e3:.0f} ms (target: under 1000)", taken < 1


def main():
    with tempfile.TemporaryDirectory() as directory:
        os.environ["WB_CACHE_DIR"] = directory
        wb.init(arch="sm_90")
        print(f"{toolkit.installed().name}, Python {platform.python_version()}, {os.cpu_count()} cores")
        missed = False
        for label, figure, met in measure():
            print(f"{label:<18} {figure}{'' if met else '  MISSED'}", flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
