"""`wgmma`, bulk copies and textures, against what a GPU made of the same inputs."""

import re

import numpy as np
import pytest

import workbench as wb
from tests.support import hopper

RECORDED = np.load(hopper.RECORDING)
DIGESTS = dict(RECORDED["digests"])


def test_every_run_is_recorded():
    assert {*RECORDED, *DIGESTS} == {"about", "digests", *hopper.RUNS}


@pytest.mark.parametrize("name", hopper.RUNS)
def test_replay(name):
    got = hopper.RUNS[name]("sim")
    if name in hopper.BOUNDS:
        np.testing.assert_allclose(got, RECORDED[name], rtol=0, atol=hopper.BOUNDS[name])
    else:
        assert hopper.digest(got) == DIGESTS[name]


@pytest.mark.parametrize("size", [(128, 64, 64), (300, 136, 520)], ids=str)
def test_a_warp_specialised_gemm(device, size):
    module = wb.compile(hopper.FOLDER / "gemm.cu", sim_checks="error")
    assert wb.check(module, hopper.gemm_case(*size)).ok
    assert module.build.arch == "sm_90a"
    assert any("Built for sm_90a" in note for note in module.build.notes)


@pytest.mark.parametrize(
    ("mistake", "line", "message"),
    [
        (1, "s.full[step % STAGES].wait", "16 fewer bytes than expect_tx"),
        (2, "setmaxnreg.inc", "setmaxnreg would wait for ever"),
        (3, "WGMMA(d, &tiles", "wgmma that reads .* a bulk copy may still be writing"),
        (4, "WGMMA(d, &tiles", "variable that was never assigned"),
        (5, "LOAD_TILE(s.stages[stage].a", "bulk copy that writes .* wgmma may still be reading"),
        (6, "s.c[half + t", "accumulator that wgmma may still be writing"),
        (7, "2d.global.shared::cta", "no fence.proxy.async"),
        (8, "2d.global.shared::cta", "bulk copy that reads .* which thread .* wrote"),
    ],
)
def test_each_step_that_is_left_out_of_the_gemm_is_reported(mistake, line, message):
    module = wb.compile(hopper.FOLDER / "gemm.cu", defines={"MISTAKE": mistake}, device="sim", sim_checks="error")
    with pytest.raises(wb.DeviceFault) as caught:
        wb.check(module, hopper.gemm_case(128, 64, 512))
    assert re.search(message, str(caught.value)), caught.value
    assert line in str(caught.value), caught.value
