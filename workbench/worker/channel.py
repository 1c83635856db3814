"""Pickled messages over a socket. Array contents travel beside the pickle, so they are copied only once."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import pickle
import socket
import struct
from collections.abc import Callable
from typing import Any

_LENGTH = struct.Struct("<Q")
_PLACE = struct.Struct("<QQ")  # A part's size, and where in the arena it starts.
_MAPPED = 1 << 20
_CLOSE_ON_EXEC = 1
_ON_SOCKET = 2**64 - 1

Parts = list[Any]  # Buffers: the pickle, then what it left out of band.


def encode(message: object) -> Parts:
    buffers: list[pickle.PickleBuffer] = []
    head = pickle.dumps(message, protocol=5, buffer_callback=buffers.append)
    return [memoryview(head), *(buffer.raw() for buffer in buffers)]


def decode(parts: Parts) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


def new_arena(size: int) -> int:
    """The descriptor of memory for two ends to share. Pages are taken as they are first used, and then kept."""
    # Pythons that are built for old systems, conda's among them, lack os.memfd_create.
    descriptor = int(ctypes.CDLL(None, use_errno=True).memfd_create(b"workbench-arena", _CLOSE_ON_EXEC))
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with contextlib.suppress(OSError):  # Under `ulimit -f` it stays empty, and the socket carries everything.
        os.ftruncate(descriptor, size)
    return descriptor


class Channel:
    """One end. If the socket has a timeout, `waiting` runs each time it passes, and may raise to give up.

    Large parts of a request lie in the `arena`, if they fit: a sweep sends the same arrays with each trial, and a
    socket would take ten times as long. They last until the next request.
    """

    def __init__(self, connection: socket.socket, arena: int) -> None:
        self._socket = connection
        self._arena = memoryview(mmap.mmap(arena, 0) if os.fstat(arena).st_size else b"")

    def send(self, parts: Parts, waiting: Callable[[], None] = lambda: None, *, request: bool = False) -> None:
        table, on_socket, free = [], [], 0
        for part in parts:
            if request and _MAPPED <= part.nbytes <= self._arena.nbytes - free:
                self._arena[free : free + part.nbytes] = part
                table.append(_PLACE.pack(part.nbytes, free))
                free += part.nbytes + -part.nbytes % mmap.PAGESIZE
            else:
                table.append(_PLACE.pack(part.nbytes, _ON_SOCKET))
                on_socket.append(part)
        for part in (memoryview(_LENGTH.pack(len(parts)) + b"".join(table)), *on_socket):
            while part.nbytes:
                try:
                    part = part[self._socket.send(part) :]
                except TimeoutError:
                    waiting()

    def receive(self, waiting: Callable[[], None] = lambda: None) -> Parts:
        """Raises `EOFError` once the other end has gone."""
        (count,) = _LENGTH.unpack(self._read(_LENGTH.size, waiting))
        table = _PLACE.iter_unpack(self._read(count * _PLACE.size, waiting))
        return [self._read(size, waiting) if at == _ON_SOCKET else self._arena[at : at + size] for size, at in table]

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
        self._arena.release()
