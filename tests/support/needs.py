"""A pytest plugin for tests that need what `make test` does not install: `@pytest.mark.needs("torch", "g++")`.

Without it such a test is skipped, and the summary gives the count and the line that installs it. Under
`--strict-needs` the test fails. Import a package inside the test, since the file is collected either way.
"""

import functools
import importlib.util
import os
import shutil
import sys

import pytest


def _chromium_starts():
    """To find it is not enough: it may lack its libraries, or be a stub that asks for a snap."""
    from playwright.sync_api import Error

    from tests.support import lab

    try:
        with lab.chromium():
            return True
    except Error:
        return False


def _package(name):
    return lambda: importlib.util.find_spec(name) is not None, f"{sys.executable} -m pip install {name}"


# By name: whether it is here, and the line that installs it.
NEEDS = {
    "chromium": (_chromium_starts, f"{sys.executable} -m playwright install --with-deps chromium"),
    "g++": (lambda: shutil.which("g++") or "NVCC_CCBIN" in os.environ, "sudo apt install g++"),
    "torch": _package("torch"),
    "triton": _package("triton"),
    "jax": _package("jax"),
}


@functools.cache
def _is_here(name):
    return bool(NEEDS[name][0]())


def _reason(name):
    return f"needs {name}. To install it: {NEEDS[name][1]}"


def require(*names):
    """What the marker does, for a fixture or a helper to call."""
    if missing := [name for name in names if not _is_here(name)]:
        pytest.skip("\n".join(map(_reason, missing)))


def _lacks(report, name):
    """Only a skip has a tuple for its `longrepr`: the file, the line and the reason."""
    return isinstance(report.longrepr, tuple) and _reason(name) in report.longrepr[-1]


def pytest_addoption(parser):
    parser.addoption("--strict-needs", action="store_true", help="fail the tests that `needs` would skip")


def pytest_configure(config):
    config.addinivalue_line("markers", f"needs(*names): skipped without these, out of {', '.join(NEEDS)}")
    config.addinivalue_line("markers", "browser: drives Chromium, and so needs it")


def pytest_runtest_setup(item):
    names = [name for marker in item.iter_markers("needs") for name in marker.args]
    if unknown := set(names) - NEEDS.keys():
        pytest.fail(f"needs knows {', '.join(NEEDS)}, and not {unknown.pop()!r}", pytrace=False)
    require(*names, *["chromium"] * bool(item.get_closest_marker("browser")))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if item.config.getoption("strict_needs") and any(_lacks(report, name) for name in NEEDS):
        report.outcome, report.longrepr = "failed", report.longrepr[-1].removeprefix("Skipped: ")
    return report


def pytest_terminal_summary(terminalreporter):
    for name, (_, line) in NEEDS.items():
        if count := sum(_lacks(report, name) for report in terminalreporter.stats.get("skipped", [])):
            tests = "1 test was" if count == 1 else f"{count} tests were"
            terminalreporter.write_line(
                f"{tests} skipped for lack of {name}. Install it: {line}", yellow=True, bold=True
            )
