"""A recorded notebook in the browser: in an exported page, and in JupyterLab without a kernel and with one."""

import subprocess
import sys

import nbformat
import pytest
from playwright.sync_api import expect

from tests.support.lab import control, pane
from tests.support.recorded_notebook import CARD, EXP_MAP, sample
from tests.support.sharing import offline_page
from workbench.panels.recorded import stored

pytestmark = pytest.mark.browser

SPEED = '[data-plot="Speed (recorded)"]'


def recorded_speed(**settings):
    """GB/s at the largest size, from the measurements, which the browser never reads."""
    recording = stored.read(stored.in_cell(sample().cells[EXP_MAP].metadata)[0])
    if "fast_math" in settings:
        settings |= {"ftz": "on", "prec_div": "off", "prec_sqrt": "off"}
    (point,) = (each for each in recording.points if each.settings == settings)
    return 8 * 2**22 / point.measured().bench.points[-1].timing.median / 1e9


def expect_speed(panel, **settings):
    drawn = """([panel, wanted]) => {
        const last = panel.querySelector(SPEED + " .js-plotly-plot, " + SPEED + ".js-plotly-plot")?.data?.[0]?.y.at(-1);
        return Math.abs(last / wanted - 1) < 1e-5;
    }""".replace("SPEED", repr(SPEED))
    panel.page.wait_for_function(drawn, arg=[panel.element_handle(), recorded_speed(**settings)])


def export(notebook, directory):
    nbformat.write(notebook, directory / "lesson.ipynb")
    subprocess.run(
        [sys.executable, "-m", "workbench", "run", "--no-execute", "lesson.ipynb"], cwd=directory, check=True
    )
    return directory / "lesson.html"


def test_a_knob_turns_in_an_exported_page_offline(browser, tmp_path):
    page, problems = offline_page(browser, export(sample(), tmp_path))
    panel = page.locator(".wb-panel").first
    sass = pane(panel, "SASS")
    expect(panel.locator("header")).to_contain_text(f"the knobs turn through a recording on {CARD}")
    expect(control(panel, "gpu_max_reg")).to_be_disabled()
    expect_speed(panel, BLOCK="256", EACH="1")
    expect(sass.get_by_text("STG.E")).to_have_count(1)

    control(panel, "EACH").select_option("4")
    expect_speed(panel, BLOCK="256", EACH="4")
    assert recorded_speed(BLOCK="256", EACH="4") != pytest.approx(recorded_speed(BLOCK="256", EACH="1"), rel=0.01)
    expect(sass.get_by_text("LDG.E").nth(1)).to_be_attached()

    control(panel, "BLOCK").press("ArrowLeft")  # --where left out 128 with 4.
    expect(panel.locator(".wb-message")).to_have_text("That was not recorded, so EACH moved too.")
    expect_speed(panel, BLOCK="128", EACH="1")
    expect(sass).to_contain_text("FFMA.RM")
    control(panel, "fast_math").check()
    expect_speed(panel, BLOCK="128", EACH="1", fast_math="on")
    expect(sass).not_to_contain_text("FFMA.RM")
    control(panel, "profile").check()
    expect(panel.locator(".wb-profile")).to_contain_text("recorded 2027-01-02")
    assert problems == []


def test_damaged_views_leave_the_saved_one(browser, tmp_path):
    notebook = sample()
    notebook.cells[EXP_MAP].metadata.workbench.recordings[0].views = "AAAA"
    page, _ = offline_page(browser, export(notebook, tmp_path))
    panel = page.locator(".wb-panel").first
    control(panel, "EACH").select_option("4")
    expect(panel.locator(".wb-message")).to_contain_text("The recording cannot be read.")
    expect(control(panel, "EACH")).to_have_value("1")
    expect_speed(panel, BLOCK="256", EACH="1")


@pytest.mark.parametrize("app", ["lab", "notebook"])
def test_before_and_after_run_all_and_after_an_edit(open_tab, app):
    notebook = sample()
    del notebook.cells[EXP_MAP + 1 :]
    tab = open_tab(notebook, app=app)
    panel = tab.panel(EXP_MAP, "saved")
    control(panel, "EACH").select_option("4")
    expect_speed(panel, BLOCK="256", EACH="4")

    tab.command("notebook:run-all-cells")
    panel = tab.panel(EXP_MAP)
    expect_speed(panel, BLOCK="256", EACH="1")
    control(panel, "fast_math").check()
    expect_speed(panel, BLOCK="256", EACH="1", fast_math="on")

    tab.edit(EXP_MAP, tab.source(EXP_MAP).replace("expf(", "__expf("))
    tab.run(EXP_MAP)
    expect(tab.cell(EXP_MAP)).to_contain_text("are not shown: the source has been edited.")
    expect(tab.cell(EXP_MAP).locator(SPEED)).to_have_count(0)
    assert tab.save().cells[EXP_MAP].metadata.workbench == notebook.cells[EXP_MAP].metadata.workbench
