"""Shows how far long work has come, on one line that is rewritten and then wiped."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator

from workbench.runtime.job import Progress


@contextlib.contextmanager
def progress_line() -> Iterator[Callable[[object], None]]:
    width = 0

    def show(event: object) -> None:
        nonlocal width
        text = event if isinstance(event, str) else None
        if isinstance(event, Progress):
            text = f"Simulating {event.kernel}: block {event.blocks_done:,} of {event.blocks:,}"
        if text:
            print(f"\r{text:{width}}", end="", file=sys.stderr, flush=True)
            width = max(width, len(text))

    try:
        yield show
    finally:
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)
