"""Arrays of any library. Each library is a module here that implements `ArrayLibrary`, and an entry of `LIBRARIES`."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.errors import LaunchError
from workbench.runtime.interop import streams
from workbench.runtime.interop.blank import Blank, Blanks
from workbench.runtime.interop.cupy import CuPy
from workbench.runtime.interop.exchange import Exchange
from workbench.runtime.interop.jax import Jax
from workbench.runtime.interop.library import ArrayLibrary, ArrayView, Bytes, as_dtype, dtype_name, host_memory
from workbench.runtime.interop.numpy import NumPy
from workbench.runtime.interop.strides import StridedArray, strided
from workbench.runtime.interop.torch import PyTorch, is_symbolic, skips_launch

# The first that knows a value gets it. `Exchange` would take most of the others' arrays, so it is last.
LIBRARIES: list[ArrayLibrary] = [NumPy(), CuPy(), PyTorch(), Blanks(), Jax(), Exchange()]


def view_array(value: Any) -> ArrayView | None:
    """Describes `value` without copying it, or gives None if it is no array."""
    if type(value) is StridedArray:
        return (view := view_array(value.array)) and dataclasses.replace(view, strided=True)
    for library in LIBRARIES:
        if view := library.view(value):
            return view
    return None


def to_host(value: Any) -> NDArray[Any]:
    """Any array, or anything that NumPy can make one of, as a NumPy array."""
    if isinstance(value, Blank):
        raise LaunchError("wb.out(...) has no contents to read.")
    if isinstance(value, np.ndarray) or (view := view_array(value)) is None:
        return np.asarray(value)
    low, high = view.bounds
    if view.device is None:
        memory = host_memory(low, high - low).copy()
    else:
        memory = streams.download(view.device, [view.stream], low, high - low)
    return np.ndarray(view.shape, view.dtype, memory, view.address - low, view.strides)
