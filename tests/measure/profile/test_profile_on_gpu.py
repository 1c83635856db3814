"""CUPTI on a real card: every front end, replays, and what a failure leaves."""

import numpy as np
import pytest

import workbench as wb
from benchmarks import profile_kernels as kernels
from tests.support.kernels import DELAY

pytestmark = [pytest.mark.gpu, pytest.mark.counters]

N = 1 << 22


def test_each_replay_starts_from_the_same_arrays_and_variables():
    """A second run on its own results would skip the store, and trap."""
    source = """__device__ int runs;
    __global__ void once(int* x, int* y) {
        int i = blockIdx.x * 256 + threadIdx.x;
        if (x[i]++ == 0)
            y[i] = 1;
        if (i == 0 && runs++ != 5) __trap();
    }"""
    x = np.zeros(N, np.int32)
    case = wb.Case((x, wb.out(N, np.int32)), grid=N // 256, block=256, globals={"runs": 5})
    found = wb.profile(wb.compile(source), case)
    assert (found.lines[5].sectors, found.notes) == (N // 8, ())
    assert found.metrics["l2_bytes_written"] == pytest.approx(8 * N, rel=0.02)
    assert not x.any()


def strided_in_numba():
    from numba import cuda

    @cuda.jit
    def strided(x, y):
        i = cuda.grid(1)
        y[i] = x[8 * i]

    return strided, {"block": 256}


def strided_in_cupy():
    from cupyx import jit

    @jit.rawkernel()
    def strided(x, y):
        i = jit.grid(1)
        y[i] = x[8 * i]

    return strided, {"block": 256}


def strided_in_triton():
    global tl
    import triton
    import triton.language as tl

    @triton.jit
    def strided(x, y):
        i = tl.program_id(0) * 256 + tl.arange(0, 256)
        tl.store(y + i, tl.load(x + 8 * i))

    return strided, {}


@pytest.mark.filterwarnings("ignore:cupyx.jit")
@pytest.mark.parametrize(
    "make", [strided_in_numba, strided_in_cupy, pytest.param(strided_in_triton, marks=pytest.mark.needs("triton"))]
)
def test_a_python_kernel_is_profiled_at_its_own_lines(make):
    function, shape = make()
    module = wb.compile(function)
    found = wb.profile(module, wb.Case((kernels.uniform(8 * N), wb.out(N, np.float32)), grid=N // 256, **shape))
    first, source = found.findings[0], module.build.request.source
    assert (first.kind, found.notes) == ("uncoalesced", ())
    assert "8 * i" in source.text.split("\n")[first.line - source.first_line]
    assert "__shared__" not in first.message
    assert sum(line.samples for line in found.lines.values()) > 10_000


def test_called_functions_clusters_and_printing(capfd):
    source = """#include <cstdio>
    __noinline__ __device__ float slow(float v, int n) {
        for (int k = 0; k < n; ++k) v = 1 / (v + 1);
        return v;
    }
    __global__ void outer(float* y, int n) {
        int i = blockIdx.x * 256 + threadIdx.x;
        if (i == 0) printf("hello\\n");
        y[i] = slow(i, n);
    }"""
    case = wb.Case((wb.out(N, np.float32), 50), run=wb.Launch("outer", N // 256, 256, cluster=2))
    found = wb.profile(wb.compile(source), case)
    assert found.notes == ()
    assert max(found.lines.values(), key=lambda line: line.samples).line == 3
    assert "hello" not in capfd.readouterr().out


def assert_all_is_well():
    found = wb.profile(kernels.module(), kernels.copy_case(N))
    assert (found.notes, found.metrics["sectors"]) == ((), N // 4)


def test_a_fault_costs_only_the_worker():
    module = wb.compile("__global__ void poke(float* y) { y[1ll << 40] = 0; }")
    with pytest.raises(wb.DeviceFault, match="poke"):
        wb.profile(module, wb.Case((wb.out(1, np.float32),), grid=1, block=1))
    assert_all_is_well()


@pytest.mark.parametrize("failure", ["__trap()", "delay(4000000000ll)"])
def test_a_failure_in_a_replay_costs_only_the_worker(failure):
    """The heap is not restored between replays, so the kernel fails in the one that finds it full."""
    source = f"""{DELAY}
    __global__ void later(int* y) {{
        void* most = malloc(3 << 20);
        if (!(*y = most != nullptr)) {failure};
    }}"""
    module = wb.compile(source, launch_timeout=1)
    with pytest.raises(wb.DeviceFault, match="later") as caught:
        wb.profile(module, wb.Case((wb.out(1, np.int32),), grid=1, block=1))
    assert caught.value.timed_out == ("delay" in failure)
    assert_all_is_well()


def test_the_panel_follows_a_knob_with_heat_and_addresses():
    module = wb.compile(kernels.SOURCE, knobs={"MENDED": [False, True]})
    panel = wb.panel(module["gram"], kernels.PLANTED["a column of a tile"].case, sizes=[2**24])
    panel.set("measure:profile", True)
    (before,) = panel.wait().profiles.rivals
    assert before.findings[0].title == "Bank conflicts"
    assert sum(each.share for each in before.kernels[0].lines) == pytest.approx(1, abs=0.02)
    assert sum(each.share for each in before.kernels[0].code if "shared" in each.detail) > 0.5
    assert before.kernels[0].accesses[0].cost.startswith("32 passes")
    panel.act("pin")
    panel.set("knob:MENDED", True)
    (after,) = panel.wait().profiles.rivals
    assert (after.findings, after.mended) == ((), ("Bank conflicts",))
