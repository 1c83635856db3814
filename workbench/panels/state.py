"""The part of a panel that its views use: the payload, notice of its changes, and the widgets' requests."""

from __future__ import annotations

import dataclasses
import os
import threading
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from workbench.errors import OptionError, WorkbenchError
from workbench.panels.payload import Action, Payload
from workbench.panels.task_queue import TaskQueue

_PACKAGE = str(Path(__file__).parents[1]) + os.sep


def describe(error: BaseException) -> str:
    """An error's message and, if the user's own code raised it, up to three of the user's frames."""
    if isinstance(error, WorkbenchError):
        return "\n".join([str(error), *getattr(error, "__notes__", ())])
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_PACKAGE)]
    places = [f"  in {frame.name}, line {frame.lineno}: {frame.line}" for frame in frames[:3]]
    return "\n".join([f"{type(error).__name__}: {error}", *places])


class PanelState:
    """A subclass changes its state under `_lock`, then calls `_publish`, which gets the new payload from `_compose`.

    `set` and `act` lock and publish around its `_move` and `_press`. `_actions` says which buttons it has now.
    """

    follows_launches = False  # Whether a later launch may give its kernels new types, and so new code.

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._listeners: list[Callable[[Payload], None]] = []
        self._queues: list[TaskQueue] = []
        self._payload: Payload | None = None
        self._started = False
        self._refusal = ""  # Why the last move of a widget was refused.

    @property
    def payload(self) -> Payload:
        """What the panel shows at this moment."""
        with self._lock:
            if self._payload is None:
                self._payload = self._compose()
            return self._payload

    def set(self, control: str, value: Any) -> None:
        """Moves a widget. The rebuild runs in the background: see `wait`.

        Args:
            control: The widget's id, such as `knob:BLOCK` or `option:fast_math`. `payload.controls` lists them.
            value: The new value, or its text as on a magic line. A bad id or value raises nothing: the panel
                shows the error, in `payload.status.error`.

        Example:
            panel.set("knob:BLOCK", 256)
        """
        with self._lock:
            self._refusal = ""
            try:
                self._move(control, value)
            except WorkbenchError as error:
                self._refusal = describe(error)
            self._publish()

    def act(self, action: str, argument: str = "") -> Mapping[str, str]:
        """Presses a button, as in `panel.act("pin")`.

        Args:
            action: One of `payload.actions`, other than `export`, which is a method of its own.
            argument: For `load`, the trial's key, from the `keys` of the sweep's table.

        Returns:
            `file` and `text` for `save_csv` and `save_json`; the `old` and the new magic `line` for `keep`; else `{}`.

        Raises:
            OptionError: The panel does not offer this action now.
        """
        with self._lock:
            if action not in self._actions() or action == "export":
                raise OptionError(f"This panel has no action {action!r}.")
            answer = self._press(action, argument)
            self._publish()
        return answer or {}

    def succeed(self, earlier: Any) -> None:
        """Takes over what should outlast a rerun of the cell, such as the pin, from the cell's previous panel."""

    def start(self) -> None:
        """Runs `_begin`, the slow work that the first payload leaves out: once, in the calling thread."""
        with self._lock:
            started, self._started = self._started, True
        if not started:
            self._begin()

    def wait(self) -> Payload:
        """Returns the payload once nothing is being built or measured. A failed build is in its `status.error`."""
        self.start()
        while busy := [queue for queue in self._queues if queue.busy]:
            busy[0].wait()
        return self.payload

    def subscribe(self, listener: Callable[[Payload], None]) -> None:
        """`listener` gets each new payload, in order, on whichever thread made it."""
        with self._lock:
            self._listeners.append(listener)

    def unsubscribe(self, listener: Callable[[Payload], None]) -> None:
        """Removing the last listener cancels the background work."""
        with self._lock:
            self._listeners.remove(listener)
            if not self._listeners:
                for queue in self._queues:
                    queue.drop()

    def _begin(self) -> None:
        pass

    def _move(self, control: str, value: Any) -> None:
        raise NotImplementedError

    def _press(self, action: str, argument: str) -> Mapping[str, str] | None:
        raise NotImplementedError

    def _actions(self) -> tuple[Action, ...]:
        raise NotImplementedError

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
