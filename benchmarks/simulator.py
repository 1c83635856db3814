"""The simulator's time a thread against Numba's simulator, how it scales, and its memory. Needs Numba and no GPU.

Times are this process's CPU time for a whole launch, copies and checks included. Numba's simulator takes
minutes for the grids used here, so it runs two blocks; its cost a thread does not fall with more.
"""

import time
import tracemalloc
from pathlib import Path

import numpy as np
import simulator_numba

import workbench as wb

BLOCK = 256
PEER_BLOCKS, SMALL, LARGE = 2, 1024, 10240
INPUTS_A_THREAD = {"saxpy": 1, "matmul": 4, "reduction": 1, "mandelbrot": 2}


def prepared(kernel, name: str, blocks: int):
    x = np.random.default_rng(0).uniform(-1.5, 1.5, blocks * BLOCK * INPUTS_A_THREAD[name]).astype(np.float32)
    y = np.zeros(blocks * BLOCK, np.float32)
    return lambda: kernel[blocks, (16, 16) if name == "matmul" else BLOCK](x, y), y


def seconds(launch, repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        began = time.process_time()
        launch()
        times.append(time.process_time() - began)
    return min(times)


def peak_megabytes(launch) -> float:
    tracemalloc.start()
    launch()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    wb.init(device="sim", isolate="never")
    # Without contraction, the Mandelbrot's counts can be compared exactly.
    unfused = wb.compile(Path(__file__).with_name("simulator_kernels.cu"), fmad=False)
    module = unfused.rebuild(fmad=True)
    print(f"{'':12}{'Numba':>12}{'ours':>12}{'ratio':>9}{'10 x threads':>14}   (µs a thread; {SMALL * BLOCK} threads)")
    for name in INPUTS_A_THREAD:
        theirs, expected = prepared(getattr(simulator_numba, name), name, PEER_BLOCKS)
        peer = seconds(theirs) / (PEER_BLOCKS * BLOCK)
        ours, got = prepared(unfused[name], name, PEER_BLOCKS)
        ours()
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)
        small, large = (seconds(prepared(module[name], name, blocks)[0]) for blocks in (SMALL, LARGE))
        each = small / (SMALL * BLOCK)
        print(f"{name:12}{peer * 1e6:12.1f}{each * 1e6:12.3f}{peer / each:9.0f}{large / small:13.1f}x")

    idle = wb.compile(
        "__global__ void k(int* y) { __shared__ int s[256]; s[threadIdx.x] = 1; atomicAdd(y, s[threadIdx.x]); }"
    )
    for blocks in (SMALL, 50 * SMALL):
        used = peak_megabytes(lambda blocks=blocks: idle["k"][blocks, BLOCK](np.zeros(1, np.int32)))
        print(f"Peak memory with {blocks * BLOCK:,} threads: {used:.1f} MB")


if __name__ == "__main__":
    main()
