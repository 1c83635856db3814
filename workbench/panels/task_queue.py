"""Background work where only the latest request matters."""

from __future__ import annotations

import contextlib
import contextvars
import threading
import time
from collections.abc import Callable

from workbench import worker


class TaskQueue:
    """Runs one job at a time, on a thread that exists only while there is work.

    A new job replaces any that is waiting. A running one has `grace` more seconds before it is cancelled:
    cancelling kills a worker process, and starting another takes longer than most jobs do. A job starts after
    `delay` seconds, in which another may still replace it.
    """

    def __init__(self, name: str, grace: float, delay: float = 0) -> None:
        self._name = name
        self._grace = grace
        self._delay = delay
        self._context = contextvars.copy_context()  # So that jobs see the `wb.using` of the panel's cell.
        self._changed = threading.Condition()
        self._waiting: Callable[[], None] | None = None
        self._running = False
        self._cancel = threading.Event()
        self._timer: threading.Timer | None = None

    @property
    def busy(self) -> bool:
        return self._running

    def submit(self, job: Callable[[], None]) -> None:
        with self._changed:
            self.drop()
            self._waiting = job
            if not self._running:
                self._running = True
                run = self._context.copy().run
                threading.Thread(target=run, args=(self._serve,), name=self._name, daemon=True).start()

    def drop(self, *, at_once: bool = False) -> None:
        """Forgets the waiting job, and cancels the running one when its grace is over."""
        with self._changed:
            self._waiting = None
            if at_once:
                self._cancel.set()
            elif self._running and self._timer is None:
                self._timer = threading.Timer(self._grace, self._cancel.set)
                self._timer.daemon = True
                self._timer.start()

    def wait(self, timeout: float | None = None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._running, timeout)

    def _next(self) -> Callable[[], None] | None:
        if self._waiting is not None:
            time.sleep(self._delay)
        with self._changed:
            if self._timer is not None:
                self._timer.cancel()
            job, self._waiting, self._timer = self._waiting, None, None
            self._cancel = threading.Event()
            self._running = job is not None
            self._changed.notify_all()
            return job

    def _serve(self) -> None:
        while job := self._next():
            try:
                with contextlib.suppress(worker.Cancelled), worker.cancellable(self._cancel):
                    job()
            except Exception as error:  # Reported as any thread's would be; the jobs after it still run.
                details = (type(error), error, error.__traceback__, threading.current_thread())
                threading.excepthook(threading.ExceptHookArgs(details))
