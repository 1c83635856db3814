"""`limits=` in a case. Each count is worked out by hand, and holds on a GPU as in the simulator."""

import json
import math
import runpy

import numpy as np
import pytest

import workbench as wb
from tests.support.panels import defined
from workbench import serial
from workbench.measure import limit_check, runs
from workbench.measure.records import Bench
from workbench.runtime.job import Report

GATHER = """
__global__ void gather(const float* x, float* y) {
    int i = blockIdx.x * 32 + threadIdx.x;
    y[i] = x[i * STRIDE];
}"""

# 32 warps each store a row of the tile, and load a column: with no padding, 32 words of one bank.
TILE = """
__global__ void flip(const float* x, float* y) {
    __shared__ float tile[32][32 + PAD];
    tile[threadIdx.y][threadIdx.x] = x[threadIdx.y * 32 + threadIdx.x];
    __syncthreads();
    y[threadIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}"""

# All 64 loads come before the first store, which may alias them, so 64 values are alive at once.
HOARD = """
__global__ void hoard(const float* x, float* y) {
    float kept[64];
    #pragma unroll
    for (int i = 0; i < 64; ++i) kept[i] = x[32 * i + threadIdx.x];
    #pragma unroll
    for (int i = 0; i < 64; ++i) y[32 * i + threadIdx.x] = kept[63 - i];
}"""


def gather_case(blocks=2, STRIDE=1, *, checked=True, **limits):
    x = np.arange(32 * blocks * STRIDE, dtype=np.float32)
    arguments, expect = {"x": x, "y": wb.out(32 * blocks, np.float32)}, {"y": x[::STRIDE]} if checked else None
    return wb.Case(arguments, grid=blocks, block=32, expect=expect, limits=limits)


def coalesced_case(blocks, STRIDE):
    return gather_case(blocks, STRIDE, sectors_per_request=4)


def tile_case(**limits):
    x = np.arange(1024, dtype=np.float32).reshape(32, 32)
    return wb.Case((x, wb.out((32, 32), np.float32)), grid=1, block=(32, 32), expect={"y": x.T}, limits=limits)


def hoard_case(**limits):
    x = np.arange(2048, dtype=np.float32).reshape(64, 32)
    return wb.Case((x, wb.out(x.shape, np.float32)), grid=1, block=32, expect={"y": x[::-1]}, limits=limits)


def failure(target, case, **more):
    check = wb.check(target, case, **more)
    assert not check.ok
    return str(check.mismatch)


@pytest.mark.parametrize(("stride", "sectors"), [(1, 4), (2, 8), (8, 32), (9, 32)])
def test_sectors_pass_at_their_limit_and_fail_past_it(device, stride, sectors):
    m = wb.compile(GATHER, knobs={"STRIDE": stride})
    passed = wb.check(m, gather_case(2, stride, sectors_per_request=sectors))
    assert passed.ok
    assert not passed.warnings
    said = repr(wb.check(m, gather_case(2, stride, sectors_per_request=sectors - 1)))
    assert said.startswith(
        f"WRONG: the results are right, but sectors_per_request is {sectors}, and the limit is {sectors - 1}. "
        "Line 4 has a load"
    )
    assert said.endswith("\n    4 | y[i] = x[i * STRIDE];")


def test_an_average_does_not_hide_one_scattered_store(device):
    """Nine loads of one sector and a store of eight average 1.7."""
    m = wb.compile("""__global__ void k(const float* x, float* y) {
        float s = 0; for (int i = 0; i < 9; ++i) s += x[8 * i]; y[2 * threadIdx.x] = s; }""")
    case = wb.Case(
        (np.ones(72, np.float32), wb.out(64, np.float32)), grid=1, block=32, limits={"sectors_per_request": 4}
    )
    assert "sectors_per_request is 8, and the limit is 4. Line 2 has a store" in failure(m, case)


def test_bank_conflicts_are_the_runs_total(device):
    m = wb.compile(TILE, knobs={"PAD": [0, 1]})
    assert "bank_conflicts is 992, and the limit is 0. Line 6 makes all of them." in failure(
        m, tile_case(bank_conflicts=0)
    )
    assert wb.check(m, tile_case(bank_conflicts=32 * 31)).ok
    assert wb.check(m.rebuild({"PAD": 1}), tile_case(bank_conflicts=0)).ok


def test_shared_bytes_are_static_and_dynamic(device):
    m, case = wb.compile(TILE, knobs={"PAD": [0, 1]}), tile_case(shared_bytes=4096)
    assert wb.check(m, case).ok
    assert "shared_bytes is 4,224, and the limit is 4,096." in failure(m.rebuild({"PAD": 1}), case)
    more = wb.Case(case.args, grid=1, block=(32, 32), shared=16, limits=case.limits)
    assert "is 4,112, and the limit is 4,096. Each block of flip has that many bytes" in failure(m, more)


def test_atomics_count_threads_and_requests_count_warps(device):
    m = wb.compile("""__global__ void count(int* total) {
        __shared__ int own;
        if (threadIdx.x == 0) own = 0;
        __syncthreads();
        atomicAdd(EACH ? total : &own, 1);
        __syncthreads();
        if (!EACH && threadIdx.x == 0) atomicAdd(total, own);
    }""", knobs={"EACH": [False, True]})  # fmt: skip
    limits = {"global_atomics": 3, "global_requests": 3}
    case = wb.Case((np.zeros(1, np.int32),), grid=3, block=64, expect={"total": 192}, limits=limits)
    assert wb.check(m, case).ok
    said = failure(m.rebuild({"EACH": True}), case)
    assert "global_atomics is 192, and the limit is 3. Line 5 makes all" in said
    assert "\nAnd global_requests is 6, and the limit is 3." in said


def test_registers_and_spills_are_the_assemblers(device):
    free, held = wb.compile(HOARD), wb.compile(HOARD, compiler_flags=["--maxrregcount=32"])
    assert wb.check(free, hoard_case(spill_bytes=0, stack_bytes=0)).ok
    assert (used := free["hoard"].resources.registers) > 64
    assert f"registers is {used}, and the limit is 32. Each thread of hoard" in failure(free, hoard_case(registers=32))
    assert wb.check(held, hoard_case(registers=32)).ok
    used = held["hoard"].resources
    said = failure(held, hoard_case(spill_bytes=0))
    assert f"spill_bytes is {used.spill_stores + used.spill_loads}, and the limit is 0." in said
    assert "| for (int i = 0; i < 64; ++i)" in said


def test_an_indexed_array_is_on_the_stack_and_no_spill(device):
    m = wb.compile("""__global__ void k(const int* x, int* y) {
        int table[256];
        for (int i = 0; i < 256; ++i) table[i] = x[i];
        *y = table[x[0]];
    }""")
    case = wb.Case(
        (np.ones(256, np.int32), wb.out(1, np.int32)), grid=1, block=1, limits={"spill_bytes": 0, "stack_bytes": 0}
    )
    assert failure(m, case).startswith("stack_bytes is 1,024, and the limit is 0.")


def test_wrong_results_come_before_the_limits(device):
    case = gather_case(2, 2)
    case = wb.Case(case.args, grid=2, block=32, expect={"y": 0}, limits={"sectors_per_request": 4})
    first, second, _ = repr(wb.check(wb.compile(GATHER, knobs={"STRIDE": 2}), case)).split("\n")
    assert first.startswith("WRONG: y[1] is 2.0, expected 0")
    assert second.startswith("And sectors_per_request is 8")


def test_limits_need_nothing_expected(device):
    m = wb.compile(GATHER, knobs={"STRIDE": 2})
    passed = wb.check(m, gather_case(2, 2, checked=False, sectors_per_request=8))
    assert repr(passed) == "ok (within the limits; no results were compared)"
    assert math.isnan(passed.rel_l2)
    case = gather_case(2, 2, checked=False, sectors_per_request=4)
    assert repr(wb.check(m, case)).startswith("WRONG: sectors_per_request is 8")
    (point,) = wb.bench(m, case).points
    assert (point.status, point.check, point.line) == ("wrong", None, 4)


def test_each_rival_is_held_apart_and_a_sequence_together(device):
    m, case = wb.compile(GATHER, knobs={"STRIDE": 1}), gather_case()
    once = wb.Launch("gather", 2, 32)  # Two warps each load and store.
    raced = wb.Case(
        case.args, run={"once": once, "twice": [once, once]}, expect=case.expect, limits={"global_requests": 4}
    )
    rivals = wb.check(m, raced).rivals
    assert rivals["once"].ok
    assert "global_requests is 8," in str(rivals["twice"].mismatch)


def test_a_later_launch_is_held_too_and_quoted_from_its_own_source(device):
    m, other = (
        wb.compile(GATHER, knobs={"STRIDE": 1}),
        wb.compile(HOARD.replace("32 * i + threadIdx.x]", "i + 64 * threadIdx.x]")),
    )
    arguments, run = hoard_case().args, [wb.Launch("gather", 1, 32), wb.Launch(other["hoard"], 1, 32)]
    (point,) = wb.bench(m, wb.Case(arguments, run=run, limits={"sectors_per_request": 4, "registers": 32})).points
    assert "5 | for (int i = 0; i < 64; ++i) kept[i]" in point.message
    assert "Each thread of hoard" in point.message
    assert point.line is None


@pytest.mark.needs("g++")
def test_the_launches_of_a_host_call_are_held(device):
    launcher = "\nvoid solve(const float* x, float* y) { gather<<<2, 32, 48>>>(x, y); }"
    m, case = wb.compile(HOARD + GATHER + launcher, knobs={"STRIDE": 2}), gather_case(2, 2)

    def called(**limits):
        return wb.Case(case.args, run=wb.Call("solve"), expect=case.expect, limits=limits)

    assert wb.check(m, called(sectors_per_request=8, registers=32, shared_bytes=48)).ok  # It never launches hoard.
    assert "sectors_per_request is 8" in failure(m, called(sectors_per_request=4))
    assert "shared_bytes is 48" in failure(m, called(shared_bytes=0))


@pytest.mark.needs("triton")
def test_a_triton_kernel_is_held(device, tmp_path):
    source = """import triton, triton.language as tl

@triton.jit
def gather(x, y, STRIDE: tl.constexpr):
    i = tl.program_id(0) * 32 + tl.arange(0, 32)
    tl.store(y + i, tl.load(x + i * STRIDE))
"""
    (path := tmp_path / "gathering.py").write_text(source)
    m = wb.compile(runpy.run_path(str(path))["gather"], knobs={"STRIDE": [1, 8], "num_warps": 1})

    def case(blocks, STRIDE):
        made = gather_case(blocks, STRIDE)
        return wb.Case(made.args, grid=blocks, expect=made.expect, limits={"sectors_per_request": 4, "spill_bytes": 0})

    assert wb.check(m, case, size=2).ok
    assert "is 32, and the limit is 4. Line 6 has a load" in failure(m.rebuild({"STRIDE": 8}), case, size=2)


def test_a_numba_kernel_is_held(device):
    source = """
from numba import cuda
@cuda.jit
def gather(x, y):
    i = cuda.grid(1)
    y[i] = x[2 * i]
"""
    m = wb.compile(defined(source, "gather"))
    assert wb.check(m, gather_case(2, 2, sectors_per_request=8)).ok
    assert "is 8, and the limit is 4. Line 6 has a load" in failure(m, gather_case(2, 2, sectors_per_request=4))


def test_a_bench_marks_each_point_and_stores_the_reason(device):
    bench = wb.bench(wb.compile(GATHER, knobs={"STRIDE": 2}), coalesced_case, sizes=[1, 2])
    assert [(point.status, point.check.ok) for point in bench.points] == [("wrong", False)] * 2
    assert "wrong: sectors_per_request is 8, and the limit is 4." in repr(bench)
    assert serial.from_json(Bench, json.loads(bench.to_json())) == bench


def test_a_sweep_leaves_out_what_is_over_and_runs_again_for_a_new_limit(device, tmp_path):
    m = wb.compile(GATHER, knobs={"STRIDE": [1, 2, 8]})

    def passed(limit):
        def case(blocks, STRIDE):
            return gather_case(blocks, STRIDE, sectors_per_request=limit)

        sweep = wb.tune(m, case, size=2, save=tmp_path / "sweep.json")
        return sorted(trial.knobs["STRIDE"] for trial in sweep.trials if trial.status == "ok")

    assert passed(4) == [1]
    assert passed(8) == [1, 2]


def test_a_panel_shows_the_failure(device):
    panel = wb.panel(wb.compile(GATHER, knobs={"STRIDE": 2}), case=coalesced_case, sizes=[2])
    panel.wait()
    (problem,) = panel.payload.results.problems
    assert problem.startswith("gather at 2: wrong. sectors_per_request is 8")


@pytest.mark.gpu
def test_baselines_have_no_limits():
    case = gather_case()
    baselines = {"cupy": lambda x: x.copy()}
    raced = wb.Case(case.args, grid=2, block=32, expect=case.expect, baselines=baselines, limits={"registers": 1})
    rivals = wb.check(wb.compile(GATHER, knobs={"STRIDE": 1}), raced).rivals
    assert {name: check.ok for name, check in rivals.items()} == {"gather": False, "cupy": True}


@pytest.mark.gpu
def test_beside_a_gpu_what_the_simulator_cannot_finish_never_passes_silently(monkeypatch):
    def stopped(error):
        monkeypatch.setattr(limit_check, "_simulated_beside", lambda *_: (Report(), error, 0.0))

    m = wb.compile(GATHER, knobs={"STRIDE": 1})
    stopped(wb.DeviceFault("Stopped.", timed_out=True))
    assert "sectors_per_request could not be checked" in failure(m, coalesced_case, size=2)
    bench = wb.bench(m, coalesced_case, sizes=[2])
    assert "the rest was not checked" in bench.warnings[0]
    assert "the rest was not checked" in wb.tune(m, coalesced_case, size=2).warnings[0]
    assert "the rest was not checked" in repr(wb.tune(m, gather_case(checked=False, bank_conflicts=0)))
    stopped(wb.UnsupportedError("No such instruction."))
    (point,) = wb.bench(m, coalesced_case, sizes=[2]).points
    assert point.status == "wrong"
    assert point.message.endswith("since the simulator cannot run it: No such instruction.")


@pytest.mark.gpu
def test_beside_a_gpu_sizes_past_the_simulators_budget_are_timed_with_a_warning(monkeypatch):
    monkeypatch.setattr(runs._Budget, "charge", lambda self, _: self._times.append(60.0))
    first, second = wb.bench(wb.compile(GATHER, knobs={"STRIDE": 2}), coalesced_case, sizes=[1, 2]).points
    assert first.status == "wrong"
    assert second.timing
    assert second.check.warnings == (
        "sectors_per_request went unchecked, since this size is too large for the simulator.",
    )


def test_a_run_that_is_stopped_keeps_its_counts_so_far():
    m = wb.compile("__global__ void k(volatile float* y) { while (true) y[8 * threadIdx.x] = 1; }", device="sim")
    plan = runs.Plan(m, wb.Case((wb.out(256, np.float32),), grid=1, block=32, limits={"sectors_per_request": 4}))
    limited = limit_check.hold_to_limits(
        plan, plan.evaluation("k", m.options), runs.Result(Report(), None, None, 0), seconds=1
    )
    assert limited.failure.startswith("sectors_per_request is at least 32, and the limit is 4.")


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"register": 32}, "no limit 'register'. Did you mean 'registers'?"),
        ({"spills": 0}, "Did you mean 'spill_bytes'?"),
        ({"conflicts": 0}, "Did you mean 'bank_conflicts'?"),
        ({"sectors": 4}, "Did you mean 'sectors_per_request'?"),
        ({"atomics": 4}, "Did you mean 'global_atomics'?"),
        ({7: 1}, "no limit 7. The limits are registers, "),
        *(
            ({"registers": value}, "must be a finite number of at least 0")
            for value in (-1, "32", None, True, math.nan)
        ),
        (["registers"], "limits must be a dict by name"),
    ],
)
def test_a_bad_limit_is_refused(limits, message):
    with pytest.raises(wb.LaunchError) as raised:
        wb.Case((), grid=1, block=1, limits=limits)
    assert message in str(raised.value)
