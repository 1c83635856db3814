"""The part of a panel that its views use: the payload, notice of its changes, and the widgets' requests."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import os
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from workbench import options
from workbench.errors import OptionError, WorkbenchError
from workbench.panels import activity
from workbench.panels.payload import Action, Payload, Status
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
    Before each payload, `_reconcile` queues whatever work the state lacks. So a panel that says it is working has a
    job, and an error that no job or `_compose` expected is shown in place of that.
    """

    follows_launches = False  # Whether a later launch may give its kernels new types, and so new code.

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._context = contextvars.copy_context()  # So that any thread sees the `wb.using` of the panel's cell.
        self._listeners: list[Callable[[Payload], None]] = []
        self._followers: list[Callable[[], None]] = []
        self._queues: list[TaskQueue] = []
        self._payload: Payload | None = None
        self._started = False
        self._active = False  # Whether anyone wants its background work done.
        self._refusal = ""  # Why the last move of a widget was refused.
        self._crash = ""  # What a job raised. No more are queued until the user acts.
        activity.add(self)
        options.watch(self)

    @property
    def payload(self) -> Payload:
        """What the panel shows at this moment."""
        with self._lock:
            if self._payload is None:
                self._payload = self._composed(Payload("Panel"))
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
        self.set_all({control: value})

    def set_all(self, values: Mapping[str, Any]) -> None:
        """Moves several widgets, by id, for one rebuild."""
        with self._acting():
            try:
                for control, value in values.items():
                    self._context.copy().run(self._move, control, value)
            except WorkbenchError as error:
                self._refusal = describe(error)

    def act(self, action: str, argument: str = "") -> Mapping[str, str]:
        """Presses a button, as in `panel.act("pin")`.

        Args:
            action: One of `payload.actions`, other than `export`, which is a method of its own.
            argument: For `load`, the trial's key, from the `keys` of the sweep's table.

        Returns:
            `file` and `text` for the `save_` actions; the `old` and the new magic `line` for `keep`; else `{}`.

        Raises:
            OptionError: The panel does not offer this action now.
        """
        with self._acting(action):
            if action == "cancel":
                self._stop()
                return {}
            return self._context.copy().run(self._press, action, argument) or {}

    @contextlib.contextmanager
    def _acting(self, action: str | None = None) -> Iterator[None]:
        with self._lock:
            if action is not None and (action not in self._actions() or action == "export"):
                raise OptionError(f"This panel has no action {action!r}.")
            self._refusal, self._crash, self._active = "", "", True
            try:
                yield
            finally:
                self._publish()
        self._tell_followers()
        activity.check_idle()

    @property
    def working(self) -> bool:
        return any(queue.working for queue in self._queues)

    def stop(self) -> None:
        """Cancels what is being built, run or tuned in the background."""
        with self._lock:
            # A panel whose making failed has no jobs, and lives on in the traceback.
            if any(queue.busy for queue in self._queues) and "cancel" in self._actions():
                self._stop()
                self._publish()

    def options_changed(self) -> None:
        if self._payload is not None:
            self._refusal = ""
            self._publish()
            self._tell_followers()

    def settings(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The values of the knobs' and of the options' widgets."""
        with self._lock:
            in_force = self._context.copy().run(self._options)
            return self._knobs(), {name: getattr(in_force, name) for name in options.OPTIONS}

    def knob_values(self) -> Mapping[str, Sequence[Any]]:
        """What each knob can be."""
        return {}

    def follow(self, follower: Callable[[], None]) -> None:
        """`follower` is called when `settings` may have changed. It is free to move and to wait for the panel."""
        self._followers.append(follower)

    def _tell_followers(self) -> None:
        for follower in self._followers:
            follower()

    def succeed(self, earlier: Any) -> None:
        """Takes over what should outlast a rerun of the cell, such as the pin, from the cell's previous panel."""

    def start(self, *, here: bool = True) -> None:
        """Does the slow work that the first payload leaves out. The first time, `_begin` runs in this thread."""
        with self._lock:
            first, self._started, self._active = not self._started, True, True
        try:
            if first and here:
                self._begin()
        finally:
            self._publish()

    def wait(self) -> Payload:
        """Returns the payload once nothing is being built or measured. A failed build is in its `status.error`.

        On a panel that has not been shown yet, it runs the case in this thread, and raises its error if no size runs.
        """
        self.start()
        try:
            while True:
                with self._lock:
                    if not (busy := [queue for queue in self._queues if queue.busy]):
                        return self.payload
                busy[0].wait()
        except KeyboardInterrupt:
            self.stop()
            raise

    def subscribe(self, listener: Callable[[Payload], None]) -> Payload:
        """`listener` gets each payload after the one returned, in order, on whichever thread made it."""
        with self._lock:
            self._listeners.append(listener)
            return self.payload

    def unsubscribe(self, listener: Callable[[Payload], None]) -> None:
        """Removing the last listener sets the background work aside, until someone asks for the panel again."""
        with self._lock:
            self._listeners.remove(listener)
            if not self._listeners:
                self._active = False
                self._rest()

    def _begin(self) -> None:
        pass

    def _reconcile(self) -> None:
        pass

    def _stop(self) -> None:
        """Cancels the jobs, and leaves a state that lacks nothing that they were to bring."""

    def _rest(self) -> None:
        for queue in self._queues:
            queue.drop()

    def _move(self, control: str, value: Any) -> None:
        raise NotImplementedError

    def _press(self, action: str, argument: str) -> Mapping[str, str] | None:
        raise NotImplementedError

    def _actions(self) -> tuple[Action, ...]:
        raise NotImplementedError

    def _knobs(self) -> dict[str, Any]:
        return {}

    def _options(self) -> options.Options:
        raise NotImplementedError

    def _compose(self) -> Payload:
        raise NotImplementedError

    def _queue(self, name: str, grace: float, delay: float = 0) -> TaskQueue:
        self._queues.append(TaskQueue(f"workbench panel: {name}", grace, delay, self._job_ended))
        return self._queues[-1]

    def _job_ended(self, error: BaseException | None) -> None:
        with self._lock:
            if error is not None:
                self._crash = describe(error)
            self._publish()
        activity.check_idle()

    def _composed(self, last: Payload) -> Payload:
        try:
            if self._active and not self._crash:
                self._context.copy().run(self._reconcile)
            payload = self._context.copy().run(self._compose)
        except Exception as error:
            payload, self._crash = dataclasses.replace(last, actions=self._actions()), describe(error)
        return dataclasses.replace(payload, status=Status(stale="all", error=self._crash)) if self._crash else payload

    def _publish(self) -> None:
        with self._lock:
            old = self.payload
            new = dataclasses.replace(self._composed(old), revision=old.revision)
            if new != old:
                self._payload = dataclasses.replace(new, revision=old.revision + 1)
                for listener in self._listeners:
                    listener(self._payload)
