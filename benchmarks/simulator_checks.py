"""What the simulator's checks cost, on the tutorials' kernels and as a launch grows. Needs no GPU.

    python benchmarks/simulator_checks.py [BASELINE]

BASELINE is a checkout to compare with. With none, the comparison is with `sim_checks="off"`. Each side runs every
tutorial three times, by turns, and each launch keeps its least CPU time. A kernel's figure is over the launches that
both sides ran, since a sweep stops by the clock.
"""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parent.parent
ROUNDS = 3
# Ordered by a barrier, by a counter that every block adds to, and by a chain of flags.
SCALING = """
__global__ void in_place(float* x, int* status) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float next = x[i ^ 1];
    __syncthreads();
    x[i] += next;
}
__global__ void last_block(float* x, int* status) {
    __shared__ bool last;
    x[blockIdx.x * blockDim.x + threadIdx.x] = 1;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) last = atomicAdd(status, 1) == gridDim.x - 1;
    __syncthreads();
    for (int i = threadIdx.x; last && i < gridDim.x; i += blockDim.x) x[i * blockDim.x] += 1;
}
__global__ void chain(float* x, int* status) {
    if (threadIdx.x || blockIdx.x % 8) return;
    while (blockIdx.x && !*(volatile int*)(status + blockIdx.x - 8));
    x[blockIdx.x] += blockIdx.x ? x[blockIdx.x - 8] : 1;
    __threadfence();
    *(volatile int*)(status + blockIdx.x) = 1;
}"""


def time_tutorials(results: Path) -> None:
    """In a process of its own, whose `workbench` is one side's."""
    from IPython.core.interactiveshell import InteractiveShell

    from workbench.runtime.backends.simulator.session import SimulatedSession

    times: dict[str, float] = {}
    run = SimulatedSession.run

    def timed(session: SimulatedSession) -> Any:
        began, report = time.thread_time(), run(session)
        steps = session._job.steps
        launches = [(step.entry.name.partition("<")[0], step.shape.grid, step.shape.block) for step in steps]
        key = json.dumps([notebook, launches, [buffer.size for buffer in session._job.buffers]])
        times[key] = min(times.get(key, np.inf), time.thread_time() - began)
        return report

    SimulatedSession.run = timed  # type: ignore[method-assign, assignment]
    shell = InteractiveShell.instance()
    # Those of release 0.1.0, which an older checkout can run too.
    tutorials = json.loads((ROOT / "tests/compatibility/released/tutorials.json").read_text())
    for notebook in tutorials:
        for _, code in tutorials[notebook]:
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                shell.run_cell(code)
    results.write_text(json.dumps(times))


def one_round(checkout: Path, checks: str | None) -> dict[str, float]:
    settings = {"PYTHONPATH": str(checkout.resolve()), "WB_DEVICE": "sim", "WB_ISOLATE": "never"}
    settings |= {"WB_SIM_CHECKS": checks} if checks else {}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, str(Path(__file__).resolve()), "--side", "times.json"]
        subprocess.run(command, env=os.environ | settings, cwd=folder, check=True)
        return dict(json.loads(Path(folder, "times.json").read_text()))


def compare(baseline: Path | None) -> None:
    rounds = [
        (one_round(baseline or ROOT, None if baseline else "off"), one_round(ROOT, "auto")) for _ in range(ROUNDS)
    ]
    totals: defaultdict[tuple[str, str], Any] = defaultdict(lambda: np.zeros(2))
    for key in sorted(set.intersection(*(set(side) for both in rounds for side in both))):
        notebook, launches, _ = json.loads(key)
        name = "+".join(dict.fromkeys(launch[0] for launch in launches))
        totals[notebook, name] += np.min([[side[key] for side in both] for both in rounds], axis=0)
    print(f"{'':62}{'baseline, ms':>14}{'checked':>10}{'ratio':>8}")
    for (notebook, name), (before, after) in [*totals.items(), (("all", ""), sum(totals.values()))]:
        print(f"{notebook:20}{name[:40]:42}{before * 1e3:14.1f}{after * 1e3:10.1f}{after / before:8.2f}")


def scaling() -> None:
    import workbench as wb

    module = wb.compile(SCALING, device="sim", isolate="never", sim_checks="error")
    print(f"\n{'Blocks of 256':14}{'2,000: ms':>12}{'MB':>8}{'20,000: times':>16}{'and memory':>12}")
    for name, kernel in module.kernels.items():
        figures = []
        for blocks in (10, 2000, 20000):
            arguments = np.zeros(blocks * 256, np.float32), np.zeros(blocks, np.int32)
            began = time.process_time()
            kernel[blocks, 256](*(each.copy() for each in arguments))
            seconds = time.process_time() - began
            tracemalloc.start()
            kernel[blocks, 256](*arguments)
            figures.append((seconds, tracemalloc.get_traced_memory()[1]))
            tracemalloc.stop()
        (seconds, memory), (longer, more) = figures[1:]
        print(f"{name:14}{seconds * 1e3:12.1f}{memory / 1e6:8.1f}{longer / seconds:16.1f}{more / memory:12.1f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--side"]:
        time_tutorials(Path(sys.argv[2]))
    else:
        scaling()
        compare(Path(sys.argv[1]) if sys.argv[1:] else None)
