"""What a user does first, on the workbench as pip has installed it. `.ci/colab/run` runs these; `make test` does not.

Each works in a process that starts outside the checkout, and so imports the installed copy.
"""

import subprocess
import sys

import nbformat
import pytest
from playwright.sync_api import expect

from tests.support.examples import ROOT, page_script
from tests.support.lab import control, fact, pane
from tests.support.sharing import offline_page

pytestmark = pytest.mark.browser

SETUP, KERNEL = (code for _, code in page_script(ROOT / "README.md")[:2])
PYTHON_KERNELS = """%%py_kernel --quiet
from cupyx import jit
from numba import cuda

@jit.rawkernel()
def twice(x):
    x[jit.threadIdx.x] *= 2

@cuda.jit
def increment(x):
    x[cuda.threadIdx.x] += 1
"""
LAUNCHES = """x = np.zeros(4, np.float32)
exp_map[1, 256](x.copy(), x, 4), twice[1, 4](x), increment[1, 4](x)
print(wb.fwt(x).tolist(), "site-packages" in wb.__file__)"""


def test_the_readmes_example_and_every_dialect_run_and_are_exported(browser, tmp_path):
    cells = [nbformat.v4.new_code_cell(code) for code in (SETUP, KERNEL, PYTHON_KERNELS, LAUNCHES)]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell("$y = e^x$"), *cells])
    nbformat.write(notebook, tmp_path / "first.ipynb")
    subprocess.run([sys.executable, "-m", "workbench", "run", "first.ipynb"], cwd=tmp_path, check=True)
    page, problems = offline_page(browser, tmp_path / "first.html")
    expect(page.locator("mjx-container")).to_have_count(1)
    expect(pane(page, "SASS")).to_contain_text("MUFU.EX2")
    expect(page.locator('[data-plot^="Error"] .scatterlayer .point').first).to_be_visible()
    expect(page.locator(".jp-RenderedText").last).to_have_text("[12.0, 0.0, 0.0, 0.0] True")
    assert problems == []


@pytest.mark.parametrize("extension", [False, True])
def test_a_knob_updates_the_panel(open_tab, extension):
    tab = open_tab([SETUP, KERNEL.replace("2**12..2**24", "256,512")], extension=extension)
    tab.run(0, 1)
    expect(fact(tab.panel(1), "occupancy")).to_contain_text("block 256")
    control(tab.panel(1), "BLOCK").press("ArrowRight")
    expect(fact(tab.cell(1), "occupancy")).to_contain_text("block 512")
    expect(tab.panel(1).locator('[data-plot^="Error"] .scatterlayer .point')).to_have_count(2)
