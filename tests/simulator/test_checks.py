"""`sim_checks`: what stops a launch, what warns, what makes a check wrong, and the limits of the checks."""

import re
import warnings

import numpy as np
import pytest

import workbench as wb
from workbench.errors import WorkbenchWarning
from workbench.simulator import checks

# Each gives y = x[::-1] in the simulator's order of threads. Line 3 has the mistake.
SOURCES = {
    "shared": "s[t] = x[t];\ny[t] = s[63 - t];",
    "barriers": "s[t] = x[t];\nif (t < 32) { y[t] = 0; __syncthreads(); atomicAdd(y + t, s[63 - t]); } "
    "else { __syncthreads(); y[t] = s[63 - t]; }",
    "undefined": "if (t) s[t] = x[t]; __syncthreads();\ny[t] = s[63 - t];",
    "global": "y[t] = x[t]; __syncthreads(); int v = *(volatile int*)(y + 63 - t);\ny[t] = v;",
}
OLD_KINDS = ("shared", "barriers", "undefined")
X = np.arange(64, dtype=np.int32)
CASE = wb.Case((X, np.zeros_like(X)), grid=1, block=64, expect={"y": X[::-1]})


def built(kind, **options):
    head = "__global__ void k(const int* x, int* y) { __shared__ int s[64]; int t = threadIdx.x;\n"
    return wb.compile(head + SOURCES[kind] + "\n}", device="sim", **options)


def launched(kind, **options):
    """The warnings of a launch that must give the right values."""
    y = np.zeros_like(X)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        built(kind, **options)["k"][1, 64](X, y)
    np.testing.assert_array_equal(y, X[::-1])
    return [str(each.message) for each in caught if each.category is WorkbenchWarning]


@pytest.mark.parametrize("kind", SOURCES)
def test_each_mode_on_a_bare_launch(kind):
    for mode in ("error", "auto") if kind in OLD_KINDS else ("error",):
        y = np.zeros_like(X)
        with pytest.raises(wb.DeviceFault, match="line 3"):
            built(kind, sim_checks=mode)["k"][1, 64](X, y)
        assert not y.any()
    (warning,) = launched(kind, sim_checks="warn")
    assert warning.startswith("k, line 3, thread")
    assert launched(kind, sim_checks="off") == []


def test_a_module_that_is_built_follows_a_later_setting_unless_it_has_its_own():
    following, strict = built("shared")["k"], built("shared", sim_checks="error")["k"]
    with wb.using(sim_checks="off"):
        assert wb.check(following, CASE).ok
        with pytest.raises(wb.DeviceFault, match="race"):
            wb.check(strict, CASE)


def test_a_new_kind_warns_at_every_launch():
    assert launched("global") == launched("global") != []


def test_a_race_makes_right_values_wrong_with_that_reason():
    module = built("global")
    check = wb.check(module, CASE)
    assert (check.ok, check.max_abs) == (False, 0)
    assert re.match(
        r"k, line 3, .*global-memory race: writes y\[0\], which thread \(63, 0, 0\) read", str(check.mismatch)
    )
    (point,) = wb.bench(module, CASE).points
    assert (point.status, point.line, point.message) == ("wrong", 3, str(check.mismatch))
    (unchecked,) = wb.bench(module, wb.Case(CASE.args, grid=1, block=64)).points
    assert (unchecked.status, unchecked.message) == ("wrong", point.message)


def test_wrong_values_are_shown_beside_the_race():
    check = wb.check(built("global"), wb.Case(CASE.args, grid=1, block=64, expect={"y": X}))
    assert re.search(r"(?s)global-memory race.*And y\[0\] is 63, expected 0", str(check.mismatch))


def test_under_warn_a_check_passes_with_a_warning():
    check = wb.check(built("global", sim_checks="warn"), CASE)
    assert check.ok
    assert "global-memory race" in check.warnings[0]


def test_a_racy_trial_cannot_win(tmp_path):
    source = """__global__ void k(const int* x, int* y) {
        int t = threadIdx.x; y[t] = x[t]; __syncthreads(); int v = y[63 - t]; if (SYNC) __syncthreads(); y[t] = v; }"""
    module = wb.compile(source, knobs={"SYNC": [0, 1]}, device="sim")
    wb.tune(module, CASE).to_json(tmp_path / "sweep.json")
    trials = {trial.knobs["SYNC"]: trial for trial in wb.load_sweep(tmp_path / "sweep.json").trials}
    assert [trials[sync].status for sync in (0, 1)] == ["wrong", "ok"]
    assert "global-memory race" in trials[0].check.mismatch.finding


def test_a_skipped_barrier_is_named_and_not_the_race_that_follows():
    source = """__global__ void k(int* y) { __shared__ int s[64]; int t = threadIdx.x; s[t] = t;
        if (threadIdx.x < 16) __syncthreads();
        y[t] = s[63 - t]; }"""
    with pytest.raises(wb.DeviceFault, match=r"line 2, .*divergent barrier"):
        wb.compile(source, device="sim")["k"][1, 64](X.copy())


def test_past_the_memory_limit_auto_says_what_it_left_out_and_error_refuses(monkeypatch):
    monkeypatch.setattr(checks, "MEMORY_LIMIT", 256)
    (warning,) = launched("global", isolate="never")
    assert re.search("checks of global memory.* memory, and were left out", warning)
    with pytest.raises(wb.DeviceFault, match="shared-memory race"):
        launched("shared", isolate="never")
    with pytest.raises(wb.UnsupportedError, match='sim_checks="error" leaves none out'):
        launched("undefined", isolate="never", sim_checks="error")


def test_the_limit_holds_for_tables_that_grow_as_the_kernel_runs(monkeypatch):
    monkeypatch.setattr(checks, "MEMORY_LIMIT", 8 * X.size)
    source = """__global__ void k(int* y) {
        ((char*)y)[threadIdx.x] = 2;
        __syncthreads();
        ((char*)y)[threadIdx.x ^ 1] -= 1;
    }"""
    module = wb.compile(source, device="sim", isolate="never")
    with pytest.warns(WorkbenchWarning, match="left out"):
        module["k"][1, 256](y := X.copy())
    assert (y == 0x01010101).all()


def test_checks_that_have_had_their_time_give_way():
    spent = checks.Checks("k", "auto", most_seconds=-1)
    with spent.timed():
        pass
    assert not spent.costly
    assert "quarter of launch_timeout" in spent.left_out


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda a: wb.tensor_map(a, (8,)), "a length from 1 to 256 for each axis"),
        (lambda a: wb.tensor_map(a, (8, 6)), "has 24 bytes, which must be a multiple of 16"),
        (lambda a: wb.tensor_map(a, (8, 32), swizzle=64), "at most the swizzle's 64"),
        (lambda a: wb.tensor_map(a, (8, 8), swizzle=3), "Give 0, 32, 64 or 128"),
        (lambda a: wb.tensor_map(a.T, (8, 8)), "last axis must be contiguous"),
        (lambda a: wb.tensor_map(a[:, :5].copy(), (8, 4)), r"strides \(20,\) must be multiples of 16"),
        (lambda a: wb.tensor_map(a.view(np.int32), (8, 8), fill_nan=True), "fill_nan needs floats"),
        (lambda a: wb.tensor_map(a.tolist(), (8, 8)), "needs an array"),
        (lambda a: wb.texture(a.astype(float)), "cannot be float64"),
        (lambda a: wb.texture(a[:, :5].copy()), "20 bytes apart"),
        (lambda a: wb.texture(a[:, ::2]), "side by side"),
        (lambda a: wb.texture(a, channels=4), "last axis of 2 or 4"),
        (lambda a: wb.texture(a, edge="wrap"), "needs normalized=True"),
        (lambda a: wb.texture(a[0], linear=True), "need two axes"),
        (lambda a: wb.texture(a.view(np.int32), linear=True), "linear needs floats"),
    ],
)
def test_what_no_tensor_map_or_texture_can_describe_is_refused(make, message):
    with pytest.raises(wb.LaunchError, match=message):
        make(np.zeros((16, 32), np.float32))


def test_maps_and_textures_in_the_wrong_place():
    source = """#include <cuda.h>
        __global__ void k(const __grid_constant__ CUtensorMap m, cudaTextureObject_t t, float* y) {}"""
    launch, a = wb.compile(source, device="sim")["k"][1, 1], np.zeros((16, 32), np.float32)
    right = [wb.tensor_map(a, (8, 8)), wb.texture(a), a]
    for position, wrong, message in [
        (0, a, r"Pass wb\.tensor_map\(array, box\)"),
        (1, a, r"Pass wb\.texture\(array\)"),
        (2, right[0], "goes by value"),
        (0, wb.tensor_map("a", (8, 8)), "only in a Case"),
    ]:
        with pytest.raises(wb.LaunchError, match=message):
            launch(*right[:position], wrong, *right[position + 1 :])


def test_the_last_block_finds_the_one_block_that_did_not_fence():
    module = wb.compile(
        """__global__ void k(int* partial, int* ticket, int* total, int careless) {
            partial[blockIdx.x] = 1;
            if (blockIdx.x != careless) __threadfence();
            if (atomicAdd(ticket, 1) != gridDim.x - 1) return;
            for (int b = 0; b < gridDim.x; ++b) *total += partial[b];
        }""",
        device="sim",
        isolate="never",
        sim_checks="error",
    )
    partial, ticket, total = np.zeros(300, np.int32), np.zeros(1, np.int32), np.zeros(1, np.int32)
    module["k"][300, 1](partial, ticket, total, -1)
    assert total[0] == 300
    with pytest.raises(wb.DeviceFault, match=r"partial\[280\], which thread .* of block \(280, 0, 0\) wrote"):
        module["k"][300, 1](partial, ticket * 0, total, 280)
