"""Profiles in Chromium: recorded counters in an exported page, and the simulator's in a live notebook."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

import workbench as wb
from benchmarks import profile_kernels as kernels
from tests.support import counters
from tests.support.lab import control, pane, press, saved_with, show
from tests.support.panels import TRANSPOSE
from tests.support.sharing import offline_page
from workbench.panels.payload import MIME
from workbench.panels.views import page as pages

pytestmark = pytest.mark.browser


@pytest.fixture
def ladder(browser, tmp_path, monkeypatch):
    wb.init(device="sim")
    counters.replay(monkeypatch, lambda kernel, _: kernel)
    panel = wb.panel(kernels.module(arch="sm_90"), kernels.transpose_case, sizes=[64])
    panel.set("measure:profile", True)
    page, problems = offline_page(browser, panel.export(tmp_path / "page.html"))
    yield page
    assert problems == []


def test_a_finding_leads_to_its_line_its_heat_and_its_warp(ladder):
    page = ladder
    page.get_by_label("Kernel").last.select_option("transpose_tiled")
    finding, line = page.locator(".wb-causes li").first, counters.profile("transpose_tiled").findings[0].line
    expect(finding).to_contain_text("Bank conflicts")
    finding.get_by_role("button", name=f"line {line}").click()
    row = pane(page, "Source").locator(f'[data-line="{line}"]')
    expect(row).to_be_in_viewport()
    lines = counters.profile("transpose_tiled").lines
    share = lines[line].samples / sum(each.samples for each in lines.values())
    expect(row.locator(".wb-heat")).to_have_text(f"{share:.0%}")
    hottest = pane(page, "SASS").locator(".wb-cursor")
    hottest.hover()
    expect(page.locator(".wb-hint")).to_contain_text("waiting for shared memory")
    expect(page.locator(".wb-warp .wb-conflict")).to_have_count(31)
    assert {each.get_attribute("x") for each in page.locator(".wb-warp .wb-conflict").all()} == {"1"}

    page.get_by_label("Kernel").last.select_option("transpose_naive")
    expect(page.locator(".wb-warp .wb-outline")).to_have_count(32)
    page.get_by_label("Load or store").select_option(index=1)
    expect(page.locator(".wb-warp .wb-outline")).to_have_count(4)

    page.get_by_label("Kernel").last.select_option("transpose_coarse")
    expect(page.locator(".wb-done")).to_contain_text("it is done")
    expect(page.locator('[data-plot="Roofline"] .legendtext')).to_have_count(4 + 4)


def test_the_flag_profiles_each_move_and_the_notebook_saves_it(tab):
    panel = show(tab, f"%%cuda_kernel --knob PAD=[0],1 --case transpose_case --sizes 64 --profile\n{TRANSPOSE}")
    expect(control(panel, "profile")).to_be_checked()
    expect(panel.locator(".wb-causes")).to_contain_text("from the simulator's counts")
    expect(panel.locator(".wb-heat")).to_have_count(0)
    press(panel, "Pin")
    control(panel, "PAD").select_option("1")
    expect(panel.locator(".wb-done")).to_have_text("Gone since the pin: Bank conflicts.")
    expect(panel.locator(".wb-warp .wb-conflict")).to_have_count(0)
    saved = saved_with(tab, "Gone since the pin").cells[1].outputs[-1].data
    assert saved[MIME]["profiles"]["rivals"][0]["mended"] == ["Bank conflicts"]
    control(panel, "profile").uncheck()
    expect(panel.locator(".wb-profile")).to_be_hidden()


def test_a_profile_saved_with_schema_1_on_a_gpu_is_still_drawn(browser, tmp_path):
    saved = json.loads(Path(__file__).with_name("schema1_profile.json").read_text())
    (tmp_path / "page.html").write_text(pages.document("Sample", pages.embedded(saved, ""), plots=True))
    page, problems = offline_page(browser, tmp_path / "page.html")
    expect(page.locator('.wb-profile [data-fact="time"]')).to_contain_text("33.4 µswas 82.6 µs")
    expect(pane(page, "Source").locator('[data-line="6"] .wb-heat')).to_have_text("68%")
    expect(page.locator(".wb-warp .wb-outline")).to_have_count(4)
    expect(page.locator('[data-plot="Roofline"] .legendtext')).to_have_count(2 + 4)
    assert problems == []
