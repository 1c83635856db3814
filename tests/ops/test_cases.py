"""The cases at their full sizes. Their references are checked here; running them needs a GPU."""

import numpy as np
import pytest

from tests.support import hadamard
from workbench.ops import cases, library
from workbench.ops.compare import OPERATIONS, Comparison
from workbench.options import resolve


def made(operation, dtype, size, **keywords):
    asked, options = Comparison(operation, dtype, [size], **keywords), resolve({"device": "sim", "arch": "sm_90"})
    kind = OPERATIONS[operation]
    paths = {path: library.prepare(asked.passes(size, path, "sm_90"), options) for path in kind.paths}
    workload = cases.Workload(size, asked.rows(size), kind.elements(size), np.dtype(dtype), asked.knob, paths, options)
    return kind.cases(workload)


def last_row(blank):
    rows, width = blank.shape
    return blank.pattern.ravel()[np.arange((rows - 1) * width, rows * width) % blank.pattern.size]


def test_a_gigabyte_transform_is_checked_to_its_last_row_and_slices_loosen_tc_alone():
    butterfly, tensor = made("fwt", "complex64", 256, knob=2)
    expected = butterfly.expect["out"]
    assert (butterfly.bytes, expected.positions[-1, -1]) == (2**31, 2**27 - 1)
    x = last_row(butterfly.args["x"]).view(np.complex64)
    assert hadamard.error(expected.values[-1], hadamard.transform(x) / 16) < 1e-15
    assert (butterfly.rtol, tensor.rtol) == (None, 2.0**-10)


def test_a_gigabyte_of_states_is_checked_to_its_last_row():
    case, _ = made("iqp", "complex128", 4)
    expected = case.expect["out"]
    assert (case.bytes, expected.positions[-1, -1]) == (2**30, 2**26 - 1)
    assert hadamard.error(expected.values[-1:], hadamard.iqp(last_row(case.args["x"])[None], 4)) < 1e-15


def test_a_product_is_checked_where_rows_cross_columns():
    native, ozaki = made("ozaki_gemm", "float64", 64, batch=100, knob=7)
    x, expected = np.resize(native.args["x"].pattern, (164, 64)), native.expect["out"]
    assert hadamard.error((x[:100] @ x[100:]).take(expected.positions), expected.values) < 1e-15
    assert native.rtol == 2.0**-47
    assert ozaki.rtol == pytest.approx(2.0**-21, rel=0.5)
