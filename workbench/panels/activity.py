"""What the user has under way in this process: a running cell, and the work of every panel."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any, Protocol


class Stoppable(Protocol):
    @property
    def working(self) -> bool: ...

    def stop(self) -> None: ...


on_idle: list[Callable[[], None]] = []

_panels: weakref.WeakSet[Stoppable] = weakref.WeakSet()
_panels_lock = threading.Lock()  # A set cannot grow while a job's thread lists it.
_cell_running = False


def add(panel: Stoppable) -> None:
    with _panels_lock:
        _panels.add(panel)


def _listed() -> list[Stoppable]:
    with _panels_lock:
        return list(_panels)


def idle() -> bool:
    return not _cell_running and not any(panel.working for panel in _listed())


def check_idle() -> None:
    if idle():
        for listener in on_idle:
            listener()


def stop_all() -> None:
    for panel in _listed():
        panel.stop()


def _cell_began(*_: Any) -> None:
    global _cell_running
    _cell_running = True


def _cell_ended(result: Any) -> None:
    global _cell_running
    _cell_running = False
    if isinstance(getattr(result, "error_in_exec", None), KeyboardInterrupt):
        stop_all()
    check_idle()


def _interrupted(*_: Any) -> None:
    threading.Thread(target=stop_all, name="workbench interrupt", daemon=True).start()


def follow(shell: Any) -> None:
    """Learns when the shell's cells run, and lets Interrupt reach the panels' work. Call it from a cell."""
    if _cell_ended not in shell.events.callbacks["post_run_cell"]:
        shell.events.register("pre_run_cell", _cell_began)
        shell.events.register("post_run_cell", _cell_ended)
        _cell_began()
    # ipykernel puts this handler back after each cell. Its own ignores an interrupt while no cell runs.
    if hasattr(shell.kernel, "saved_sigint_handler"):
        shell.kernel.saved_sigint_handler = _interrupted
