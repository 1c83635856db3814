"""What only a real kernel process shows: how an error is drawn, and what Interrupt does."""

import re
import time
from pathlib import Path

import pytest

from tests.support.builds import RUNAWAY

ipykernels = pytest.importorskip("tests.support.ipykernels")

GOOD = "%%cuda_kernel --quiet\n__global__ void k(float* o) { o[0] = 1; }"


@pytest.fixture(scope="module")
def notebook():
    def run(text, meanwhile=None):
        """The reply's content. `meanwhile` gets the kernel's manager once the cell has been sent."""
        sent = client.execute(text, stop_on_error=False)
        if meanwhile:
            meanwhile(kernel)
        while (reply := client.get_shell_msg(timeout=60))["parent_header"]["msg_id"] != sent:
            pass  # A kernel that is slow to start answers each of the client's greetings.
        return reply["content"]

    with ipykernels.started(Path(__file__).parents[2]) as (kernel, client):
        for text in ("%load_ext workbench", GOOD, "good, precious = k, [1, 2, 3]"):
            assert run(text)["status"] == "ok"
        yield run


def test_a_syntax_error_shows_its_line_and_no_traceback(notebook):
    reply = notebook("%%cuda_kernel\n\n\n\n\n__global__ void k(float* o) {\n    o[0] = 1 +;\n}")
    assert reply["ename"] == "CompileError"
    assert [re.sub(r"\x1b\[\d+m", "", line) for line in reply["traceback"]] == [
        "CompileError: cell.cu, line 7: expected an expression",
        "    7 |     o[0] = 1 +;",
        "      |               ^",
    ]
    assert notebook("assert k is good")["status"] == "ok"


def test_interrupt_ends_a_long_compile_and_loses_no_variable(notebook):
    def interrupt(kernel):
        time.sleep(1)
        kernel.interrupt_kernel()

    assert notebook(f"%%cuda_kernel --quiet{RUNAWAY}", interrupt)["ename"] == "KeyboardInterrupt"
    assert notebook("assert k is good and precious == [1, 2, 3]")["status"] == "ok"
    assert notebook(GOOD.replace("= 1", "= 2"))["status"] == "ok"
    assert notebook("assert '1073741824' in k.ptx")["status"] == "ok"  # The bits of 2.0f.
