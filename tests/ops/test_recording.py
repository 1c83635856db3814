import json
import statistics

import pytest

import workbench as wb
from tests.support import recorded
from workbench import cli
from workbench.ops import overheads, record, recording
from workbench.ops.comparison import OPERATIONS, Comparison

SAMPLE = """{"schema": 1, "compiler": "NVRTC 13.0", "ceilings": {"copy": 3e12}, "overheads": {"import workbench": 0.02},
"origin": {"kind": "gpu", "card": "a card", "arch": "sm_90", "recorded": "2026-12-25"},
"series": [{"operation": "fwt", "dtype": "float16", "total_bytes": 1024,
  "points": [{"rival": "tc", "size": 8, "timing": {"median": 0.5, "low": 0.25, "high": 1, "samples": 3}}],
  "loads": [{"path": "tc", "size": 8, "seconds": 0.001}]}]}"""


def test_schema_1_is_read_and_written(tmp_path):
    file = tmp_path / "recording.json"
    file.write_text(SAMPLE)
    first = recording.read(file)
    assert first.find("fwt", "float16").points[0].timing.median == 0.5
    assert first.find("fwt", "float32") is None
    file.write_text(recording.dumps(first))
    assert recording.read(file) == first


@pytest.mark.parametrize(("text", "message"), [('{"schema": 2}', "schema 1 only"), ("{", "cannot be read")])
def test_other_files_are_refused(tmp_path, text, message):
    (file := tmp_path / "recording.json").write_text(text)
    with pytest.raises(wb.UnsupportedError, match=message):
        recording.read(file)


@pytest.mark.parametrize("name", ["fwt", "iqp"])
def test_the_shipped_recording_is_whole_and_every_result_passed(name):
    """After a change to what is recorded: `workbench record -o workbench/ops/recording.json`, on a GPU."""
    stored = {(s.operation, s.dtype, s.data, s.batch, s.knob): s for s in recording.shipped().series}
    for asked in record.comparisons([name]):
        series = stored[name, asked.dtype, asked.data, asked.batch, asked.knob]
        wanted = {(path, size) for path in (["tc"] if asked.knob else ["fwt", "tc"]) for size in asked.sizes}
        assert {(p.rival, p.size) for p in series.points if p.check and p.timing} == wanted
        assert {(load.path, load.size) for load in series.loads} == wanted


@pytest.mark.parametrize("made", [recording.shipped, recorded.sample], ids=["shipped", "sample"])
def test_no_recorded_load_time_is_an_outlier(made):
    """A path of three large kernels may take some times as long as the usual one of one small kernel."""
    for series in made().series:
        assert {load.samples for load in series.loads} == {overheads.LOADS}
        seconds = [load.seconds for load in series.loads]
        assert max(seconds) < 8 * statistics.median(seconds), (series.operation, series.dtype)


def test_each_default_series_is_recorded_ahead_of_its_other_settings():
    """The first release takes the first series of an operation and dtype."""
    first = {(asked.operation, asked.dtype): asked for asked in reversed(record.comparisons())}
    assert {(asked.data, asked.batch, asked.knob) for asked in first.values()} == {("memory", None, None)}


@pytest.mark.parametrize("dtype", OPERATIONS["fwt"].dtypes)
def test_auto_takes_the_path_that_was_recorded_faster(dtype):
    stored = recording.shipped()
    seconds = {(p.rival, p.size): p.timing.median for p in stored.find("fwt", dtype).points}
    for length in dict.fromkeys(size for _, size in seconds):
        asked = Comparison("fwt", dtype)
        auto, butterfly = (asked.passes(length, path, stored.origin.arch) for path in ("auto", "fwt"))
        taken, other = ("fwt", "tc") if auto == butterfly else ("tc", "fwt")
        assert seconds[taken, length] <= 1.03 * seconds[other, length], length


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--device", "sim"], 1, "needs an NVIDIA GPU"),
        (["--dtype", "int8"], 2, "got 'int8'"),
        (["--sizes", "8"], 2, "exactly one --operation"),
        (["--operation", "fwt", "--sizes", "10"], 2, "got 10"),
        (["-o", "missing/recording.json"], 2, "not a file that can be written"),
    ],
)
def test_record_refuses_and_writes_nothing(tmp_path, monkeypatch, capsys, words, status, message):
    monkeypatch.chdir(tmp_path)
    assert cli.main(["record", *words]) == status
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.gpu
def test_record(tmp_path):
    file = tmp_path / "mine.json"
    assert cli.main(["record", "--operation", "fwt", "--dtype", "float16", "--sizes", "64", "-o", str(file)]) == 0
    assert json.loads(file.read_text())["schema"] == 1
    made = recording.read(file)
    assert [point.rival for point in made.find("fwt", "float16").points] == ["fwt", "tc"]
    assert [point.rival for point in made.find("fwt", "float16", "L2").points] == ["fwt", "tc", "copy"]
    assert all(seconds > 0 for seconds in made.overheads.values())
