"""Shows how far long work has come, on one line that is rewritten and then wiped."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

_INTERVAL_SECONDS = 0.25


class _TerminalLine:
    def __init__(self) -> None:
        self._width = 0

    def write(self, text: str) -> None:
        if not sys.stderr.isatty():  # A log file cannot be wiped.
            return
        print(f"\r{text:{self._width}}", end="" if text else "\r", file=sys.stderr, flush=True)
        self._width = len(text)


class _NotebookLine:
    """Wiped text on stderr would stay behind as an empty red box, and in the saved file."""

    def __init__(self, ipython: Any) -> None:
        self._handle = ipython.display.display({"text/plain": ""}, raw=True, display_id=True)

    def write(self, text: str) -> None:
        self._handle.update({"text/plain": text}, raw=True)


def _new_line() -> _TerminalLine | _NotebookLine:
    ipython = sys.modules.get("IPython")
    return _NotebookLine(ipython) if ipython and hasattr(ipython.get_ipython(), "kernel") else _TerminalLine()


@contextlib.contextmanager
def progress_line() -> Iterator[Callable[[object], None]]:
    """Yields a function that shows text, and ignores other events. Quick work shows nothing."""
    line = None
    due = time.monotonic() + _INTERVAL_SECONDS

    def show(event: object) -> None:
        nonlocal line, due
        if isinstance(event, str) and time.monotonic() >= due:
            due = time.monotonic() + _INTERVAL_SECONDS
            line = line or _new_line()
            line.write(event)

    try:
        yield show
    finally:
        if line:
            line.write("")
