"""`wb.fwt`: the fast Walsh-Hadamard transform."""

from __future__ import annotations

import functools
import math
import numbers
import operator
import sys
from typing import Any

import numpy as np

from workbench.errors import LaunchError
from workbench.ops import library, operands
from workbench.ops.library import BuiltPass
from workbench.ops.operands import DType, Workspace
from workbench.ops.passes import Pass, Problem, choose_method, served_path, transform_passes
from workbench.ops.tiles import ELEMENTS
from workbench.options import Options
from workbench.runtime import ArrayView

MAX_BITS = 30

_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def plan(
    shape: tuple[int, ...],
    axis: int,
    dtype: DType,
    path: str,
    arch: str,
    *,
    scale: float = 1.0,
    aligned: bool = True,
    slices: int | None = None,
) -> tuple[Pass, ...]:
    """The passes for a dense array. `axis` counts from the front."""
    element, bits = ELEMENTS[dtype.name], shape[axis].bit_length() - 1
    inner = math.prod(shape[axis + 1 :]) * dtype.itemsize // element.size
    method = choose_method(path, element, arch, bits, inner)
    if 0 in shape:
        return ()
    return transform_passes(method, Problem(math.prod(shape[:axis]), bits, inner, aligned), scale, slices)


@functools.lru_cache(maxsize=256)
def _launches(
    shape: tuple[int, ...],
    axis: int,
    dtype: DType,
    path: str,
    scale: float,
    aligned: bool,
    options: Options,
    device: int | None,
) -> tuple[BuiltPass, ...]:
    options = library.targeting(options, device)
    path = served_path(path, ELEMENTS[dtype.name], options.arch)
    return library.prepare(plan(shape, axis, dtype, path, options.arch, scale=scale, aligned=aligned), options)


@functools.cache
def _is_supported(dtype: DType) -> bool:
    return dtype.name in ELEMENTS and dtype.isnative


def _checked_axis(shape: tuple[int, ...], dtype: DType, axis: Any) -> int:
    if not _is_supported(dtype):
        raise LaunchError(
            f"fwt: x is {dtype}, and must be one of {', '.join(ELEMENTS)}. Convert it, as with x.astype(np.float32)."
        )
    rank = len(shape)
    if not isinstance(axis, int | np.integer) or not -rank <= axis < rank:
        raise LaunchError(f"fwt: axis={axis!r} is no axis of x, which has shape {shape}.")
    length = shape[axis]
    if length.bit_count() != 1 or length > 1 << MAX_BITS:
        padded = 1 << length.bit_length()
        hint = f" Pad it with zeros to {padded}." if length and padded <= 1 << MAX_BITS else ""
        raise LaunchError(
            f"fwt: the length along axis {axis} is {length}, and must be a power of two up to 2**{MAX_BITS}.{hint}"
        )
    return operator.index(axis) % rank


def _checked_scale(scale: Any, dtype: DType) -> float:
    wide = operands.real_dtype(dtype).itemsize == 8
    if isinstance(scale, np.floating):
        scale = float(scale)  # Compared in its own type, it would overflow the limit.
    largest: Any = sys.float_info.max if wide else _LARGEST_FLOAT
    if not isinstance(scale, float | numbers.Real) or not abs(scale) <= largest:
        raise LaunchError(f"fwt: scale must be a real number, finite in float{64 if wide else 32}; got {scale!r}.")
    return float(scale)


def fwt(x: Any, *, path: str = "auto", scale: float = 1.0, axis: int = -1, out: Any = None, stream: Any = None) -> Any:
    """The Walsh-Hadamard transform of `x` along `axis`, in natural (Sylvester) order, times `scale`.

    Args:
        x: A float16, bfloat16, float32, float64, complex64 or complex128 array, on the host or a GPU.
        path: `"fwt"` for butterflies, `"tc"` for tensor cores, or `"auto"` for the faster. Turing has no
            tensor cores for bfloat16, so there `"tc"` gives way to `"fwt"`, with a warning.
        scale: Applied before rounding. `length**-0.5` makes the transform its own inverse.
        axis: Its length is a power of two, up to 2**30.
        out: An array like `x` for the result. `out=x` works in place.
        stream: A CUDA stream or its handle. By default, the current stream of the library that owns `x`.

    Returns:
        `out`, or a new array of the kind, shape and dtype of `x`. On a GPU, nothing waits for it.

    Raises:
        LaunchError: An array, `axis` or `scale` does not suit, or memory ran out.
        OptionError: `path` is unknown.

    Example:
        >>> wb.fwt([1.0, 2.0, 3.0, 4.0]).tolist()
        [10.0, -2.0, -4.0, 0.0]
    """
    if stream is None and (done := _fast_path(x, out, axis, path, scale)) is not None:
        return done
    source = operands.view_input("fwt", "x", x)
    axis, scale = _checked_axis(source.shape, source.dtype, axis), _checked_scale(scale, source.dtype)
    given = None if out is None else operands.view_output("fwt", out, source.shape, source.dtype)
    if given is not None and given.device != source.device:
        raise LaunchError(f"fwt: x is on {operands.place_of(source)}, and out on {operands.place_of(given)}.")
    with Workspace("fwt", [source] if given is None else [source, given], stream, given) as space:
        result = given or space.empty(source.shape, source.dtype, like=source)
        _transform(space, source, result, axis, str(path), scale, fresh=given is None)
    return out if given is not None else source.library.wrap(result.owner, x, space.stream)


def _transform(
    space: Workspace, source: ArrayView, result: ArrayView, axis: int, path: str, scale: float, fresh: bool
) -> None:
    dense = result.contiguous
    if not dense:  # A transposed array is dense once its axes are taken in the order of memory.
        order = sorted(range(len(result.shape)), key=lambda a: -result.strides[a])
        source, result = operands.transposed(source, order), operands.transposed(result, order)
        axis, dense = order.index(axis), result.contiguous

    # On the host, the caller's array is written only once every pass has succeeded.
    on_host = space.device is None
    work = result if fresh or (dense and not on_host) else space.empty(result.shape, result.dtype)
    direct = not on_host and source.contiguous and not operands.partly_overlap(source, work)
    first = source if direct else work
    aligned = on_host or (first.address | work.address) % 16 == 0
    options = library.options_in_force()
    launches = _launches(work.shape, axis, work.dtype, path, scale, aligned, options, space.device)
    if not launches:
        return
    if not direct:
        space.copy(work, source)
    library.run(launches, operands.reals(first), operands.reals(work), space.stream)
    if work is not result:
        space.copy(result, work)


@functools.lru_cache(maxsize=256)
def _checked_launches(
    shape: tuple[int, ...], dtype: DType, axis: int, path: str, scale: float, options: Options, device: int
) -> tuple[BuiltPass, ...]:
    axis, scale = _checked_axis(shape, dtype, axis), _checked_scale(scale, dtype)
    return _launches(shape, axis, dtype, path, scale, True, options, device)


def _fast_path(x: Any, out: Any, axis: Any, path: Any, scale: Any) -> Any:
    """The commonest call, on dense real CuPy arrays, at little more than the cost of its launch. Otherwise None."""
    cupy = sys.modules.get("cupy")
    if type(x) is not getattr(cupy, "ndarray", None) or cupy is None or x.dtype.kind == "c":
        return None
    if type(axis) is not int or type(path) is not str or not isinstance(scale, float | int):
        return None
    memory = x.data
    if memory.ptr % 16 or not x.flags.c_contiguous or memory.device_id != cupy.cuda.runtime.getDevice():
        return None
    if out is not None and out is not x and not _is_apart_and_alike(x, out):
        return None
    launches = _checked_launches(x.shape, x.dtype, axis, path, scale, library.options_in_force(), memory.device_id)
    try:
        result = cupy.empty(x.shape, x.dtype) if out is None else out
    except MemoryError:
        return None  # The general path raises our own error for it.
    library.run(launches, x, result)
    return result


def _is_apart_and_alike(x: Any, out: Any) -> bool:
    if type(out) is not type(x) or out.shape != x.shape or out.dtype != x.dtype or not out.flags.c_contiguous:
        return False
    first, second = x.data, out.data
    return bool(
        first.device_id == second.device_id and second.ptr % 16 == 0 and abs(first.ptr - second.ptr) >= x.nbytes
    )
