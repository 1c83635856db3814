"""Pickled messages over a socket. Array contents travel beside the pickle, so they are copied only once."""

from __future__ import annotations

import mmap
import pickle
import socket
import struct
from collections.abc import Callable
from typing import Any

_LENGTH = struct.Struct("<Q")
_MAPPED = 1 << 20

Parts = list[Any]  # Buffers: the pickle, then what it left out of band.


def encode(message: object) -> Parts:
    buffers: list[pickle.PickleBuffer] = []
    head = pickle.dumps(message, protocol=5, buffer_callback=buffers.append)
    return [memoryview(head), *(buffer.raw() for buffer in buffers)]


def decode(parts: Parts) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


class Channel:
    """One end. If the socket has a timeout, `waiting` runs each time it passes, and may raise to give up."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection

    def send(self, parts: Parts, waiting: Callable[[], None] = lambda: None) -> None:
        sizes = struct.pack(f"<{len(parts) + 1}Q", len(parts), *(part.nbytes for part in parts))
        for part in (memoryview(sizes), *parts):
            while part.nbytes:
                try:
                    part = part[self._socket.send(part) :]
                except TimeoutError:
                    waiting()

    def receive(self, waiting: Callable[[], None] = lambda: None) -> Parts:
        """Raises `EOFError` once the other end has gone."""
        (count,) = _LENGTH.unpack(self._read(_LENGTH.size, waiting))
        sizes = struct.unpack(f"<{count}Q", self._read(count * _LENGTH.size, waiting))
        return [self._read(size, waiting) for size in sizes]

    def _read(self, size: int, waiting: Callable[[], None]) -> Any:
        # A bytearray is zeroed page by page; a populated mapping gets its pages in one call.
        flags = mmap.MAP_PRIVATE | mmap.MAP_POPULATE
        buffer = mmap.mmap(-1, size, flags=flags) if size >= _MAPPED else bytearray(size)
        rest = memoryview(buffer)
        while rest.nbytes:
            try:
                received = self._socket.recv_into(rest)
            except TimeoutError:
                waiting()
                continue
            if not received:
                raise EOFError
            rest = rest[received:]
        return buffer

    def close(self) -> None:
        self._socket.close()
