"""`wb.tune(sizes=...)`, and the choice of a build by size."""

import csv
import io

import numpy as np
import pytest

import workbench as wb
from workbench.measure.records import Origin, Timing
from workbench.measure.tuning.sweep import Sweep, Trial

FILL = "template <class T> __global__ void fill(T* y) { y[blockIdx.x * B + threadIdx.x] = 1; }"


def case(n, B):
    if n > 1000:
        raise MemoryError("too large")
    return wb.Case(
        (wb.out(n, np.float32),), grid=n // B, block=B, expect={"y": 1}, baselines={"ones": lambda y: y.fill(1)}
    )


def timed(seconds, card="H100"):
    """`seconds` has, by size, the times of K = 0, 1, ...; None for a wrong result."""
    trials = tuple(
        Trial(
            {"K": k},
            "ok" if t else "wrong",
            Origin("gpu", card, "sm_90"),
            "k",
            timing=Timing(t or 0.1, 1, 1, 9),
            size=size,
        )
        for size, times in seconds.items()
        for k, t in enumerate(times)
    )
    return Sweep({"K": (0, 1)}, trials, len(trials), list(seconds)[-1], sizes=tuple(seconds))


def test_the_nearest_size_goes_by_ratio_among_those_with_a_best():
    sweep = timed({1024: [1, 2], 4096: [None, None], 16384: [9, 8], 2**20: [None, 50]})
    asked = [0, 1024, 4095, 4096, np.int64(5000), 2**17 - 1, 10**9]
    assert [sweep.best_for(size).size for size in asked] == [1024, 1024, 1024, 16384, 16384, 16384, 2**20]
    assert [sweep.best_for(size).knobs["K"] for size in (1024, 16384, 2**20)] == [0, 1, 1]
    assert (sweep.best.size, sweep.at(1024).best.seconds, sweep.at(4096).best) == (2**20, 1, None)
    with pytest.raises(wb.OptionError, match=r"no size 5\. It has 1024, 4096"):
        sweep.at(5)


def test_tuples_and_labels():
    sweep = timed({(64, 4096, "f16"): [1, 2], (4096, 64, "f16"): [2, 1], (64, 64, "f32"): [1, 2]})
    assert sweep.best_for([900, 100, "f16"]).size == (4096, 64, "f16")
    assert sweep.best_for((900, 100, "f32")).size == (64, 64, "f32")
    for unlike in (900, (900, 100, "f64")):
        with pytest.raises(wb.OptionError, match="is like none"):
            sweep.best_for(unlike)


def test_unlike_cards_have_no_best():
    one, other = timed({8: [1]}), timed({16: [1]}, "T4")
    assert Sweep(one.space, one.trials + other.trials, 2, 16, sizes=(8, 16)).best_for(8) is None


def test_each_size_is_tuned_and_a_wider_list_resumes(device, tmp_path):
    m, file, seen = wb.compile(FILL, knobs={"B": [32, 64]}), tmp_path / "sweep.json", []
    sweep = wb.tune(m, case, sizes=[96, 128], save=file)
    assert [(t.size, t.status) for t in sweep.trials] == [(96, "ok"), (96, "wrong"), (128, "ok"), (128, "ok")]
    assert (sweep.done, sweep.planned, sweep.at(96).planned) == (4, 4, 2)
    assert [row["size"] for row in csv.DictReader(io.StringIO(sweep.to_csv()))] == ["96", "96", "128", "128"]
    assert "1 of 2" in repr(sweep)
    if device == "sim":
        assert sweep.best_for(100) is None
    else:
        assert sweep.best_for(100).module.knobs == {"B": 32}
        assert [point.size for point in sweep.baselines] == [96, 128]

    m["fill"][1, 1](np.zeros(32))  # Other types are no edit.
    wider = wb.tune(
        m, case, sizes="128..256", save=file, on_progress=lambda so_far: seen.append(so_far.trials[-1].size)
    )
    saved = wb.load_sweep(file)
    assert (seen, wider.done) == ([256, 256], 4)
    assert (saved.sizes, saved.done, saved.superseded) == ((96, 128, 256), 6, ())
    assert len(saved.baselines) == (3 if device == "gpu" else 0)


def test_an_interrupted_sweep_keeps_its_finished_sizes():
    m, seen = wb.compile(FILL, knobs={"B": [16, 32]}, device="sim"), []

    def stop_once(so_far):
        seen.append(so_far.done)
        if seen == [1, 2, 3]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        wb.tune(m, case, sizes=[32, 64], on_progress=stop_once)
    assert wb.tune(m, case, sizes=[32, 64], on_progress=stop_once).done == 4
    assert seen == [1, 2, 3, 4]


def test_a_later_size_that_fails_loses_nothing_and_a_budget_is_for_each_size():
    m = wb.compile(FILL, knobs={"B": [8, 16, 32]}, device="sim")
    with pytest.warns(wb.errors.WorkbenchWarning, match="size 2048 was left out.*too large"):
        sweep = wb.tune(m, case, sizes=[32, 2048, 64], budget=2)
    assert [trial.size for trial in sweep.trials] == [32, 32, 64, 64]
    with pytest.raises(wb.OptionError, match="not both"):
        wb.tune(m, case, size=32, sizes=[32])


def test_a_trial_keeps_its_module_until_a_variable_is_assigned():
    m = wb.compile("__constant__ int C; __global__ void k(int* y) { *y = C * K; }", knobs={"K": [1]}, device="sim")
    (trial,) = wb.tune(m, wb.Case((wb.out(1, np.int32),), grid=1, block=1, expect={"y": 0})).trials
    assert trial.module is trial.module
    m.globals["C"] = 5
    assert trial.module.globals["C"] == 5


@pytest.mark.needs("torch")
def test_a_traced_size_is_not_read():
    import torch

    sweep = timed({8: [1, 2], 64: [2, 1]})

    @wb.torch_op("tests::by_size")
    def by_size(x: torch.Tensor) -> torch.Tensor:
        return x + sweep.best_for(x.shape[0]).knobs["K"]

    compiled = torch.compile(lambda x: by_size(x), backend="eager", dynamic=True, fullgraph=True)
    assert not compiled(torch.zeros(9)).any()
    with torch.compiler.set_stance("fail_on_recompile"):
        assert compiled(torch.zeros(50)).all()
