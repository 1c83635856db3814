"""Keeps tests off the user's config and cache, and decides what becomes of tests that need a GPU."""

import os

import pytest

import workbench as wb

NO_GPU = "needs an NVIDIA GPU"


@pytest.fixture(scope="session", autouse=True)
def private_directories(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(home / "config"))
        patch.setenv("WB_CACHE_DIR", str(home / "cache"))
        yield


@pytest.fixture(autouse=True)
def default_options():
    yield
    from workbench.options import layers

    layers._initialised = {}


@pytest.fixture(params=["sim", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """Runs a test once in the simulator and once on the GPU."""
    wb.init(device="sim" if request.param == "sim" else os.environ.get("WB_DEVICE") or 0)
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        from workbench import options, runtime

        # With WB_DEVICE=0 and no such card, this raises: the test fails rather than skips.
        if not runtime.backend_for(options.resolve()).hardware:
            pytest.skip(NO_GPU)
    if item.get_closest_marker("counters") and "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("needs the card to itself: make test JOBS=0 ARGS='-m counters'")


def pytest_terminal_summary(terminalreporter):
    skipped = [report for report in terminalreporter.stats.get("skipped", []) if NO_GPU in str(report.longrepr)]
    if skipped:
        terminalreporter.write_line(
            f"{len(skipped)} GPU tests could not run: no NVIDIA GPU is in use here. "
            "Run `WB_DEVICE=0 make test` on a machine that has one.",
            yellow=True,
            bold=True,
        )
