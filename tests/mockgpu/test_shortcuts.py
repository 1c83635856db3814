"""A repeated `wb.fwt` skips its checks, and must still do and refuse all that the first call would."""

import numpy as np
import pytest

import workbench as wb
from tests.support.hadamard import random_signs, transform
from workbench.ops import operands

pytestmark = pytest.mark.mockgpu

X = np.arange(64, dtype=np.float32).reshape(4, 16)


@pytest.fixture
def checks(monkeypatch):
    """The names of the arguments that have been through the checked path."""
    seen, view_input = [], operands.view_input
    monkeypatch.setattr(operands, "view_input", lambda *given: seen.append(given[1]) or view_input(*given))
    return seen


def test_a_repeated_call_is_not_checked_again_and_reads_its_own_arrays(cp, checks):
    signs = cp.asarray(random_signs(16))
    wb.fwt(cp.asarray(X), signs=signs)
    checks.clear()
    signs.fill(-1)
    x, out = cp.asarray(X + 1), cp.asarray(X)
    assert np.array_equal(wb.fwt(x, signs=signs).get(), -transform(X + 1))
    assert wb.fwt(x, signs=signs, out=out) is out
    assert np.array_equal(out.get(), -transform(X + 1))
    assert not checks


def test_passes_that_overlap_keep_their_order(cp, checks):
    x = np.float32(random_signs((1, 1 << 16)))
    with cp.cuda.Stream(non_blocking=True):
        on_gpu = cp.asarray(x)
        for _ in range(2):
            assert np.array_equal(wb.fwt(on_gpu).get(), transform(x))
    assert checks == ["x"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"axis": -1.0}, "no axis"),
        ({"inverse": 0.0}, "True or False"),
        ({"scale": 1 + 0j}, "real number"),
        ({"scale": [1.0]}, "real number"),
    ],
)
def test_arguments_that_only_compare_equal_are_still_refused(cp, keywords, message):
    wb.fwt(x := cp.asarray(X))
    with pytest.raises(wb.LaunchError, match=message):
        wb.fwt(x, **keywords)


def test_other_signs_and_another_out_are_still_checked(cp):
    wb.fwt(x := cp.asarray(X), signs=cp.asarray(random_signs(16)))
    with pytest.raises(wb.LaunchError, match=r"signs\[0\] is 0"):
        wb.fwt(x, signs=cp.asarray(np.zeros(16, np.int8)))
    wb.fwt(cp.asarray(X.reshape(8, 8)), signs=(short := cp.asarray(random_signs(8))))
    with pytest.raises(wb.LaunchError, match=r"signs must have shape \(16,\)"):
        wb.fwt(x, signs=short)
    wb.fwt(x)
    with pytest.raises(wb.LaunchError, match="out must be float32 of shape"):
        wb.fwt(x, out=cp.asarray(X[:2]))


def test_new_options_end_a_shortcut(cp, checks):
    wb.fwt(x := cp.asarray(X))
    checks.clear()
    with wb.using(check_out_of_bound=True):
        for _ in range(2):
            assert np.array_equal(wb.fwt(x).get(), transform(X))
    assert checks == ["x", "x"]


def test_one_shape_on_two_cards(cp, checks):
    for index in (0, 1, 0, 1):
        with cp.cuda.Device(index):
            y = wb.fwt(cp.asarray(X), scale=3.0)
            assert (y.data.device_id, y.get().tolist()) == (index, (3 * transform(X)).tolist())
    assert checks == ["x", "x"]
