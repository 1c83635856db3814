"""`wb.hadamard`."""

import hashlib

import numpy as np
import pytest

import workbench as wb
from tests.support.hadamard import matrix


@pytest.mark.parametrize("n", [1, 2, *range(4, 173, 4), 688, 1280])
def test_rows_are_orthogonal(n):
    h = wb.hadamard(n)
    assert (h.dtype, h.shape) == (np.int8, (n, n))
    assert np.isin(h, (1, -1)).all()
    assert np.array_equal(h.astype(np.float32) @ h.T.astype(np.float32), n * np.eye(n))


def test_a_length_is_its_smallest_factor_times_sylvesters_matrix():
    assert np.array_equal(wb.hadamard(64), matrix(64))
    assert np.array_equal(wb.hadamard(np.int64(160)), np.kron(wb.hadamard(20), matrix(8)))


def test_the_matrices_never_change():
    """Data that was rotated with one needs the same one back."""
    digest = hashlib.sha256(b"".join(wb.hadamard(n).tobytes() for n in range(12, 173, 8)))
    assert digest.hexdigest()[:16] == "d8697135cacd7f19"


def test_a_caller_may_change_the_result():
    wb.hadamard(12)[:] = 0
    assert wb.hadamard(12).all()


@pytest.mark.parametrize(
    ("n", "message"),
    [
        (6, "nearest lengths that have one are 4 and 8"),
        (180, "are 176 and 184"),
        (11007, "are 10752 and 11008"),
        (0, "from 1 to"),
        (1 << 16, r"from 1 to 2\*\*15"),
        (12.0, "whole number"),
        (True, "whole number"),
    ],
)
def test_a_length_with_no_matrix(n, message):
    with pytest.raises(wb.LaunchError, match=message):
        wb.hadamard(n)
