import numpy as np
import pytest

import workbench as wb
from workbench.measure import parse_sizes
from workbench.measure.sizes import one_size

NAMES = {
    "shapes": [(1, 2), [3, np.int64(4)]],
    "top": 8,
    "things": [object()],
    "loop": "loop",
    "powers": 2 ** np.arange(3),
}


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("2**3..2**5", [8, 16, 32]),
        ("3..20", [3, 6, 12]),
        ("10..30:10", [10, 20, 30]),
        ("5, 1<<3, 1e3", [5, 8, 1000]),
        ("1..2,2..top", [1, 2, 4, 8]),
        ("shapes", [(1, 2), (3, 4)]),
        ("powers", [1, 2, 4]),
        ("top", [8]),
    ],
)
def test_sizes(text, sizes):
    assert parse_sizes(text, NAMES) == sizes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("8..4", "8 is above 4"),
        ("0..4", "at least 1"),
        ("1..4:0", "step"),
        ("2^10", r"written \*\*"),
        ("1..10**18:1", "from 1 to 1000 sizes"),
        ("9**9**9", "too large"),
        ("1.5", "not a whole number"),
        ("print(1)", "not a whole number"),
        ("1,,2", "not arithmetic"),
        ("missing", "no Python variable"),
        ("loop", "no Python variable"),
        ("things", "not a number"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(wb.OptionError, match=message):
        parse_sizes(text, NAMES)


@pytest.mark.parametrize(("given", "size"), [("2**6", 64), ("small", "small"), ("1080p", "1080p"), (None, None)])
def test_one_size_is_arithmetic_or_a_label(given, size):
    assert one_size(given) == size
