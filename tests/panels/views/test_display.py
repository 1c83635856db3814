"""What a real kernel sends: to a notebook run headless, to a live front end, and to a terminal."""

import base64
import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.panels import EXP, EXP_CASE, MARKUP
from workbench.panels.payload import MIME

nbformat = pytest.importorskip("nbformat")
ipykernels = pytest.importorskip("tests.support.ipykernels")

WIDGET = "application/vnd.jupyter.widget-view+json"
CELL = f"%%cuda_kernel --knob BLOCK=128,256\n{EXP}// {MARKUP}"


@pytest.fixture(scope="module")
def client():
    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("WB_DEVICE", "sim")
            _, connected = stack.enter_context(ipykernels.started(Path(__file__).parents[3]))
        execute(connected, f"%load_ext workbench\n{EXP_CASE}")
        yield connected


def execute(client, code, *, watched=True):
    """The data of each output as it stands when the cell ends; printed text is under "text/plain"."""
    outputs = {}

    def note(message):
        content = message["content"]
        assert message["msg_type"] != "error", content["traceback"]
        if message["msg_type"] in ("display_data", "update_display_data", "execute_result", "stream"):
            place = content.get("transient", {}).get("display_id", len(outputs))
            outputs[place] = content.get("data") or {"text/plain": content["text"]}

    client.execute_interactive(code, allow_stdin=watched, output_hook=note, timeout=120)
    return list(outputs.values())


def test_headless_output_is_whole_when_its_cell_ends(client):
    (data,) = execute(client, CELL.replace("\n", " --case exp_case --sizes 256,512\n", 1), watched=False)
    assert set(data) == {MIME, "text/html", "text/plain"}
    assert data[MIME]["schema"] == 1
    assert "MUFU.EX2" in data[MIME]["kernels"][0]["panes"][-1]["rows"]
    assert "MUFU.EX2" in data["text/html"]
    assert MARKUP not in data["text/html"]
    pictures = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', data["text/html"])
    titles = [next(ElementTree.fromstring(base64.b64decode(each)).itertext()) for each in pictures]
    assert titles == [figure["title"] for figure in data[MIME]["results"]["figures"]] != []
    assert len(json.dumps(data, indent=1)) < 200_000


def test_a_bench_that_ends_a_cell_is_drawn(client):
    code = f"wb.bench(wb.compile({EXP!r}, knobs={{'BLOCK': 64}}), exp_case, sizes=[64, 128])"
    data = execute(client, code)[-1]
    assert data[MIME]["results"]["figures"][-1]["title"] == "Error against the reference"
    assert "exp_map" in data["text/plain"]


CENSUS = """
import gc, os, sys, threading, ipywidgets
from workbench import panels, runtime
for thread in threading.enumerate():
    if thread.name.startswith("workbench panel"):
        thread.join()
sys.modules["workbench.panels.views.link"]._sender.submit(int).result()
for thread in threading.enumerate():
    if isinstance(thread, threading.Timer):  # The saved view's last update.
        thread.join(5)
gc.collect()
kinds = (panels.Panel, runtime.Module, ipywidgets.Widget)
alive = [sum(issubclass(type(each), kind) for each in gc.get_objects()) for kind in kinds]
print(alive, threading.active_count(), len(os.listdir("/proc/self/fd")))
"""


def test_running_a_cell_200_times_leaks_nothing(client):
    def run(times):
        for number in range(times):
            widget, saved = execute(client, CELL.replace("128,256", "128,256" if number % 2 else "256,128"))
        assert (WIDGET in widget, WIDGET in saved, "live" in saved[MIME]) == (True, False, True)
        return execute(client, CENSUS)[-1]

    execute(client, "wb.init(build_ahead=False)")  # Its worker would start at some point in between.
    assert run(4) == run(200)


COLAB = """
import sys, types
output = types.ModuleType("google.colab.output")
output._widgets = types.SimpleNamespace(_installed_url="manager.js")
output.enable_custom_widget_manager = lambda: None
sys.modules[output.__name__] = output
"""


def test_on_colab_the_widget_names_its_manager_and_no_update_from_our_thread_holds_a_widget(client):
    messages = []
    execute(client, COLAB)
    try:
        client.execute_interactive(
            CELL.replace("\n", " --case exp_case --sizes 256\n", 1), output_hook=messages.append, allow_stdin=True
        )
    finally:
        execute(client, "del sys.modules[output.__name__]")
    shown = [m for m in messages if m["msg_type"] in ("display_data", "update_display_data")]
    (widget,) = (message["content"] for message in shown if WIDGET in message["content"]["data"])
    assert widget["metadata"][WIDGET] == {"colab": {"custom_widget_manager": {"url": "manager.js"}}}
    assert shown[-1]["msg_type"] == "update_display_data"


def test_terminal_ipython_prints_a_summary(tmp_path):
    (tmp_path / "load.ipy").write_text(f"%load_ext workbench\nget_ipython().run_cell({CELL!r})")
    command = [sys.executable, "-m", "IPython", f"--ipython-dir={tmp_path}", str(tmp_path / "load.ipy")]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, cwd=Path(__file__).parents[3]).stdout
    assert re.search(r"BLOCK=128 .*\n\nexp_map\n  registers +\d+  a thread\n", printed)
    assert re.search(r"SASS +\d+  instructions: 2 memory", printed)


def test_a_case_function_from_a_cell_is_not_called_again_for_a_knob_that_only_shapes_the_launch(client):
    counted = EXP_CASE.replace("exp_case(n, BLOCK):", "counted(n, BLOCK):\n    print('made', n)")
    execute(client, f"%load_ext workbench\n{counted}")
    execute(client, CELL.replace("\n", " --case counted --sizes 256,512 --panel p\n", 1))
    moved = """
import contextlib, io
with contextlib.redirect_stdout(io.StringIO()) as calls:
    p.act("rerun"); p.wait(); p.set("knob:BLOCK", 256); p.wait()
print(p.bench.points[0].block, *calls.getvalue().split())
"""
    assert {"text/plain": "256 made 256 made 512\n"} in execute(client, moved)
