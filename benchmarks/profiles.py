"""`wb.profile` beside Nsight Compute: what a profile takes, whether their counters agree, and what it leaves behind.

python -m benchmarks.profiles                 # needs a GPU with open counters, and ncu on the PATH
python -m benchmarks.profiles --only speed
"""

import argparse
import csv
import subprocess
import sys
from typing import Any

import numpy as np
import psutil

import workbench as wb
from benchmarks import profile_kernels as kernels
from benchmarks.clock import seconds
from workbench.measure.case import make_case

NCU = ["ncu", "--clock-control", "none", "--cache-control", "all"]
# By our name: Nsight's, and what to multiply it by. Sectors and wavefronts are those of its Source page.
METRICS = {
    "dram_bytes_read": ("dram__bytes_read.sum", 1),
    "dram_bytes_written": ("dram__bytes_write.sum", 1),
    "sectors": ("memory_l2_theoretical_sectors_global", 1),
    "wavefronts": ("memory_l1_wavefronts_shared", 1),
    "achieved_occupancy": ("sm__warps_active.avg.pct_of_peak_sustained_active", 0.01),
}
TIMED = "a column of a tile"
REPEATS, BUILDS = 200, 40  # More builds than a worker keeps loaded.


def case_of(name: str, mended: bool = False) -> wb.Case:
    return make_case(kernels.PLANTED[name].case, kernels.PLANTED[name].large, {"MENDED": mended})


def launch_here(names: list[str]) -> None:
    module = kernels.module(isolate="never")
    for case in map(case_of, names):
        run: Any = case.run
        module[run.kernel][run.grid, run.block](*case.args, shared=run.shared)


def child(prefix: list[str], names: list[str]) -> str:
    command = [*prefix, sys.executable, "-m", "benchmarks.profiles", "--launch", *names]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def speed() -> None:
    module, case = kernels.module(), case_of(TIMED)
    print(f"The first profile, with the worker's start: {seconds(lambda: wb.profile(module, case)):.2f} s")
    n = 2**28
    args = kernels.uniform(n), wb.out(n, np.float32), n // 4
    streaming = wb.Case(args, run=wb.Launch("twice", n // 1024, 256))
    for name, each in {"128 MiB of host arrays": case, "a 1 GiB host array": streaming}.items():
        kernel, taken = wb.profile(module, each).seconds or 0, seconds(lambda each=each: wb.profile(module, each), 5)
        print(f"A warm profile of a {kernel * 1e3:.2f} ms kernel on {name}: {taken:.2f} s")
    plain, full = (seconds(lambda p=p: child(p, [TIMED])) for p in ([], [*NCU, "--set", "full"]))
    print(f"A script that launches the first: {plain:.1f} s, and {full:.1f} s under ncu --set full")


def agreement() -> None:
    flags = ["--csv", "--page", "raw", "--print-units", "base", "--metrics", ",".join(n for n, _ in METRICS.values())]
    text = child([*NCU, *flags], list(kernels.PLANTED))
    rows = list(csv.DictReader(line for line in text.splitlines() if line.startswith('"')))[1:]  # After the units.
    planted, mended = kernels.module(), kernels.module(mended=True)
    print("Ours over Nsight's; then the first finding's estimate, and what mending it saved")
    print(f"{'':24}{'DRAM':>8}{'read':>8}{'written':>8}{'sectors':>8}{'waves':>8}{'warps':>8}")
    for name, row in zip(kernels.PLANTED, rows, strict=True):
        ours, after = wb.profile(planted, case_of(name)), wb.profile(mended, case_of(name, mended=True))
        pairs = [(ours.metrics[n], float(row[key].replace(",", "") or 0) * by) for n, (key, by) in METRICS.items()]
        pairs.insert(0, (pairs[0][0] + pairs[1][0], pairs[0][1] + pairs[1][1]))
        ratios = "".join(f"{a / b:8.3f}" if b else f"{'both 0' if a == 0 else 'DIFFER':>8}" for a, b in pairs)
        saved = 1 - (after.seconds or 0) / (ours.seconds or 1)
        print(f"{name:24}{ratios}  {ours.findings[0].kind} {ours.findings[0].cost:.0%}, {saved:.0%}")


def aftermath() -> None:
    import cupy

    source = (
        "__global__ void scale(const float* x, float* y) { int i = blockIdx.x * 256 + threadIdx.x; y[i] = K * x[i]; }"
    )
    modules = [wb.compile(source, knobs={"K": k + 2}) for k in range(BUILDS)]
    cases = [wb.Case((kernels.uniform(n), wb.out(n, np.float32)), grid=n // 256, block=256) for n in (2**22, 2**12)]

    def state(when: str) -> None:
        times = (wb.bench(modules[0], case).points[0].timing for case in cases)
        timed = " and ".join(f"{each.median * 1e6:.2f}" for each in times if each)
        me, (free, total) = psutil.Process(), cupy.cuda.runtime.memGetInfo()
        worker = max(each.memory_info().rss for each in me.children())
        held = f"{me.memory_info().rss / 2**20:.1f} here, {worker / 2**20:.1f} in the worker, {(total - free) >> 20}"
        print(f"{when}: {timed} µs; MiB: {held} on the card")

    state("Before any profile")
    incomplete = 0
    for done in range(1, REPEATS + 1):
        profile = wb.profile(modules[done % BUILDS], cases[0])
        incomplete += bool(profile.notes) or not profile.lines[1].samples
        if done in (BUILDS, REPEATS // 2, REPEATS):
            state(f"After {done}, of which {incomplete} were incomplete")


def main() -> None:
    parts = {"aftermath": aftermath, "speed": speed, "agreement": agreement}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--launch", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.launch:
        launch_here(args.launch)
    elif args.only:
        parts[args.only]()
    else:
        for name in parts:  # Each starts with a worker that has never profiled.
            subprocess.run([sys.executable, "-m", "benchmarks.profiles", "--only", name], check=True)


if __name__ == "__main__":
    main()
