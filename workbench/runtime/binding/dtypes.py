"""When two dtypes describe the same bytes."""

from __future__ import annotations

import functools
import math

import numpy as np

from workbench.runtime.interop.library import DType


def is_float(dtype: DType) -> bool:
    """True for NumPy's real floats and for those of `ml_dtypes`."""
    return dtype.kind == "f" or dtype.name.startswith(("bfloat", "float"))


def is_pointer(dtype: DType) -> bool:
    """True for a struct's pointer field, which the compiler marks."""
    return dtype.metadata is not None and bool(dtype.metadata.get("pointer"))


def target_of(pointer: DType) -> DType | None:
    """What a struct's pointer field points to, if that is a number or a vector."""
    return None if pointer.metadata is None else pointer.metadata.get("target")


def unwrapped(dtype: DType) -> DType:
    """`dtype` with a float in place of each struct that the compiler marks as wrapping one, such as `at::Half`."""
    if dtype.metadata and "wraps" in dtype.metadata:
        number: DType = dtype.metadata["wraps"]
        return number
    if dtype.subdtype:
        return np.dtype((unwrapped(dtype.subdtype[0]), dtype.subdtype[1]))
    if not dtype.fields:
        return dtype
    formats, offsets = zip(*((unwrapped(entry[0]), entry[1]) for entry in dtype.fields.values()), strict=True)
    return np.dtype({"names": list(dtype.fields), "formats": formats, "offsets": offsets, "itemsize": dtype.itemsize})


@functools.lru_cache(maxsize=256)
def _leaves(dtype: DType) -> tuple[tuple[int, DType], ...]:
    """Each real scalar inside `dtype`, with its offset."""
    if dtype.subdtype:
        base, shape = dtype.subdtype
        parts = [(i * base.itemsize, base) for i in range(math.prod(shape))]
    elif dtype.fields:
        parts = [(entry[1], entry[0]) for entry in dtype.fields.values()]
    elif dtype.kind == "c":
        half = np.dtype(f"{dtype.byteorder}f{dtype.itemsize // 2}")
        parts = [(0, half), (half.itemsize, half)]
    else:
        return ((0, dtype),)
    leaves = ((start + offset, leaf) for start, part in parts for offset, leaf in _leaves(part))
    return tuple(sorted(leaves, key=lambda entry: entry[0]))


def pointer_offsets(dtype: DType | None) -> list[int]:
    """Where a struct's pointer fields are. Not cached: dtypes that differ only in metadata are equal keys."""
    if dtype is None:
        return []
    if dtype.subdtype:
        base, shape = dtype.subdtype
        return [i * base.itemsize + at for at in pointer_offsets(base) for i in range(math.prod(shape))]
    if dtype.fields:
        return [entry[1] + at for entry in dtype.fields.values() for at in pointer_offsets(entry[0])]
    return [0] if is_pointer(dtype) else []


def same_layout(one: DType, other: DType) -> bool:
    """The same scalars at the same offsets, whatever the fields are called."""
    return one.itemsize == other.itemsize and _leaves(one) == _leaves(other)


def _uniform(dtype: DType) -> DType | None:
    """The scalar that `dtype` is a gapless run of, if any."""
    leaves = _leaves(dtype)
    first = leaves[0][1]
    dense = len(leaves) * first.itemsize == dtype.itemsize
    return first if dense and all(leaf == first for _, leaf in leaves) else None


def elements_match(wanted: DType, given: DType) -> bool:
    """Whether an array of `given` may stand behind a pointer to `wanted`.

    Beside the same layout, a `float4*` takes float32 or complex64, and a `char*` any one-byte integers.
    An `at::Half*` takes float16, or the bits as uint16.
    """
    return _matches(wanted, given) or _matches(unwrapped(wanted), given)


def _matches(wanted: DType, given: DType) -> bool:
    if wanted == given or same_layout(wanted, given):
        return True
    if wanted.itemsize == given.itemsize == 1:
        return wanted.kind in "iu" and given.kind in "iubS"
    run, part = _uniform(wanted), _uniform(given)
    if run is None or part is None:
        return False
    return run == part and wanted.itemsize > given.itemsize and wanted.itemsize % given.itemsize == 0
