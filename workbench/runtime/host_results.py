"""What a host function returned or threw, from the bytes that exports.h wrote."""

from __future__ import annotations

import ctypes
import math
import signal
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from workbench.compiler.host import MAIN, Function, Kind
from workbench.errors import LaunchError
from workbench.runtime.interop import Bytes
from workbench.runtime.relocations import tensor

MOST_BYTES = 1 << 14
_NAMES = {number: name for name, number in tensor.SCALAR_TYPES.items()}
_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_DLPACK = b"dltensor"  # A capsule keeps a pointer to its name.


def ending(function: Function, status: int) -> str:
    """For a process that has ended with this status, or on the signal that is its negative."""
    if status < 0:
        return f"{function.name}() ended on signal {-status} ({signal.strsignal(-status)})."
    return f"main() returned {status}." if function.number == MAIN else f"{function.name}() called exit({status})."


def read(function: Function, threw: bool, size: int, data: bytes, fetch: Callable[[int, int], Bytes]) -> Any:
    """A tensor comes as a NumPy array, which `fetch` copies, unless it was shared."""
    if threw:
        said = data.decode(errors="replace").partition("\nException raised from")[0].strip()
        raise LaunchError(f"{function.name}() threw an exception{f': {said}' if said else '.'}")
    if size > MOST_BYTES:
        raise LaunchError(f"{function.name}() returned over {MOST_BYTES >> 10} KiB of values or tensors' layouts.")
    if function.returns is Kind.VALUE:
        return np.frombuffer(data, function.result.dtype)[0]
    if function.returns not in (Kind.TENSOR, Kind.OPTIONAL_TENSOR, Kind.TENSORS):
        return None
    tensors = [_tensor(function, layout, fetch) for layout in np.frombuffer(data, tensor.LAYOUT)]
    return tuple(tensors) if function.returns is Kind.TENSORS else tensors[0]


def plain(returned: Any, device: int | None = None) -> Any:
    """What `read` gave, for the user: a number as Python's own, and an array as a tensor on `device`."""
    if isinstance(returned, tuple):
        return tuple(plain(each, device) for each in returned)
    if not isinstance(returned, np.ndarray):
        return returned.item() if isinstance(returned, np.number | np.bool_) else returned
    import torch

    made = torch.empty(returned.shape, dtype=getattr(torch, returned.dtype.name), device="cpu")
    ctypes.memmove(made.data_ptr(), returned.ctypes.data, returned.nbytes)
    return made if device is None else made.cuda(device)


def _tensor(function: Function, layout: Any, fetch: Callable[[int, int], Bytes]) -> Any:
    if layout["dtype"] < 0:
        return None
    if layout["owner"]:
        import torch

        return torch.from_dlpack(_capsule(int(layout["owner"]), _DLPACK, None))
    if (name := _NAMES.get(int(layout["dtype"]))) is None:
        raise LaunchError(f"{function.name}() returned a tensor whose dtype NumPy cannot hold.")
    dtype, shape = np.dtype(getattr(ml_dtypes, name, name)), layout["sizes"][: layout["axes"]].tolist()
    return np.ndarray(shape, dtype, fetch(int(layout["data"]), math.prod(shape) * dtype.itemsize))
