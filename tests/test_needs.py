"""Runs pytest with the `needs` plugin, on a machine that is made to lack things."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SUITE = """
import sys
import pytest
from tests.support import needs

sys.modules["torch"] = sys.modules["triton"] = None  # Python's way to say that they cannot be imported.

@pytest.fixture
def costly():
    raise AssertionError("a skipped test's fixtures must not be set up")

@pytest.mark.needs("jax")
def test_has_what_it_needs(): pass

@pytest.mark.needs("torch")
def test_one(costly): pass

@pytest.mark.needs("jax")
@pytest.mark.needs("torch", "triton")
def test_several(costly): pass

def test_by_a_call(): needs.require("g++")

@pytest.mark.browser
def test_in_a_browser(costly): pass

def test_skipped_for_its_own_reason(): pytest.skip("needs sm_90")
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "jax.py").touch()
    (tmp_path / "chromium").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "chromium").chmod(0o755)
    environment = {name: value for name, value in os.environ.items() if name not in ("NVCC_CCBIN", "PYTEST_ADDOPTS")}
    environment |= {"PATH": str(tmp_path), "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def run_pytest(suite, *flags):
        (tmp_path / "test_suite.py").write_text(suite)
        command = [sys.executable, "-m", "pytest", "-p", "tests.support.needs", "--strict-markers", *flags]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return done.returncode, done.stdout

    return run_pytest


def test_what_is_missing_is_skipped_with_a_count_and_its_install_line(run):
    status, output = run(SUITE, "-p", "xdist", "--numprocesses", "1")  # As under `make test`.
    assert status == 0, output
    assert "1 passed, 5 skipped" in output
    assert [line.replace(sys.executable, "python") for line in output.splitlines() if "for lack of" in line] == [
        "1 test was skipped for lack of chromium. Install it: python -m playwright install --with-deps chromium",
        "1 test was skipped for lack of g++. Install it: sudo apt install g++",
        "2 tests were skipped for lack of torch. Install it: python -m pip install torch",
        "1 test was skipped for lack of triton. Install it: python -m pip install triton",
    ]


def test_strict_mode_fails_those_tests_and_no_others(run):
    status, output = run(SUITE, "--strict-needs")
    assert status == 1
    assert "1 failed, 1 passed, 1 skipped, 3 errors" in output
    assert "needs g++. To install it: sudo apt install g++" in output


def test_a_misspelt_name_fails(run):
    status, output = run("import pytest\n@pytest.mark.needs('pytorch')\ndef test_it(): pass")
    assert status == 1
    assert "and not 'pytorch'" in output
