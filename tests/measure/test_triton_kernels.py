"""Triton kernels in cases: checked, timed and tuned."""

import dataclasses
import importlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import workbench as wb
from workbench.errors import WorkbenchWarning

pytestmark = pytest.mark.needs("triton")


@pytest.fixture
def kernels():
    return importlib.import_module("benchmarks.triton_kernels")


@pytest.fixture
def samples():
    return importlib.import_module("tests.support.triton_samples")


@pytest.mark.parametrize("name", ["add", "softmax", "matmul", "dropout", "layer_norm", "attention"])
def test_each_kind_builds_checks_and_tunes(device, kernels, name):
    function, knobs, case, size, _ = kernels.KERNELS[name]
    module = wb.compile(function, knobs=knobs)
    check = wb.check(module, case, size=size)
    assert check.ok, check
    sweep = wb.tune(module, case, size=size)
    assert {trial.status for trial in sweep.trials} == {"ok"}, [trial.message for trial in sweep.trials]
    (kernel,) = module.kernels
    builds = {(each := trial.module[kernel]).ptx for trial in sweep.trials}
    assert len(builds) == len(sweep.trials) > 1, each
    assert (sweep.best is not None) == (device == "gpu")


def test_a_wrong_kernel_fails_its_check(device, kernels):
    case = kernels.dropout_case(300)
    other_seed = dataclasses.replace(case, run=wb.Launch("dropout", 3, args={"seed": 7}), grid=None)
    assert not wb.check(wb.compile(kernels.dropout, knobs={"BLOCK": 128}), other_seed).ok


def test_a_failure_names_tf32_only_where_that_can_be_the_cause(samples):
    module, a = wb.compile(samples.product, device="sim"), np.random.default_rng(0).standard_normal((16, 16), "f4")

    def check(expected, **tolerance):
        return wb.check(module, wb.Case((a, a, wb.out(a.shape, "f4"), 16), grid=1, expect={"c": expected}, **tolerance))

    assert 'TF32, which keeps three digits. Give it input_precision="ieee"' in str(check(a @ a).mismatch)
    assert check(a @ a, rtol=1e-2).ok
    assert check(a @ a.T).mismatch.reason == ""


def test_the_configs_are_the_points_and_are_not_crossed(kernels):
    module = wb.compile(kernels.matmul, device="sim")
    tried = [trial.knobs for trial in wb.tune(module, kernels.matmul_case, size=(32, 32, 32)).trials]
    wanted = [config.kwargs | {"num_warps": config.num_warps} for config in kernels.matmul.configs]
    assert [{name: point[name] for name in wanted[0]} for point in tried] == wanted


def test_simulated_figures_name_the_target_that_ran(kernels):
    module, case = wb.compile(kernels.matmul, device="sim", arch="sm_80"), kernels.matmul_case(32, 32, 32)
    origins = wb.bench(module, case).origin, wb.tune(module, case, budget=1).trials[0].origin
    assert [each.arch for each in origins] == ["sm_80"] * 2


def test_knobs_that_are_given_to_tune_are_crossed_and_need_no_declaration(kernels):
    module = wb.compile(kernels.add, device="sim")
    sweep = wb.tune(module, kernels.add_case, size=300, knobs={"BLOCK": [64, 128], "num_warps": [1, 2, 3]})
    assert [trial.status for trial in sweep.trials] == ["ok", "ok", "invalid"] * 2
    assert [trial.occupancy.block for trial in sweep.trials if trial.occupancy] == [32, 64] * 2
    assert "num_warps must be a power of two" in sweep.trials[2].message


def test_a_pruned_config_is_replaced_in_a_check_and_invalid_in_a_sweep(samples):
    x = np.arange(100, dtype=np.int32)
    case = wb.Case(
        (x, np.zeros(1, np.int32), 100), grid=lambda meta: wb.cdiv(100, meta["BLOCK"]), expect={"total": 4950}
    )
    module = wb.compile(samples.summed, device="sim")
    with pytest.warns(WorkbenchWarning, match="does not run the pre_hook"):
        assert wb.check(module, case).ok
    assert "BLOCK=64" in repr(module["summed"])
    trials = wb.tune(module, case).trials
    assert [trial.status for trial in trials] == ["invalid", "ok", "ok"]
    assert "early_config_prune rules out" in trials[0].message


def test_a_knob_overrides_the_cases_value_and_a_launch_overrides_the_knob(samples):
    module = wb.compile(samples.put_constant, knobs={"VALUE": 3}, device="sim")
    args = {"out": wb.out(1, np.float32), "VALUE": 5}
    assert wb.check(module, wb.Case(args, grid=1, expect={"out": 3})).ok
    assert wb.check(module, wb.Case(args, run=wb.Launch("put_constant", 1, args={"VALUE": 9}), expect={"out": 9})).ok


def test_triton_and_cuda_kernels_race_in_one_case(device, kernels):
    plain = wb.compile("__global__ void add(float* x, float* y, float* out, int n) { int i = threadIdx.x; out[i] = x[i] + y[i]; }")  # fmt: skip # noqa: E501
    rivals = {"triton": wb.Launch("add", 2), "cuda": wb.Launch(plain["add"], 1, 256)}
    case = dataclasses.replace(kernels.add_case(256), grid=None, run=rivals)
    points = wb.bench(wb.compile(kernels.add, knobs={"BLOCK": 128, "num_warps": 2}), case).points
    assert [(point.rival, point.status, point.block) for point in points] == [("triton", "ok", 64), ("cuda", "ok", 256)]


def test_counts_are_at_the_kernels_own_lines(kernels):
    module = wb.compile(kernels.softmax, device="sim")
    (point,) = wb.bench(module, kernels.softmax_case, sizes=[(4, 256)]).points
    lines = module.build.request.source
    text = {each.line: lines.text.split("\n")[each.line - lines.first_line] for each in point.counts if each.line}
    moved = {text[each.line].split("(")[0].strip(): each.global_bytes for each in point.counts if each.global_bytes}
    assert moved == {"scores = tl.load": 4096, "tl.store": 4096}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"block": 64}, "its block is 32 . num_warps = 128"),
        ({"shared": 16}, "Triton chooses the shared memory"),
        ({"grid": lambda meta: meta["BLOK"]}, "reads 'BLOK', and has x, y, out, n, BLOCK"),
        ({"args": {"x": np.ones(4)}}, "y is missing"),
    ],
)
def test_a_case_that_does_not_fit_says_why(kernels, change, said):
    case = dataclasses.replace(kernels.add_case(8), reference=None, expect={"x": 1}, **change)
    with pytest.raises(wb.LaunchError, match=said):
        wb.check(wb.compile(kernels.add, knobs={"BLOCK": 128}, device="sim"), case)


def test_only_triton_goes_without_a_block():
    with pytest.raises(wb.LaunchError, match=r"k: its Case or Launch has no block=.*block=256"):
        wb.check(wb.compile("__global__ void k(int* x) {}"), wb.Case((np.ones(1, np.int32),), grid=1, expect={"x": 1}))


def test_configs_and_heuristics_reach_an_executor(kernels):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        module = wb.compile(kernels.matmul, device="sim")
        sweep = wb.tune(module, kernels.matmul_case(32, 32, 32), executor=executor)
    assert [trial.status for trial in sweep.trials] == ["ok"] * 3


@pytest.mark.needs("torch")
def test_a_configs_hook_shapes_the_descriptors_of_a_case(device, samples):
    import torch
    from triton.tools.tensor_descriptor import TensorDescriptor

    x, y = torch.randn(32, 32), torch.zeros(32, 32)
    described = {name: TensorDescriptor.from_tensor(each, [1, 1]) for name, each in {"source": x, "target": y}.items()}
    case = wb.Case({**described, "y": y}, grid=lambda meta: 32 // meta["ROWS"], expect={"y": x + 1})
    assert [trial.status for trial in wb.tune(wb.compile(samples.tiles), case).trials] == ["ok", "ok"]
    assert described["source"].block_shape == [1, 1]
    assert not y.any()


@pytest.mark.parametrize("size", [(128, 128, 256), (200, 136, 150)], ids=["pipelined", "ragged"])
def test_the_matmul_for_hopper_runs_in_the_simulator(kernels, size):
    module = wb.compile(kernels.matmul, device="sim", sim_checks="error")
    assert wb.check(module, kernels.matmul_case(*size)).ok
    assert "wgmma.mma_async" in module["matmul"].ptx
