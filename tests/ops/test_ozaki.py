"""`wb.ozaki_gemm` on host arrays, in the simulator and on the GPU."""

import dataclasses
import math

import numpy as np
import pytest

import workbench as wb
from tests.support.products import HARD, normal, relative_error, share_of_bound, spread, true_product, whole
from workbench import compiler
from workbench.ops import compare, library
from workbench.ops.ozaki import NativeFallbackWarning, blocks, choose_moduli, kernels
from workbench.ops.ozaki.moduli import capacity
from workbench.options import resolve

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("name", HARD)
def test_auto_holds_its_bound(device, name):
    a, b = HARD[name]()
    assert share_of_bound(wb.ozaki_gemm(a, b), a, b) <= 1


@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (65, 129, 3), (2, 31, 131), (33, 2500, 1)])
def test_whole_numbers_are_exact_at_any_shape(device, m, k, n):
    a, b = whole(m, k), whole(k, n)
    assert np.array_equal(wb.ozaki_gemm(a, b), a.astype(np.int64) @ b.astype(np.int64))


def test_with_enough_moduli_the_result_is_the_true_product_rounded_once(device):
    a, b = normal(7, 60), normal(60, 9)
    assert choose_moduli(a, b, moduli=20).exact
    assert np.array_equal(wb.ozaki_gemm(a, b, moduli=20), true_product(a, b).astype(np.float64))


def test_the_identity_changes_nothing(device):
    b = spread(20, 12, bits=6)
    assert np.array_equal(wb.ozaki_gemm(np.eye(20), b), b)


@pytest.mark.parametrize("moduli", [2, 7, 13])
def test_the_error_is_what_the_moduli_predict(device, moduli):
    a, b = normal(16, 256), normal(256, 16)
    # Two factors, each with rounding errors of 1 / sqrt(12), on entries of size 2^bits / sqrt(k) or down to half that.
    least = math.sqrt(256 / 6) * 2 ** -(capacity(moduli) / 2)
    assert 0.8 * least < relative_error(wb.ozaki_gemm(a, b, moduli=moduli), a, b) < 2.4 * least


def test_the_largest_product_that_the_moduli_hold_does_not_wrap(device):
    # Parallel lines reach the Cauchy-Schwarz bound, and these norms step through a whole power of two.
    a = np.ones((64, 128)) * 2 ** (np.arange(64) / 64)[:, None] * (-1) ** np.arange(64)[:, None]
    assert np.allclose(wb.ozaki_gemm(a, a.T, moduli=2), a @ a.T, rtol=0.2, atol=0)


def test_auto_follows_the_data(device):
    pairs = [(whole(4, 1024), whole(1024, 4)), (normal(4, 1024), normal(1024, 4))]
    pairs.append((spread(4, 1024, bits=8), spread(1024, 4, bits=8)))
    assert [choose_moduli(a, b).moduli for a, b in pairs] == [4, 14, 18]


@pytest.mark.parametrize(("poison", "moduli"), [(np.nan, "auto"), (-np.inf, "auto"), (np.inf, 8)])
def test_nan_and_infinity_go_to_native_and_say_so(device, poison, moduli):
    a, b = whole(3, 70) + 0.5, whole(70, 4)
    b[69, 2] = poison
    with pytest.warns(NativeFallbackWarning, match="native FP64, because b holds a NaN or an infinity") as caught:
        c = wb.ozaki_gemm(a, b, moduli=moduli)
    assert caught[0].filename == __file__
    assert np.array_equal(c, (a[:, :, None] * b).sum(axis=1), equal_nan=True)


def test_a_range_too_wide_goes_to_native_and_says_so(device):
    a, b = np.array([[1e30, 1.1]]), np.array([[1e-30], [1.3]])
    with pytest.warns(NativeFallbackWarning, match="too wide a range"):
        assert wb.ozaki_gemm(a, b)[0, 0] == pytest.approx(2.43, rel=1e-15)


def test_views_and_out(device):
    a, b, out = whole(40, 70).T[::-2], np.broadcast_to(whole(1, 40), (5, 40)).T, np.full((5, 70), 7.0)
    target = out.T[::2]
    assert wb.ozaki_gemm(a, b, out=target) is target
    assert np.array_equal(target, a @ b)
    assert (out.T[1::2] == 7).all()


def test_out_may_be_a_factor(device):
    a = whole(12, 12)
    wanted = a @ a
    assert np.array_equal(wb.ozaki_gemm(a, a, out=a), wanted)


def test_lists_and_fields_of_packed_records(device):
    records = np.zeros((2, 2), [("flag", "u1"), ("x", "f8")])
    records["x"] = [[5, 6], [7, 8]]
    assert wb.ozaki_gemm([[1, 2], [3, 4]], records["x"]).tolist() == [[19, 22], [43, 50]]


def test_a_product_larger_than_the_memory_cap_is_made_in_blocks(device, monkeypatch):
    a, b = whole(70, 200, largest=9), whole(200, 67, largest=9)
    monkeypatch.setattr(blocks, "memory_cap", lambda card_bytes: 1)
    kernels.built.cache_clear()
    try:
        assert np.array_equal(wb.ozaki_gemm(a, b), a @ b)
    finally:
        kernels.built.cache_clear()


@pytest.mark.parametrize(("m", "k", "n"), [(0, 3, 2), (2, 0, 3), (2, 3, 0)])
def test_empty(m, k, n):
    out = np.ones((m, n))
    assert np.array_equal(wb.ozaki_gemm(np.ones((m, k)), np.ones((k, n)), out=out), np.zeros((m, n)))


@pytest.mark.parametrize(
    ("a", "b", "keywords", "message"),
    [
        (np.ones((2, 3)), np.ones((4, 2)), {}, r"a \(2, 3\) has 3 columns, and b \(4, 2\) has 4 rows"),
        (np.ones((2, 2), "f4"), np.eye(2), {}, r"a is float32.*a\.astype\(np\.float64\)"),
        (np.eye(2), np.eye(2) * 1j, {}, "b is complex128"),
        (np.eye(2), np.ones(2), {}, r"b must be a matrix.*b\[:, None\]"),
        (np.ones((2, 2, 2)), np.eye(2), {}, r"a must be a matrix, and has shape \(2, 2, 2\)"),
        ("a", np.eye(2), {}, "a must be an array"),
        (np.eye(2), np.eye(2), {"out": np.ones((2, 3))}, r"out must be float64 of shape \(2, 2\)"),
        (np.eye(2), np.eye(2), {"stream": "main"}, "stream must be"),
    ],
)
def test_bad_arrays(a, b, keywords, message):
    with pytest.raises(wb.LaunchError, match=message):
        wb.ozaki_gemm(a, b, **keywords)


@pytest.mark.parametrize("moduli", [1, 21, 14.0, "14", None, True])
def test_bad_moduli(moduli):
    with pytest.raises(wb.OptionError, match="'auto' or a whole number from 2 to 20"):
        wb.ozaki_gemm(np.eye(2), np.eye(2), moduli=moduli)


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"])
def test_every_kernel_builds_with_no_warning_or_spill(arch):
    options = resolve({"arch": arch})
    wanted = {*kernels.variants("portable").values(), *kernels.variants(kernels.engine_on(arch)).values()}
    library.build_all(wanted, options)
    for variant in wanted:
        kernel = library.build(variant, options)
        assert kernel.module.build.compiler.startswith("NVRTC")
        assert not compiler.warnings_of(kernel.module.build)
        assert kernel.resources.spill_stores == 0


def test_the_comparison_shows_the_tensor_core_kernel():
    asked = compare.Comparison("ozaki_gemm")
    assert not asked.passes(1024, "native", "sm_90")
    launches = library.prepare(asked.passes(1024, "ozaki", "sm_90"), resolve({"arch": "sm_90"}))
    (multiply,) = (launch.kernel for launch in launches if "multiply" in launch.kernel.name)
    assert "IGMMA.64x256x32.U8.U8" in multiply.sass


def test_the_kernel_for_hopper_gives_the_same_bits_in_the_simulator(monkeypatch):
    wb.init(device="sim", sim_checks="error")
    a, b = np.random.default_rng(0).normal(size=(2, 140, 140))
    portable = wb.ozaki_gemm(a, b)
    built, asked = kernels.built, []

    def for_hopper(options):
        asked.append(options)
        return dataclasses.replace(built(options, "hopper"), multiprocessors=4)

    monkeypatch.setattr(kernels, "built", for_hopper)
    np.testing.assert_array_equal(wb.ozaki_gemm(a, b), portable)
    assert asked
