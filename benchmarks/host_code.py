"""What host code costs. With a GPU: `wb.Call` against `wb.Launch`, and a call's cost to the host. Anywhere: a rerun."""

import contextlib
import io
from pathlib import Path

import numpy as np

import workbench as wb
from benchmarks.clock import seconds
from workbench.magics import program
from workbench.runtime import Module

SOURCE = """
__global__ void scale(const float4* x, float4* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = {2 * x[i].x, 2 * x[i].y, 2 * x[i].z, 2 * x[i].w};
}
void launch(const float4* x, float4* y, int n) { scale<<<(n + 255) / 256, 256>>>(x, y, n); }
void launch_and_wait(const float4* x, float4* y, int n) {
    launch(x, y, n);
    cudaDeviceSynchronize();
}
"""
PROGRAM = Path(__file__).parents[1] / "tests/host/programs/vector_add.cu"


def rerun() -> None:
    for device in ("auto", "sim"):
        with contextlib.redirect_stdout(io.StringIO()), wb.using(device=device):
            took = seconds(lambda: program.run_if_asked(wb.compile(PROGRAM), asked=True), 7)
        print(f"{PROGRAM.name} again, on {wb.compile(PROGRAM, device=device).device}: {took:.2f} s")


def against_a_launch(m: Module) -> None:
    def case(n: int) -> wb.Case:
        x = np.ones(4 * n, np.float32)
        rivals = {"wb.Launch": wb.Launch("scale", wb.cdiv(n, 256), 256)}
        calls = {name: wb.Call(name) for name in m.host}
        return wb.Case((x, wb.out(x.shape, x.dtype), n), run=rivals | calls, expect={"y": 2})

    probe = 1 << 23
    size = int(probe * 100e-6 / wb.bench(m, case(probe)).points[0].timing.median)
    points = wb.bench(m, case(size)).points
    for point in points:
        ratio = point.timing.median / points[0].timing.median
        print(f"{point.rival:16} {point.timing.median * 1e6:6.1f} µs  {ratio:.3f} ×  {point.status}")


def on_the_host(m: Module) -> None:
    import cupy

    x, y = cupy.ones(4, np.float32), cupy.zeros(4, np.float32)
    for name, call in {"a launch": m["scale"][1, 256], "m.host": m.host["launch"]}.items():
        print(f"{name:16} {seconds(lambda call=call: call(x, y, 1), 500) * 1e6:6.1f} µs of the host's time")


if __name__ == "__main__":
    rerun()
    if (module := wb.compile(SOURCE)).device != "simulator":
        against_a_launch(module)
        on_the_host(module)
