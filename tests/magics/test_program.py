"""Host code alone, so that all of `--run` but the GPU is exercised anywhere."""

import pytest

import workbench as wb
from tests.support.builds import needs_nvcc
from workbench import compiler
from workbench.compiler import host
from workbench.magics import program
from workbench.options import resolve
from workbench.runtime.api import make_request
from workbench.runtime.program_output import MOST_BYTES

pytestmark = needs_nvcc

SOURCE = """
#include <cstdio>
#include <cstdlib>
#include <unistd.h>
int linked();
int main() {
    printf("linked says %d\\n", linked() + KNOB);
    switch (*getenv("MODE")) {
        case 'c': abort();
        case 'f': return 3;
        case 's': sleep(30);
        case 'l': for (int i = 0; i < 200000; i++) puts("a long line of output");
    }
}
"""


@pytest.fixture(scope="module")
def executable():
    other = compiler.Source("int linked() { return 40; }", "other.cu")
    knobs = compiler.knobs_from({"KNOB": 2})
    return host.executable(host.build(make_request(SOURCE, resolve(), knobs=knobs, link=[other]), simulated=False))


def test_the_output_is_printed(executable, capsys):
    program.execute(executable, 30, {"MODE": "ok"})
    assert capsys.readouterr().out == "linked says 42\n"


@pytest.mark.parametrize(
    ("mode", "timeout", "message"),
    [("crash", 30, "signal 6"), ("fail", 30, "returned 3"), ("sleep", 1, r"launch_timeout \(1 s\)")],
)
def test_a_bad_end_is_an_error_and_loses_no_output(executable, mode, timeout, message, capsys):
    with pytest.raises(wb.WorkbenchError, match=message):
        program.execute(executable, timeout, {"MODE": mode})
    assert capsys.readouterr().out == "linked says 42\n"


def test_output_is_bounded(executable, capsys):
    program.execute(executable, 30, {"MODE": "long"})
    printed = capsys.readouterr().out
    assert len(printed) < MOST_BYTES + 100
    assert printed.endswith("is left out.]\n")
