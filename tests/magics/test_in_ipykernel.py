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
    def run(text, meanwhile=None, cell_id=None):
        """The reply's content. `meanwhile` gets the kernel's manager once the cell has been sent."""
        content = {"code": text, "silent": False, "stop_on_error": False}
        client.shell_channel.send(
            request := client.session.msg("execute_request", content, metadata={"cellId": cell_id})
        )
        sent = request["header"]["msg_id"]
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


def test_a_check_knows_a_failed_cell_by_the_id_that_the_front_end_sends(notebook):
    check = "import workbench as wb\nassert wb.check(k, wb.Case((wb.out(1, 'f4'),), grid=1, block=1, expect={0: 1})).ok"
    for text, cell_id, status in (
        (GOOD, "exercise", "ok"),
        (GOOD.replace("k(", "renamed(") + "}", "other", "error"),
        (check, "mark", "ok"),
        (GOOD.replace("k(", "renamed(") + "}", "exercise", "error"),
        (check, "mark", "error"),
        (GOOD + "\n", "exercise", "ok"),
        (check + "\ngood = k", "mark", "ok"),
    ):
        assert notebook(text, cell_id=cell_id)["status"] == status, text


def test_interrupt_ends_a_long_compile_and_loses_no_variable(notebook):
    def interrupt(kernel):
        time.sleep(1)
        kernel.interrupt_kernel()

    assert notebook(f"%%cuda_kernel --quiet{RUNAWAY}", interrupt)["ename"] == "KeyboardInterrupt"
    assert notebook("assert k is good and precious == [1, 2, 3]")["status"] == "ok"
    assert notebook(GOOD.replace("= 1", "= 2"))["status"] == "ok"
    assert notebook("assert '1073741824' in k.ptx")["status"] == "ok"  # The bits of 2.0f.
