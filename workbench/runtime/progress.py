"""Shows how far long work has come, on one line that is rewritten and then wiped."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from workbench.compiler.bounds.message import quote_line
from workbench.compiler.model import Source

_INTERVAL_SECONDS = 0.25


@dataclass(frozen=True)
class Position:
    """How far the simulator has come in a launch. `line` is in `source`."""

    kernel: str
    done: int
    blocks: int
    line: int | None
    source: Source

    def __str__(self) -> str:
        return f"Simulating {self.kernel}: block {self.done:,} of {self.blocks:,}" + f", line {self.line}" * bool(
            self.line
        )

    def where(self, lead: str = "") -> str:
        """Ends a sentence with `lead` and the line, and quotes that."""
        return f"{lead} at line {self.line}.{quote_line(self.source, self.line)}" if self.line else "."


def note_position(stop: BaseException, position: Position | None, subject: str) -> None:
    """Has an interrupt or a cancellation say what it stopped, in place of a traceback through our frames."""
    text = f"{position.kernel} was stopped{position.where()}" if position else f"{subject} was stopped."
    vars(stop).update(position=position, _render_traceback_=lambda: f"{type(stop).__name__}: {text}".split("\n"))


def position_of(stop: BaseException) -> Position | None:
    return vars(stop).get("position")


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
    """Yields a function that shows text and positions, and ignores other events. Quick work shows nothing."""
    line = None
    due = time.monotonic() + _INTERVAL_SECONDS

    def show(event: object) -> None:
        nonlocal line, due
        if isinstance(event, str | Position) and time.monotonic() >= due:
            due = time.monotonic() + _INTERVAL_SECONDS
            line = line or _new_line()
            line.write(str(event))

    try:
        yield show
    finally:
        if line:
            line.write("")
