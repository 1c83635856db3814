"""With no GPU, a recorded figure is given for the setting that it was measured with, and for no other."""

import pytest

from tests.support import recorded, released
from workbench.ops import compare, recording
from workbench.ops.comparison import Comparison
from workbench.options import resolve


@pytest.fixture(autouse=True)
def sample(monkeypatch):
    monkeypatch.setattr(recording, "shipped", recorded.sample)


def no_gpu(**options):
    return resolve({"device": "sim", **options})


def loads(asked, size, **options):
    return {path: shown.load_seconds for path, shown in compare.shown(asked, size, no_gpu(**options)).items()}


@pytest.mark.parametrize("data", ["memory", "L2"])
def test_the_default_settings_have_their_series(data):
    bench = compare.measure(Comparison("fwt", "float64", recorded.LENGTHS, data=data), no_gpu())
    assert bench.points == recorded.sample().find("fwt", "float64", data).points
    assert (bench.skipped, bench.notes, bool(bench.origin.recorded)) == ((), (), True)
    assert ("warm L2" in bench.origin.method, bench.ceilings is None) == (data == "L2",) * 2


@pytest.mark.parametrize(
    ("options", "named"),
    [({"arch": "sm_80"}, "arch=sm_80"), ({"gpu_max_reg": 32}, "gpu_max_reg=32"), ({"fast_math": True}, "fast_math=on")],
)
def test_other_code_has_no_speed_and_no_load_time(options, named):
    asked = Comparison("fwt", "bfloat16", [256])
    bench = compare.measure(asked, no_gpu(**options))
    assert (bench.points, bench.skipped) == ((), (256,))
    assert f"no times for {named}:" in bench.notes[0]
    assert loads(asked, 256, **options) == {"fwt": None, "tc": None}


def test_options_that_make_the_same_code_keep_their_times():
    asked, options = Comparison("fwt", "bfloat16", [256]), {"arch": "sm_90", "launch_timeout": 5}
    assert len(compare.measure(asked, no_gpu(**options)).points) == 2
    assert all(loads(asked, 256, **options).values())


def test_a_batch_has_times_only_where_it_is_the_recorded_one():
    bench = compare.measure(Comparison("fwt", "float64", [256, 2**15], batch=4096), no_gpu())
    assert ({point.size for point in bench.points}, bench.skipped) == ({2**15}, (256,))
    assert "no times for batch=4096 at 256" in bench.notes[0]
    assert not compare.measure(Comparison("fwt", "float64", [256], total_bytes=2**20), no_gpu()).points


def test_the_recorded_rows_on_other_kernels_have_no_times(monkeypatch):
    def passes(asked, size, path, arch):
        return real(asked, size, "tc" if asked.batch else path, arch)

    real = Comparison.passes
    monkeypatch.setattr(Comparison, "passes", passes)
    bench = compare.measure(Comparison("fwt", "float64", [2**15], batch=4096), no_gpu())
    assert ([point.rival for point in bench.points], bench.notes) == (["tc"], ("The recording has no times of fwt.",))


def test_fewer_slices_take_the_times_of_tc_alone_away():
    asked = Comparison("fwt", "float64", [256], knob=4)
    bench = compare.measure(asked, no_gpu())
    assert [point.rival for point in bench.points] == ["fwt"]
    assert bench.notes == ("The recording has no times of tc for slices=4.",)
    assert [seconds is None for seconds in loads(asked, 256).values()] == [False, True]
    assert len(compare.measure(Comparison("fwt", "float64", [256], knob=7), no_gpu()).points) == 2


def test_a_copy_is_no_rival_in_a_speedup():
    bench = compare.measure(Comparison("fwt", "float64", [256], knob=4, data="L2"), no_gpu())
    (row,) = compare.table(bench)
    assert (list(row.ms), row.speedup) == (["fwt", "copy"], None)


@pytest.mark.parametrize("batch", [None, 1024])
def test_slices_and_batches_that_were_recorded_have_their_own_times(batch):
    asked = Comparison("iqp", sizes=[12], batch=batch, knob=4)
    whole, sliced = recorded.iqp_series(batch, None), recorded.iqp_series(batch, 4)
    assert compare.measure(asked, no_gpu()).points == (
        recorded.point(whole, "fwt", 12),
        recorded.point(sliced, "tc", 12),
    )
    assert loads(asked, 12)["tc"] in [load.seconds for n in (None, 1024) for load in recorded.iqp_series(n, 4).loads]


def test_a_recording_of_the_first_release_has_no_times_in_l2(monkeypatch):
    old = recording.read(released.DIRECTORY / "recording.json")
    monkeypatch.setattr(recording, "shipped", lambda: old)
    series = old.find("fwt", "float16")
    sizes = [point.size for point in series.points]
    assert compare.measure(Comparison(sizes=sizes), no_gpu()).points == series.points
    bench = compare.measure(Comparison(sizes=sizes, data="L2"), no_gpu())
    assert (bench.points, bench.notes) == ((), ("The recording has no times of fwt on float16 with data in L2.",))
