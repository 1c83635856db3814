import re

import pytest

from tests.browser.conftest import browser, open_tab
from tests.support import lab

__all__ = ["browser", "open_tab"]


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """It serves the extension that pip installed, and not this checkout's."""
    home = tmp_path_factory.mktemp("lab")
    running = lab.Server(home)
    (home / "data/labextensions/kernel-workbench").unlink()
    yield running
    running.stop()


@pytest.fixture(autouse=True)
def old_widgets(monkeypatch):
    """JupyterLab 4's widget manager objects to the layout that ipywidgets 7 gives every widget, and goes on."""
    objection = r"Error: Module @jupyter-widgets/base, version \^1\.2\.0 is not registered"
    monkeypatch.setattr(lab, "JUPYTERS_OWN", re.compile(f"{objection}|{lab.JUPYTERS_OWN.pattern}", re.DOTALL))
