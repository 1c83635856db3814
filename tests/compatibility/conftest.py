"""The two promises: what was written against release 0.1.0 still runs, and what was stored with it opens whole.

The files in `released/` were made with that release. Never edit one to make a test pass.
"""

from pathlib import Path

import pytest

from tests.support import lab


def _script(item):
    return getattr(item, "callspec", None) and item.callspec.params.get("script")


def _covers(current, released):
    """Whether the current test runs the released one's script first, in the same way."""
    script = _script(released)
    same_device = bool(current.get_closest_marker("gpu")) == bool(released.get_closest_marker("gpu"))
    return same_device and _script(current)[: len(script)] == script


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Leaves out a released page if this run has a current one with the same code."""
    scripts = [item for item in items if _script(item)]
    released = [item for item in scripts if item.path.parent == Path(__file__).parent]
    current = [item for item in scripts if item not in released]
    repeats = [item for item in released if any(_covers(other, item) for other in current)]
    config.hook.pytest_deselected(items=repeats)
    items[:] = [item for item in items if item not in repeats]


@pytest.fixture(scope="module")
def browser():
    with lab.chromium() as chromium:
        yield chromium
