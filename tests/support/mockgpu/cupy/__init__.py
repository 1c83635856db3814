"""The parts of CuPy that the product and its tests use. Anything else is an AttributeError."""

import functools
import importlib.machinery

import numpy as np

from . import cuda
from ._arrays import apply, asarray, empty, from_dlpack, ndarray
from ._instruments import RawModule
from .cuda.memory import get_default_memory_pool

__all__ = ["RawModule", "asarray", "cuda", "empty", "from_dlpack", "get_default_memory_pool", "ndarray"]

# A Python kernel's modules go to the compiler by name if they are installed, and the compiler must get the real one.
__file__ = importlib.machinery.PathFinder.find_spec("cupy").origin


def _made_by(function):
    return lambda *arguments, **keywords: asarray(function(*arguments, **keywords))


array, arange, full, ones, zeros = map(_made_by, (np.array, np.arange, np.full, np.ones, np.zeros))


def empty_like(a):
    return empty(a.shape, a.dtype)


def ascontiguousarray(a, dtype=None):
    return a if a.flags.c_contiguous and dtype in (None, a.dtype) else a.astype(dtype or a.dtype)


def copyto(target, source):
    target[...] = source


def __getattr__(name):
    value = None if name.startswith("_") else getattr(np, name, None)
    if isinstance(value, np.ufunc):
        return functools.partial(apply, value)
    if isinstance(value, type) and issubclass(value, np.generic):
        return value
    raise AttributeError(f"The stand-in for CuPy has no {name}.")
