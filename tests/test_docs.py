"""Runs the examples of the README and the manual, each page top to bottom in one IPython shell."""

import re

import pytest

from tests.support.examples import BLOCK, ROOT, assert_page_runs, page_cases, page_script

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("script", list(page_cases({page.stem: page_script(page) for page in PAGES})))
def test_examples_run(script, tmp_path, monkeypatch):
    assert_page_runs(script, tmp_path, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text()))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
