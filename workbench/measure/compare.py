"""Holds one array against its reference, where there is no case and no kernel to run again."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.errors import LaunchError
from workbench.measure.records import Check
from workbench.measure.verdict.judge import Output, Verdict
from workbench.measure.verdict.tolerance import default_rtol
from workbench.runtime.binding.dtypes import is_float

__all__ = ["compare", "conform", "default_rtol", "fits"]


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


def compare(
    got: NDArray[Any],
    reference: NDArray[Any],
    *,
    name: str = "",
    rtol: float | None = None,
    atol: float | None = None,
) -> Check:
    """With `rtol` or `atol`, it passes if `max|got - ref| <= atol + rtol * max|ref|`; otherwise by the default rule.

    There are no warnings: without reruns, honest cancellation would raise them.
    """
    reference = conform(f"expect[{name!r}]", np.asarray(reference), got.shape, got.dtype)
    return dataclasses.replace(Verdict([Output(name, got, reference, rtol, atol)]).check(), warnings=())
