"""`wb.bench` against Nsight Compute's kernel duration, on the same launches. Needs a GPU and `ncu`."""

import csv
import statistics
import subprocess
import sys

import numpy as np

import workbench as wb

SOURCE = """
__global__ void probe_copy(const float4* x, float4* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n / 4) y[i] = x[i];
}
__global__ void probe_fma(float* y, int n) {
    float v = threadIdx.x;
    for (int i = 0; i < n; ++i) v = fmaf(v, 0.5f, 1.0f);
    y[blockIdx.x * blockDim.x + threadIdx.x] = v;
}
"""
REPEATS = 5


def copy_case(n: int) -> wb.Case:
    x = np.arange(n, dtype=np.float32)
    return wb.Case((x, wb.out(n, "f4"), n), run=wb.Launch("probe_copy", n // 1024, 256), expect={"y": x})


def fma_case(n: int) -> wb.Case:
    return wb.Case((wb.out(2**18, "f4"), n), run=wb.Launch("probe_fma", 1024, 256), expect={"y": 2})


WORK = [(copy_case, n) for n in (2**12, 2**22, 3 * 2**23, 2**26)] + [(fma_case, n) for n in (1000, 6500, 30000, 200000)]


def launch_for_the_profiler() -> None:
    module = wb.compile(SOURCE, isolate="never")
    for make, size in WORK:
        case = make(size)
        for _ in range(REPEATS):
            assert wb.check(module, case)


def profiled_seconds() -> list[float]:
    flags = "--csv --clock-control none --print-units base --metrics gpu__time_duration.sum -k regex:probe_"
    command = ["ncu", *flags.split(), sys.executable, __file__, "--profiled"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = csv.DictReader(line for line in report.splitlines() if line.startswith('"'))
    times = [float(row["Metric Value"].replace(",", "")) / 1e9 for row in rows]
    return [statistics.median(times[start : start + REPEATS]) for start in range(0, len(times), REPEATS)]


def main() -> None:
    module = wb.compile(SOURCE)
    benches = [wb.bench(module, make(size)) for make, size in WORK]
    print(benches[0].origin.card, benches[0].ceilings)
    for (_, size), bench, profiled in zip(WORK, benches, profiled_seconds(), strict=True):
        (point,) = bench.points
        assert point.status == "ok"
        assert point.timing
        ours = point.timing.median
        print(
            f"{point.rival:11}{size:10}  bench {ours * 1e6:9.2f} µs ({point.timing.samples:3} samples)"
            f"  ncu {profiled * 1e6:9.2f} µs  {ours / profiled:.3f} ×"
        )


if __name__ == "__main__":
    launch_for_the_profiler() if "--profiled" in sys.argv else main()
