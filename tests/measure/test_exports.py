import csv
import dataclasses
import json
import sys

import pandas as pd
import pytest

import workbench as wb
from tests.support import panels


@pytest.mark.parametrize("result", [panels.bench(), panels.sweep()], ids=["bench", "sweep"])
def test_the_csv_and_the_dataframe_hold_the_same_full_figures(result, tmp_path):
    rows = getattr(result, "points", None) or result.trials
    frame = result.to_dataframe()
    assert list(frame["seconds"]) == [row.timing.median for row in rows]
    assert list(frame["status"]) == [row.status for row in rows]
    assert set(frame["card"]) == {"Imaginary card"}
    result.to_csv(tmp_path / "r.csv")
    read = pd.read_csv(tmp_path / "r.csv", converters={"seconds": float})
    assert (list(read.columns), list(read["seconds"])) == (list(frame.columns), list(frame["seconds"]))


def test_a_bench_as_json_says_what_it_is():
    document = json.loads(panels.bench().to_json())
    assert (document["schema"], document["kind"], document["origin"]["card"]) == (1, "bench", "Imaginary card")
    assert [point["size"] for point in document["points"]] == [point.size for point in panels.bench().points]


def named(name, size=64):
    bench = panels.bench()
    return dataclasses.replace(bench, points=(dataclasses.replace(bench.points[0], rival=name, size=size),))


def test_a_name_stays_text_in_the_csv_and_in_a_figure():
    (row,) = csv.DictReader(named("=1+1", (2, 3)).to_csv().splitlines())
    assert (row["rival"], row["size"]) == ("'=1+1", "(2, 3)")
    assert named("=1+1").to_dataframe()["rival"][0] == "=1+1"
    assert named('<a href="x">k</a>').figures()["Speed"].data[0].name == '&lt;a href="x"&gt;k&lt;/a&gt;'


def test_figures_are_plotlys_by_title_and_name_their_origin():
    bench = panels.bench()
    figures = bench.figures()
    assert list(figures) == ["Speed", "Error against the reference"]
    quick = [point for point in bench.points if point.rival == "quick"]
    assert list(figures["Speed"].data[0].y) == pytest.approx([p.bytes / p.timing.median / 1e9 for p in quick])
    assert "measured on Imaginary card" in figures["Speed"].layout.title.text
    assert list(panels.sweep().figures()) == ["Time by BLOCK", "Speed against error"]


def test_with_no_pandas_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(wb.UnsupportedError, match="pip install pandas"):
        panels.bench().to_dataframe()
