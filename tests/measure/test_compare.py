import math

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from workbench.measure.conform import conform
from workbench.measure.verdict.judge import Output, Verdict

NAN, INF = math.nan, math.inf


def compare(got, reference, name="", **tolerance):
    """The verdict on one array, with no kernel to run again."""
    reference = conform(name, reference, got.shape, got.dtype)
    return Verdict([Output(name, got, reference, **tolerance)]).check()


def f32(*values):
    return np.array(values, np.float32)


def test_the_figures():
    check = compare(f32(3, 4 + 2**-20), np.array([3.0, 4.0]))
    assert check.ok
    assert (check.max_abs, check.max_ulp) == (2**-20, 2)
    assert check.rel_l2 == pytest.approx(2**-20 / 5)


def test_the_tolerance_scales_with_the_largest_reference():
    assert compare(f32(1000, 0.009), np.array([1000.0, 0]))
    assert not compare(f32(1000, 0.011), np.array([1000.0, 0]))
    assert compare(f32(1000, 0.011), np.array([1000.0, 0]), atol=0.002)
    assert not compare(f32(1000, 0.009), np.array([1000.0, 0]), rtol=0)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.float32, np.complex64])
def test_rounding_passes_and_is_half_an_ulp(dtype):
    reference = np.random.default_rng(0).uniform(1, 2, 4000)
    check = compare(reference.astype(dtype), reference)
    assert check.ok
    assert 0.49 < check.max_ulp < 0.501
    assert not compare(np.zeros(4000, dtype), reference)


@pytest.mark.parametrize(
    ("got", "reference", "ok"),
    [(NAN, 1, False), (1, NAN, False), (NAN, NAN, True), (INF, INF, True), (INF, -INF, False), (3e38, INF, False),
     (INF, 1, False)],
)  # fmt: skip
def test_only_the_same_special_value_passes(got, reference, ok):
    check = compare(f32(got, 1), np.array([reference, 1.0]), atol=1e30)
    assert check.ok is ok
    assert check.max_abs == (0 if ok else INF)


def test_an_infinite_reference_does_not_widen_the_tolerance():
    assert not compare(f32(INF, 2), np.array([INF, 1]))


def test_integers_are_exact_at_any_size():
    big = np.array([2**62, 5])
    assert compare(big, big.astype(np.uint64))
    assert not compare(big + np.array([1, 0]), big, rtol=1, atol=10)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_relative_error_survives_extreme_magnitudes(scale):
    reference = np.full(3, scale)
    assert compare(reference * 1.5, reference).rel_l2 == pytest.approx(0.5)


def test_the_first_mismatch_is_found_across_chunks():
    reference = np.ones((1000, 1000))
    got = reference.astype(np.float32)
    got[700, 3] = got[999, 0] = 2
    check = compare(got, reference, name="y")
    assert str(check.mismatch) == "y[700, 3] is 2.0, expected 1.0 ± 1e-05; 2 elements are wrong"
    assert check.rel_l2 == pytest.approx(math.sqrt(2) / 1000)


def test_structs_compare_field_by_field():
    pair = np.dtype([("key", "i4"), ("value", "f4")])
    assert compare(np.array([(1, 2)], pair), np.array([(1, 3)], pair), name="p").mismatch.argument == "p.value"


def test_shapes_must_agree():
    assert compare(np.ones((2, 3)), np.ones(6))
    assert compare(np.ones((2, 3)), np.array(1))
    assert compare(np.ones(0), np.ones(0))
    with pytest.raises(wb.LaunchError, match=r"has shape \(3, 2\)"):
        compare(np.ones((2, 3)), np.ones((3, 2)))


def test_a_field_of_text_is_refused():
    named = np.array([(b"a", 1)], [("name", "S4"), ("value", "f4")])
    with pytest.raises(wb.LaunchError, match="cannot be compared"):
        compare(named, named)
