import numpy as np
import pytest

import workbench as wb
from tests.support import hadamard
from workbench import compiler
from workbench.ops import iqp, library
from workbench.ops.tiles import Tile
from workbench.options import resolve

BOUND = {"complex128": 2e-14, "complex64": 5e-7}


def angles(batch, qubits, method="iqp"):
    count = qubits * (qubits + 1) // 2 if method == "iqp" else qubits
    return np.random.default_rng(qubits).uniform(-np.pi, np.pi, (batch, count))


def test_known_states(device):
    assert np.allclose(wb.iqp_encode([np.pi / 2], 1), [[0.5 + 0.5j, 0.5 - 0.5j]], rtol=0, atol=1e-15)
    assert np.allclose(wb.iqp_encode([np.pi, 0], 2, method="iqp-z"), [[0, 1, 0, 0]], rtol=0, atol=1e-15)
    wanted = np.zeros((1, 16))
    wanted[0, [0, 1, 8, 9]] = 0.5, 0.5, 0.5, -0.5
    assert np.allclose(wb.iqp_encode(np.pi * np.eye(10)[6], 4), wanted, rtol=0, atol=1e-15)


@pytest.mark.parametrize(
    ("qubits", "batch", "method", "path", "dtype"),
    [
        (4, 70, "iqp", "tc", "complex128"),
        (8, 3, "iqp", "fwt", "complex128"),
        (9, 2, "iqp-z", "tc", "complex64"),
        (14, 1, "iqp", "fwt", "complex64"),
    ],
)
def test_against_the_definition(device, qubits, batch, method, path, dtype):
    params = angles(batch, qubits, method)
    state = wb.iqp_encode(params, qubits, method=method, path=path, dtype=dtype)
    assert (state.shape, state.dtype) == ((batch, 1 << qubits), dtype)
    assert hadamard.error(state, hadamard.iqp(params, qubits)) < BOUND[dtype]


def test_further_passes():
    wb.init(device="sim", arch="sm_75")  # Its small tiles need a second pass soonest.
    params = angles(2, 12)
    assert hadamard.error(wb.iqp_encode(params, 12), hadamard.iqp(params, 12)) < BOUND["complex128"]


@pytest.mark.parametrize(
    ("qubits", "tile_bits", "folded", "rounds", "method", "path", "arch"),
    [
        (16, 13, 4, 16, "iqp", "fwt", "sm_90"),
        (15, 11, 4, 4, "iqp", "fwt", "sm_80"),  # One qubit is left to a second pass.
        (17, 13, 5, 8, "iqp-z", "fwt", "sm_90"),
        (13, 11, 3, 2, "iqp", "tc", "sm_90"),
    ],
)
def test_folding_on_fp64_tensor_cores(monkeypatch, qubits, tile_bits, folded, rounds, method, path, arch):
    wb.init(device="sim", sim_checks="error", arch=arch)
    monkeypatch.setattr(iqp, "_first_pass", lambda *_: (Tile(tile_bits, tile_bits, 1, tile_bits), folded))
    monkeypatch.setattr(iqp, "_rounds", lambda *_: rounds)
    params, state = angles(2, qubits, method), np.full((2, 1 << qubits), np.nan, np.complex128)
    launches = library.prepare(iqp.plan(2, qubits, method, state.dtype, path, arch), resolve())
    assert "DMMA" in launches[0].kernel.sass
    library.run(launches, params, state.view(np.float64))
    assert hadamard.error(state, hadamard.iqp(params, qubits)) < 1.2e-15


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_100"])
def test_sixteen_qubits_take_one_launch_that_builds_without_a_warning(arch):
    passes = iqp.plan(1024, 16, "iqp", np.dtype("complex128"), "fwt", arch)
    (launch,) = library.prepare(passes, resolve({"arch": arch}))
    assert not compiler.warnings_of(launch.kernel.module.build)
    assert arch != "sm_90" or launch.kernel.resources.spill_stores == 0


@pytest.mark.parametrize("batch", [1, 3, 33, 1000, 100_001])
@pytest.mark.parametrize("qubits", [14, 16, 18])
def test_the_rounds_of_the_blocks_cover_each_tile_once(batch, qubits):
    (step,) = iqp.plan(batch, qubits, "iqp", np.dtype("complex128"), "fwt", "sm_90")
    knobs, (_, rounds) = dict(step.variant.knobs), step.arguments
    assert step.grid * rounds << knobs["TILE_BITS"] == 2 * batch << qubits
    assert (1 << knobs["FOLDED"]) % rounds == 0


@pytest.mark.parametrize("qubits", [4, 8, 14])
def test_large_angles_keep_their_precision_and_nan_stays_in_its_row(device, qubits):
    params = np.round(angles(3, qubits) * 1e9)  # Whole numbers, so that the reference sums them exactly.
    params[1, 2] = np.nan
    state = wb.iqp_encode(params, qubits)
    assert np.isnan(state[1]).all()
    assert hadamard.error(state[::2], hadamard.iqp(params[::2], qubits)) < BOUND["complex128"]


@pytest.mark.parametrize("qubits", [3, 14])
def test_float32_parameters_lose_nothing(device, qubits):
    params = angles(1, qubits).astype(np.float32)
    assert hadamard.error(wb.iqp_encode(params, qubits), hadamard.iqp(params, qubits)) < BOUND["complex128"]


def test_float32_parameters_and_a_strided_out(device):
    params = angles(3, 8).astype(np.float32)[::-1]
    memory = np.zeros((3, 512), np.complex128)
    out = memory[:, ::2]
    assert wb.iqp_encode(params, 8, out=out) is out
    assert hadamard.error(out, hadamard.iqp(params, 8)) < BOUND["complex128"]
    assert not memory[:, 1::2].any()


def test_an_empty_batch():
    assert wb.iqp_encode(np.empty((0, 6)), 3).shape == (0, 8)


@pytest.mark.parametrize(
    ("params", "qubits", "keywords", "message"),
    [
        (np.ones((2, 5)), 3, {}, r'"iqp" on 3 qubits takes 6 parameters.*it has \(2, 5\)'),
        (np.ones((2, 6)), 3, {"method": "iqp-z"}, "takes 3 parameters"),
        (np.ones((1, 2, 6)), 3, {}, r"it has \(1, 2, 6\)"),
        (np.ones(6), 0, {}, "num_qubits must be a whole number from 1 to 30, not 0"),
        (np.ones(6), 31, {}, "not 31"),
        (np.ones(6), 3.0, {}, r"not 3\.0"),
        (np.ones(6, complex), 3, {}, "real angles"),
        (np.ones(6), 3, {"dtype": np.float64}, "dtype must be complex64 or complex128"),
        (np.ones(6), 3, {"dtype": ("c8", -1)}, "dtype must be complex64 or complex128"),
        (np.ones(6), 3, {"out": np.ones((1, 8), np.complex64)}, "out must be complex128"),
        (np.broadcast_to(0.0, (1 << 20, 465)), 30, {}, "out of memory"),
    ],
)
def test_bad_input_is_refused_by_name(params, qubits, keywords, message):
    with pytest.raises(wb.LaunchError, match=message):
        wb.iqp_encode(params, qubits, **keywords)


def test_an_unknown_method():
    with pytest.raises(wb.OptionError, match="not 'zz'"):
        wb.iqp_encode(np.ones(6), 3, method="zz")
