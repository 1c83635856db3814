import dataclasses
import itertools

import pytest

import workbench as wb
from tests.support import panels
from workbench import measure, options
from workbench.magics.fwt_compare import fwt_compare
from workbench.measure.records import Ceilings, Point
from workbench.ops import compare, recording
from workbench.ops.compare import OPERATIONS, Comparison
from workbench.panels.compare import ComparePanel, sizes_text


@pytest.fixture(autouse=True)
def made_up_recording(monkeypatch):
    """Everywhere the first path takes 3 ms and the second 2 ms."""
    series = tuple(
        recording.Series(name, dtype, 2**30, tuple(points(kind)), tuple(loads(kind)))
        for name, kind in OPERATIONS.items()
        for dtype in kind.dtypes
    )
    origin = dataclasses.replace(panels.CARD, recorded="2026-01-02")
    monkeypatch.setattr(recording, "shipped", lambda: recording.Recording(origin, "", Ceilings(2e12), series))


def points(kind):
    for size, (path, seconds) in itertools.product(kind.recorded_sizes, zip(kind.paths, (3e-3, 2e-3), strict=True)):
        yield Point(path, size, timing=panels.timed(seconds), check=panels.checked(1e-4), bytes=2**31)


def loads(kind):
    return (recording.Load(path, size, 1e-4) for path in kind.paths for size in kind.recorded_sizes)


def opened(**asked):
    return ComparePanel(Comparison(**asked), options.resolve())


def test_both_paths_stand_beside_speed_and_error(device):
    payload = opened(dtype="float16", sizes=[64, 256], total_bytes=1 << 24 if device == "gpu" else None).wait()
    assert [kernel.name.partition(":")[0] for kernel in payload.kernels] == ["fwt", "tc"]
    assert [kernel.column for kernel in payload.kernels] == ["fwt", "tc"]
    tensor = [next(bar.value for bar in kernel.mix if bar.label == "tensor") for kernel in payload.kernels]
    assert tensor[0] == 0 < tensor[1]
    speed, error = payload.results.figures
    assert [series.name.split()[0] for series in speed.series] == ["fwt", "tc", "copy"]
    assert all(0 < mark.y < 1e-3 for series in error.series for mark in series.marks)
    loads = [fact for kernel in payload.kernels for fact in kernel.facts if fact.label == "load"]
    for where in (speed.origin, payload.results.tables[0].title, *(load.detail for load in loads)):
        assert ("recorded" in where) == (device == "sim")
    assert all(load.value.endswith("ms") for load in loads)


def test_the_table_has_the_recordings_times():
    (table,) = opened(dtype="float16", sizes=[256]).wait().results.tables
    assert table.columns == ("length", "FWT ms", "TC ms", "TC speed-up", "FWT error", "TC error")
    assert [row[:4] for row in table.rows] == [("256", "3.00", "2.00", "1.50×")]


def test_an_error_too_large_to_simulate_is_the_recordings_and_says_so():
    results = opened(dtype="float16", sizes=[16, 2**20]).wait().results
    assert [row[-1].endswith("1.0e-04 (recorded)") for row in results.tables[0].rows] == [False, True]
    assert [series.name for series in results.figures[1].series] == ["fwt", "tc", "fwt (recorded)", "tc (recorded)"]


@pytest.mark.parametrize("operation", [name for name in OPERATIONS if name != "fwt"])
def test_the_widgets_follow_the_operation(operation, monkeypatch):
    kind = dataclasses.replace(OPERATIONS[operation], sizes=OPERATIONS[operation].sizes[:1])
    monkeypatch.setitem(OPERATIONS, operation, kind)
    panel = opened(sizes=[16])
    panel.set("compare:operation", operation)
    payload = panel.wait()
    widgets = {control.label: control for control in payload.controls}
    assert (payload.title, widgets["dtype"].choices, payload.status.error) == (kind.title, kind.dtypes, "")
    assert kind.knob in widgets
    assert payload.kernels
    assert payload.results.figures[0].x.title == kind.size_label


def test_another_operation_takes_the_old_curves_away_and_a_size_never_recorded_says_what_was(monkeypatch):
    monkeypatch.setattr(compare, "shown", lambda *_: {})
    panel, seen = opened(dtype="float16", sizes=[256]), []
    assert panel.wait().results.figures
    panel.subscribe(seen.append)
    panel.set("compare:operation", "ozaki_gemm")
    assert {figure.x.title for payload in seen[:1] for figure in payload.results.figures} == {"n"}
    panel.set("compare:sizes", "64")
    assert sizes_text(OPERATIONS["ozaki_gemm"].recorded_sizes) in panel.wait().results.notes[-1]


def test_a_bad_size_is_refused_in_place_and_a_missing_path_says_why():
    panel = opened(dtype="bfloat16", sizes=[16])
    panel.set("compare:sizes", "10")
    assert "got 10" in panel.payload.status.error
    panel.set("option:arch", "sm_75")
    payload = panel.wait()
    assert [kernel.name.partition(":")[0] for kernel in payload.kernels] == ["fwt"]
    assert "sm_80" in payload.notes[0]
    assert not payload.kernels[0].column


@pytest.mark.parametrize("sizes", [(2, 4, 8, 16), (4, 6, 8), (3, 6, 12), (5,), (8, 4, 2), (1, 2, 7), (1, 2, 4, 8, 12)])
def test_the_sizes_box_reads_back(sizes):
    assert tuple(measure.parse_sizes(sizes_text(sizes))) == sizes


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--operation fft", "got 'fft'"),
        ("--moduli 3", "--moduli does not apply to fwt"),
        ("--batch many", "--batch cannot be 'many'"),
        ("--code-at 10", "got 10"),
        ("--sizes 5000", "Try 4992 or 5120"),
        ("--sizes models", "also takes powers-of-two and model-widths"),
        ("--operation iqp --sizes model-widths", "those of fwt"),
        ("--data cache", "memory or L2"),
    ],
)
def test_the_magic_names_a_bad_flag(line, message):
    with pytest.raises(wb.OptionError, match=message):
        fwt_compare(line, {})


def test_other_code_is_not_measured_again_and_a_pin_keeps_its_curves(monkeypatch):
    measured, real = [], compare.measure
    monkeypatch.setattr(compare, "measure", lambda asked, *rest: measured.append(asked.dtype) or real(asked, *rest))
    panel = opened(dtype="float16", sizes=[64, 256])
    first = panel.wait()
    panel.act("pin")
    panel.set("compare:size", 64)
    moved = panel.wait()
    assert (moved.results, "pin" in moved.actions) == (first.results, False)
    assert moved.kernels != first.kernels
    panel.set("compare:dtype", "bfloat16")
    assert "tc (pinned)" in [series.name for series in panel.wait().results.figures[0].series]
    panel.act("reset")
    assert (panel.wait().results, measured) == (first.results, ["float16", "bfloat16"])


def test_an_interrupt_stops_the_first_run_and_the_code_still_comes(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(compare, "simulate", interrupted)
    panel = opened(dtype="float16", sizes=[256])
    with pytest.raises(KeyboardInterrupt):
        panel.start()
    payload = panel.wait()
    assert payload.results.problems == ("Interrupted before every size had run.",)
    assert (len(payload.kernels), "pin" in payload.actions) == (2, False)
