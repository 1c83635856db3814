"""The worker's side: serve calls until the parent goes away."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from workbench.errors import WorkbenchError
from workbench.worker.channel import Channel, Parts, decode, encode

_channel: Channel | None = None
_sending = threading.Lock()
_retiring = False
_listener: ContextVar[Callable[[Any], None] | None] = ContextVar("workbench_listener", default=None)


def in_worker() -> bool:
    return _channel is not None


def _send(kind: str, value: object) -> None:
    if _channel is not None:
        with _sending:
            _channel.send(encode((kind, value)))


def emit(event: object) -> None:
    """Hands `event` to the nearest listener: one set by `listening`, else the caller's `on_event`."""
    if listener := _listener.get():
        listener(event)
    else:
        _send("event", event)


@contextlib.contextmanager
def listening(on_event: Callable[[Any], None] | None) -> Iterator[None]:
    """Receives the events of a function that is called directly, as `Worker.call` would."""
    token = _listener.set(on_event or _listener.get())
    try:
        yield
    finally:
        _listener.reset(token)


def retire() -> None:
    """Asks to be replaced after this call, because the process can no longer be trusted."""
    global _retiring
    _retiring = True


@contextlib.contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Has the parent kill this worker if the block outlasts `seconds`. Outside a worker it does nothing."""
    if seconds is None:
        yield
        return
    _send("limit", seconds)
    try:
        yield
    finally:
        _send("limit", None)


def _end_with_parent(lifeline: int) -> None:
    # PR_SET_PDEATHSIG would fire when the *thread* that started us ends, so a pipe stands in for it.
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


def _answer(request: Parts) -> Parts:
    try:
        # The caller's import path comes first, because unpickling the function needs it.
        directory, sys.path[:], timeout = decode(request[:1])
        with contextlib.suppress(OSError):
            os.chdir(directory)
        function, arguments = decode(request[1:])
        with time_limit(timeout):
            result = function(*arguments)
        return encode(("result", (result, _retiring)))
    except Exception as error:
        if not isinstance(error, WorkbenchError):
            error.add_note("In the worker:\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip())
        try:
            reply = encode(("error", (error, _retiring)))
            decode(reply)
        except Exception:
            return encode(("error", (RuntimeError(f"{type(error).__name__}: {error}"), _retiring)))
        return reply


def serve(connection: int, lifeline: int, arena: int, preload: Sequence[str]) -> None:
    global _channel
    for descriptor in (connection, lifeline):
        os.set_inheritable(descriptor, False)
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
    _channel = channel = Channel(socket.socket(fileno=connection), arena)
    os.close(arena)
    for name in preload:
        # The call that needs a module that is broken will raise the error where someone sees it.
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    libc = ctypes.CDLL(None)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            reply = _answer(channel.receive())
            libc.fflush(None)
            with _sending:
                channel.send(reply)
            del reply
    os._exit(0)
