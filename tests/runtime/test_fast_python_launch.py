"""Python kernels on device arrays, where a launch like the last takes a short cut."""

import numpy as np
import pytest

import workbench as wb
from tests.support.triplets import DIALECTS, written_in

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("dialect", DIALECTS)]


def test_each_launch_sees_its_own_arrays_scalars_and_shapes(dialect):
    import cupy as cp

    launch = wb.compile(written_in(dialect).saxpy)["saxpy"][2, 32]
    for a, n, step, dtype in [(2, 90, 1, "f4"), (3, 90, 1, "f4"), (4, 70, 1, "f4"), (5, 70, 2, "f4"), (6, 70, 2, "f8")]:
        for _ in range(2):
            x, y = cp.arange(n * step, dtype=dtype), cp.ones(n * step, dtype)
            launch(float(a), x[::step], y[::step])
            expected = np.ones(n * step)
            expected[::step] += a * np.arange(n * step)[::step]
            np.testing.assert_array_equal(y.get(), expected)


def test_declared_types_still_refuse_after_a_good_launch(dialect):
    import cupy as cp

    launch = wb.compile(written_in(dialect).fill, sig="int32[::1], int32")["fill"][1, 4]
    launch(cp.zeros(4, "i4"), 1)
    with pytest.raises(wb.LaunchError, match="outside the range"):
        launch(cp.zeros(4, "i4"), 2**31)
    with pytest.raises(wb.LaunchError, match="float32"):
        launch(cp.zeros(4, "f4"), 1)


def test_an_array_past_two_gibibytes_is_indexed_with_64_bits(dialect):
    import cupy as cp

    whole = cp.zeros(3 * 2**30 + 1, cp.uint8)
    wb.compile(written_in(dialect).fill, sig="uint8[:], uint8")["fill"][1, 4](whole[:: 2**30], 7)
    assert whole[:: 2**30].get().tolist() == [7, 7, 7, 7]


def test_numbas_arrays_and_streams(dialect):
    from numba import cuda

    stream = cuda.stream()
    x, y = cuda.to_device(np.arange(64, dtype="f4"), stream), cuda.to_device(np.ones(64, "f4"), stream)
    wb.compile(written_in(dialect).saxpy)["saxpy"][1, 32, stream](2.0, x[::2], y[32:])
    result = y.copy_to_host(stream=stream)
    stream.synchronize()
    assert result.tolist() == [1] * 32 + [1 + 4 * i for i in range(32)]
