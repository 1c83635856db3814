import numpy as np
import pytest

import workbench as wb
from tests.support.triplets import DIALECTS, written_in


@pytest.fixture(params=DIALECTS)
def dialect(request):
    wb.init(device="sim")
    return request.param


def fill(dialect, **keywords):
    return wb.compile(written_in(dialect).fill, **keywords)["fill"]


def test_each_new_set_of_types_is_one_new_build(dialect):
    kernel = fill(dialect)
    with pytest.raises(wb.CompileError, match=r"fill\(x, value\) is waiting for its types"):
        _ = kernel.ptx
    singles, doubles = (np.zeros(2, np.float32), 1.5), (np.zeros(2), np.float64(0.1))
    first = kernel.specialise(singles)
    kernel[1, 2](*doubles)
    assert doubles[0].tolist() == [0.1, 0.1]
    assert "st.global.f64" in kernel.ptx.replace("b64", "f64")
    assert kernel.specialise(singles) is first
    assert first.parameters[1].dtype == (np.float32 if dialect == "cupy" else np.float64)  # As each compiler has it.
    assert not kernel.module.rebuild(fast_math=True).waiting


def test_a_read_only_array_can_be_read_and_not_written(dialect):
    ones, y = np.broadcast_to(np.float32(1), 4), np.zeros(4, np.float32)
    wb.compile(written_in(dialect).saxpy)["saxpy"][1, 4](2.0, ones, y)
    assert y.tolist() == [2] * 4
    with pytest.raises(wb.CompileError, match=r"(?s)(read-only|const float32).*= value"):
        fill(dialect)[1, 4](ones, 1.0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros(4), 1), r"argument 1 \(x: int32\[::1\]\): got a float64 array. Pass x.astype\(np.int32\)"),
        ((np.zeros((2, 2), np.int32), 1), "needs 1 dimension"),
        ((np.zeros(8, np.int32)[::2], 1), r"not in C order.*declare it int32\[:\]"),
        ((np.zeros(4, np.int32), 2**31), "outside the range"),
        ((np.zeros(4, np.int32),), "value: int32 is missing"),
        ((1, 1), "needs an array"),
    ],
)
def test_declared_types_are_binding(dialect, arguments, message):
    with pytest.raises(wb.LaunchError, match=message):
        fill(dialect, sig="int32[::1], int32")[1, 4](*arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], 1), r"argument 1 \(x\).*Pass np.array\(x"),
        ((np.zeros(4, object), 1), "cannot take this object"),
        ((np.zeros(4, ">f4"), 1), "cannot take this >f4"),
        ((np.zeros(4), "one"), r"argument 2 \(value\): got str"),
        ((np.zeros(4),), "value is missing"),
    ],
)
def test_an_argument_with_no_type(dialect, arguments, message):
    with pytest.raises(wb.LaunchError, match=message):
        fill(dialect)[1, 4](*arguments)


def test_numba_takes_tuples(device):
    from numba import cuda

    @cuda.jit
    def add(pair, shift):
        pair[0][shift[0]] = pair[1][0] + shift[1]

    wb.compile(add)["add"][1, 1]((x := np.zeros(2), np.ones(1, np.int8)), (1, 0.5))
    assert x.tolist() == [0, 1.5]


def test_an_unknown_name_lists_the_kernels_that_wait(dialect):
    with pytest.raises(KeyError, match="The kernels are: fill"):
        fill(dialect).module["nope"]
