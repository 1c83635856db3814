"""Repeats a product that has passed every check, on CuPy arrays or tensors of the same layouts, without the checks."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from workbench.errors import LaunchError
from workbench.ops.operands import Workspace
from workbench.ops.ozaki.launchers import PackedKernels, PackedLauncher
from workbench.ops.ozaki.product import Product
from workbench.ops.shortcuts import given_stream
from workbench.options import stamp
from workbench.runtime import ArrayView

# Takes `a`, `b`, `out` and `stream`. It gives the result, or None if the caller must take the checked path.
_Repeat = Callable[[Any, Any, Any, Any], Any]

_KEPT = 256

_known: dict[tuple[Any, ...], tuple[object, _Repeat]] = {}


def _key(a: Any, b: Any, count: int | None) -> tuple[Any, ...]:
    return type(a), type(b), a.shape, b.shape, count


def take(a: Any, b: Any, count: int | None, out: Any, stream: Any) -> Any:
    """The result, or None if the checked path must make it. That path raises every error and warning."""
    try:
        known = _known.get(key := _key(a, b, count))
    except (AttributeError, TypeError, RuntimeError):  # One is no array.
        return None
    if not known or known[0] != stamp():
        return None
    if (result := known[1](a, b, out, stream)) is None:
        _known.pop(key, None)
    return result


def add(product: Product, kernels: PackedKernels, a: ArrayView, b: ArrayView, c: ArrayView, count: int | None) -> None:
    """After `product` has written straight into `c`."""
    if repeat := _repeat(product, kernels, a, b, c):
        if len(_known) >= _KEPT:
            _known.clear()
        _known[_key(a.owner, b.owner, count)] = stamp(), repeat


def _repeat(product: Product, kernels: PackedKernels, a: ArrayView, b: ArrayView, c: ArrayView) -> _Repeat | None:
    arrays, device = a.library, a.device
    if device is None or b.library is not arrays or c.library is not arrays:
        return None
    read_a, read_b, read_out = (arrays.address_reader(view, "same") for view in (a, b, c))
    allocate = arrays.allocator(a, c)
    if not (read_a and read_b and read_out and allocate):
        return None
    current_stream, mark, cuda = arrays.stream_reader(), arrays.write_marker(), kernels.cuda
    (a_low, a_high), (b_low, b_high), (c_low, c_high) = (view.span() for view in (a, b, c))
    place, kind, dense = dataclasses.replace(a, owner=None), type(c.owner), c.contiguous

    def multiply(handle: int, a: int, b: int, c: int) -> bool:
        try:
            return product.run(PackedLauncher(kernels, handle), a, b, c).moduli is not None
        except (LaunchError, MemoryError, RuntimeError):
            return False

    def repeat(a: Any, b: Any, out: Any, stream: Any) -> Any:
        left, right = read_a(a), read_b(b)
        if left is None or right is None or cuda.runtime.getDevice() != device:
            return None
        if any(getattr(each, "requires_grad", False) for each in (a, b, out)):
            return None
        handle = current_stream(device) if stream is None else given_stream(stream, current_stream(device), out)
        if handle is None:
            return None
        if out is not None:
            c, target = out, read_out(out) if type(out) is kind else None
        else:
            c, target = (allocate(a) if dense else None) or (None, None)
        if target is None or (left | right | target) & 7:
            return None
        low, high = target + c_low, target + c_high
        if (left + a_low < high and low < left + a_high) or (right + b_low < high and low < right + b_high):
            return None
        if cuda.get_current_stream(device).ptr == handle:
            done = multiply(handle, left + a_low, right + b_low, low)
        else:
            with Workspace("ozaki_gemm", [place], handle).current():
                done = multiply(handle, left + a_low, right + b_low, low)
        if done and out is not None:
            mark((out,))
        return c if done else None

    return repeat
