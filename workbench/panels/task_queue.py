"""Background work where only the latest request matters."""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import sys
import threading
import time
import traceback
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from workbench import worker

# A job that ignores its cancellation for this long is in the user's own Python, such as a case function's loop.
# It is then interrupted: soon if the user asked for that, and later if another job has only replaced it.
_PATIENCE_SECONDS = 1.5
_REPLACED_PATIENCE_SECONDS = 5.0


def _importing(thread: int) -> bool:
    frames = traceback.walk_stack(frame) if (frame := sys._current_frames().get(thread)) else ()
    return any(each.f_code.co_filename == "<frozen importlib._bootstrap>" for each, _ in frames)


@dataclass
class _Job:
    work: Callable[[], object]
    key: Hashable
    cancel: threading.Event = field(default_factory=threading.Event)
    timer: threading.Timer | None = None
    thread: int | None = None  # Set only while `work` runs.
    ending: threading.Lock = field(default_factory=threading.Lock)  # So that no interrupt lands after `work`.

    def run(self) -> None:
        with contextlib.suppress(worker.Cancelled), worker.cancellable(self.cancel):
            try:
                self.thread = threading.get_ident()
                self.work()
            finally:
                with self.ending:
                    self.thread = None

    def after(self, seconds: float, action: Callable[[], None]) -> None:
        self.spare()
        self.timer = threading.Timer(seconds, action)
        self.timer.daemon = True
        self.timer.start()

    def spare(self) -> None:
        if self.timer:
            self.timer.cancel()
        self.timer = None

    def stop(self, patience: float) -> None:
        self.cancel.set()
        self.after(patience, self._interrupt)

    def _interrupt(self) -> None:
        with self.ending:
            if self.thread is None:
                return
            if _importing(self.thread):  # Half an import of PyTorch cannot be repeated, or undone.
                return self.after(_PATIENCE_SECONDS, self._interrupt)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.thread), ctypes.py_object(worker.Cancelled))


class TaskQueue:
    """Runs one job at a time, on a thread that exists only while there is work.

    A new job replaces any that is waiting. A running one has `grace` more seconds before it is cancelled:
    cancelling kills a worker process, and starting another takes longer than most jobs do. A job starts after
    `delay` seconds, in which another may still replace it. `ended` is called after each job, with what it raised.
    """

    def __init__(
        self, name: str, grace: float, delay: float = 0, ended: Callable[[BaseException | None], None] = lambda _: None
    ) -> None:
        self._name, self._grace, self._delay, self._ended = name, grace, delay, ended
        self._context = contextvars.copy_context()  # So that jobs see the `wb.using` of the panel's cell.
        self._changed = threading.Condition()
        self._waiting: _Job | None = None
        self._running: _Job | None = None
        self._serving = False

    @property
    def busy(self) -> bool:
        """Until `ended` has returned for the last job."""
        return self._serving

    @property
    def working(self) -> bool:
        """Whether a job is waiting or running."""
        return self._waiting is not None or self._running is not None

    def submit(self, work: Callable[[], object], key: Hashable = None) -> None:
        """Does nothing new if a job with this `key` is already under way."""
        with self._changed:
            if key is not None and (job := self._running) and job.key == key and not job.cancel.is_set():
                job.spare()
                self._waiting = None
                return
            self.drop()
            self._waiting = _Job(work, key)
            if not self._serving:
                self._serving = True
                run = self._context.copy().run
                threading.Thread(target=run, args=(self._serve,), name=self._name, daemon=True).start()

    def drop(self, *, at_once: bool = False) -> None:
        """Forgets the waiting job, and cancels the running one when its grace is over, or `at_once`."""
        with self._changed:
            self._waiting = None
            if (job := self._running) and at_once:
                job.stop(_PATIENCE_SECONDS)
            elif job and job.timer is None:
                job.after(self._grace, lambda: job.stop(_REPLACED_PATIENCE_SECONDS))

    def wait(self, timeout: float | None = None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._serving, timeout)

    def _next(self) -> _Job | None:
        if self._waiting is not None:
            time.sleep(self._delay)
        with self._changed:
            self._running, self._waiting = self._waiting, None
            self._serving = self._running is not None
            self._changed.notify_all()
            return self._running

    def _serve(self) -> None:
        while job := self._next():
            failure = None
            try:
                job.run()
            except BaseException as error:  # A case function may call sys.exit().
                failure = error
            with self._changed:
                job.spare()
                self._running = None
            try:
                self._ended(failure)
            except Exception:  # Were the thread to end here, the queue would be busy for ever.
                traceback.print_exc()
