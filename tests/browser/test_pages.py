"""Pages that need no Jupyter: a panel saved on a GPU, and what `workbench run` writes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from tests.support import contents
from tests.support.lab import fact, pane
from tests.support.panels import MARKUP
from tests.support.sharing import CELLS, assert_whole, assert_whole_without_script, offline_page
from workbench.panels.views import page as pages

pytestmark = pytest.mark.browser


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


def test_workbench_run_writes_one_page_that_works_offline(browser, tmp_path, monkeypatch):
    monkeypatch.setenv("WB_DEVICE", "sim")
    cells = [nbformat.v4.new_code_cell(source.replace("[256],512", "256,[512]")) for source in CELLS]
    cells.insert(
        0, nbformat.v4.new_markdown_cell(f"# A lesson\n{MARKUP}<script>alert(2)</script>".replace("=x", "=data:,"))
    )
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "lesson.ipynb")
    command = [sys.executable, "-m", "workbench", "run", "lesson.ipynb", "-o", "page.html"]
    subprocess.run(command, cwd=tmp_path, check=True)
    page, problems = offline_page(browser, tmp_path / "page.html")
    assert page.title() == "A lesson"
    assert_whole(page.locator(".wb-panel"))
    assert page.locator("main").locator("script, [onerror]").count() == 0
    assert problems == []
    page, _ = offline_page(browser, tmp_path / "page.html", java_script_enabled=False)
    assert_whole_without_script(page.locator(".wb-static"))


@pytest.fixture(scope="module")
def every_kind(tmp_path_factory):
    notebook = contents.write(tmp_path_factory.mktemp("contents") / "lesson")
    command = [sys.executable, "-m", "workbench", "run", notebook]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "WB_DEVICE": "sim"})
    assert (done.returncode, done.stderr) == (1, "Code cell 6 failed. ZeroDivisionError: division by zero\n")
    return notebook.with_suffix(".html")


@pytest.mark.parametrize("width", [1400, 390])
def test_every_kind_of_content_is_shown_offline(browser, every_kind, width):
    page, problems = offline_page(browser, every_kind, viewport={"width": width, "height": 900})
    expect(page.locator("mjx-container")).to_have_count(7)
    expect(page.locator("mjx-container [data-mjx-error]")).to_have_count(0)
    expect(page.locator(".wb-figure .bars .point")).to_have_count(3)
    expect(page.locator(".wb-figure .scatterlayer .point")).to_have_count(4)
    expect(pane(page, "SASS")).to_contain_text("MUFU.EX2")
    pictures = page.locator(".jp-RenderedHTMLCommon img").evaluate_all("all => all.map(each => each.naturalWidth)")
    assert pictures == [71, 72, 71, 73, 73, 71, 74]

    shown = page.locator("main").inner_text()
    kept = ("$5 or $6", "#include is no", "<b>as typed</b> $x$", "done   green <b>text</b>", "ZeroDivisionError")
    assert [text for text in kept if text not in shown] == []
    hidden = ("author alone", "<details>", "secret", "folded = 42", "The answer is", "ptx\nld.global", "\\begin")
    assert [text for text in hidden if text in shown] == []
    page.get_by_text("Solution", exact=True).click()
    expect(page.get_by_text("secret")).to_be_visible()
    expect(page.locator(".alert")).to_have_text("A box that is never closed.")

    assert page.evaluate("document.documentElement.scrollWidth") == width
    for part in page.locator(".wb-panel, .wb-figure .svg-container").all():
        assert width - 130 < part.bounding_box()["width"] < width
    assert problems == []
