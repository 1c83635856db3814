"""`wb.fwt` with a factor, signs, an order or an inverse, on host arrays: in the simulator, and on a GPU."""

import numpy as np
import pytest

import workbench as wb
from tests.support.hadamard import BOUND, error, matrix, ordered_matrix, random, random_signs, rotated, transform, widen
from workbench.ops import library
from workbench.ops.passes import Signs
from workbench.ops.transform import plan
from workbench.options import resolve


def files(shape, dtype, path="auto", axis=1, **keywords):
    return [step.variant.file for step in plan(shape, axis, np.dtype(dtype), path, "sm_90", **keywords)]


@pytest.mark.parametrize("path", ["fwt", "tc"])
@pytest.mark.parametrize("length", [12, 40])
def test_the_matrix_is_wb_hadamards(device, path, length):
    assert np.array_equal(wb.fwt(np.eye(length, dtype=np.float16), path=path).T, wb.hadamard(length))


@pytest.mark.parametrize(
    ("dtype", "path", "order", "shape"),
    [
        *[("bfloat16", "tc", order, (2, order * width)) for order, width in [(12, 256), (20, 256), (28, 1024)]],
        *[("float16", "tc", order, (3, order * width)) for order, width in [(108, 128), (172, 64), (36, 4), (60, 2)]],
        ("float16", "tc", 12, (1, 12 << 12)),
        ("float16", "fwt", 20, (2, 5120)),
        ("float32", "fwt", 52, (7, 104)),
        ("float32", "fwt", 12, (1, 12 << 11)),
        ("float32", "tc", 28, (2, 896)),
        ("float64", "fwt", 28, (3, 448)),
        ("complex64", "fwt", 12, (35, 12)),
        ("complex128", "tc", 20, (3, 80)),
    ],
)
def test_a_model_width_takes_one_kernel(device, dtype, path, order, shape):
    assert len(files(shape, dtype, path)) == 1
    x, scale = random(shape, dtype), shape[1] ** -0.5
    assert error(wb.fwt(x, path=path, scale=scale), rotated(x, wb.hadamard(order)) * scale) < BOUND[dtype]


@pytest.mark.parametrize(
    ("dtype", "path", "shape", "passes"),
    [
        ("float16", "tc", (2, 40, 7), 2),
        ("float32", "fwt", (2, 20, 300), 1),
        ("bfloat16", "tc", (2, 80, 4), 1),
        ("float64", "fwt", (1, 20 << 11, 1), 2),
    ],
)
def test_another_axis_and_a_row_too_long_for_a_block(device, dtype, path, shape, passes):
    assert len(files(shape, dtype, path)) == passes
    x = random(shape, dtype)
    assert error(wb.fwt(x, axis=1, path=path, scale=0.1), rotated(x, wb.hadamard(20), 1) * 0.1) < BOUND[dtype]


@pytest.mark.parametrize(("dtype", "path"), [("float16", "tc"), ("float32", "fwt")])
@pytest.mark.parametrize(("order", "width"), [(1, 16), (3, 1), (7, 64), (40, 128)])
def test_any_matrix_of_signs_is_a_factor(device, dtype, path, order, width):
    factor, x = random_signs((order, order), seed=order + 1), random((5, order * width), dtype)
    assert error(wb.fwt(x, path=path, factor=factor), widen(x) @ np.kron(factor, matrix(width)).T) < BOUND[dtype]


def test_a_factor_in_any_form_and_changed_in_place(device):
    x, factor = random((2, 24), "float32"), wb.hadamard(12).astype(np.float64)
    wanted = wb.fwt(x)
    for form in (factor, factor.tolist(), factor.astype("bfloat16"), factor.astype(">i4"), np.asfortranarray(factor)):
        assert np.array_equal(wb.fwt(x, factor=form), wanted)
    factor *= -1
    assert np.array_equal(wb.fwt(x, factor=factor), -wanted)


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize(
    ("dtype", "path", "order", "shape", "kind", "passes"),
    [
        ("bfloat16", "tc", 12, (3, 768, 1), "float32", 1),
        ("float16", "tc", 12, (9, 24, 1), "float16", 1),
        ("float32", "fwt", 20, (3, 160, 1), "int8", 1),
        ("float16", "tc", 1, (3, 512, 1), "float16", 1),
        ("float16", "fwt", 1, (1, 1 << 17, 1), "int64", 2),
        ("float64", "fwt", 1, (70, 16, 1), "float32", 1),
        ("float16", "tc", 12, (5, 12, 1), "int8", 2),
        ("complex64", "fwt", 1, (3, 64, 1), "float64", 2),
        ("float32", "fwt", 12, (2, 12, 301), "float32", 2),
    ],
)
def test_signs_and_the_inverse(device, dtype, path, order, shape, kind, passes, inverse):
    x, signs, length = random(shape, dtype), random_signs(shape[1], kind), shape[1]
    assert len(files(shape, dtype, path, signs=Signs(inverse, signs.itemsize))) == passes
    y = wb.fwt(x, axis=1, path=path, signs=signs, scale=2 * length**-0.5, inverse=inverse)
    wanted = rotated(x, wb.hadamard(order), 1, signs.astype(int), inverse) * (0.5 if inverse else 2) * length**-0.5
    assert error(y, wanted) < BOUND[dtype]


@pytest.mark.parametrize("order", ["sequency", "dyadic"])
@pytest.mark.parametrize(
    ("dtype", "path", "shape"),
    [
        ("float16", "tc", (3, 1024, 1)),
        ("bfloat16", "tc", (5, 16, 2)),
        ("float32", "fwt", (300, 4, 1)),
        ("float32", "fwt", (3, 2, 1)),
        ("complex128", "tc", (2, 256, 1)),
        ("float32", "fwt", (2, 64, 5)),
    ],
)
def test_orders(device, dtype, path, shape, order):
    assert len(files(shape, dtype, path, order=order)) == 1
    x = random(shape, dtype)
    assert error(wb.fwt(x, axis=1, path=path, order=order), ordered_matrix(shape[1], order) @ widen(x)) < BOUND[dtype]


def test_orders_of_a_row_that_no_block_holds(device):
    bits, picked = 16, [1, 777, 40_001]
    assert files((3, 1 << bits), "float32", order="sequency")[0] == "rearrange.cu"
    x = np.zeros((3, 1 << bits), np.float32)
    x[range(3), picked] = 1  # The matrices are symmetric, so these pick rows.
    assert np.count_nonzero(np.diff(wb.fwt(x, order="sequency")), axis=1).tolist() == picked
    rademacher = [np.tile(np.repeat([1, -1], 1 << (bits - 1 - k)), 1 << k) for k in range(bits)]
    wanted = [np.prod([rademacher[k] for k in range(bits) if row >> k & 1], axis=0) for row in picked]
    assert np.array_equal(wb.fwt(x, order="dyadic", out=x), wanted)


@pytest.mark.parametrize(
    ("length", "keywords"),
    [(96, {"scale": 3.0}), (256, {"order": "sequency"}), (1 << 15, {"order": "dyadic", "scale": -0.25})],
)
def test_the_inverse_undoes_the_call(device, length, keywords):
    x, signs = random((2, length), "float64"), random_signs(length).tolist()
    y = wb.fwt(x, signs=signs, **keywords)
    assert error(y, wb.fwt(x * signs, **keywords)) < BOUND["float64"]
    assert error(wb.fwt(y, signs=signs, inverse=True, **keywords), x) < BOUND["float64"]


@pytest.mark.parametrize("length", [96, 3072])
def test_a_bad_row_spares_the_others_and_sums_may_pass_fp16(device, length):
    x = random((6, length), "float16")
    x[1, 3], x[2] = np.inf, 60000 * wb.hadamard(length)[5].astype(np.float32)
    y = wb.fwt(x, path="tc", scale=1 / length)
    assert not np.isfinite(y[1]).any()
    assert abs(y[2].astype(float) - 60000 * np.eye(length)[5]).max() <= 32  # One unit in the last place.
    assert error(y[3:], rotated(x[3:], wb.hadamard(12)) / length) < BOUND["float16"]


@pytest.mark.parametrize(
    ("dtype", "path", "shape", "grids"),
    [
        ("float16", "tc", (2, 1 << 15), [16]),
        ("float16", "fwt", (1, 1 << 16), [8]),
        ("complex128", "fwt", (1, 1 << 12), [8]),
        ("bfloat16", "tc", (1, 1 << 18), [256, 32]),
        ("complex64", "fwt", (1, 1 << 15), [64, 64]),
    ],
)
def test_a_few_long_rows_are_spread_over_many_blocks(device, dtype, path, shape, grids):
    assert [step.grid for step in plan(shape, 1, np.dtype(dtype), path, "sm_90")] == grids
    x, scale = random(shape, dtype), shape[1] ** -0.5
    assert error(wb.fwt(x, path=path, scale=scale), transform(x) * scale) < BOUND[dtype]


@pytest.mark.parametrize("arch", ["sm_75", "sm_86"])
def test_a_card_with_less_shared_memory_takes_two_passes(arch):
    wb.init(device="sim", arch=arch)
    for dtype, path, length in [("float32", "fwt", 28672), ("float16", "tc", 57344)]:
        assert len(plan((1, length), 1, np.dtype(dtype), path, arch)) == 2
        x = random((1, length), dtype)
        assert error(wb.fwt(x, path=path, scale=0.01), rotated(x, wb.hadamard(28)) * 0.01) < BOUND[dtype]


def test_a_debug_build_of_a_stack_that_fills_shared_memory():
    wb.init(device="sim", arch="sm_86", debug=True)
    x = random((1, 49152), "float16")
    assert error(wb.fwt(x, scale=0.01), rotated(x, wb.hadamard(12)) * 0.01) < BOUND["float16"]


def test_only_tc_multiplies_by_the_factor_on_tensor_cores():
    options = resolve({"arch": "sm_90"})
    sums, products = (plan((4, 20), 1, np.dtype("float16"), path, "sm_90")[0].variant for path in ("fwt", "tc"))
    assert "HMMA" not in library.build(sums, options).sass
    assert "HMMA.16816.F32" in library.build(products, options).sass


X = np.ones((2, 24), np.float32)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"factor": wb.hadamard(20)}, "is 24. With a 20 x 20 factor it must be 20 times a power of two"),
        ({"factor": wb.hadamard(8)}, "must be 8 times a power of two"),
        ({"factor": wb.hadamard(12) / 12**0.5}, r"only \+1 and -1, and factor\[0, 0\] is 0.288"),
        ({"factor": np.ones((12, 2))}, r"square matrix.*\(12, 2\)"),
        ({"factor": np.broadcast_to(1.0, (3072, 3072))}, "up to 256 rows"),
        ({"factor": np.ones((0, 0))}, "square matrix"),
        ({"factor": 12}, "factor must be an array, not int"),
        ({"factor": np.ones((3, 3), bool)}, "as signed integers or floats, and is bool"),
        ({"factor": np.ones((3, 3)), "inverse": True}, "needs a Hadamard factor"),
        ({"signs": np.ones(12)}, r"signs must have shape \(24,\)"),
        ({"signs": np.ones((2, 24))}, r"it has \(2, 24\)"),
        ({"signs": [1, 0] * 12}, r"signs\[1\] is 0.0. For bits, pass 1 - 2 \* signs"),
        ({"signs": [1, np.nan] * 12}, r"signs\[1\] is nan"),
        ({"signs": np.ones(24, np.uint8)}, "is uint8"),
        ({"signs": np.ones(24, complex)}, "is complex128"),
        ({"order": "sequency"}, "for a power of two with no factor, and the length is 24"),
        ({"inverse": True, "scale": 0}, "scale=0.0 has no inverse"),
        ({"inverse": True, "scale": 1e-44}, "no inverse in float32"),
        ({"inverse": "no"}, "inverse must be True or False"),
    ],
)
def test_bad_input_is_refused_by_name_and_leaves_out_alone(keywords, message):
    out = np.zeros_like(X)
    with pytest.raises(wb.LaunchError, match=message):
        wb.fwt(X, out=out, **keywords)
    assert not out.any()


def test_an_unknown_order():
    with pytest.raises(wb.OptionError, match='"sequency" or "dyadic", not \'walsh\''):
        wb.fwt(X, order="walsh")
