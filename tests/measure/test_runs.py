import json

import numpy as np
import pytest

import workbench as wb
from tests.support.kernels import SAXPY, k, saxpy_case
from workbench import serial
from workbench.measure.records import Bench

SUMS = """
__constant__ float BIAS;
__global__ void partial(const float* x, float* parts) { parts[threadIdx.x] = x[2 * threadIdx.x] + x[2 * threadIdx.x + 1]; }
__global__ void finish(const float* parts, float* total, int n) {
    float sum = BIAS;
    for (int i = 0; i < n; ++i) sum += parts[i];
    *total = sum;
}
"""  # noqa: E501


def sum_case(**more):
    arguments = {"x": np.arange(8, dtype=np.float32), "parts": wb.out(4, np.float32), "total": wb.out(1, "f4"), "n": 4}
    return wb.Case(arguments, **{"expect": {"total": 28}, **more})


TWO_PASSES = [wb.Launch("partial", 1, 4), wb.Launch("finish", 1, 1)]


def test_a_check_leaves_the_cases_arrays_alone(device):
    m, case = wb.compile(SAXPY), saxpy_case(1000)
    before = case.args["y"].copy()
    assert wb.check(m, case).ok
    assert wb.check(m["saxpy"], case).max_abs < 1e-6
    np.testing.assert_array_equal(case.args["y"], before)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.bool_])
def test_an_element_that_is_never_written_fails(device, dtype):
    m = wb.compile("__global__ void f(T* o) { o[threadIdx.x] = -1; }", knobs={"T": dtype})
    check = wb.check(m, wb.Case((wb.out(4, dtype),), grid=1, block=3, expect={"o": dtype(-1)}))
    assert not check
    assert "o[3] was never written" in repr(check)


def test_rivals_sequences_and_arguments_by_name(device):
    rivals = {
        "two passes": TWO_PASSES,
        "serial": wb.Launch("finish", 1, 1, args=("x", "total", 8)),
        "short": wb.Launch("finish", 1, 1, args={"parts": "x"}),
    }
    check = wb.check(wb.compile(SUMS), sum_case(run=rivals))
    assert {name: rival.ok for name, rival in check.rivals.items()} == {
        "two passes": True,
        "serial": True,
        "short": False,
    }
    assert (check.ok, check.max_abs) == (False, 22)


def test_a_cases_globals_last_for_that_case(device):
    m = wb.compile(SUMS)
    assert wb.check(m, sum_case(run=TWO_PASSES, globals={"BIAS": 2}, expect={"total": 30}))
    assert wb.check(m, sum_case(run=TWO_PASSES))


def test_a_rival_may_come_from_another_module(device):
    rivals = {"ours": wb.Launch("k", 1, 1), "theirs": wb.Launch(k("o[0] = 2;"), 1, 1)}
    check = wb.check(k("o[0] = 1;"), wb.Case((wb.out(1, "f4"),), run=rivals, expect={0: 2}))
    assert [rival.ok for rival in check.rivals.values()] == [False, True]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"expect": None}, "nothing to check"),
        ({"expect": {"sum": 1}}, "expect names 'sum', and the array arguments are 'x', 'parts', 'total'"),
        ({"expect": {"total": [1, 2]}}, r"has shape \(2,\)"),
        ({"globals": {"BIASS": 1}}, "variables are: BIAS"),
        ({"run": wb.Launch("finish", 1, 1, args={"m": 1})}, "no parameter 'm'"),
        ({"run": wb.Launch("finish", 1, 1, args=("y", "total", 1))}, "finish needs 'y'"),
    ],
)
def test_a_case_that_does_not_fit_is_refused(more, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.check(wb.compile(SUMS), sum_case(**{"run": TWO_PASSES, **more}))


def test_bench_times_on_a_gpu_and_never_in_the_simulator(device):
    seen = []
    result = wb.bench(wb.compile(SAXPY), saxpy_case, sizes="100..400", on_progress=seen.append)
    assert [(p.size, p.status, p.bytes) for p in result.points] == [(n, "ok", 8 * n) for n in (100, 200, 400)]
    assert [len(record.points) for record in seen] == [1, 2, 3]
    assert result.origin.kind == device
    assert all((point.timing is None) == (device == "sim") for point in result.points)
    assert (result.ceilings is None) == (device == "sim") == ("µs" not in repr(result))
    assert serial.from_json(Bench, json.loads(json.dumps(serial.to_json(result), allow_nan=False))) == result


def test_bench_labels_failures_and_goes_on(device):
    m = wb.compile("__global__ void f(float* o, int n) { assert(n != 2); o[0] = n == 3 ? 0 : 1; }")

    def case(n):
        return wb.Case((wb.out(1, "f4"), n), grid=1, block=2048 if n == 1 else 1, expect={"o": 1})

    assert [p.status for p in wb.bench(m, case, sizes=[1, 2, 3, 4]).points] == ["invalid", "fault", "wrong", "ok"]
    with pytest.raises(wb.DeviceFault):
        wb.bench(m, case(2))


def test_printf_is_shown_once_however_often_it_is_timed(device, capfd):
    wb.bench(k(r'printf("hi\n");'), wb.Case((None,), grid=1, block=2))
    assert capfd.readouterr().out == "hi\nhi\n"


def test_every_timed_sample_starts_from_the_first_contents(device):
    m = wb.compile("__device__ int runs; __global__ void f(float* o) { assert(*o == 1 && runs == 0); ++*o; ++runs; }")
    assert wb.bench(m, wb.Case((np.ones(1, np.float32),), grid=1, block=1, expect={"o": 2}), l2="warm").ok


def test_l2_is_cold_or_warm():
    with pytest.raises(wb.OptionError, match='"cold" or "warm"'):
        wb.bench(wb.compile(SAXPY), saxpy_case(4), l2="hot")


@pytest.mark.gpu
def test_baselines_are_checked_and_timed():
    import cupy as cp

    baselines = {
        "in place": lambda x, y: cp.add(y, 2 * x, out=y),
        "returned": lambda a, x, y, n: y + a * x,
        "mistaken": lambda p, q, r, s: cp.add(r, q, out=r),
        "broken": lambda x: x.no_such_method(),
    }
    points = wb.bench(wb.compile(SAXPY), saxpy_case(1000, baselines=baselines)).points
    assert [(p.status, p.baseline, bool(p.timing)) for p in points] == [
        ("ok", False, True),
        ("ok", True, True),
        ("ok", True, True),
        ("wrong", True, True),
        ("invalid", True, False),
    ]


@pytest.mark.gpu
def test_a_case_of_device_arrays_is_left_alone_too():
    import cupy as cp

    x, y = cp.ones((2, 8), np.float32)
    assert wb.check(wb.compile(SAXPY), wb.Case((2, x, y, 8), grid=1, block=8, expect={"y": x * 3}))
    assert y.tolist() == [1] * 8


def test_a_simulated_sweep_stops_at_its_budget_and_lists_the_rest(monkeypatch):
    monkeypatch.setattr("workbench.measure.runs.SIMULATOR_BUDGET_SECONDS", 0)
    result = wb.bench(wb.compile(SAXPY, device="sim"), saxpy_case, sizes=[8, 16, 2**40])
    assert ([point.size for point in result.points], result.skipped) == ([8], (16, 2**40))
    assert "Skipped: 16, 1099511627776." in repr(result)


def test_the_budget_knows_that_a_small_launch_is_mostly_overhead(monkeypatch):
    monkeypatch.setattr("workbench.measure.runs._Budget.charge", lambda self, _: self._times.__setitem__(-1, 0.2))
    result = wb.bench(wb.compile(SAXPY, device="sim"), saxpy_case, sizes=[2**8, 2**13, 2**22])
    assert result.skipped == (2**22,)


@pytest.mark.parametrize(("flops", "skipped"), [(lambda n: 2 * n, ()), (lambda n: n**2, (2**16,))])
def test_the_budget_knows_that_flops_can_grow_faster_than_bytes(monkeypatch, flops, skipped):
    monkeypatch.setattr("workbench.measure.runs._Budget.charge", lambda self, _: self._times.__setitem__(-1, 0.2))
    module = wb.compile(SAXPY, device="sim")
    assert wb.bench(module, lambda n: saxpy_case(n, flops=flops(n)), sizes=[2**13, 2**16]).skipped == skipped


def test_counts_come_on_request(device):
    (point,) = wb.bench(wb.compile(SAXPY), saxpy_case(128), counts=True).points
    assert sum(line.global_sectors for line in point.counts) == 3 * 128 * 4 // 32


def test_a_case_function_that_fails_at_one_size_costs_only_that_size(device):
    def case(n):
        if n == 200:
            raise MemoryError("no room")
        return saxpy_case(n)

    m = wb.compile(SAXPY)
    points = wb.bench(m, case, sizes="100..400").points
    assert [(p.rival, p.status, p.message) for p in points] == [
        ("saxpy", "ok", ""),
        ("saxpy", "invalid", "MemoryError: no room"),
        ("saxpy", "ok", ""),
    ]
    with pytest.raises(MemoryError):
        wb.bench(m, case, sizes="200..400")


def test_a_rival_that_the_simulator_cannot_run_does_not_stop_the_others():
    wb.init(device="sim")
    counter, plain = wb.Launch(k('asm volatile("mov.u32 %0, %%pm0;" : "=r"(*(int*)o));'), 1, 128), wb.Launch("k", 1, 1)
    ours, arguments = k("o[0] = 1;"), (wb.out(1, "f4"),)
    points = wb.bench(ours, wb.Case(arguments, run={"counter": counter, "plain": plain}, expect={0: 1})).points
    assert [point.status for point in points] == ["invalid", "ok"]
    with pytest.raises(wb.UnsupportedError, match="needs a GPU"):
        wb.bench(ours, wb.Case(arguments, run=counter))
