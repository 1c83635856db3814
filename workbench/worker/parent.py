"""The caller's side: start a worker, call it, and replace it when it fails."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from workbench.errors import WorkbenchError
from workbench.worker.channel import Channel, Parts, decode, encode, new_arena

T = TypeVar("T")

# A crash raises other signals, such as SIGSEGV and SIGABRT. The system's out-of-memory killer sends SIGKILL.
OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)

_POLL_SECONDS = 0.05
_OUTPUT_LIMIT = 1 << 20
_BOOTSTRAP = (
    "import sys; sys.path.insert(0, sys.argv[1]); from workbench.worker.child import serve; "
    "serve(int(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]), sys.argv[5:])"
)

_cancel: ContextVar[threading.Event | None] = ContextVar("workbench_cancel", default=None)


class WorkerTimeout(WorkbenchError):
    """The call outlasted its limit, and the worker was killed."""


class WorkerMemoryError(WorkbenchError):
    """The worker and its children grew past `memory_limit`, and were killed."""


class WorkerDied(WorkbenchError):
    """The worker ended in the middle of a call. `status` is negative for a signal."""

    def __init__(self, message: str, status: int | None = None, output: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.output = output


class Cancelled(BaseException):
    """The event given to `cancellable` was set. Like an interrupt, it passes `except Exception`."""


@contextlib.contextmanager
def cancellable(event: threading.Event) -> Iterator[None]:
    """Inside the block, setting `event` makes this thread's worker calls raise `Cancelled`."""
    token = _cancel.set(event)
    try:
        yield
    finally:
        _cancel.reset(token)


def check_cancelled() -> None:
    if (event := _cancel.get()) is not None and event.is_set():
        raise Cancelled


def _resident_bytes(pid: int) -> int:
    """Of a process and all below it; one that ends while we look counts as nothing."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    except (OSError, IndexError):
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(_resident_bytes(int(c)) for c in " ".join(lists).split())


class _Process:
    """One child process. A worker replaces it after each failure."""

    def __init__(self, preload: Sequence[str], env: Mapping[str, str], arena_bytes: int) -> None:
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
        ours.settimeout(_POLL_SECONDS)
        watched, self._lifeline = os.pipe()
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed by kill)
        fcntl.fcntl(self._output, fcntl.F_SETFL, os.O_APPEND)  # So that emptying it rewinds the child too.
        descriptors = (theirs.fileno(), watched, arena := new_arena(arena_bytes))
        arguments = [str(Path(__file__).parents[2]), *map(str, descriptors), *preload]
        with theirs:
            # Jupyter interrupts a whole process group, and SIGINT inside NVRTC ends the process: hence a
            # session of its own. -P keeps a stray numpy.py beside the notebook from being imported.
            self.popen = subprocess.Popen(
                [sys.executable, "-u", "-P", "-c", _BOOTSTRAP, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=descriptors,
                start_new_session=True,
                env={**os.environ, **env},
            )
        self.channel = Channel(ours, arena)
        os.close(watched)
        os.close(arena)

    def read_output(self) -> str:
        size = os.fstat(self._output.fileno()).st_size
        if not size:
            return ""
        text = os.pread(self._output.fileno(), _OUTPUT_LIMIT, 0).decode(errors="replace")
        self._output.truncate(0)
        return text if size <= _OUTPUT_LIMIT else f"{text}\n[{size - _OUTPUT_LIMIT} more bytes left out]\n"

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.close()
        # A driver can take seconds to tear a busy context down, and nobody should wait for that.
        threading.Thread(target=self.popen.wait, name="workbench-reaper", daemon=True).start()

    def close(self) -> None:
        self.channel.close()
        self._output.close()
        os.close(self._lifeline)


class Worker:
    """A child process that runs importable functions, one call at a time.

    An interrupt, a timeout or a crash costs the child alone: it is killed, and a fresh one starts warming up.
    Up to `arena_bytes` of a call's arrays travel by shared memory. The next call overwrites them, so keep none.
    """

    def __init__(
        self, name: str, *, preload: Sequence[str] = (), env: Mapping[str, str] | None = None, arena_bytes: int = 0
    ) -> None:
        self.name = name
        self.memory_limit: int | None = None  # In bytes, for the child and its own children together.
        self._spawn = functools.partial(_Process, tuple(preload), dict(env or {}), arena_bytes)
        self._process: _Process | None = None
        self._lock = threading.Lock()
        _workers.add(self)

    @property
    def pid(self) -> int | None:
        return process.popen.pid if (process := self._process) else None

    def start(self) -> None:
        """Starts the child if there is none, without waiting for it."""
        if self._lock.acquire(blocking=False):
            try:
                self._running()
            finally:
                self._lock.release()

    def stop(self) -> None:
        with self._lock:
            self._discard()

    def call(
        self,
        function: Callable[..., T],
        *arguments: Any,
        timeout: float | None = None,
        on_event: Callable[[Any], None] | None = None,
    ) -> T:
        """Returns `function(*arguments)` from the child, or raises what it raised.

        `timeout` runs from when the function starts, so that it never includes the child's start-up.
        """
        request = encode((_directory(), sys.path, timeout)) + encode((function, arguments))
        check_cancelled()
        while not self._lock.acquire(timeout=_POLL_SECONDS):
            check_cancelled()
        try:
            process = self._running()
            retiring = True
            try:
                kind, (value, retiring) = self._exchange(process, request, on_event)
            finally:
                process.read_output()  # So that a later crash is reported with its own output alone.
                if retiring:
                    self._discard()
                    self._running()
        finally:
            self._lock.release()
        if kind == "error":
            raise value
        return value  # type: ignore[no-any-return]

    def _exchange(self, process: _Process, request: Parts, on_event: Callable[[Any], None] | None) -> Any:
        limits: list[tuple[float, float]] = []

        def waiting() -> None:
            check_cancelled()
            for deadline, seconds in limits:
                if time.monotonic() > deadline:
                    raise WorkerTimeout(f"The {self.name} worker took more than {seconds:g} s.")
            if self.memory_limit and _resident_bytes(process.popen.pid) > self.memory_limit:
                raise WorkerMemoryError(f"The {self.name} worker grew past {self.memory_limit >> 20} MiB.")

        try:
            process.channel.send(request, waiting, request=True)
            while True:
                kind, value = message = decode(process.channel.receive(waiting))
                if kind == "limit" and value is None:
                    limits.pop()
                elif kind == "limit":
                    limits.append((time.monotonic() + value, value))
                elif kind == "event":
                    if on_event:
                        on_event(value)
                    waiting()
                else:
                    return message
        except (EOFError, ConnectionError):
            raise self._died(process) from None

    def _died(self, process: _Process) -> WorkerDied:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.popen.wait(2)
        status = process.popen.returncode
        output = process.read_output()
        how = f"signal {-status}, {signal.strsignal(-status)}" if status and status < 0 else f"status {status}"
        return WorkerDied(f"The {self.name} worker ended ({how}).\n{output[-2000:]}".rstrip(), status, output)

    def _running(self) -> _Process:
        if self._process and self._process.popen.poll() is not None:
            self._discard()
        if self._process is None:
            self._process = self._spawn()
        return self._process

    def _discard(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()

    def _disown(self) -> None:
        """After a fork the child belongs to the other process, and our copy of its lifeline must close."""
        if self._process:
            self._process.close()
        self._process = None
        self._lock = threading.Lock()


def _directory() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return "/"


def _after_fork() -> None:
    for worker in _workers:
        worker._disown()


_workers: weakref.WeakSet[Worker] = weakref.WeakSet()
os.register_at_fork(after_in_child=_after_fork)
