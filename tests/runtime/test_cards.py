import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.support.kernels import k
from workbench import options, runtime
from workbench.runtime.backends.cuda.cards import Card, require_driver


@pytest.mark.parametrize(
    ("card", "build", "runs"),
    [("sm_90", "sm_90a", True), ("sm_86", "sm_80", True), ("sm_80", "sm_86", False), ("sm_90", "sm_80", False),
     ("sm_103", "sm_100a", False), ("sm_103", "sm_100f", True)],
)  # fmt: skip
def test_which_cubins_a_card_runs(card, build, runs):
    assert Card(0, "", card, "", 1, 1, 1).runs(build) is runs


def test_a_missing_gpu_is_an_error_when_it_was_asked_for():
    with pytest.raises(wb.UnsupportedError, match="asks for GPU 99"):
        runtime.backend_for(options.resolve({"device": 99}))


def test_an_old_driver_is_named():
    require_driver(13000, "13.5.1")
    with pytest.raises(wb.UnsupportedError, match=r"serves CUDA 12\.4.*Update the driver"):
        require_driver(12040, "13.5.1")


def test_the_simulator_targets_hopper():
    assert k("", device="sim").options.arch == "sm_90"


@pytest.mark.parametrize(("device", "status", "said"), [("0", 1, "asks for GPU 0"), ("", 0, "GPU tests could not run")])
def test_gpu_tests_fail_or_are_counted_with_no_gpu(device, status, said):
    test = f"{__file__}::test_another_cards_build_is_viewed_and_not_run"
    env = {**os.environ, "WB_DEVICE": device, "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    done = subprocess.run(command, env=env, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == status
    assert said in done.stdout


@pytest.mark.gpu
def test_another_cards_build_is_viewed_and_not_run():
    other = "sm_80" if runtime.backend_for(options.resolve()).arch.startswith("sm_7") else "sm_75"
    kernel = k("o[0] = 1;", arch=other)
    assert "STG" in kernel.sass
    assert kernel.module.load() is None
    with pytest.raises(wb.UnsupportedError, match="can be viewed, not launched"):
        kernel[1, 1](np.zeros(1, np.float32))
