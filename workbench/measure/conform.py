"""Fits a reference, or what a baseline returned, to the argument that it stands for."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.errors import LaunchError
from workbench.runtime.binding.dtypes import is_float


def fits(shape: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Whether two shapes are the same but for axes of length 1, or one is the other made flat."""
    ours, theirs = (tuple(length for length in each if length != 1) for each in (shape, other))
    return math.prod(shape) == math.prod(other) and (ours == theirs or min(len(ours), len(theirs)) <= 1)


def _numeric(dtype: np.dtype[Any]) -> bool:
    if dtype.names:
        return all(_numeric(dtype[name].base) for name in dtype.names)
    return dtype.kind in "biufc" or is_float(dtype)


def conform(subject: str, values: NDArray[Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """`values` in the shape of the argument that they stand for. A scalar is broadcast."""
    if values.dtype.names != dtype.names or not _numeric(values.dtype):
        raise LaunchError(f"{subject} holds {values.dtype}, which cannot be compared with {dtype}.")
    if values.ndim == 0:
        return np.broadcast_to(values, shape)
    if not fits(shape, values.shape):
        raise LaunchError(f"{subject} has shape {values.shape}, and the argument has {shape}.")
    return values.reshape(shape)
