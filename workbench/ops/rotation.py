"""Checks the arguments of `wb.fwt`, and says which matrix they ask for."""

from __future__ import annotations

import functools
import numbers
import operator
import sys
import weakref
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from workbench.errors import LaunchError, OptionError
from workbench.ops import factors, operands
from workbench.ops.factors import MAX_BITS, Factor
from workbench.ops.operands import DType, Workspace
from workbench.ops.passes import ORDERS, Signs, require_path
from workbench.ops.tiles import ELEMENTS
from workbench.runtime import ArrayView
from workbench.runtime.binding.dtypes import is_float
from workbench.runtime.interop import streams
from workbench.runtime.interop.library import AddressOf, ArrayLibrary

T = TypeVar("T")

LARGEST_FACTOR = 256

_KEPT_VIEWS = 64  # Of one array that holds factors.
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Rotation:
    """`scale` kron(`factor`, Sylvester's matrix in `order`) along `axis`, with a vector of signs on one side."""

    axis: int
    scale: float
    path: str
    factor: Factor
    signs: Signs | None
    order: str


class _ByArray(Generic[T]):
    """What was learnt of arrays on a GPU, which it takes a wait to read, for as long as each array lives."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[weakref.ref[Any], T]] = {}

    def get(self, array: Any) -> T | None:
        known = self._known.get(id(array))
        return known[1] if known and known[0]() is array else None

    def put(self, array: Any, value: T) -> None:
        if type(array).__weakrefoffset__:
            key = id(array)
            self._known[key] = weakref.ref(array, lambda _: self._known.pop(key, None)), value


_factors: _ByArray[tuple[ArrayLibrary, dict[object, Factor]]] = _ByArray()
_signs: _ByArray[tuple[object, AddressOf | None, ArrayLibrary]] = _ByArray()


def require_types(axis: Any, scale: Any, path: Any, order: Any, inverse: Any) -> None:
    """What can be checked without x."""
    if not isinstance(axis, int | np.integer):
        raise LaunchError(f"fwt: axis={axis!r} is no axis of x. It must be a whole number.")
    if not isinstance(scale, float | numbers.Real):
        hint = " Pass float(scale)." if getattr(scale, "shape", None) == () else ""
        raise LaunchError(f"fwt: scale must be a real number; got {scale!r}.{hint}")
    require_path(path)
    if not isinstance(order, str) or order not in ORDERS:
        raise OptionError(f'order must be "natural", "sequency" or "dyadic", not {order!r}.')
    if not isinstance(inverse, int | np.bool_) or inverse not in (False, True):
        raise LaunchError(f"fwt: inverse must be True or False, not {inverse!r}.")


def checked(
    shape: tuple[int, ...],
    dtype: DType,
    factor: Factor | None,
    signs: ArrayView | None,
    axis: Any,
    scale: Any,
    path: Any,
    order: Any,
    inverse: Any,
    transposed: bool,
) -> Rotation:
    """`shape` and `dtype` are those of x."""
    if not _is_supported(dtype):
        raise LaunchError(
            f"fwt: x is {dtype}, and must be one of {', '.join(ELEMENTS)}. Convert it, as with x.astype(np.float32)."
        )
    require_types(axis, scale, path, order, inverse)
    if not -len(shape) <= axis < len(shape):
        raise LaunchError(f"fwt: axis={axis!r} is no axis of x, which has shape {shape}.")
    length = shape[axis]
    factor = _suiting(factor, length, f"fwt: the length along axis {axis} is {length}")
    if order != "natural" and factor.order > 1:
        raise LaunchError(f'fwt: order="{order}" is for a power of two with no factor, and the length is {length}.')
    if signs is not None and signs.shape != (length,):
        raise LaunchError(
            f"fwt: signs must have shape ({length},), as axis {axis} of x has; it has {tuple(signs.shape)}."
        )
    scale = _checked_scale(scale, dtype)
    if inverse:
        scale = _inverse_scale(scale, length, factor, dtype)
    backwards = bool(inverse) != transposed  # The inverse of a Hadamard matrix is its transpose, over its length.
    side = None if signs is None else Signs(after=backwards, size=signs.dtype.itemsize)
    factor = factor.transposed if backwards else factor
    return Rotation(operator.index(axis) % len(shape), scale, str(path), factor, side, order)


@functools.cache
def _is_supported(dtype: DType) -> bool:
    return dtype.name in ELEMENTS and dtype.isnative


def _suiting(factor: Factor | None, length: int, opening: str) -> Factor:
    if factor is None:
        if not factors.is_length(length):
            hint = " Pad it with zeros, or give a factor." if 0 < length < 1 << MAX_BITS else ""
            raise LaunchError(f"{opening}, {factors.why_no_matrix(length)}{hint}")
        return Factor.of(factors.default_factor(length))
    if length % factor.order or (length // factor.order).bit_count() != 1 or length > 1 << MAX_BITS:
        raise LaunchError(
            f"{opening}. With a {factor.order} x {factor.order} factor it must be {factor.order} times a power of two, "
            f"up to 2**{MAX_BITS}."
        )
    return factor


def _largest_scale(dtype: DType) -> tuple[float, str]:
    wide = operands.real_dtype(dtype).itemsize == 8
    return (sys.float_info.max, "float64") if wide else (_LARGEST_FLOAT, "float32")


def _checked_scale(scale: Any, dtype: DType) -> float:
    if isinstance(scale, np.floating):
        scale = float(scale)  # Compared in its own type, it would overflow the limit.
    largest, name = _largest_scale(dtype)
    if not abs(scale) <= largest:
        raise LaunchError(f"fwt: scale must be a real number, finite in {name}; got {scale!r}.")
    return float(scale)


def _inverse_scale(scale: float, length: int, factor: Factor, dtype: DType) -> float:
    if not factor.is_hadamard:
        raise LaunchError(
            f"fwt: inverse=True needs a Hadamard factor, and factor @ factor.T is not {factor.order} * identity."
        )
    largest, name = _largest_scale(dtype)
    if not scale or not abs(undoing := 1 / length / scale) <= largest:
        raise LaunchError(f"fwt: scale={scale!r} has no inverse in {name}.")
    return undoing


def _view_of_signs(name: str, value: Any) -> ArrayView:
    view = operands.view_input("fwt", name, value)
    if not (view.dtype.kind == "i" or is_float(view.dtype)) or not view.dtype.isnative or view.dtype.itemsize > 8:
        raise LaunchError(f"fwt: {name} must hold +1 and -1, as signed integers or floats, and is {view.dtype}.")
    return view


def _require_signs(name: str, values: Any) -> None:
    if len(wrong := np.argwhere(np.abs(values) != 1)):
        index = tuple(wrong[0])
        hint = f" For bits, pass 1 - 2 * {name}." if np.isin(values, (0, 1)).all() else ""
        where = ", ".join(map(str, index))
        raise LaunchError(f"fwt: {name} must hold only +1 and -1, and {name}[{where}] is {values[index]}.{hint}")


def _is_captured(view: ArrayView) -> bool:
    return view.device is not None and streams.is_capturing(view.stream or 0)


def read_factor(value: Any) -> Factor:
    """A factor is compiled into the kernel. One on a GPU is read again unless its library knows it to be unchanged."""
    if type(value) is np.ndarray and value.size <= LARGEST_FACTOR**2 and value.dtype.kind in "if":
        return _factor_from_bytes(value.tobytes(), value.shape, value.dtype)
    base = value if getattr(value, "_base", None) is None else value._base  # `factor.T` is a new tensor each time.
    arrays, known = _factors.get(base) or (None, {})
    version = arrays and arrays.version(value)
    if version is not None and version in known:
        return known[version]
    view = _view_of_signs("factor", value)
    if _is_captured(view):
        if version in known and base is value:
            return known[version]
        raise LaunchError(
            "fwt: a factor on the GPU cannot be read while a CUDA graph is captured. "
            "Make the call once before the capture, with this very array, or keep the factor on the host."
        )
    square(view.shape)
    values = operands.host_copy(view)
    factor = _factor_from_bytes(values.tobytes(), values.shape, values.dtype)
    if view.device is not None:
        latest = dict(list(known.items())[-_KEPT_VIEWS:])
        _factors.put(base, (view.library, latest | {view.library.version(value): factor}))
    return factor


def square(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A factor's shape, checked."""
    if len(shape) != 2 or shape[0] != shape[1] or not 1 <= shape[0] <= LARGEST_FACTOR:
        raise LaunchError(
            f"fwt: factor must be a square matrix of up to {LARGEST_FACTOR} rows, and has shape {shape}. It is the "
            "small matrix in kron(factor, wb.hadamard(2**m)), not the whole."
        )
    return shape


@functools.lru_cache(maxsize=64)
def _factor_from_bytes(data: bytes, shape: tuple[int, ...], dtype: DType) -> Factor:
    values = np.frombuffer(data, dtype).reshape(square(shape))
    _require_signs("factor", values)
    return Factor.of(values)


def known_signs(value: Any) -> tuple[object, int] | None:
    """A key for a shortcut, and the signs' address or 0. None unless kernels have read these signs in place."""
    if value is None:
        return None, 0
    kind, read, arrays = _signs.get(value) or (None, None, None)
    address = read and arrays and not arrays.needs_gradient(value) and read(value)
    return (kind, address) if address and address % 16 == 0 else None


def view_signs(value: Any, x: ArrayView) -> ArrayView:
    view = _view_of_signs("signs", value)
    if view.device not in (None, x.device):
        raise LaunchError(f"fwt: x is on {operands.place_of(x)}, and signs on {operands.place_of(view)}.")
    return view


def signs_for_kernels(space: Workspace, signs: ArrayView, x: ArrayView, out: ArrayView | None) -> ArrayView:
    """Checked, and where kernels can read them. Those on a GPU are checked once for each array, which waits."""
    capturing = space.device is not None and streams.is_capturing(space.stream or 0)
    if signs.device is None and capturing:
        raise LaunchError("fwt: signs on the host cannot be captured in a CUDA graph. Move them to the GPU first.")
    if signs.device is None or not (capturing or _signs.get(signs.owner)):
        _require_signs("signs", operands.host_copy(signs))
    if signs.device is not None and not capturing:
        kind = type(signs.owner), signs.shape, signs.dtype, signs.device
        read = signs.library.address_reader(signs, "same") if signs.contiguous else None
        _signs.put(signs.owner, (kind, read, signs.library))
    if signs.device != space.device:
        return space.converted(signs, signs.dtype)
    if signs.contiguous and signs.address % 16 == 0 and not (out and operands.overlap(signs, out)):
        return signs
    copy = space.empty(signs.shape, signs.dtype, like=x)
    space.copy(copy, signs)
    return copy
