"""The release's tutorials, and the examples of its manual."""

import pytest

from tests.support.examples import assert_page_runs, assert_tutorial_runs, page_cases
from tests.support.released import sample

TUTORIALS = sample("tutorials")


@pytest.mark.parametrize("script", list(page_cases(sample("manual"))))
def test_a_page_of_its_manual_runs(script, tmp_path, monkeypatch):
    assert_page_runs(script, tmp_path, monkeypatch)


@pytest.mark.parametrize("script", TUTORIALS.values(), ids=TUTORIALS)
def test_its_tutorial_runs(script, device, tmp_path, monkeypatch):
    assert_tutorial_runs(script, device, tmp_path, monkeypatch)
