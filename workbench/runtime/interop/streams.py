"""Streams of any library as raw handles, ordering between them, and copies that respect them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from workbench.errors import LaunchError
from workbench.runtime.interop.contexts import on_gpu
from workbench.runtime.interop.library import ArrayView, Bytes

_LEGACY = 1  # The array interface's name for stream 0.


def stream_handle(stream: Any) -> int:
    """The `CUstream` of a CuPy, PyTorch or `__cuda_stream__` stream, or of a plain integer."""
    if isinstance(stream, int) and not isinstance(stream, bool) and stream >= 0:
        return stream
    for attribute in ("ptr", "cuda_stream"):
        if isinstance(handle := getattr(stream, attribute, None), int):
            return handle
    if protocol := getattr(stream, "__cuda_stream__", None):
        return int((protocol() if callable(protocol) else protocol)[1])
    raise LaunchError(f"stream must be a CuPy or PyTorch stream, or a stream's handle, not {stream!r}.")


def choose_stream(stream: Any, views: Sequence[ArrayView]) -> tuple[int, set[int]]:
    """The stream to launch on, and the other streams that the launch must be ordered against.

    With no `stream`, that of the first array's owner is taken. An explicit one is the caller's to order, except
    against a stream that an array exports.
    """
    owned = [view for view in views if view.stream is not None]
    if stream is None:
        handle = (owned[0].stream or 0) if owned else 0
    else:
        handle, owned = stream_handle(stream), [view for view in owned if view.exported]
    same = (0, _LEGACY) if handle in (0, _LEGACY) else (handle,)
    return handle, {view.stream for view in owned if view.stream is not None and view.stream not in same}


def is_capturing(handle: int) -> bool:
    """Whether work on this stream is being recorded into a CUDA graph, as that on the default stream never is."""
    import cupy

    return handle > _LEGACY and bool(cupy.cuda.runtime.streamIsCapturing(handle))


def order(before: Iterable[int], after: Iterable[int]) -> None:
    """Makes later work on each stream in `after` wait for the work now queued on each in `before`."""
    import cupy

    waiting = list(after)
    for stream in before if waiting else ():
        event = cupy.cuda.Event(disable_timing=True)
        cupy.cuda.runtime.eventRecord(event.ptr, stream)
        for other in waiting:
            cupy.cuda.runtime.streamWaitEvent(other, event.ptr)


def wait(device: int, streams: Iterable[int | None]) -> None:
    import cupy

    with on_gpu(device):
        for stream in streams:
            cupy.cuda.runtime.streamSynchronize(stream or 0)


def _copy(device: int, streams: Iterable[int | None], target: int, source: int, size: int) -> None:
    import cupy

    runtime = cupy.cuda.runtime
    wait(device, streams)
    if size:
        with on_gpu(device):
            runtime.memcpy(target, source, size, runtime.memcpyDefault)
            # A copy from pageable memory may return before it lands, and other streams would not wait.
            runtime.streamSynchronize(0)


def download(device: int, streams: Iterable[int | None], address: int, size: int) -> Bytes:
    """Device bytes, once `streams` have finished with them."""
    data = np.empty(size, np.uint8)
    _copy(device, streams, data.ctypes.data, address, size)
    return data


def upload(device: int, streams: Iterable[int | None], address: int, data: Bytes) -> None:
    """Overwrites device bytes, once `streams` have finished with them."""
    _copy(device, streams, address, data.ctypes.data, data.size)
