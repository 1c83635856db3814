"""`wb.fwt` on host arrays: in the simulator, and on a GPU where there is one."""

import numpy as np
import pytest

import workbench as wb
from tests.support.hadamard import BOUND, DTYPES, error, matrix, random, transform
from workbench.errors import WorkbenchWarning
from workbench.ops import library
from workbench.ops.transform import plan
from workbench.options import resolve


@pytest.mark.parametrize("path", ["fwt", "tc"])
def test_the_order_is_sylvesters(device, path):
    assert np.array_equal(wb.fwt(np.eye(32, dtype=np.float16), path=path), matrix(32))


@pytest.mark.parametrize("path", ["fwt", "tc"])
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        ("float16", (3, 4096)),
        ("bfloat16", (11, 256)),
        ("float32", (5, 512)),
        ("float64", (1, 2048)),
        ("complex64", (67, 16)),
        ("complex128", (3, 128)),
    ],
)
def test_each_dtype(device, dtype, shape, path):
    x = random(shape, dtype)
    kept = x.copy()
    y = wb.fwt(x, path=path, scale=0.3)
    assert (type(y), y.dtype, y.shape) == (np.ndarray, x.dtype, shape)
    assert error(y, transform(x) * 0.3) < BOUND[dtype]
    assert np.array_equal(x, kept)


@pytest.mark.parametrize(("dtype", "path"), [("float16", "tc"), ("float32", "fwt"), ("float64", "tc")])
def test_another_axis_with_an_odd_stride(device, dtype, path):
    x = random((3, 64, 7), dtype)
    assert error(wb.fwt(x, axis=1, path=path), transform(x, 1)) < BOUND[dtype]


@pytest.mark.parametrize("path", ["fwt", "tc"])
def test_length_one_only_scales(device, path):
    x = random((13, 1), "float16")
    assert np.array_equal(wb.fwt(x, path=path, scale=-2), x * np.float16(-2))


@pytest.mark.parametrize(("dtype", "bits", "path"), [("complex128", 14, "fwt"), ("float16", 17, "tc")])
def test_a_row_too_long_for_one_pass(dtype, bits, path):
    wb.init(device="sim", arch="sm_80")
    x = random((1, 1 << bits), dtype)
    scale = 2 ** (-bits / 2)
    assert error(wb.fwt(x, path=path, scale=scale), transform(x) * scale) < 1.2 * BOUND[dtype]


@pytest.mark.parametrize(
    ("dtype", "shape", "path"),
    [
        ("complex128", (2, 1 << 14, 1), "fwt"),
        ("float16", (2, 1 << 17, 1), "tc"),
        ("float64", (1, 1 << 15, 1), "tc"),
        ("float32", (1, 1 << 11, 35), "fwt"),
    ],
)
def test_a_tile_shared_by_a_cluster(device, as_for_many_rows, dtype, shape, path):
    (only,) = plan(shape, 1, np.dtype(dtype), path, "sm_90")
    assert dict(only.variant.knobs)["CLUSTER_BITS"]
    x, scale = random(shape, dtype), shape[1] ** -0.5
    assert error(wb.fwt(x, axis=1, path=path, scale=scale), transform(x, 1) * scale) < BOUND[dtype]


@pytest.mark.parametrize("length", [4096, 1 << 17, 1 << 20])
def test_sums_beyond_fp16_do_not_overflow_if_the_result_fits(device, batch, length):
    y = wb.fwt(np.full((1, length), 60000, np.float16), path="tc", scale=1 / length)
    assert y[0, 0] == 60000
    assert not y[0, 1:].any()


@pytest.mark.parametrize(("dtype", "shape"), [("float16", (64, 32)), ("complex128", (3, 128))])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_bad_row_spares_those_packed_with_it(device, dtype, shape, poison):
    x = random(shape, dtype)
    x[1, 3] = poison
    y = wb.fwt(x, path="tc")
    assert not np.isfinite(y[1]).any()
    assert error(np.delete(y, 1, 0), transform(np.delete(x, 1, 0))) < BOUND[dtype]


def test_a_row_that_overflows_spares_those_packed_with_it(device):
    x = random((64, 32), "float16")
    x[1] = 4000
    y = wb.fwt(x, path="tc")
    assert np.isinf(y[1, 0])
    assert error(y[2:], transform(x[2:])) < BOUND["float16"]


def test_slicing_keeps_each_rows_own_precision(device):
    x = random((4, 4), "float64") * np.array([[1e-300], [1e300], [1.0], [1e-320]])
    for got, wanted in zip(wb.fwt(x, path="tc"), transform(x), strict=True):
        assert error(got, wanted) < BOUND["float64"]


def test_in_place_on_views(device):
    x = random((6, 1024), "float32")
    wanted = x.astype(np.longdouble)
    wanted[::2, ::2] = transform(x[::2, ::2])
    view = x[::2, ::2]
    assert wb.fwt(view, out=view) is view
    assert error(x, wanted) < BOUND["float32"]

    columns = random((5, 512), "float32").T
    wanted = transform(columns, 0)
    wb.fwt(columns, axis=0, out=columns)
    assert error(columns, wanted) < BOUND["float32"]


def test_lists_become_float64(device):
    y = wb.fwt([1, 0, 1, 0, 0, 1, 1, 0])
    assert y.dtype == np.float64
    assert y.tolist() == [4, 2, 0, -2, 0, 2, 0, 2]


@pytest.mark.filterwarnings("error")
def test_the_scale_may_be_a_narrow_numpy_number(device):
    assert wb.fwt([1, 0, 0, 0, 0, 0, 0, 0], scale=np.float32(0.5)).tolist() == [0.5] * 8


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_empty_batch(dtype):
    y = wb.fwt(np.empty((0, 8), dtype))
    assert (y.shape, y.dtype) == ((0, 8), dtype)


ONES = np.ones((2, 8), np.float32)


@pytest.mark.parametrize(
    ("x", "keywords", "message"),
    [
        (np.ones(1000), {}, "length along axis -1 is 1000.*nearest lengths that have one are 992 and 1024"),
        (np.ones((3, 0)), {}, "length along axis -1 is 0"),
        (np.broadcast_to(np.float16(0), 1 << 31), {}, r"at most 2\*\*30\.$"),
        (np.ones(8, np.int32), {}, "x is int32"),
        (np.ones(8, ">f4"), {}, "x is >f4"),
        (np.array(1.0), {}, "no axis of x"),
        ("text", {}, "x must be an array, not str"),
        ([[1, 2], [3]], {}, "differ in length"),
        (np.ma.array(ONES), {}, "masked"),
        (ONES, {"axis": 2}, "axis=2 is no axis"),
        (ONES, {"scale": np.nan}, "scale must be"),
        (ONES, {"scale": 1e39}, "finite in float32"),
        (ONES, {"scale": np.float16("inf")}, "finite in float32"),
        (ONES, {"scale": 1j}, "scale must be a real number"),
        (ONES, {"out": np.ones((2, 8))}, r"out must be float32 of shape \(2, 8\), and is float64"),
        (ONES, {"out": np.ones(16, np.float32)}, r"of shape \(16,\)"),
        (ONES, {"out": np.broadcast_to(ONES, (2, 8))}, "out is read-only"),
        (ONES, {"stream": "default"}, "stream must be"),
    ],
)
def test_bad_input_is_refused_by_name(x, keywords, message):
    with pytest.raises(wb.LaunchError, match=message):
        wb.fwt(x, **keywords)


def test_an_unknown_path_leaves_out_alone():
    out = np.zeros_like(ONES)
    with pytest.raises(wb.OptionError, match="not 'tensor'"):
        wb.fwt(ONES, path="tensor", out=out)
    assert not out.any()


@pytest.mark.parametrize(("dtype", "shape"), [("float16", (3, 4096)), ("float32", (5, 512)), ("complex128", (3, 128))])
def test_turing_multiplies_with_its_smaller_mma(dtype, shape):
    wb.init(device="sim", arch="sm_75")
    x = random(shape, dtype)
    assert error(wb.fwt(x, path="tc"), transform(x)) < BOUND[dtype]
    (step,) = plan(shape, 1, x.dtype, "tc", "sm_75")
    assert ("HMMA.1688" if dtype == "float16" else "IMMA.8816") in library.build(step.variant, resolve()).sass


def test_on_turing_bfloat16_gives_way_to_the_butterfly():
    wb.init(device="sim", arch="sm_75")
    x = random((3, 64), "bfloat16")
    with pytest.warns(WorkbenchWarning, match=r'sm_80 or later.*sm_75. path="fwt" is used'):
        assert error(wb.fwt(x, path="tc"), transform(x)) < BOUND["bfloat16"]
