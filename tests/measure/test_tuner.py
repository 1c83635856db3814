import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from tests.support.kernels import MIXED, mixed_case
from workbench import worker

BUMP = "__global__ void bump(float* o) { o[threadIdx.x] += STEP; }"


def bump_case(STEP, BLOCK=4):
    return wb.Case((np.ones(BLOCK, np.float32),), grid=1, block=BLOCK, expect={"o": 1 + STEP})


@pytest.fixture
def m():
    return wb.compile(BUMP, knobs={"STEP": [1, 2, 3, 4]})


def tried(sweep, name="STEP"):
    return [trial.knobs[name] for trial in sweep.trials]


def stop_after(count, seen):
    def on_progress(sweep):
        seen.append(sweep)
        if sweep.done == count:
            raise KeyboardInterrupt

    return on_progress


def test_each_kind_of_failure_is_labelled_and_never_wins(device):
    sweep = wb.tune(wb.compile(MIXED, knobs={"MODE": range(6)}), mixed_case)
    assert [t.status for t in sweep.trials] == ["ok", "wrong", "fault", "compile_error", "invalid", "ok"]
    assert "no such mode" in sweep.trials[3].message
    if device == "gpu":
        assert sweep.best.knobs["MODE"] in (0, 5)
        assert sweep.best.module.knobs == sweep.best.knobs
    else:
        assert sweep.best is None
        assert "no trial is named fastest" in repr(sweep)
        first = sweep.trials[0]
        assert (first.timing, first.occupancy.block, first.counts.global_requests) == (None, 32, 1)
        assert first.resources.registers > 0


def test_each_trial_starts_from_the_first_contents(device):
    case = wb.Case((np.ones(4, np.float32),), grid=1, block=4, expect={"o": 2})
    sweep = wb.tune(wb.compile(BUMP, knobs={"STEP": ["1", "1.0f", "2 - 1"]})["bump"], case)
    assert [trial.status for trial in sweep.trials] == ["ok"] * 3


def test_options_and_launch_only_knobs_are_axes(m):
    sweep = wb.tune(m, bump_case, knobs={"BLOCK": [4, 64], "fast_math": ["off", "on"]}, where="BLOCK > 4 or fast_math")
    assert [(t.knobs, t.occupancy.block, t.module.options.ftz) for t in sweep.trials] == [
        ({"STEP": 1, "BLOCK": 4, "fast_math": True}, 4, True),
        ({"STEP": 1, "BLOCK": 64, "fast_math": False}, 64, False),
        ({"STEP": 1, "BLOCK": 64, "fast_math": True}, 64, True),
    ]


def test_a_kernel_object_in_the_case_follows_the_sweep(m):
    def case(STEP):
        return wb.Case((np.zeros(1, np.float32),), run=wb.Launch(m["bump"], 1, 1), expect={"o": STEP})

    assert {trial.status for trial in wb.tune(m, case, where=lambda STEP: STEP < 3).trials} == {"ok"}


def test_a_case_function_may_reject_a_point(m):
    sweep = wb.tune(m, lambda STEP: bump_case(STEP, 8 // (2 - STEP)), knobs={"STEP": [1, 2]})
    assert [(t.status, t.message.split(":")[0]) for t in sweep.trials] == [("ok", ""), ("invalid", "ZeroDivisionError")]


def test_a_budget_bounds_the_points(m):
    assert len(set(tried(wb.tune(m, bump_case, budget=3)))) == 3
    assert wb.tune(m, bump_case, budget="0s").done == 1


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"knobs": {"STPE": [1]}}, "Did you mean STEP"),
        ({"knobs": {"gpu_max_reg": [3]}}, "gpu_max_reg cannot be 3"),
        ({"knobs": {}}, "nothing to tune"),
        ({"knobs": {"STEP": range(4000), "BLOCK": range(4000)}}, "16,000,000 points"),
        ({"where": "STEP > 9"}, "rules out all 4"),
        ({"where": "STEP > 1 && STEP < 3"}, "write and, or, not"),
        ({"where": "TILE > 1"}, "NameError.*It can use STEP"),
        ({"budget": 0}, "budget must be"),
        ({"executor": "dask"}, "executor must be"),
    ],
)
def test_refusals(m, keywords, message):
    with pytest.raises(wb.OptionError, match=message):
        wb.tune(m, bump_case, **keywords)


def test_a_stopped_sweep_resumes_and_a_finished_one_runs_anew(m):
    before, after, again = [], [], []
    with pytest.raises(KeyboardInterrupt):
        wb.tune(m, bump_case, on_progress=stop_after(3, before))
    sweep = wb.tune(m, bump_case, on_progress=after.append)
    assert (len(after), tried(sweep)) == (1, [1, 2, 3, 4])
    assert sweep.trials[0].module.knobs == {"STEP": 1}
    wb.tune(m, bump_case, on_progress=again.append)
    assert len(again) == 4


def test_a_stopped_sweep_is_not_resumed_on_other_data(m):
    start = np.ones(4, np.float32)

    def case(STEP):
        return wb.Case((start,), grid=1, block=4, expect={"o": 1 + STEP})

    with pytest.raises(KeyboardInterrupt):
        wb.tune(m, case, on_progress=stop_after(2, []))
    start[0] = 7
    assert {trial.status for trial in wb.tune(m, case).trials} == {"wrong"}


def test_a_case_that_draws_new_data_still_resumes(m):
    def case(STEP):
        x = np.random.default_rng().random(4, np.float32)
        return wb.Case((x,), grid=1, block=4, expect={"o": x + STEP})

    with pytest.raises(KeyboardInterrupt):
        wb.tune(m, case, on_progress=stop_after(2, []))
    assert "Resumed: 2 points were tried before." in wb.tune(m, case).notes


def test_a_saved_sweep_grows_and_is_never_overwritten_by_another(m, tmp_path):
    path = tmp_path / "my sweep.json"
    wb.tune(m, bump_case, knobs={"STEP": [1, 2]}, save=path)
    assert tried(wb.tune(m, bump_case, knobs={"STEP": [2, 3]}, save=path)) == [2, 3]
    assert sorted(tried(wb.load_sweep(path))) == [1, 2, 3]
    saved = path.read_bytes()
    with pytest.raises(wb.WorkbenchError, match="holds a sweep with another build"):
        wb.tune(m.rebuild(fast_math=True), bump_case, save=path)
    assert path.read_bytes() == saved


def test_a_sweep_that_cannot_be_saved_warns_and_goes_on(m, tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="cannot be saved"):
        assert wb.tune(m, bump_case, save=tmp_path / "file" / "sweep.json").done == 4


def test_a_sweep_can_be_cancelled(m):
    stop = threading.Event()
    with pytest.raises(worker.Cancelled), worker.cancellable(stop), wb.using(offline_cache=False):
        wb.tune(m, bump_case, knobs={"STEP": range(500)}, on_progress=lambda sweep: stop.set())


def test_any_executor_will_do(m):
    with ThreadPoolExecutor(2) as pool:
        sweep = wb.tune(m, bump_case, executor=pool)
    assert [(t.knobs["STEP"], t.status) for t in sweep.trials] == [(step, "ok") for step in (1, 2, 3, 4)]


@pytest.mark.gpu
def test_a_baseline_is_measured_once(m):
    case = wb.Case((np.ones(4, "f4"),), grid=1, block=4, expect={"o": 2}, baselines={"CuPy": lambda o: o + 1})
    sweep = wb.tune(m, case, knobs={"STEP": [1, 2]})
    assert [(point.rival, point.status) for point in sweep.baselines] == [("CuPy", "ok")]
    assert sweep.best.knobs == {"STEP": 1}


def test_an_empty_file_may_be_saved_to(m, tmp_path):
    (path := tmp_path / "sweep.json").touch()
    wb.tune(m, bump_case, knobs={"STEP": [1]}, save=path)
    assert tried(wb.load_sweep(path)) == [1]


def test_a_case_function_may_reject_the_first_point(m):
    def case(STEP):
        return bump_case(STEP, 8 // (STEP - 2))

    assert [trial.status for trial in wb.tune(m, case, knobs={"STEP": [2, 3]}).trials] == ["invalid", "ok"]
    with pytest.raises(ZeroDivisionError):
        wb.tune(m, case, knobs={"STEP": [2]})
