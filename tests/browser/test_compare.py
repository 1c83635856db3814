"""The two paths of `%fwt_compare` side by side, on an exported page."""

import pytest
from playwright.sync_api import expect

from tests.support.lab import fact, pane, press
from tests.support.sharing import offline_page
from workbench import options
from workbench.ops.comparison import Comparison
from workbench.panels.compare import ComparePanel

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """At this length each path takes two passes."""
    panel = ComparePanel(Comparison("fwt", "float16", [2**22]), options.resolve({"device": "sim"}))
    return panel.export(tmp_path_factory.mktemp("compare") / "page.html")


@pytest.fixture
def opened(browser, exported):
    pages = []

    def open_one(width):
        pages.append(offline_page(browser, exported, viewport={"width": width, "height": 900}))
        expect(pane(pages[-1][0], "SASS")).to_have_count(2)
        return pages[-1][0]

    yield open_one
    for page, problems in pages:
        page.context.close()
        assert problems == []


@pytest.mark.parametrize("width", [1400, 760])
def test_each_part_stands_beside_its_like(opened, width):
    page = opened(width)
    for part in (
        *(pane(page, title) for title in ("Source", "PTX", "SASS")),
        fact(page, "registers"),
        fact(page, "load"),
    ):
        left, right = (each.bounding_box() for each in part.all())
        assert (left["y"], left["height"]) == pytest.approx((right["y"], right["height"]), abs=1)
        assert left["x"] + left["width"] <= right["x"] + 1
    assert pane(page, "SASS").first.bounding_box()["width"] > 0.4 * width
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_on_a_phone_one_path_is_under_the_other(opened):
    page = opened(390)
    upper, lower = (each.bounding_box() for each in page.locator(".wb-column").all())
    assert upper["y"] + upper["height"] <= lower["y"]
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_one_bar_serves_both_columns_and_each_has_its_own_passes(opened):
    page = opened(1400)
    fwt, tc = (page.locator(f'[data-column="{path}"]') for path in ("fwt", "tc"))
    press(page, "Source")
    press(page, "PTX")
    expect(page.locator(".wb-pane:visible")).to_have_count(2)
    page.get_by_label("Search code").fill("hmma")
    expect(tc.locator("mark").first).to_be_visible()
    expect(fwt.locator("mark")).to_have_count(0)
    press(tc, "pass 2")
    expect(tc.locator(".wb-title")).to_contain_text("tc, pass 2 of 2")
    expect(fwt.locator(".wb-title")).to_contain_text("fwt, pass 1 of")
    expect(page.locator(".wb-pane:visible")).to_have_count(2)
