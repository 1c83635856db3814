"""Collects what C libraries write to this process's standard streams."""

from __future__ import annotations

import contextlib
import ctypes
import io
import os
import tempfile
import threading
from collections.abc import Iterator

_LIMIT = 1 << 20
_redirecting = threading.RLock()


@contextlib.contextmanager
def captured(active: bool = True) -> Iterator[io.StringIO]:
    """Redirects file descriptors 1 and 2; the text is in the yielded buffer once the block has ended."""
    text = io.StringIO()
    if not active:
        yield text
        return
    libc = ctypes.CDLL(None)
    with _redirecting, tempfile.TemporaryFile() as sink:
        libc.fflush(None)
        saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            for descriptor in saved:
                os.dup2(sink.fileno(), descriptor)
            yield text
        finally:
            libc.fflush(None)
            for descriptor, original in saved.items():
                os.dup2(original, descriptor)
                os.close(original)
            text.write(os.pread(sink.fileno(), _LIMIT, 0).decode(errors="replace"))
            if (extra := os.fstat(sink.fileno()).st_size - _LIMIT) > 0:
                text.write(f"\n[{extra} more bytes left out]\n")
