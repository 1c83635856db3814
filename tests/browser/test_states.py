"""Whatever the page, the kernel or the user does, a panel is live, working, failed or a saved view, and says which."""

import csv
import struct

import nbformat
import pytest
from playwright.sync_api import expect

from tests.support.lab import control, pane, press, saved_with, show
from tests.support.panels import EXP, SPIN, SPIN_CASE

pytestmark = pytest.mark.browser

PUT = "%%cuda_kernel --knob N=[101],202,303 {flags}\n__global__ void put{name}(int* y) {{ *y = N; }}"

# Holds the page's one thread for 5 s inside the first panel's script. It then yields, so that anywidget's overdue
# timer fires before the script has loaded.
STALL = """() => {
    const make = URL.createObjectURL;
    const stall = `
        for (const end = performance.now() + 5000; performance.now() < end; );
        await new Promise((resume) => setTimeout(resume, 100));
        window.stalled = true;`;
    URL.createObjectURL = (blob) => {
        if (!blob.type.includes("javascript")) return make(blob);
        URL.createObjectURL = make;
        return make(new Blob([stall, blob], {type: blob.type}));
    };
}"""


def put(name="", flags=""):
    return PUT.format(name=name, flags=flags)


def state(panel):
    return panel.locator(".wb-activity")


@pytest.mark.parametrize("extension", [True, False])
def test_ten_panels_that_open_while_the_page_is_blocked_all_answer_a_knob(open_tab, extension):
    cells = ["%load_ext workbench", *(put(number, "--no-build-ahead") for number in range(10))]
    tab = open_tab(cells, extension=extension, height=6000)
    tab.page.evaluate(STALL)
    tab.command("notebook:run-all-cells")
    for index in range(1, 11):
        control(tab.panel(index), "N").press("ArrowRight")
    for index in range(1, 11):
        expect(pane(tab.panel(index), "PTX")).to_contain_text("202")
    assert tab.page.evaluate("window.stalled")
    errors = tab.take_errors()
    assert errors  # Or the stall has missed its moment, and this test shows nothing.
    assert all("Failed to initialize model" in error for error in errors)


def test_a_copied_cell_is_a_saved_view_until_it_runs(tab):
    show(tab, put())
    saved_with(tab, "SASS")
    for command in ("notebook:copy-cell", "notebook:paste-cell-below"):
        tab.command(command)
    expect(state(tab.panel(2, "saved"))).to_contain_text("Saved view: a copy")
    expect(control(tab.panel(2, "saved"), "N")).to_be_disabled()
    control(tab.panel(1), "N").press("End")
    stored = saved_with(tab, "N=303").cells
    assert ["N=101" in cell.outputs[-1].data["text/plain"] for cell in stored[1:3]] == [False, True]
    expect(pane(tab.panel(2, "saved"), "PTX")).to_contain_text("101")

    tab.run(2)
    control(tab.panel(2), "N").press("ArrowRight")
    expect(pane(tab.panel(2), "PTX")).to_contain_text("202")
    expect(pane(tab.panel(1), "PTX")).to_contain_text("303")


def test_a_notebook_that_stores_no_cell_ids_is_live_after_a_reload_and_its_copy_is_not(open_tab):
    kernel = {"name": "python3", "display_name": "Python 3"}
    cells = [nbformat.v4.new_code_cell(source) for source in ("%load_ext workbench", put(flags="--no-build-ahead"))]
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
    notebook.nbformat_minor = 4
    for cell in notebook.cells:
        del cell["id"]
    tab = open_tab(notebook, height=2000)
    tab.run(0, 1)
    saved_with(tab, "SASS")
    for command in ("notebook:copy-cell", "notebook:paste-cell-below"):
        tab.command(command)
    assert not any("id" in cell for cell in tab.save().cells)
    tab.reload()
    control(tab.panel(1), "N").press("End")
    expect(pane(tab.panel(1), "PTX")).to_contain_text("303")
    expect(state(tab.panel(2, "saved"))).to_contain_text("Saved view: a copy")


def test_a_save_during_a_rebuild_reopens_as_it_was_on_screen(tab):
    panel = show(tab, put(flags="--no-build-ahead"))
    saved_with(tab, "SASS")
    tab.python(
        "import threading; from workbench import compiler; gate, build = threading.Event(), compiler.build\n"
        "compiler.build = lambda request: gate.wait(90) and build(request)"
    )
    try:
        control(panel, "N").press("End")
        tab.until("document.querySelector('.wb-kernel.wb-stale')")
        notebook = tab.save()
        expect(state(panel)).to_have_text("Working: Building")
    finally:
        tab.python("compiler.build = build; gate.set()")
    with tab.beside(notebook, height=1100):
        reopened = tab.panel(1, "saved")
        expect(control(reopened, "N")).to_have_attribute("aria-valuetext", "303")
        expect(reopened.locator(".wb-kernel.wb-stale")).to_contain_text("101")
        expect(state(reopened)).to_contain_text("saved before its work was done")


@pytest.mark.parametrize("stop", ["Cancel", "Interrupt"])
def test_an_endless_loop_started_from_a_widget_is_stopped_at_its_line(tab, stop):
    tab.python(SPIN_CASE)
    panel = show(tab, f"%%cuda_kernel --knob UNTIL=[0],1 --case spin_case\n{SPIN}")
    control(panel, "UNTIL").select_option("1")
    expect(state(panel)).to_have_text("Working: Simulating spin: block 0 of 1, line 3")
    press(panel, "Cancel") if stop == "Cancel" else tab.command("notebook:interrupt-kernel")
    expect(tab.panel(1, "failed").locator(".wb-problem")).to_contain_text("spin was at line 3")
    expect(pane(panel, "Source").locator(".wb-failed")).to_have_attribute("data-line", "3")
    control(panel, "UNTIL").select_option("0")
    press(tab.panel(1), "Run again")  # It would wait behind the loop, if that went on.
    expect(tab.panel(1).locator("tbody")).to_contain_text("ok")


def test_an_endless_loop_in_a_cell_is_interrupted_with_its_line_and_none_of_our_frames(tab):
    tab.python(SPIN_CASE)
    show(tab, f"%%cuda_kernel --knob UNTIL=1\n{SPIN}")
    for source, sign in (
        ("spin[1, 1](np.zeros(1, np.int32))", ".jp-RenderedText"),
        (f"%%cuda_kernel --knob UNTIL=1 --case spin_case\n{SPIN}", ".wb-activity"),
    ):
        tab.edit(1, source)
        tab.notebook("void jupyterapp.commands.execute('notebook:run-cell')")
        expect(tab.cell(1).locator(sign, has_text="Simulating spin")).to_be_visible()
        tab.command("notebook:interrupt-kernel")
        error = tab.cell(1).locator('[data-mime-type="application/vnd.jupyter.stderr"]')
        expect(error).to_have_text("KeyboardInterrupt: spin was stopped at line 3. 3 | while (*flag < UNTIL) {}")
    expect(tab.panel(1, "failed")).to_contain_text("Interrupted before every size had run")


def test_it_says_when_it_waits_for_a_busy_kernel_and_after_a_reload_too(tab, tmp_path):
    panel = show(tab, put())
    saved_with(tab, "SASS")
    code = f"import os, time\nwhile not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.05)"
    tab.notebook("panel.sessionContext.session.kernel.requestExecute({ code: given })", code)
    try:
        control(panel, "N").press("End")
        expect(state(panel)).to_contain_text("Working: waiting for the kernel")
        tab.page.reload()
        expect(state(tab.page.locator(".wb-panel"))).to_contain_text("Working: waiting for the kernel, which is busy")
    finally:
        (tmp_path / "go").touch()
    tab.ready()
    expect(pane(tab.panel(1), "PTX")).to_contain_text("303")


def test_a_lost_connection_is_a_saved_view_and_the_panel_is_live_again_after_it(tab):
    panel = show(tab, put())
    panel.evaluate(
        """panel => new MutationObserver(
            () => (panel.states ??= []).push(panel.querySelector(".wb-activity").textContent)
        ).observe(panel, { attributeFilter: ["data-state"] })"""
    )
    tab.notebook("await panel.sessionContext.session.kernel.reconnect()")
    control(tab.panel(1), "N").press("End")
    expect(pane(panel, "PTX")).to_contain_text("303")
    assert "Saved view: the connection to the kernel is lost" in panel.evaluate("panel => panel.states")


def test_two_panels_sit_in_an_hbox_and_move_together(tab):
    source = f"""import ipywidgets
m = wb.compile({EXP!r}, knobs={{"BLOCK": [64, 128, 256]}})
left, right = wb.panel(m).widget, wb.panel(m.rebuild(fast_math=True)).widget
ipywidgets.link((left, "knobs"), (right, "knobs"))
ipywidgets.HBox([left, right])"""
    panels = show(tab, source)
    expect(panels).to_have_count(2)
    control(panels.first, "BLOCK").press("End")
    expect(pane(panels.last, "PTX")).to_contain_text(", 8;")
    expect(control(panels.last, "BLOCK")).to_have_attribute("aria-valuetext", "256")
    traits = tab.python("print(right.knobs, right.options['fast_math'], left.options['fast_math'])")
    assert traits == "{'BLOCK': 256} True False"
    first, second = (each.bounding_box() for each in panels.all())
    assert (first["y"], first["width"]) == (second["y"], pytest.approx(second["width"], abs=1))
    assert first["x"] + first["width"] <= second["x"] < 900


def test_the_measurements_leave_as_csv_and_a_plot_as_an_image(tab):
    panel = show(tab, f"%%cuda_kernel --knob BLOCK=128 --case exp_case --sizes 256,512\n{EXP}")
    with tab.page.expect_download() as table:
        press(panel, "CSV")
    rows = list(csv.DictReader(table.value.path().read_text().splitlines()))
    assert [(row["size"], row["status"], row["global_sectors"]) for row in rows] == [
        ("256", "ok", "64"),
        ("512", "ok", "128"),
    ]
    with tab.page.expect_download() as image:
        press(panel.locator('[data-plot^="Error"]'), "PNG")
    data = image.value.path().read_bytes()
    assert (image.value.suggested_filename, data[1:4]) == ("Error_against_the_reference.png", b"PNG")
    assert struct.unpack(">II", data[16:24]) == (1800, 1040)


def test_a_call_lights_up_the_code_that_was_inlined_at_it(tab):
    helper = "__device__ float root(float x) {\n  return sqrtf(x);\n}"
    source = f"{helper}\n__global__ void k(float* x) {{\n  float v = x[0];\n  v = root(v);\n  x[1] = v;\n}}"
    panel = show(tab, f"%%cuda_kernel --fast-math\n{source}")
    pane(panel, "Source").locator('[data-line="7"]').hover()
    expect(pane(panel, "SASS").locator(".wb-lit")).to_contain_text("MUFU.SQRT")
    expect(panel.locator(".wb-hint")).to_contain_text("1 PTX, 1 of them inlined")


def test_the_tab_stays_on_its_instantiation_when_a_knob_renames_it(tab):
    flags = "--knob N=[2],4 --instantiate 'put<N>' --instantiate 'put<2*N>'"
    panel = show(tab, f"%%cuda_kernel {flags}\ntemplate <int V> __global__ void put(int* y) {{ *y = 100 + V; }}")
    panel.locator('.wb-picker button[value="put<2*N>"]').click()
    press(panel, "Pin")
    control(panel, "N").select_option("4")
    expect(pane(panel, "PTX").locator(".wb-added")).to_contain_text("108")
    expect(pane(panel, "PTX").locator(".wb-removed")).to_contain_text("104")
