"""Making a GPU current, without making a context on any other.

`with cupy.cuda.Device(1)` ends in `cudaSetDevice(0)` on a thread that had no GPU current. Since CUDA 12 that creates
a context on GPU 0, which takes memory there, or fails if another process holds it. So this goes through the driver,
whose current context the runtime API, CuPy and PyTorch all follow.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any


@functools.cache
def _libraries() -> tuple[Any, Any]:
    import cupy
    from cuda.bindings import driver

    return cupy.cuda, driver


@functools.cache
def _primary_context(index: int) -> Any:
    cupy_cuda, driver = _libraries()
    status, device = driver.cuDeviceGet(index)
    if not status:
        status, context = driver.cuDevicePrimaryCtxRetain(device)
    if status:
        raise cupy_cuda.driver.CUDADriverError(int(status))
    return context


@contextlib.contextmanager
def on_gpu(index: int, *, stay: bool = False) -> Iterator[None]:
    """Makes the GPU's primary context current for the block. It stays so if that GPU was the thread's already."""
    cupy_cuda, driver = _libraries()
    stay = cupy_cuda.runtime.getDevice() == index or stay  # This starts the driver too, and makes no context.
    _, previous = driver.cuCtxGetCurrent()
    driver.cuCtxSetCurrent(_primary_context(index))
    try:
        yield
    finally:
        if not stay:
            driver.cuCtxSetCurrent(previous)
