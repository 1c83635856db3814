"""The panel in Jupyter: live, and then shared.

A server, a page and a kernel take longer to start than any test takes to run, so these tests share one tab, each
with its own cell in it.
"""

import copy
import json
import re
import subprocess
import sys

import nbformat
import pytest
from playwright.sync_api import expect

from tests.support.lab import control, fact, pane, press, saved_with, show
from tests.support.panels import CUPY, EXP, HUNGRY, MARKUP, TRANSPOSE
from tests.support.sharing import CELLS, assert_markup_is_text, assert_whole, assert_whole_without_script, offline_page
from workbench.panels.payload import MIME

pytestmark = pytest.mark.browser

EXP_CELL = f"%%cuda_kernel --knob BLOCK=64,128,[256],512\n{EXP}"


def colour(locator):
    return locator.evaluate("element => getComputedStyle(element).color")


def luminance(css):
    """Of an `rgb(...)` colour, as WCAG 2 defines it."""
    channels = [int(each) / 255 for each in re.findall(r"\d+", css)]
    red, green, blue = (each / 12.92 if each <= 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in channels)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def test_ticking_fast_math_changes_the_sass(tab):
    panel = show(tab, EXP_CELL)
    sass = pane(panel, "SASS")
    expect(sass).to_contain_text("FFMA.SAT")  # The range reduction of the accurate expf.
    control(panel, "fast_math").check()
    expect(sass).not_to_contain_text("FFMA.SAT")
    expect(sass).to_contain_text("MUFU.EX2")
    assert tab.python("print(exp_map.options.fast_math)") == "False"


def test_panes_and_plots_stand_side_by_side_at_1440_px(tab):
    panel = show(tab, f"%%cuda_kernel --knob BLOCK=128,256 --case exp_case --sizes 2**8..2**10\n{EXP}")
    expect(panel.locator(".js-plotly-plot")).to_have_count(2)
    for selector, least_width in ((".wb-pane", 250), (".wb-plot", 450)):
        boxes = [each.bounding_box() for each in panel.locator(selector).all()]
        assert len({box["y"] for box in boxes}) == 1
        assert min(box["width"] for box in boxes) > least_width
    assert panel.locator(".barlayer .point").bounding_box()["width"] < 80
    expect(panel).to_contain_text("Nothing was timed")
    expect(panel.locator('[data-plot^="Speed"]')).to_have_count(0)


def test_a_kernel_that_passes_only_by_its_rtol_is_shown_with_a_warning(tab):
    tab.python("import dataclasses; loose = lambda n, BLOCK: dataclasses.replace(exp_case(n, BLOCK), rtol=1e-5)")
    source = EXP.replace("expf(x[i])", "x[i] < 0 ? 0 : expf(x[i])")
    panel = show(tab, f"%%cuda_kernel --knob BLOCK=128 --case loose --sizes 256\n{source}")
    expect(panel.locator(".wb-warning")).to_contain_text("y passes only by the case's rtol=1e-05")


@pytest.mark.parametrize("width", [1024, 1920])
def test_no_widget_or_figure_is_cut_off(tab, width):
    panel = show(tab, EXP_CELL)
    press(panel, "more options")
    size = tab.page.viewport_size
    tab.page.set_viewport_size({**size, "width": width})
    try:
        tab.until("width => jupyterapp.shell.node.offsetWidth === width", width)
        tab.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        parts = panel.locator("header, .wb-control, .wb-fact, .wb-tools, .wb-pane-head, .wb-chart")
        cut = "parts => parts.filter(part => part.scrollWidth > part.clientWidth + 1).map(part => part.textContent)"
        assert parts.evaluate_all(cut) == []
    finally:
        tab.page.set_viewport_size(size)


def test_a_line_lights_up_and_comes_into_sight_in_every_pane(tab):
    panel = show(tab, f"%%cuda_kernel --knob N=64\n{HUNGRY}")
    lit = {title: pane(panel, title).locator(".wb-lit") for title in ("Source", "PTX", "SASS")}
    pane(panel, "Source").locator('[data-line="7"]').hover()
    for title in ("PTX", "SASS"):
        expect(lit[title].first).to_be_in_viewport()
        assert set(lit[title].evaluate_all("rows => rows.map(row => row.dataset.line)")) == {"7"}
    pane(panel, "Source").locator('[data-line="6"]').click()
    tab.page.mouse.move(0, 0)
    expect(lit["SASS"].first).to_have_attribute("data-line", "6")
    expect(lit["Source"]).to_have_count(1)


def test_reading_aids(tab):
    panel = show(tab, EXP_CELL)
    source, ptx, sass = (pane(panel, title) for title in ("Source", "PTX", "SASS"))
    for part, token in ((source, ".wb-keyword"), (ptx, ".wb-register"), (sass, ".wb-number:not(.wb-gutter *)")):
        assert colour(part.locator(token).first) != colour(part)

    expect(ptx).not_to_contain_text(".reg")
    press(panel, "Directives")
    expect(ptx).to_contain_text(".reg")

    sass.locator(".wb-row", has_text="MUFU").hover()
    expect(panel.locator(".wb-hint")).to_contain_text("MUFU.EX2 special-function unit: approximate 2^x.")

    control(panel, "Search code").fill("ex2")
    expect(panel.locator("mark")).to_have_text(["ex2", "EX2"])
    control(panel, "Search code").press("Enter")
    expect(panel.locator(".wb-found")).to_have_text("2 of 2")
    control(panel, "Search code").press("Shift+Enter")  # Anywhere else in a notebook, this runs the cell.
    expect(panel.locator(".wb-found")).to_have_text("1 of 2")

    expect(panel.locator('[data-chart="Instruction mix"]')).to_contain_text("memory2")  # One load and one store.
    expect(panel.locator('[data-chart="Occupancy by block size"] [title^="block 32:"]')).to_have_attribute(
        "title", "block 32: 50%, limited by blocks"
    )


def test_the_picker_shows_each_kernel_and_spills_are_marked(tab):
    panel = show(tab, f"%%cuda_kernel --knob N=48\n{HUNGRY}__global__ void tiny(int* x) {{ *x = 77; }}")
    panel.get_by_role("button", name=re.compile("^tiny")).click()
    expect(pane(panel, "PTX")).to_contain_text("77")
    panel.get_by_role("button", name=re.compile("^hungry")).click()
    control(panel, "gpu_max_reg").fill("24")
    control(panel, "gpu_max_reg").press("Enter")
    expect(fact(panel, "spills")).to_contain_text("⚠")
    expect(panel.locator('[data-chart="Live registers"]')).to_contain_text("spill or stack accesses")
    control(panel, "Search code").fill("STL")
    expect(pane(panel, "SASS").locator(".wb-cursor")).to_contain_text("▼ localSTL")


def test_a_pin_gives_diffs_changes_and_both_curves(tab):
    panel = show(tab, f"%%cuda_kernel --knob BLOCK=128,256 --case exp_case --sizes 256,512\n{EXP}")
    press(panel, "Pin")
    control(panel, "fast_math").check()
    expect(pane(panel, "SASS").locator(".wb-removed", has_text="FFMA.SAT")).to_contain_text("−")
    expect(pane(panel, "PTX").locator(".wb-removed").first).to_be_attached()
    expect(panel.locator('[data-plot^="Error"] .legendtext')).to_have_text(["exp_map", "exp_map (pinned)"])
    press(panel, "Diff")
    expect(panel.locator(".wb-removed")).to_have_count(0)
    press(panel, "Diff")

    control(panel, "fast_math").uncheck()
    control(panel, "arch").select_option("sm_75")
    expect(panel.locator(".wb-pinned")).to_contain_text("arch=sm_90")
    expect(pane(panel, "SASS").locator(".wb-added").first).to_be_attached()
    panel.get_by_role("button", name="Unpin").press("Enter")
    expect(panel.locator(".wb-added")).to_have_count(0)
    expect(panel.get_by_role("button", name="Pin", exact=True)).to_be_focused()


def test_a_diff_ignores_renamed_registers(tab):
    source = "__global__ void k(float* o) {\n  if (FIRST) o[9] = __sinf(o[8]);\n  o[0] = sqrtf(o[1]) * o[2];\n}"
    panel = show(tab, f"%%cuda_kernel --knob FIRST=false,true\n{source}")
    root = pane(panel, "PTX").get_by_text("sqrt", exact=True).locator("xpath=..")
    before = root.inner_text()
    press(panel, "Pin")
    control(panel, "FIRST").check()
    expect(pane(panel, "PTX").locator(".wb-added", has_text="sin.approx")).to_have_count(1)
    assert re.findall(r"%\w+", root.inner_text()) != re.findall(r"%\w+", before)
    expect(pane(panel, "PTX").locator(".wb-removed")).to_have_count(0)


def test_an_edited_cell_offers_its_previous_build(tab):
    show(tab, f"%%cuda_kernel --knob N=4\n{HUNGRY}")
    tab.edit(1, f"%%cuda_kernel --knob N=32\n{HUNGRY.replace('+ 1;', '+ 2;')}")
    tab.run(1)
    panel = tab.panel(1)
    press(panel, "Pin previous")
    expect(panel.locator(".wb-pinned")).to_contain_text("the earlier source, N=4")
    expect(fact(panel, "registers").locator(".wb-delta")).to_contain_text("+")


def test_the_keyboard_moves_widgets_and_the_latest_move_wins(tab):
    panel = show(tab, EXP_CELL)
    panel.evaluate(
        """panel => new MutationObserver(() => { panel.dimmed ||= !!panel.querySelector(".wb-kernel.wb-stale") })
            .observe(panel, { subtree: true, attributes: true })"""
    )
    tab.cell(1).locator(".cm-content").click()
    tab.page.keyboard.press("Escape")
    expect(tab.cell(1)).to_be_focused()
    reached = []
    while "BLOCK" not in reached:  # The cell's own toolbar may come first.
        assert len(reached) < 20, reached
        tab.page.keyboard.press("Tab")
        reached.append(tab.page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent"))
    assert reached[-3:] == ["Pin", "Export", "BLOCK"]
    for key in ("ArrowRight", "Home", "ArrowRight", "Tab", "Space"):
        tab.page.keyboard.press(key)
    tab.panel(1)
    expect(control(panel, "BLOCK")).to_have_attribute("aria-valuetext", "128")
    expect(control(panel, "fast_math")).to_be_checked()
    expect(control(panel, "fast_math")).to_be_focused()
    expect(pane(panel, "PTX")).to_contain_text(re.compile(r"shl\.b32 %r\d+, %r\d+, 7;"))
    assert panel.evaluate("panel => panel.dimmed")
    expect(panel.locator(".wb-stale")).to_have_count(0)

    pane(panel, "Source").locator(".wb-scroller").focus()
    tab.page.keyboard.press("ArrowDown")
    tab.page.keyboard.press("ArrowDown")
    expect(pane(panel, "SASS").locator(".wb-lit").first).to_have_attribute("data-line", "3")


def test_a_failed_build_shows_in_place_and_the_widgets_go_on(tab):
    panel = show(tab, f'{EXP_CELL}static_assert(BLOCK < 512, "too wide");')
    control(panel, "BLOCK").press("End")
    expect(panel.get_by_role("alert")).to_contain_text("too wide")
    expect(pane(panel, "Source").locator(".wb-failed")).to_have_attribute("data-line", "6")
    expect(pane(panel, "PTX").locator(".wb-scroller")).to_have_css("opacity", "0.45")
    for legible in (panel.locator(".wb-kernel"), pane(panel, "Source").locator(".wb-scroller")):
        expect(legible).to_have_css("opacity", "1")
    control(panel, "BLOCK").press("Home")
    expect(panel.get_by_role("alert")).to_be_hidden()
    expect(pane(panel, "PTX")).to_contain_text(re.compile(r"shl\.b32 %r\d+, %r\d+, 6;"))


def test_keep_in_cell_rewrites_the_line_but_never_an_edit(tab):
    panel = show(tab, EXP_CELL)
    control(panel, "BLOCK").press("Home")
    control(panel, "fast_math").check()
    press(tab.panel(1), "Keep in cell")
    expect(tab.cell(1).locator(".cm-line").first).to_contain_text("--fast-math")
    assert tab.source(1) == f"%%cuda_kernel --knob BLOCK=[64],128,256,512 --fast-math\n{EXP}"
    assert tab.python("print(exp_map.knobs, exp_map.options.fast_math)") == "{'BLOCK': 64} True"

    edited = f"%%cuda_kernel --knob BLOCK=32\n{EXP}"
    tab.edit(1, edited)
    control(panel, "BLOCK").press("End")
    press(tab.panel(1), "Keep in cell")
    expect(panel.locator(".wb-message")).to_contain_text("BLOCK=64,128,256,[512]")
    assert tab.source(1) == edited


def test_cuda_cells_are_highlighted_and_flags_complete(tab):
    show(tab, EXP_CELL)
    editor = tab.cell(1).locator(".cm-content")
    for magic in ("%%cuda_kernel", "%%cuda_file a.cuh"):
        tab.edit(1, f"{magic}\n__shared__ float tile[4]; // a comment")
        expect(editor).to_have_attribute("data-language", "cuda")
        assert colour(editor.get_by_text("__shared__", exact=True)) != colour(editor)
        expect(editor.get_by_text("// a comment", exact=True)).to_be_visible()
    tab.edit(1, "")
    expect(editor).to_have_attribute("data-language", "python")
    editor.click()
    tab.page.keyboard.type("%%cuda_kernel --gpu-m")
    tab.page.keyboard.press("Tab")
    expect(
        tab.page.locator(".jp-Completer-item", has_text="gpu-max-reg").or_(editor.get_by_text("max-reg"))
    ).to_be_visible()
    tab.page.keyboard.press("Escape")

    tab.edit(1, "%%cuda_kernel?")
    tab.run(1)
    expect(tab.page.locator("body")).to_contain_text("--gpu-max-reg N")


def test_the_magic_line_has_the_contrast_of_wcag_aa_in_the_dark_theme(open_tab):
    tab = open_tab(["%%cuda_kernel"], dark=True)
    expect(tab.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    editor = tab.cell(0).locator(".jp-InputArea-editor")
    text = colour(editor.locator(".cm-line span", has_text="%%cuda_kernel"))
    behind = editor.evaluate("element => getComputedStyle(element).backgroundColor")
    assert (luminance(text) + 0.05) / (luminance(behind) + 0.05) >= 4.5


def test_counts_stand_in_the_gutter_and_tune_loads_a_clicked_trial(tab):
    panel = show(tab, f"%%cuda_kernel --knob PAD=0,1 --case transpose_case --sizes 64\n{TRANSPOSE}")
    column_read = pane(panel, "Source").locator('[data-line="7"] .wb-count')
    expect(column_read).to_have_text("4 sect/req ! 31 confl")  # 32 lanes in one bank take 31 more turns.
    press(panel, "Tune")
    expect(panel.locator(".wb-sweep .wb-headline")).to_contain_text("Tried 2 of 2 points")
    plot = tab.panel(1).locator('[data-plot="Bank conflicts by PAD"]')
    expect(plot.locator(".scatterlayer .point")).to_have_count(2)
    plot.scroll_into_view_if_needed()
    plot.locator(".scatterlayer .point").last.click(force=True)
    expect(control(panel, "PAD")).to_have_value("1")
    expect(column_read).to_have_text("4 sect/req 0 confl")
    with tab.page.expect_download() as download:
        press(panel, "Sweep JSON")
    assert [trial["status"] for trial in json.loads(download.value.path().read_text())["trials"]] == ["ok", "ok"]


def test_a_long_listing_keeps_few_rows_in_the_page(tab):
    panel = show(tab, f"%%cuda_kernel --knob N=200\n{HUNGRY}")
    sass = pane(panel, "SASS")
    sass.locator(".wb-scroller").press("End")
    expect(sass.locator(".wb-cursor")).to_contain_text("EXIT")
    expect(sass.locator(".wb-cursor")).to_be_in_viewport()
    assert int(sass.locator(".wb-pane-summary").inner_text().split()[0].replace(",", "")) > 400
    assert sass.locator(".wb-row").count() < 80


def test_a_python_kernel_gets_its_panes_from_its_first_launch(tab):
    panel = show(tab, f"%%py_kernel --knob SCALE=2,3\n{CUPY}")
    expect(panel).to_contain_text("waiting for its types")
    assert tab.python("x = np.ones(32, np.float32); scale[1, 32](x, np.int32(32)); print(x[0])").endswith("2.0")
    expect(pane(panel, "SASS")).to_contain_text("STG")
    pane(panel, "Source").locator('[data-line="8"]').hover()
    for title in ("C++", "PTX", "SASS"):
        expect(pane(panel, title).locator(".wb-lit").first).to_be_attached()


def test_fwt_compare_shows_both_paths_beside_recorded_speed_and_live_error(tab):
    panel = show(tab, "%fwt_compare --dtype float16 --sizes 64,256")
    expect(panel.locator(".wb-title")).to_have_text([re.compile("^fwt: "), re.compile("^tc: ")])
    expect(panel.locator('[data-plot="Speed (recorded)"]')).to_contain_text("on NVIDIA")
    expect(panel.locator('[data-plot^="Error"]')).to_contain_text("simulated")
    expect(panel.locator("tbody tr")).to_have_count(2)
    # The library's files open with comments and helpers, and the pane opens at the kernel.
    pane(panel, "Source").first.scroll_into_view_if_needed()
    expect(pane(panel, "Source").first.locator(".wb-row", has_text="fwt_butterfly(")).to_be_in_viewport()


def test_init_widgets_set_the_options(tab):
    panel = show(tab, "%kernel_init")
    control(panel, "cpp_standard").select_option("17")
    assert tab.python("print(wb.init().cpp_standard)") == "17"
    press(panel, "Reset")
    expect(control(panel, "cpp_standard")).to_have_value("20")


# Sharing: saved, exported, restarted, untrusted, converted, and where the extension is missing


def widen_block(tab):
    control(tab.panel(1), "BLOCK").press("End")
    expect(fact(tab.panel(1), "occupancy")).to_contain_text("block 512")


def untrusted(notebook):
    """As a stranger gets it: its signature no longer fits."""
    notebook = copy.deepcopy(notebook)
    notebook.metadata["shared"] = True
    return notebook


@pytest.fixture
def author(tab):
    show(tab, CELLS[1])
    widen_block(tab)
    return tab


@pytest.fixture(scope="module")
def notebook(shared_tab):
    show(shared_tab, CELLS[1])
    widen_block(shared_tab)
    return saved_with(shared_tab, "BLOCK=512")


def test_the_saved_file_is_small_and_holds_no_widget(notebook):
    assert [set(output.data) for output in notebook.cells[1].outputs] == [
        {"text/plain"},
        {MIME, "text/html", "text/plain"},
    ]
    assert len(nbformat.writes(notebook).encode()) < 200_000


def test_export_works_offline(author, browser, tmp_path):
    assert_whole(author.panel(1))
    with author.page.expect_download() as download:
        press(author.panel(1), "Export")
    download.value.save_as(tmp_path / "page.html")
    page, problems = offline_page(browser, tmp_path / "page.html")
    assert_whole(page.locator(".wb-panel"))
    assert problems == []


def test_a_reload_finds_the_kernel_and_a_restart_leaves_the_panel_whole(author):
    saved_with(author, "BLOCK=512")
    author.reload()
    control(author.panel(1), "BLOCK").press("Home")
    saved_with(author, "BLOCK=128")
    control(author.panel(1), "BLOCK").press("End")
    saved_with(author, "BLOCK=512")
    author.notebook("await panel.sessionContext.restartKernel()")
    panel = author.panel(1, "saved")
    assert_whole(panel)
    expect(control(panel, "BLOCK")).to_be_disabled()
    author.run(0)


def fill_with_markup(value, key=""):
    if isinstance(value, dict):
        return {name: fill_with_markup(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [fill_with_markup(item, key) for item in value]
    link = '<a href="javascript:alert(1)">link</a>'
    return value + MARKUP + link if isinstance(value, str) and key not in ("style", "kind", "language") else value


def test_an_untrusted_notebook_with_no_kernel_is_whole_and_an_edited_payload_stays_text(tab, notebook):
    shared = untrusted(notebook)
    payload = shared.cells[1].outputs[-1].data[MIME]
    nonsense = {
        "schema": 1,
        "title": MARKUP,
        "kernels": [None, {"panes": [{"rows": "\t\t"}], "mix": [7]}],
        "results": 3,
    }
    for edited in (fill_with_markup(payload), nonsense, {"schema": 2}):
        output = nbformat.v4.new_output("display_data", {MIME: edited})
        shared.cells.append(nbformat.v4.new_code_cell("", outputs=[output]))
    with tab.beside(shared, height=3200):
        assert tab.notebook("return panel.sessionContext.session") is None
        assert tab.notebook("return panel.model.cells.get(1).trusted") is False
        assert_whole(tab.panel(1, "saved"))
        expect(tab.panel(2, "saved").locator(".legendtext").first).to_contain_text(MARKUP)
        assert_markup_is_text(tab.panel(2, "saved"))
        assert_markup_is_text(tab.panel(3, "saved"))
        expect(tab.panel(4, "saved")).to_contain_text("saved with schema 2")


def test_nbconvert_keeps_the_panel(notebook, browser, tmp_path):
    nbformat.write(notebook, tmp_path / "shared.ipynb")
    command = [sys.executable, "-m", "nbconvert", "--to", "html", "--template", "basic", "shared.ipynb"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    page, _ = offline_page(browser, tmp_path / "shared.html", java_script_enabled=False)
    assert_whole_without_script(page.locator(".wb-static"))


def test_without_the_extension_the_html_survives_the_sanitiser_and_plain_widgets_are_live(notebook, open_tab):
    tab = open_tab(untrusted(notebook), extension=False, dark=True)
    assert_whole_without_script(tab.cell(1).locator(".wb-static"))
    for cell in tab.cell(1).locator(".wb-static details tr > :first-child").all():
        behind = cell.evaluate("cell => getComputedStyle(cell.parentElement).backgroundColor")
        assert (luminance(behind) + 0.05) / (luminance(colour(cell)) + 0.05) >= 4.5
    tab.run(0, 1)
    widen_block(tab)
    assert_whole(tab.panel(1))
    assert tab.cell(1).locator(".jupyter-widgets .wb-panel, .lm-Widget:not(.wb-output-area) > .wb-panel").count() == 1
    press(tab.panel(1), "Keep in cell")
    expect(tab.panel(1).locator(".wb-message")).to_contain_text("BLOCK=128,256,[512]")
    expect(tab.cell(1).locator(".wb-static")).to_be_hidden()

    saved_with(tab, "BLOCK=512")
    tab.notebook("await panel.sessionContext.restartKernel()")
    assert_whole(tab.panel(1, "saved"))
    expect(control(tab.panel(1, "saved"), "BLOCK")).to_be_disabled()
    tab.reload()
    expect(tab.cell(1).get_by_text("model not found")).to_have_count(1)
    expect(tab.cell(1).get_by_text("model not found")).to_be_hidden()
    expect(tab.cell(1).get_by_text("Saved view")).to_be_visible()
    assert_whole_without_script(tab.cell(1).locator(".wb-static"))
    assert all("model not found" in error for error in tab.take_errors())


def test_notebook_7_untrusted_then_live_then_reopened(notebook, open_tab):
    tab = open_tab(untrusted(notebook), app="notebook")
    assert tab.notebook("return panel.model.cells.get(1).trusted") is False
    assert_whole(tab.panel(1, "saved"))
    tab.run(0, 1)
    widen_block(tab)
    saved_with(tab, "BLOCK=512")
    tab.notebook("await panel.sessionContext.restartKernel()")
    tab.panel(1, "saved").evaluate("panel => panel.classList.add('before')")
    tab.notebook("await panel.context.revert()")  # Reads the file again, and makes every cell anew.
    expect(tab.page.locator(".wb-panel.before")).to_have_count(0)
    assert_whole(tab.panel(1, "saved"))
