"""Holds a result against its reference: `max|got - ref| <= atol + rtol * max|ref|`, and integers exactly."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from workbench.errors import LaunchError
from workbench.measure.records import Check, Mismatch
from workbench.runtime.binding.dtypes import is_float

T = TypeVar("T")

# By the result's real dtype. Narrower floats get twice their epsilon.
RTOL = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 1.6e-2}

_finfo: Callable[[np.dtype[Any]], Any] = ml_dtypes.finfo
_CHUNK = 1 << 16  # The temporaries of one chunk stay in the CPU's cache.


class _Part(NamedTuple):
    max_abs: float
    squared_error: float
    squared_reference: float
    max_ulp: float
    wrong: int
    first_wrong: int


def default_rtol(dtype: np.dtype[Any]) -> float:
    info = _finfo(dtype)
    return RTOL.get(info.dtype.name, 2 * float(info.eps))


def conform(name: str, reference: NDArray[Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """`reference` in the result's shape. A scalar is broadcast, and either side may be flat."""
    numeric = reference.dtype.kind in "biufc" or is_float(reference.dtype)
    if reference.dtype.names != dtype.names or not (numeric or dtype.names):
        raise LaunchError(f"expect[{name!r}] holds {reference.dtype}, which cannot be compared with {dtype}.")
    if reference.ndim == 0:
        return np.broadcast_to(reference, shape)
    ours, theirs = (tuple(length for length in s if length != 1) for s in (shape, reference.shape))
    if reference.size != math.prod(shape) or (ours != theirs and min(len(ours), len(theirs)) > 1):
        raise LaunchError(f"expect[{name!r}] has shape {reference.shape}, and the argument has {shape}.")
    return reference.reshape(shape)


def compare(
    got: NDArray[Any],
    reference: NDArray[Any],
    *,
    name: str = "",
    rtol: float | None = None,
    atol: float | None = None,
) -> Check:
    """A NaN or an infinity passes only where the reference has the same; anywhere else the error is infinite."""
    reference = conform(name, np.asarray(reference), got.shape, got.dtype)
    if got.dtype.names:
        fields = got.dtype.names
        return worst(compare(got[f], reference[f], name=f"{name}.{f}", rtol=rtol, atol=atol) for f in fields)
    flat, wanted = got.reshape(-1), reference.reshape(-1)
    exact = got.dtype.kind in "biu"
    largest = max(_over_chunks(flat.size, lambda chunk: _largest(wanted[chunk])), default=0.0)
    allowed = 0.0 if exact else (atol or 0.0) + (default_rtol(got.dtype) if rtol is None else rtol) * largest
    # Extreme values are scaled to near 1, so that their squares neither overflow nor vanish.
    unit = 1.0 if 1e-60 < largest < 1e60 else 2.0 ** min(max(math.frexp(largest)[1], -1000), 1000)
    # A bool goes by its byte, or the poison of a `wb.out` would pass for true.
    raw = flat.view(np.uint8) if flat.dtype.kind == "b" else flat
    parts = _over_chunks(flat.size, lambda chunk: _part(raw[chunk], wanted[chunk], chunk.start, allowed, unit))

    mismatch = None
    if wrong := sum(part.wrong for part in parts):
        at = next(part.first_wrong for part in parts if part.wrong)
        index = tuple(int(i) for i in np.unravel_index(at, got.shape))
        mismatch = Mismatch(name, index, str(flat[at]), str(wanted[at]), allowed, wrong)
    error, norm = sum(part.squared_error for part in parts), sum(part.squared_reference for part in parts)
    return Check(
        ok=not wrong,
        max_abs=max((part.max_abs for part in parts), default=0.0),
        rel_l2=math.sqrt(error / norm) if norm else math.inf if error else 0.0,
        max_ulp=max((part.max_ulp for part in parts), default=0.0),
        mismatch=mismatch,
    )


def worst(checks: Iterable[Check]) -> Check:
    """Several checks as one: the worst of each figure, and the first mismatch."""
    first, *rest = every = list(checks)
    if not rest:
        return first
    return dataclasses.replace(
        first,
        ok=all(check.ok for check in every),
        max_abs=max(check.max_abs for check in every),
        rel_l2=max(check.rel_l2 for check in every),
        max_ulp=max(check.max_ulp for check in every),
        mismatch=next((check.mismatch for check in every if check.mismatch), None),
        modelled=any(check.modelled for check in every),
    )


def _over_chunks(size: int, function: Callable[[slice], T]) -> list[T]:
    chunks = [slice(start, start + _CHUNK) for start in range(0, size, _CHUNK)]
    if len(chunks) < 8:
        return list(map(function, chunks))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        return list(pool.map(function, chunks))


def _wide(values: NDArray[Any]) -> NDArray[Any]:
    """At least float64; a long-double reference keeps its precision."""
    return values.astype(
        np.promote_types(values.dtype, np.float64) if values.dtype.kind in "fc" else np.float64, copy=False
    )


def _largest(reference: NDArray[Any]) -> float:
    size = np.abs(reference if reference.dtype == np.float32 else _wide(reference))
    largest = float(size.max())
    return largest if math.isfinite(largest) else float(size.max(initial=0.0, where=np.isfinite(size)))


@np.errstate(all="ignore")
def _part(got: NDArray[Any], reference: NDArray[Any], start: int, allowed: float, unit: float) -> _Part:
    have, want = _wide(got), _wide(reference)
    error, size = (
        np.abs(have - want).astype(np.float64, copy=False),
        np.abs(want).astype(np.float64, copy=False),
    )
    if got.dtype.kind in "biu" and reference.dtype.kind in "biu":
        # Past 2**53, float64 cannot tell neighbours apart.
        error = np.where(got != reference, np.maximum(error, 1.0), 0.0)
    if not math.isfinite(max_abs := float(error.max())):
        agree = (have == want) | (np.isnan(have) & np.isnan(want))
        error = np.where(agree, 0.0, np.where(np.isfinite(error), error, np.inf))
        size = np.where(np.isfinite(size), size, 0.0)
        max_abs = float(error.max())
    wrong = np.flatnonzero(error > allowed) if max_abs > allowed else np.empty(0, int)
    max_ulp = max_abs if got.dtype.kind in "biu" else float((error / _spacing(size, got.dtype)).max())
    return _Part(
        max_abs, _squared(error, unit), _squared(size, unit), max_ulp, wrong.size, start + int(wrong[:1].sum())
    )


def _squared(values: NDArray[np.float64], unit: float) -> float:
    scaled = values if unit == 1 else values / unit
    return float(np.einsum("i,i", scaled, scaled))


def _spacing(size: NDArray[np.float64], dtype: np.dtype[Any]) -> NDArray[np.float64]:
    """The gap between neighbouring values of `dtype` at each magnitude."""
    info = _finfo(dtype)
    spacing: NDArray[np.float64] = (size.view(np.uint64) & np.uint64(0x7FF << 52)).view(np.float64)
    spacing *= float(info.eps)
    return np.maximum(spacing, float(info.smallest_subnormal), out=spacing)
