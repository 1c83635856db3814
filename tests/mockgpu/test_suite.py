"""Runs the tests of the GPU backend on the stand-in driver. It replaces CuPy, so it needs a process of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

PATHS = ["tests/mockgpu", "tests/runtime", *(f"tests/measure/test_{name}.py" for name in ("runs", "tuner", "limits"))]
# These spend their time in a compiler, and reach no more of the backend. `pytest --mockgpu` alone runs them too.
SLOW = ["debug", "planted_bug", "legal_code", "bounds_elsewhere", "numba", "malloc"]


def test_the_gpu_backend_passes_on_the_stand_in_driver(pytestconfig):
    command = [sys.executable, "-m", "pytest", "--mockgpu", "-q", "--tb=short", "-p", "no:cacheprovider", *PATHS]
    command += ["-k", f"not ({' or '.join(SLOW)})"]
    command += ["--strict-needs"] if pytestconfig.getoption("strict_needs") else []
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(command, env=env, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stdout + done.stderr
    # A test may be skipped for lack of an optional package, and for nothing else.
    skipped = re.findall(r"(\d+) skipped", done.stdout.splitlines()[-1])
    lacking = re.findall(r"^(\d+) tests? \w+ skipped for lack of", done.stdout, re.MULTILINE)
    assert sum(map(int, skipped)) == sum(map(int, lacking)), done.stdout
