import dataclasses

import pytest

import workbench as wb
from workbench.ops import compare, recording
from workbench.ops.compare import Comparison
from workbench.options import resolve


def no_gpu(**options):
    return resolve({"device": "sim", **options})


def test_with_no_gpu_the_figures_are_the_recordings_and_say_so():
    bench = compare.measure(Comparison(), no_gpu())
    assert bench.origin.recorded
    assert "NVIDIA" in bench.origin.card
    assert (bench.skipped, bench.notes) == ((), ())
    assert [(p.rival, p.size) for p in bench.points] == [(r, 1 << n) for n in range(1, 16) for r in ("fwt", "tc")]
    assert bench.ceilings == recording.shipped().ceilings


def test_sizes_that_the_recording_lacks_are_named():
    bench = compare.measure(Comparison("fwt", "float32", [8, 1 << 30]), no_gpu())
    assert (bench.skipped, bench.notes) == ((1 << 30,), ("The recording lacks these sizes: 1073741824.",))


def test_code_is_live_and_load_times_are_recorded():
    shown = compare.shown(Comparison(), 1024, no_gpu())
    assert [s.launches[0].kernel.name for s in shown.values()] == ["fwt_butterfly<__half>", "fwt_tensor<__half>"]
    assert all(s.load_seconds > 0 and s.load_origin.recorded for s in shown.values())


def test_simulated_errors_are_live_and_nothing_is_timed():
    seen = []
    bench = compare.simulate(Comparison("fwt", "float64", [32, 1 << 20], knob=3), no_gpu(), seen.append)
    assert (bench.origin.kind, bench.skipped, bench.ok, len(seen)) == ("sim", (1 << 20,), True, 1)
    (row,) = compare.table(bench)
    assert not row.ms
    assert 0 < row.error["fwt"] < 1e-15
    assert 1e-8 < row.error["tc"] < 1e-5  # Three slices hold 22 bits.


@pytest.mark.parametrize(("dtype", "bound"), [("bfloat16", 5e-3), ("complex128", 1e-15)])
def test_a_model_width_is_checked_on_both_paths(dtype, bound):
    bench = compare.simulate(Comparison("fwt", dtype, [3072]), no_gpu())
    assert [(point.rival, point.status) for point in bench.points] == [("fwt", "ok"), ("tc", "ok")]
    assert all(0 < point.check.rel_l2 < bound for point in bench.points)


def test_a_simulated_comparison_on_a_target_without_tc():
    bench = compare.simulate(Comparison("fwt", "bfloat16", [4]), no_gpu(arch="sm_75"))
    assert [(point.rival, point.status) for point in bench.points] == [("fwt", "ok")]
    assert "sm_80" in bench.notes[0]


def test_the_simulator_keeps_to_its_budget(monkeypatch):
    monkeypatch.setattr(compare, "SIMULATOR_SECONDS", -1)
    bench = compare.simulate(Comparison(sizes=[2, 4]), no_gpu())
    assert (bench.points, bench.skipped) == ((), (2, 4))
    assert "skipped" in bench.notes[0]


def test_a_missing_path_gives_its_reason():
    shown = compare.shown(Comparison(dtype="bfloat16"), 1024, no_gpu(arch="sm_75"))
    assert shown["fwt"].launches
    assert not shown["tc"].launches
    assert "sm_80" in shown["tc"].reason


def test_a_wrong_result_has_no_speedup():
    bench = compare.measure(Comparison(sizes=[64]), no_gpu())
    butterfly, tensor = bench.points
    (row,) = compare.table(bench)
    assert row.speedup == pytest.approx(butterfly.timing.median / tensor.timing.median)
    spoiled = dataclasses.replace(bench, points=(butterfly, dataclasses.replace(tensor, status="wrong")))
    assert compare.table(spoiled)[0].speedup is None


def test_rows_fill_the_bytes_unless_a_batch_is_given():
    assert Comparison("fwt", "float32").rows(1024) == 1 << 18
    assert Comparison("iqp", total_bytes=1 << 20).rows(20) == 1
    assert Comparison(batch=5).rows(1024) == 5


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"operation": "fft"}, "one of fwt, iqp"),
        ({"dtype": "int8"}, "got 'int8'"),
        ({"sizes": [8, 12, 1000]}, "got 1000. Try 992 or 1024"),
        ({"sizes": [0]}, r"got 0. Try 1\."),
        ({"sizes": [2**31]}, "got 2147483648. Try 1073741824"),
        ({"sizes": [2.5]}, "whole number; got 2.5"),
        ({"data": "L1"}, "memory or L2; got 'L1'"),
        ({"operation": "ozaki_gemm", "data": "L2"}, "no view of data in L2"),
        ({"sizes": []}, "got none"),
        ({"operation": "iqp", "sizes": [31]}, "up to 30; got 31"),
        ({"batch": 0}, "batch must be"),
        ({"knob": 3}, "for float16, slices do not apply"),
        ({"dtype": "float64", "knob": 9}, "from 2 to 7"),
    ],
)
def test_bad_settings(keywords, message):
    with pytest.raises(wb.OptionError, match=message):
        Comparison(**keywords)
