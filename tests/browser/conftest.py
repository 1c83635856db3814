import pytest

from tests.support import lab
from tests.support.panels import EXP_CASE, TRANSPOSE_CASE


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Its kernels use the simulator on any machine, so the pages say the same everywhere."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WB_DEVICE", "sim")
        running = lab.Server(tmp_path_factory.mktemp("lab"))
    yield running
    running.stop()


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright is open, no other test can run an event loop on this thread."""
    with lab.chromium() as chromium:
        yield chromium


@pytest.fixture
def open_tab(browser, server):
    """Opens notebooks, and fails the test if a page reported an error."""
    tabs = []

    def open_one(cells, **settings):
        tabs.append(lab.Tab(browser, server, server.write(cells), **settings))
        return tabs[-1]

    yield open_one
    assert [error for tab in tabs for error in tab.close()] == []


@pytest.fixture(scope="module")
def shared_tab(browser, server):
    tab = lab.Tab(browser, server, server.write([f"%load_ext workbench\n{EXP_CASE}\n{TRANSPOSE_CASE}"]))
    tab.run(0)
    yield tab
    tab.close()


@pytest.fixture
def tab(shared_tab):
    yield shared_tab
    assert shared_tab.take_errors() == []
