"""The process that runs host code: its calls to the CUDA runtime, its memory and its output. See runtime.cpp."""

from __future__ import annotations

import bisect
import contextlib
import os
import select
import signal
import socket
import struct
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from workbench.compiler import symbols
from workbench.compiler.cpp.unit import file_name
from workbench.compiler.host import binutils
from workbench.compiler.model import Source
from workbench.runtime.interop import Bytes
from workbench.runtime.program_output import Printer

_REQUEST, _ORDER, _ANSWER = struct.Struct("<96sQ12Q96Q"), struct.Struct("<4Q"), struct.Struct("<2Q")
_RETURN, _READ, _WRITE, _MAP, _UNMAP, _BLOCK, _PRINT, _LENGTH, _PROTECT = range(9)
_POLL_SECONDS = 0.05
_LARGEST_FRAME = 1 << 30  # A wider gap lies between two stacks.

Frames = tuple[int, ...]  # Return addresses, the innermost first.


@dataclass(frozen=True)
class Request:
    name: str
    thread: int
    arguments: tuple[int, ...]
    frames: Frames


class Unmapped(Exception):
    """The process has no memory at the address that is this exception's argument."""


class Ended(Exception):
    """The process has ended."""


def int32(word: int) -> int:
    """An `int` argument, whose word's upper half holds anything."""
    return (word + 2**31) % 2**32 - 2**31


class Process:
    """`poll` is called while it is waited for, and may raise. `shared_memory` is the file that `map` maps."""

    def __init__(self, executable: bytes, source: Source, shared_memory: int, poll: Callable[[], None]) -> None:
        self._directory = tempfile.TemporaryDirectory(prefix="workbench-")
        self._path = Path(self._directory.name, "main")
        self._path.write_bytes(executable)
        self._path.chmod(0o700)
        self._source, self._poll, self.printer = source, poll, Printer()
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._popen = subprocess.Popen(
                [self._path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                process_group=0,
                pass_fds=(theirs.fileno(), shared_memory),
                env={**os.environ, "WORKBENCH_RUNTIME": f"{theirs.fileno()} {shared_memory}"},
            )
        assert self._popen.stdout is not None
        self._outputs = [self._popen.stdout]
        self._executable, self._stack = executable, list[int]()  # Where each frame of the latest request begins.
        self.before_access: Callable[[int], None] = lambda address: None
        self.text = range(0)  # The addresses of the executable's code.

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._popen.pid, signal.SIGKILL)
        self._popen.wait()
        self.relay()
        assert self._popen.stdout is not None
        self._popen.stdout.close()
        self._channel.close()
        self._directory.cleanup()

    def status(self) -> int:
        """Waits for the process to end."""
        while self._popen.poll() is None:
            self._poll()
            self.relay(0.002)
        self.relay()
        return self._popen.returncode

    def relay(self, seconds: float = 0) -> None:
        """Passes on what it has printed so far, which is at most a pipe's worth."""
        if select.select(self._outputs, [], [], seconds)[0]:
            if data := os.read(self._outputs[0].fileno(), 1 << 20):
                self.printer.write(data)
            else:
                self._outputs.clear()

    def _wait(self, reading: bool) -> None:
        """The process may be blocked on its output meanwhile."""
        while True:
            ours = [self._channel]
            readable, writable, _ = select.select(
                self._outputs + ours * reading, ours * (not reading), [], _POLL_SECONDS
            )
            if any(each is not self._channel for each in readable):
                self.relay()
            self._poll()
            if writable or self._channel in readable:
                return
            if self._popen.poll() is not None:  # A child of its own may hold the socket open.
                raise Ended

    def _receive(self, into: memoryview) -> None:
        while len(into):
            self._wait(reading=True)
            try:
                count = self._channel.recv_into(into)
            except ConnectionError:
                count = 0
            if not count:
                raise Ended
            into = into[count:]

    def _send(self, data: memoryview) -> None:
        while len(data):
            try:
                data = data[self._channel.send(data, socket.MSG_DONTWAIT) :]
            except BlockingIOError:
                self._wait(reading=False)
            except ConnectionError:
                raise Ended from None

    def _order(self, kind: int, address: int, size: int = 0, offset: int = 0) -> None:
        self._send(memoryview(_ORDER.pack(kind, address % 2**64, size, offset)))

    def _ask(self, *order: int) -> tuple[int, int]:
        self._order(*order)
        self._receive(memoryview(answer := bytearray(_ANSWER.size)))
        return _ANSWER.unpack(answer)

    def request(self) -> Request:
        self._receive(memoryview(data := bytearray(_REQUEST.size)))
        name, thread, *words = _REQUEST.unpack(data)
        self._stack = sorted(filter(None, words[60:]))
        return Request(name.rstrip(b"\0").decode(), thread, tuple(words[:12]), tuple(filter(None, words[12:60])))

    def reply(self, value: int) -> None:
        self._order(_RETURN, value)

    def read(self, address: int, size: int) -> Bytes:
        self.before_access(address)
        if size and not self._ask(_READ, address, size)[0]:
            raise Unmapped(address)
        self._receive((data := np.empty(size, np.uint8)).data)
        return data

    def write(self, address: int, data: Bytes | bytes) -> None:
        self.before_access(address)
        if len(data) and not self._ask(_WRITE, address, len(data))[0]:
            raise Unmapped(address)
        self._send(memoryview(data))  # type: ignore[arg-type]

    def get(self, address: int, layout: str) -> tuple[Any, ...]:
        """`layout` is as for `struct`."""
        return struct.unpack(f"<{layout}", self.read(address, struct.calcsize(f"<{layout}")).data)

    def put(self, address: int, layout: str, *values: Any) -> None:
        self.write(address, struct.pack(f"<{layout}", *values))

    def is_mapped(self, address: int) -> bool:
        return bool(self._ask(_READ, address, 0)[0])

    def string(self, address: int) -> str:
        return self.read(address, self._ask(_LENGTH, address)[0]).tobytes().decode(errors="replace")

    def holder_of(self, address: int) -> tuple[str, range] | None:
        """What of the host's holds this address, and its addresses: an allocation, a variable or a stack frame."""
        stack, above = self._stack, bisect.bisect_right(self._stack, address)
        if 0 < above < len(stack) and stack[above] - stack[above - 1] < _LARGEST_FRAME:
            return "its function's local variables", range(address, stack[above])
        start, size = self._ask(_BLOCK, address)
        if size:
            return "a host allocation", range(start, start + size)
        offset = address - self.text.start
        for symbol, place in binutils.symbols(self._executable).variables.items() if 0 <= offset < 2**32 else ():
            if offset in place:
                start = self.text.start + place.start
                return f"the host's variable {symbols.array_name(symbol)}", range(start, start + len(place))
        return None

    def map(self, address: int, size: int, offset: int) -> bool:
        return bool(self._ask(_MAP, address, size, offset)[0])

    def protect(self, address: int, size: int, closed: bool) -> None:
        self._ask(_PROTECT, address, size, closed)

    def unmap(self, address: int, size: int) -> None:
        self._ask(_UNMAP, address, size)

    def print(self, text: str) -> None:
        """Through the process's own `stdout`, as the driver prints for kernels."""
        if data := text.encode():
            self._order(_PRINT, 0, len(data))
            self._send(memoryview(data))

    def line(self, frames: Sequence[int]) -> int | None:
        """The innermost line of the source among these frames. A return address may be on the line after its call."""
        offsets = [frame - 1 - self.text.start for frame in frames if frame in self.text]
        return binutils.line_in(str(self._path), offsets, file_name(self._source.name))
