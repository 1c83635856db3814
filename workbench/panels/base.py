"""What every panel does: hold a payload, tell its views when that changes, and take their requests."""

from __future__ import annotations

import dataclasses
import os
import threading
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from workbench.errors import OptionError, WorkbenchError
from workbench.panels.payload import Payload
from workbench.panels.task_queue import TaskQueue

_PACKAGE = str(Path(__file__).parents[1]) + os.sep


def describe(error: BaseException) -> str:
    """An error in a few lines: its message and, where the user's own code raised it, the place."""
    if isinstance(error, WorkbenchError):
        return "\n".join([str(error), *getattr(error, "__notes__", ())])
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_PACKAGE)]
    places = [f"  in {frame.name}, line {frame.lineno}: {frame.line}" for frame in frames[:3]]
    return "\n".join([f"{type(error).__name__}: {error}", *places])


class Panel:
    """A subclass changes its state under `_lock`, then calls `_publish`, which asks it to `_compose`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._listeners: list[Callable[[Payload], None]] = []
        self._queues: list[TaskQueue] = []
        self._payload: Payload | None = None
        self._started = False

    @property
    def payload(self) -> Payload:
        """What the panel shows at this moment."""
        with self._lock:
            if self._payload is None:
                self._payload = self._compose()
            return self._payload

    def set(self, control: str, value: Any) -> None:
        """Moves the widget with this id (`knob:BLOCK`, `option:fast_math`), as a user would."""
        raise NotImplementedError

    def act(self, action: str, argument: str = "") -> Mapping[str, str]:
        """Presses a button, and gives whatever the front end needs to finish the job."""
        raise OptionError(f"This panel has no action {action!r}.")

    def succeed(self, earlier: Panel) -> None:
        """Told of the panel that the same cell showed last time."""

    def start(self) -> None:
        """Does, once and in the calling thread, the work that the first payload did not wait for."""
        with self._lock:
            started, self._started = self._started, True
        if not started:
            self._begin()

    def wait(self) -> Payload:
        """Waits until nothing is being built or measured, and gives what the panel then shows."""
        self.start()
        while busy := [queue for queue in self._queues if queue.busy]:
            busy[0].wait()
        return self.payload

    def subscribe(self, listener: Callable[[Payload], None]) -> None:
        """`listener` gets each new payload, in order, on whichever thread made it."""
        with self._lock:
            self._listeners.append(listener)

    def unsubscribe(self, listener: Callable[[Payload], None]) -> None:
        """When its last view goes, a panel stops working."""
        with self._lock:
            self._listeners.remove(listener)
            if not self._listeners:
                for queue in self._queues:
                    queue.drop()

    def show(self) -> None:
        """Displays the panel in the best form that the front end can take."""
        from workbench.panels.views import display

        display.show(self)

    def export(self, path: str | os.PathLike[str]) -> Path:
        """Writes the panel as one self-contained page."""
        from workbench.panels.views import page

        file = Path(path)
        file.write_text(page.panel_page(self.wait()), encoding="utf-8")
        return file

    def _ipython_display_(self) -> None:
        self.show()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        from workbench.panels.views import display

        return display.bundle(self.wait())

    def __str__(self) -> str:
        from workbench.panels.views import text

        return text.summary(self.wait())

    def __repr__(self) -> str:
        return f"<Panel {self.payload.title}>"

    def _begin(self) -> None:
        pass

    def _compose(self) -> Payload:
        raise NotImplementedError

    def _queue(self, name: str, grace: float, delay: float = 0) -> TaskQueue:
        self._queues.append(TaskQueue(f"workbench panel: {name}", grace, delay))
        return self._queues[-1]

    def _publish(self) -> None:
        with self._lock:
            old = self.payload
            new = dataclasses.replace(self._compose(), revision=old.revision)
            if new != old:
                self._payload = dataclasses.replace(new, revision=old.revision + 1)
                for listener in self._listeners:
                    listener(self._payload)
