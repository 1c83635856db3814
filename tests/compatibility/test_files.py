"""Sweeps, a recording and a config that the release wrote."""

import json
import math
import os
import shutil
from collections.abc import Mapping, Sequence

import pytest

import workbench as wb
from tests.support.released import DIRECTORY, GPU_SWEEP, assert_holds, leaves, sample
from workbench import cli
from workbench.ops import recording


def follow(record, place):
    """The value at a place in the JSON, as JSON has it. The manual says that fields have the same names in both."""
    for key in place:
        record = record[key] if isinstance(record, Mapping | Sequence) else getattr(record, key)
    return repr(record) if isinstance(record, float) and not math.isfinite(record) else record


def assert_read(record, stored):
    values = {place: value for place, value in leaves(stored).items() if place not in [("schema",), ("kind",)]}
    assert {place: follow(record, place) for place in values} == values


@pytest.mark.parametrize("file", [DIRECTORY / "sweep.json", GPU_SWEEP], ids=["simulated", "measured"])
def test_a_sweep_opens_whole_and_is_saved_whole(file):
    stored, sweep = json.loads(file.read_text()), wb.load_sweep(file)
    assert_read(sweep, stored)
    assert_holds(json.loads(sweep.to_json()), stored)


def test_a_recording_opens_whole_and_is_saved_whole():
    stored, opened = sample("recording"), recording.read(DIRECTORY / "recording.json")
    assert_read(opened, stored)
    assert_holds(json.loads(recording.dumps(opened)), stored)


def test_a_config_is_in_force_and_outlasts_a_change(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("WB_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (file := tmp_path / "kernel-workbench/config.json").parent.mkdir()
    shutil.copyfile(DIRECTORY / "config.json", file)
    stored, options = sample("config")["options"], wb.init()

    assert_read(options, stored)
    assert {options.origin(name) for name in stored} == {str(file)}  # And not implied by another option.
    assert cli.main(["config", "set", "gpu_max_reg", "32"]) == 0
    assert_read(wb.init(), stored | {"gpu_max_reg": 32})
