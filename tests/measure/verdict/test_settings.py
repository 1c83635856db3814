"""What a case can say about its verdict: tolerances, `reference=` and `compare=`."""

import csv
import functools
import importlib
import io

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from workbench.panels.charts import plots, sweeps

SOURCE = """
__global__ void exps(const float* x, float* up, float* down) {
    float v = x[threadIdx.x];
    up[threadIdx.x] = v < CUT ? 0 : expf(v);
    down[threadIdx.x] = expf(-v) * DOWN;
}
"""
X = np.random.default_rng(0).uniform(-20, 20, 256).astype(np.float32)
EXPECT = {"up": np.exp(X.astype(np.float64)), "down": np.exp(-X.astype(np.float64))}


def module(cut=-99, down=1):
    return wb.compile(SOURCE, knobs={"CUT": cut, "DOWN": down})


def case(**more):
    more = more if "reference" in more else {"expect": EXPECT, **more}
    return wb.Case((X, wb.out(256, X.dtype), wb.out(256, X.dtype)), grid=1, block=256, **more)


class TestGivenTolerance:
    def test_it_scales_with_the_largest_element(self):
        largest_cut = EXPECT["up"][X < 8].max()
        share = largest_cut / EXPECT["up"].max()
        assert wb.check(module(cut=8), case(rtol=1.01 * share))
        assert not wb.check(module(cut=8), case(rtol=0.99 * share))
        assert wb.check(module(cut=8), case(rtol=0, atol={"up": 1.01 * largest_cut, "down": 1e3}))
        assert not wb.check(module(cut=8), case(rtol=0, atol={"up": 0.99 * largest_cut, "down": 1e3}))

    def test_it_warns_only_where_the_default_would_fail(self, device):
        assert wb.check(module(), case(rtol=1e-5)).warnings == ()
        check = wb.check(module(cut=8), case(rtol=1e-5))
        (warning,) = check.warnings
        assert check.ok
        assert "up passes only by the case's rtol=1e-05" in warning
        assert f"fails {np.count_nonzero(X < 8)} of its 256 elements" in warning
        assert warning in repr(check)

    def test_the_warning_is_shown_wherever_the_verdict_is(self, tmp_path):
        bench = wb.bench(module(cut=8), case(rtol=1e-5))
        wb.tune(module(cut=[-99, 8]), case(rtol=1e-5), save=tmp_path / "sweep.json")
        sweep = wb.load_sweep(tmp_path / "sweep.json")
        (warning,) = bench.points[0].check.warnings
        for record, results in ((bench, plots.results(bench)), (sweep, sweeps.results(sweep))):
            assert warning in repr(record)
            assert repr(record).count("ok, with a warning") == 1
            assert [warning in each for each in results.warnings] == [True]
            assert [row[-1] for row in results.tables[0].rows].count("ok, with a warning") == 1
        rows = csv.DictReader(io.StringIO(sweep.to_csv()))
        assert {row["CUT"]: row["warnings"] for row in rows} == {"-99": "", "8": warning}

    def test_an_output_that_is_left_out_keeps_the_default(self):
        assert wb.check(module(down=1.001), case(rtol={"down": 2e-3}))
        assert wb.check(module(down=1.001), case(rtol={2: 2e-3}))
        assert wb.check(module(cut=0, down=1.001), case(rtol={"down": 2e-3})).mismatch.argument == "up"


def test_a_tuner_does_not_pass_a_kernel_that_is_wrong_only_on_small_elements(device):
    sweep = wb.tune(module(cut=[-99, -15, 8]), case())
    assert [trial.status for trial in sweep.trials] == ["ok", "wrong", "wrong"]


class TestReference:
    def test_it_may_give_a_dict(self, device):
        both = case(reference=lambda x: {"up": np.exp(x.astype(float)), "down": np.exp(-x.astype(float))})
        assert wb.check(module(), both)
        assert wb.check(module(down=2), both).mismatch.argument == "down"

    def test_it_gets_copies_of_the_arguments_that_it_names_before_the_run(self, device):
        m = wb.compile("__global__ void axpy(float a, const float* x, float* y) { y[threadIdx.x] += a * x[0]; }")
        y = X.copy()

        def reference(y, a, x):
            y += a * x[0]
            return y

        assert wb.check(m, wb.Case((2.0, X[:1].copy(), y), grid=1, block=256, reference=reference))
        np.testing.assert_array_equal(y, X)

    def test_one_result_is_for_the_one_argument_that_is_written(self):
        source = "__global__ void k(float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; BACK; }"
        doubled = wb.Case((X, wb.out(256, X.dtype)), grid=1, block=256, reference=lambda x: 2 * x)
        assert wb.check(wb.compile(source, defines={"BACK": ""}), doubled)
        with pytest.raises(wb.LaunchError, match="may write 'x', 'y'"):
            wb.check(wb.compile(source, defines={"BACK": "*x = *y"}), doubled)

    def test_it_cannot_change_an_array_in_a_struct(self):
        m = wb.compile("struct In { const float* x; }; __global__ void k(In s, float* y) { *y = 2 * *s.x; }")
        x = np.ones(1, np.float32)
        arguments = {"x": x}, wb.out(1, x.dtype)
        assert wb.check(m, wb.Case(arguments, grid=1, block=1, reference=lambda s: np.multiply(s["x"], 2, out=s["x"])))
        assert x[0] == 1

    def test_a_sweep_calls_it_once(self):
        calls = []
        sweep = wb.tune(module(cut=[-99, -50, 0]), case(reference=lambda x: calls.append(1) or EXPECT))
        assert ([trial.status for trial in sweep.trials], calls, sweep.notes) == (["ok", "ok", "wrong"], [1], ())


class TestCompare:
    @pytest.mark.parametrize(
        "function",
        [functools.partial(np.testing.assert_allclose, rtol=1e-2), functools.partial(np.allclose, rtol=1e-2),
         lambda got, want: abs(got / want - 1) < 1e-2],
    )  # fmt: skip
    def test_it_alone_decides(self, function, device):
        assert wb.check(module(down=1.005), case(compare=function))
        assert "down fails compare" in repr(wb.check(module(down=1.02), case(compare=function)))

    def test_a_bool_that_was_never_written_is_not_true(self):
        flags = wb.Case((wb.out(4, bool),), grid=1, block=1, expect={"y": True}, compare=np.array_equal)
        assert wb.check(wb.compile("__global__ void k(bool* y) {}"), flags).mismatch.unwritten

    def test_one_from_a_module_that_was_edited_is_the_new_one(self, tmp_path, monkeypatch):
        monkeypatch.syspath_prepend(tmp_path)
        for rtol, passes in (("0.1", True), ("0.00001", False)):
            (tmp_path / "my_checks.py").write_text(f"def close(a, b): return abs(a / b - 1) < {rtol}")
            close = importlib.reload(importlib.import_module("my_checks")).close
            assert wb.check(module(down=1.01), case(compare=close)).ok == passes

    @pytest.mark.needs("torch")
    @pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
    def test_pytorchs_works_as_it_is(self, dtype):
        import torch

        source = "#include <cuda_bf16.h>\n__global__ void f(const T* x, T* y) { y[threadIdx.x] = *x * T(K); }"
        x = np.ones(1, dtype)
        thrice = wb.Case((x, wb.out(4, dtype)), grid=1, block=4, expect={"y": 3.0}, compare=torch.testing.assert_close)
        assert wb.check(wb.compile(source, knobs={"T": dtype, "K": 3}), thrice)
        assert "not close" in repr(wb.check(wb.compile(source, knobs={"T": dtype, "K": 4}), thrice))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"rtol": {"x": 1e-3}}, "rtol names 'x', and the checked outputs are 'up', 'down'"),
        ({"atol": {"up": -1}}, r"atol\['up'\] must be a finite number"),
        ({"reference": EXPECT}, "Values go in expect="),
        ({"reference": np.exp, "expect": EXPECT}, "not both"),
        ({"reference": lambda z: z}, "takes 'z', and the case's arguments are x, up, down"),
        ({"reference": lambda up: up}, "a wb.out, which has no contents"),
        ({"reference": lambda x: x}, "may write 'up', 'down' .* Return a dict"),
        ({"reference": lambda x: None}, "returned None"),
        ({"reference": lambda x: {"up": x[:9]}}, r"has shape \(9,\)"),
        ({"reference": lambda x: 1 / 0}, "reference raised ZeroDivisionError"),
        ({"compare": np.allclose, "rtol": 1e-3}, "takes the place of rtol"),
        ({"compare": lambda got, want: abs(got - want).max()}, "must return True or None"),
        ({"compare": lambda got: True}, "compare raised TypeError"),
    ],
)
def test_a_slip_is_named(more, message):
    with pytest.raises(wb.LaunchError, match=message):
        wb.check(module(), case(**more))


@pytest.mark.gpu
class TestWhatABaselineReturns:
    def statuses(self, **baselines):
        return {point.rival: point.status for point in wb.bench(module(), case(baselines=baselines)).points}

    def test_host_arrays_in_order_or_by_name(self):
        found = self.statuses(
            ordered=lambda x: (np.exp(x.get()), np.exp(-x.get())),
            named=lambda x: {"down": np.exp(-x.get()), "up": np.exp(x.get())},
            swapped=lambda x: (np.exp(-x.get()), np.exp(x.get())),
            short=lambda x: np.exp(x.get()),
        )
        assert found == {"exps": "ok", "ordered": "ok", "named": "ok", "swapped": "wrong", "short": "invalid"}

    @pytest.mark.needs("torch")
    def test_tensors_on_either_side(self):
        def exps(x, device, base=1):
            import torch

            x = torch.from_dlpack(x).to(device)
            return x.exp() * base, (-x).exp()

        found = self.statuses(
            gpu=lambda x: exps(x, "cuda"), cpu=lambda x: exps(x, "cpu"), off=lambda x: exps(x, "cuda", 1.001)
        )
        assert found == {"exps": "ok", "gpu": "ok", "cpu": "ok", "off": "wrong"}
