"""A live comparison of the library's paths, held against the stand-in's clock."""

import itertools

import pytest

from tests.support.mockgpu import card
from workbench.ops import compare, l2, overheads, record, recording
from workbench.ops.comparison import Comparison
from workbench.options import resolve
from workbench.runtime import backend_for

pytestmark = pytest.mark.mockgpu


@pytest.fixture
def here(monkeypatch):
    """Few launches, since each is simulated; and queued directly, since the stand-in has no graphs."""
    monkeypatch.setattr(l2, "_STREAMS", 2)
    monkeypatch.setattr(l2, "_ROUNDS", 2)
    monkeypatch.setattr(l2, "_graph", lambda work: work)
    return resolve({"isolate": "never"})


def test_in_l2_each_path_and_a_copy_have_the_time_of_one_warm_launch(here):
    asked = Comparison("fwt", "float16", [64, 1 << 15], data="L2")
    bench = compare.measure(asked, here)
    assert [(point.rival, point.size) for point in bench.points] == [("fwt", 64), ("tc", 64), ("copy", 64)]
    assert (bench.ok, bench.ceilings, bench.skipped) == (True, None, (1 << 15,))
    assert "warm L2" in bench.origin.method
    assert "does not stay in this card's L2" in bench.notes[0]
    size = card.L2_BYTES // 8
    steps = {path: compare.sized(asked, here).passes(64, path, "sm_90")[0] for path in ("fwt", "tc")}
    for point, step in zip(bench.points, [*steps.values(), l2.copy_pass(size)], strict=True):
        assert point.bytes == 2 * size
        least = card.kernel_seconds(step.grid * step.block)
        assert least / 2 <= point.timing.median < card.kernel_seconds(step.grid * step.block, missed_bytes=size)
    assert [point.check.ok for point in bench.points[:2]] == [True, True]


def test_watched_launches_are_timed_unwatched(here):
    asked = Comparison("fwt", "float16", [64], data="L2")
    plain, watched = (compare.measure(asked, here.replace({"check_out_of_bound": on})) for on in (False, True))
    assert [p.timing.median for p in watched.points] == pytest.approx([p.timing.median for p in plain.points])


def test_a_batch_so_small_that_launches_bound_it_is_noted(here):
    bench = compare.measure(Comparison("fwt", "float16", [2], batch=1, data="L2"), here)
    assert "launch overhead" in bench.notes[0]


def test_one_slow_load_does_not_decide_a_load_time(here, monkeypatch):
    gpu = backend_for(here).hardware
    real, keys, seconds = type(gpu).load, [], itertools.chain([14e-3], itertools.cycle([7e-4]))

    def load(self, program):
        keys.append(program.build.key)
        real(self, program)
        return next(seconds)

    monkeypatch.setattr(type(gpu), "load", load)
    shown = compare.shown(Comparison(batch=2), 64, here)
    assert [path.load_seconds for path in shown.values()] == [7e-4, 7e-4]
    assert len(set(keys)) == len(keys) == sum(path.load_samples for path in shown.values())


def test_what_is_recorded_is_what_a_machine_with_no_gpu_shows(here, monkeypatch):
    monkeypatch.setattr(overheads, "measure", lambda options: {})
    small = {"dtype": "float32", "sizes": [3072], "total_bytes": 1 << 14}
    wanted, live = [Comparison(**small), Comparison(**small, knob=2), Comparison(**small, data="L2")], []
    made = record.record(wanted, here, lambda asked, bench: live.append(bench.points))
    assert [[point.rival for point in points] for points in live] == [["fwt", "tc"], ["tc"], ["fwt", "tc", "copy"]]
    monkeypatch.setattr(recording, "shipped", lambda: made)
    shown = [compare.measure(asked, resolve({"device": "sim"})).points for asked in wanted]
    assert shown == [live[0], (live[0][0], *live[1]), live[2]]
