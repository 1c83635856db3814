import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.builds import HUNGRY
from workbench import ptx


@pytest.fixture(autouse=True)
def files(workbench):
    Path("my k.cu").write_text(HUNGRY + "__global__ void small(int* o) { *o = N; }")


def test_resources_as_a_table_and_as_json(workbench):
    status, table, errors = workbench("compile", "my k.cu", "-DN=1", "--arch", "sm_80")
    assert (status, errors) == (0, "")
    report = json.loads(workbench("compile", "--json", "-D", "N=1", "my k.cu", "--arch=sm_80")[1])
    assert (report["schema"], report["arch"], list(report["kernels"])) == (1, "sm_80", ["k", "small"])
    assert table.splitlines()[2].split() == ["k", str(report["kernels"]["k"]["registers"]), "0", "0", "0", "0"]


def test_code_alone_goes_to_standard_output(workbench):
    _, text, errors = workbench("compile", "my k.cu", "--knob", "N=1,[777]", "--ptx", "--jit-debug")
    assert list(ptx.parse(text).kernels) == ["_Z1kPfi", "_Z5smallPi"]
    assert "registers" in errors
    _, text, _ = workbench("compile", "my k.cu", "--knob", "N=1,[777]", "--sass", "--kernel", "small")
    assert "STG" in text
    assert "FFMA" not in text


def test_the_status_suits_a_ci_check(workbench):
    check = ("compile", "my k.cu", "-DN=1", "--ptxas-check")
    assert workbench(*check)[0] == 0
    status, table, errors = workbench(*check, "--gpu-max-reg", 32)
    assert status == 1
    assert "small" in table
    assert "k: " in errors
    assert workbench(*check, "--gpu-max-reg", 32, "--kernel", "small")[0] == 0


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["my k.cu"], 1, 'my k.cu, line 13: identifier "N" is undefined'),
        (["absent.cu"], 1, "cannot be read"),
        ([], 2, "takes one FILE"),
        (["my k.cu", "--fast"], 2, "Did you mean --fast-math"),
    ],
)
def test_failures(workbench, words, status, message):
    result = workbench("compile", *words)
    assert result[:2] == (status, "")
    assert message in result[2]


def test_as_a_program_reading_standard_input():
    done = subprocess.run(
        [sys.executable, "-m", "workbench", "compile", "-"],
        input="__global__ void piped() {}",
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "piped" in done.stdout


def test_a_ptx_file_gives_its_sass_and_resources(workbench):
    Path("k.ptx").write_text(workbench("compile", "my k.cu", "-DN=1", "--ptx")[1])
    status, text, table = workbench("compile", "k.ptx", "--sass", "--kernel", "small")
    assert (status, "STG" in text, "small" in table) == (0, True, True)
