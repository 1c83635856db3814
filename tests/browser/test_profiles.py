"""Profiles in Chromium: recorded counters in an exported page, and the simulator's in a live notebook."""

import pytest
from playwright.sync_api import expect

import workbench as wb
from benchmarks import profile_kernels as kernels
from tests.support import counters
from tests.support.lab import pane
from tests.support.sharing import offline_page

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
