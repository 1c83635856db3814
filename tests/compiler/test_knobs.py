import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from workbench.compiler import Knob, knobs_from, parse_knob


@pytest.mark.parametrize(
    ("text", "values", "current"),
    [
        ("K=64,[128],256", (64, 128, 256), 128),
        ("K=64, 128", (64, 128), 64),
        ("K=-1", (-1,), -1),
        ("K=0x10,2**5,1<<6", (16, 32, 64), 16),
        ("K=32..256,[128]", (32, 64, 128, 256), 128),
        ("K=0..4:2", (0, 2, 4), 0),
        ("K=0.5,1e3,2.0f", (0.5, 1000.0, "2.0f"), 0.5),
        ("K=false,[True]", (False, True), True),
        ("K=unsigned int,[Tile<4,Pair<a,b>>]", ("unsigned int", "Tile<4,Pair<a,b>>"), "Tile<4,Pair<a,b>>"),
    ],
)
def test_parsing_and_printing(text, values, current):
    knob = parse_knob(text)
    assert knob == Knob("K", values, current)
    assert [type(value) for value in knob.values] == [type(value) for value in values]
    assert parse_knob(str(knob)) == knob


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("K", "value is missing"),
        ("K=1,,2", "value is missing"),
        ("K=[1],[2]", "only one value"),
        ("K=[1,2]", "brackets hold one"),
        ("K=[1", "not closed"),
        ("2K=1", "cannot name a knob"),
        ("K=8..2", "cannot range"),
        ("K=0..999999999:1", "more than 4096"),
        ("K=2**70", "64-bit"),
    ],
)
def test_bad_text(text, message):
    with pytest.raises(wb.OptionError, match=message):
        parse_knob(text)


def test_python_takes_the_flags_notation_and_leaves_single_values_whole():
    knobs = knobs_from({"A": "32,[64]", "B": "1..4", "C": "Tile<4,4>", "D": ["1,2"]})
    assert (knobs["A"].values, knobs["A"].current, knobs["B"].values) == ((32, 64), 64, (1, 2, 4))
    assert (knobs["C"].values, knobs["D"].values) == (("Tile<4,4>",), ("1,2",))


def test_python_values():
    knobs = knobs_from({"A": np.arange(2), "B": [np.float32, np.dtype("f2"), ml_dtypes.bfloat16], "C": np.True_})
    assert knobs["A"] == Knob("A", (0, 1), 0)
    assert knobs["B"].values == ("float", "__half", "__nv_bfloat16")
    assert knobs["C"].current is True
    assert knobs["A"].at(5) == Knob("A", (0, 1, 5), 5)


@pytest.mark.parametrize("value", [None, [], float("nan"), "1\n#define x", {"a": 1}, range(10**12)])
def test_bad_python_values(value):
    with pytest.raises(wb.OptionError, match="Knob K"):
        knobs_from({"K": value})
