"""Pages that need no Jupyter: a panel saved on a GPU, and what `workbench run` writes."""

import json
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from tests.support.lab import fact, pane
from tests.support.panels import MARKUP
from tests.support.sharing import CELLS, assert_markup_is_text, assert_whole, assert_whole_without_script, offline_page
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
