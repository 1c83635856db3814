"""Numba's device arrays, streams and events on host memory, for a machine with no GPU, where its own only raise."""

from __future__ import annotations

import contextlib
import importlib
import math
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from workbench.errors import WorkbenchWarning

Array = np.ndarray[Any, Any]


class DeviceArray(Array):
    def copy_to_host(self, ary: Array | None = None, stream: Any = 0) -> Array:
        return np.array(self) if ary is None else _copy(ary, self)

    def copy_to_device(self, ary: Array, stream: Any = 0) -> None:
        _copy(self, ary)

    def is_c_contiguous(self) -> bool:
        return self.flags.c_contiguous

    def is_f_contiguous(self) -> bool:
        return self.flags.f_contiguous

    @property
    def alloc_size(self) -> int:
        return self.nbytes


class Stream:
    """Work in the simulator is over when its call returns, so there is never any to wait for."""

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, 0

    def synchronize(self) -> None:
        pass

    def auto_synchronize(self) -> contextlib.nullcontext[Stream]:
        return contextlib.nullcontext(self)

    def add_callback(self, callback: Callable[[Stream, int, Any], object], arg: Any = None) -> None:
        callback(self, 0, arg)


class Event:
    def __init__(self, timing: bool = True) -> None:
        pass

    def record(self, stream: Any = 0) -> None:
        pass

    wait = synchronize = record

    def query(self) -> bool:
        return True

    def elapsed_time(self, evtend: Event) -> float:
        warnings.warn(
            "With no GPU nothing is timed, so the time between events is nan.", WorkbenchWarning, stacklevel=2
        )
        return math.nan


def _copy(target: Array, source: Array) -> Array:
    """A copy of bytes neither converts nor broadcasts."""
    source = np.asarray(source)
    if target.dtype != source.dtype:
        raise TypeError(f"incompatible dtype: {target.dtype} vs. {source.dtype}")
    if target.squeeze().shape != source.squeeze().shape:
        raise ValueError(f"incompatible shape: {target.shape} vs. {source.shape}")
    target[...] = source.reshape(target.shape)
    return target


def _host_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: Any = "C", *_: Any, **__: Any
) -> Array:
    if strides is None:
        return np.zeros(shape, dtype, order)
    lengths = np.atleast_1d(shape)
    size = int(np.dot(np.maximum(lengths - 1, 0), np.atleast_1d(strides))) + np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, bytearray(size), strides=strides)


def _device_array(*arguments: Any, **keywords: Any) -> DeviceArray:
    return _host_array(*arguments, **keywords).view(DeviceArray)


def _host_array_like(ary: Array, *_: Any, **__: Any) -> Array:
    return np.zeros_like(ary, order="A", subok=False)


def _device_array_like(ary: Array, *_: Any, **__: Any) -> DeviceArray:
    return _host_array_like(ary).view(DeviceArray)


def _to_device(obj: Any, stream: Any = 0, copy: bool = True, to: DeviceArray | None = None) -> DeviceArray:
    if to is None and isinstance(obj, DeviceArray):
        return obj
    array = _device_array_like(np.asarray(obj)) if to is None else to
    if copy:
        array.copy_to_device(obj)
    return array


@contextlib.contextmanager
def _mapped(*arrays: Array, **_: Any) -> Iterator[Any]:
    views = [each.view(DeviceArray) for each in arrays]
    yield views[0] if len(views) == 1 else views


_API: dict[str, Callable[..., Any]] = {
    "to_device": _to_device,
    **dict.fromkeys(("device_array", "managed_array", "mapped_array"), _device_array),
    **dict.fromkeys(("device_array_like", "mapped_array_like"), _device_array_like),
    "pinned_array": _host_array,
    "pinned_array_like": _host_array_like,
    "mapped": _mapped,
    **dict.fromkeys(("pinned", "defer_cleanup"), lambda *arrays: contextlib.nullcontext()),
    **dict.fromkeys(("stream", "default_stream", "legacy_default_stream", "per_thread_default_stream"), Stream),
    "event": Event,
    "event_elapsed_time": Event.elapsed_time,
    **dict.fromkeys(("synchronize", "close"), lambda: None),
    "select_device": lambda device_id: None,
}


def install(cell: str) -> None:
    """For good, since the cell's functions may be called later. Numba is imported only if the cell will import it."""
    if re.search(r"^\s*(from numba\b.*\bcuda|import numba\.cuda)\b", cell, re.MULTILINE):
        with contextlib.suppress(Exception):  # The cell's own import will raise it again.
            importlib.import_module("numba.cuda")
    if cuda := sys.modules.get("numba.cuda"):
        vars(cuda).update(_API)
