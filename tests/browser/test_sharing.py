"""A panel with no kernel, untrusted, restarted, converted and exported; and where the extension is missing."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from tests.support import lab
from tests.support.lab import control, fact, pane, press
from tests.support.panels import EXP, EXP_CASE, MARKUP
from workbench.panels.payload import MIME
from workbench.panels.views import page as pages

pytestmark = pytest.mark.browser

# Markup reaches the panel through a comment, a compiler warning, a knob's value and a kernel's own output.
CELLS = [
    f"%load_ext workbench\n{EXP_CASE}",
    f"""%%cuda_kernel --knob BLOCK=128,[256],512 --knob 'NOTE=sizeof("{MARKUP}"),1' --case exp_case --sizes 256,512
{EXP.replace("    if (i", f'    if (i == 0) printf("{MARKUP}");{chr(10)}    if (i')}// {MARKUP}
#warning {MARKUP}""",
]


def assert_markup_is_text(panel):
    assert panel.locator('img[src="x"], script, a[href^="javascript"], [onerror]').count() == 0
    expect(panel).to_contain_text(MARKUP)


def assert_whole(panel):
    """The panel of `CELLS`, as it stands after `move_widgets`."""
    expect(pane(panel, "Source")).to_contain_text("expf(x[i])")
    expect(pane(panel, "PTX")).to_contain_text("ex2.approx")
    expect(pane(panel, "SASS")).to_contain_text("MUFU.EX2")
    expect(fact(panel, "occupancy")).to_contain_text("block 512")
    expect(control(panel, "BLOCK")).to_have_attribute("aria-valuetext", "512")
    expect(panel.locator('[data-plot^="Error"] .scatterlayer .point')).to_have_count(2)
    expect(panel.locator("header")).to_contain_text("sm_90 · simulator")
    assert_markup_is_text(panel)


def move_widgets(tab):
    tab.run(0, 1)
    control(tab.panel(1), "BLOCK").press("End")
    expect(fact(tab.panel(1), "occupancy")).to_contain_text("block 512")


def saved_with(tab, text):
    stored = "jupyterapp.shell.currentWidget.model.cells.get(1).outputs.toJSON().at(-1).data['text/plain']"
    tab.page.wait_for_function(f"text => {stored}.includes(text)", arg=text)
    return tab.save()


def without_kernel(notebook):
    """As a stranger gets it: untrusted, since its signature no longer fits, and with no kernel running."""
    notebook = copy.deepcopy(notebook)
    notebook.metadata["shared"] = True
    return notebook


def offline_page(browser, path, **settings):
    context = browser.new_context(**settings)
    page, problems = context.new_page(), []
    page.route("http*://**", lambda route: (problems.append(route.request.url), route.abort()))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.goto(path.as_uri())
    return page, problems


@pytest.fixture(scope="module")
def author(browser, server):
    tab = lab.Tab(browser, server, server.write(CELLS))
    move_widgets(tab)
    yield tab
    assert tab.close() == []


@pytest.fixture(scope="module")
def notebook(author):
    return saved_with(author, "BLOCK=512")


def test_the_saved_file_is_small_and_holds_no_widget(author, notebook):
    assert_whole(author.panel(1))
    assert set(notebook.cells[1].outputs[-1].data) == {MIME, "text/html", "text/plain"}
    assert len(nbformat.writes(notebook).encode()) < 200_000


def test_export_works_offline(author, browser, tmp_path):
    with author.page.expect_download() as download:
        press(author.panel(1), "Export")
    download.value.save_as(tmp_path / "page.html")
    page, problems = offline_page(browser, tmp_path / "page.html")
    assert_whole(page.locator(".wb-panel"))
    assert problems == []


def test_a_reload_finds_the_kernel_and_a_restart_leaves_the_panel_whole(author, notebook):
    author.page.reload()
    author.ready()
    control(author.panel(1), "BLOCK").press("Home")
    saved_with(author, "BLOCK=128")
    control(author.panel(1), "BLOCK").press("End")
    saved_with(author, "BLOCK=512")
    author.notebook("await panel.sessionContext.restartKernel()")
    panel = author.panel(1, "saved")
    assert_whole(panel)
    expect(control(panel, "BLOCK")).to_be_disabled()


def fill_with_markup(value, key=""):
    if isinstance(value, dict):
        return {name: fill_with_markup(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [fill_with_markup(item, key) for item in value]
    link = '<a href="javascript:alert(1)">link</a>'
    return value + MARKUP + link if isinstance(value, str) and key not in ("style", "kind", "language") else value


def test_an_untrusted_notebook_is_whole_and_an_edited_payload_stays_text(notebook, open_tab):
    shared = without_kernel(notebook)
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
    tab = open_tab(shared, height=3200)
    assert tab.notebook("return panel.model.cells.get(1).trusted") is False
    assert_whole(tab.panel(1, "saved"))
    expect(tab.panel(2, "saved").locator(".legendtext").first).to_contain_text(MARKUP)
    assert_markup_is_text(tab.panel(2, "saved"))
    assert_markup_is_text(tab.panel(3, "saved"))
    expect(tab.panel(4, "saved")).to_contain_text("saved with schema 2")


def test_a_panel_saved_with_schema_1_on_a_gpu_is_still_drawn(browser, tmp_path):
    saved = json.loads(Path(__file__).with_name("schema1.json").read_text())
    (tmp_path / "page.html").write_text(pages.document("Sample", pages.embedded(saved, ""), plots=True))
    page, problems = offline_page(browser, tmp_path / "page.html")
    expect(page.locator("header")).to_contain_text("NVIDIA H200")
    expect(fact(page, "load")).to_contain_text("0.88 ms")
    expect(pane(page, "SASS").locator('[data-line="4"]', has_text="LDG")).to_be_visible()
    expect(page.locator('[data-plot="Speed"] .legendtext')).to_have_text(["exp_map", "copy ceiling 4,292"])
    expect(page.locator('[data-plot="Speed"] .scatterlayer .point')).to_have_count(13)
    assert problems == []


def assert_whole_without_script(output):
    for text in ("expf(x[i])", "ex2.approx", "MUFU.EX2", "BLOCK = 512", "registers", "simulator"):
        expect(output).to_contain_text(text)
    pictures = output.locator("img")
    expect(pictures).to_have_count(2)
    for picture in pictures.all():
        expect(picture).to_have_js_property("naturalWidth", 560)
    assert_markup_is_text(output)


def test_nbconvert_keeps_the_panel(notebook, browser, tmp_path):
    nbformat.write(notebook, tmp_path / "shared.ipynb")
    command = [sys.executable, "-m", "nbconvert", "--to", "html", "--template", "basic", "shared.ipynb"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    page, _ = offline_page(browser, tmp_path / "shared.html", java_script_enabled=False)
    assert_whole_without_script(page.locator(".wb-static"))


def test_without_the_extension_the_html_survives_the_sanitiser_and_plain_widgets_are_live(notebook, open_tab):
    tab = open_tab(without_kernel(notebook), extension=False)
    assert_whole_without_script(tab.cell(1).locator(".wb-static"))
    move_widgets(tab)
    assert_whole(tab.panel(1))
    assert tab.cell(1).locator(".jupyter-widgets .wb-panel, .lm-Widget:not(.wb-output-area) > .wb-panel").count() == 1
    press(tab.panel(1), "Keep in cell")
    expect(tab.panel(1).locator(".wb-message")).to_contain_text("BLOCK=128,256,[512]")


def test_notebook_7_untrusted_then_live_then_reopened(notebook, open_tab):
    tab = open_tab(without_kernel(notebook), app="notebook")
    assert tab.notebook("return panel.model.cells.get(1).trusted") is False
    assert_whole(tab.panel(1, "saved"))
    move_widgets(tab)
    saved_with(tab, "BLOCK=512")
    tab.notebook("await panel.sessionContext.restartKernel()")
    tab.page.reload()
    tab.ready()
    assert_whole(tab.panel(1, "saved"))


def test_workbench_run_writes_one_page_that_works_offline(browser, tmp_path, monkeypatch):
    monkeypatch.setenv("WB_DEVICE", "sim")
    cells = [nbformat.v4.new_code_cell(source.replace("[256],512", "256,[512]")) for source in CELLS]
    cells.insert(0, nbformat.v4.new_markdown_cell(f"# A lesson\n{MARKUP}"))
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "lesson.ipynb")
    command = [sys.executable, "-m", "workbench", "run", "lesson.ipynb", "-o", "page.html"]
    subprocess.run(command, cwd=tmp_path, check=True)
    page, problems = offline_page(browser, tmp_path / "page.html")
    assert page.title() == "A lesson"
    assert_whole(page.locator(".wb-panel"))
    assert_markup_is_text(page.locator("main"))
    assert problems == []
    page, _ = offline_page(browser, tmp_path / "page.html", java_script_enabled=False)
    assert_whole_without_script(page.locator(".wb-static"))
