"""Repeated encodings of device arrays, which skip the checks."""

import numpy as np
import pytest

import workbench as wb
from tests.support import hadamard
from workbench.ops import iqp
from workbench.ops.shortcuts import Shortcuts

pytestmark = pytest.mark.mockgpu


@pytest.fixture
def checked(monkeypatch):
    """An item for each call that took the checked path."""
    calls, check = [], iqp._check_parameters
    monkeypatch.setattr(iqp, "_shortcuts", Shortcuts())
    monkeypatch.setattr(iqp, "_check_parameters", lambda *arguments: (calls.append(arguments), check(*arguments)))
    return calls


def angles(qubits, seed, dtype=np.float64):
    return np.random.default_rng(seed).uniform(-3, 3, (2, qubits * (qubits + 1) // 2)).astype(dtype)


def is_right(state, params, qubits):
    return hadamard.error(state.get(), hadamard.iqp(params, qubits)) < 2e-14


@pytest.mark.parametrize(("qubits", "dtype"), [(4, np.float64), (4, np.float32), (14, np.float64)])
def test_later_calls_skip_the_checks_and_read_their_own_arrays(cp, checked, qubits, dtype):
    out = cp.zeros((2, 1 << qubits), np.complex128)
    for seed, given in enumerate((None, None, out)):
        params = angles(qubits, seed, dtype)
        state = wb.iqp_encode(cp.asarray(params), qubits, out=given)
        assert (state is out) == (given is out)
        assert is_right(state, params, qubits)
    assert len(checked) == 1


def test_a_call_that_differs_is_checked(cp, checked):
    params = angles(4, 0)
    on_gpu, wide = cp.asarray(params), cp.zeros((2, 32), np.complex128)
    wb.iqp_encode(on_gpu, 4)
    assert is_right(wb.iqp_encode(on_gpu[::-1], 4), params[::-1], 4)
    assert is_right(wb.iqp_encode(on_gpu, 4, out=wide[:, ::2]), params, 4)
    assert wb.iqp_encode(on_gpu, 4, dtype=np.complex64).dtype == np.complex64
    with pytest.raises(wb.LaunchError, match=r"not 4\.0"):
        wb.iqp_encode(on_gpu, 4.0)
    with pytest.raises(wb.LaunchError, match="out must be complex128 of shape"):
        wb.iqp_encode(on_gpu, 4, out=wide)
