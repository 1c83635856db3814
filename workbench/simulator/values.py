"""How values are held: one array a register, with an element a thread, or one element if all threads agree."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench import ptx
from workbench.simulator.faults import Unsupported

Array = NDArray[Any]
DType = np.dtype[Any]

WARP = 32
WARPGROUP = 4 * WARP
FULL_MASK = 0xFFFFFFFF

UNSIGNED: dict[int, DType] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
SIGNED: dict[int, DType] = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}

# Formats that NumPy lacks, and packed pairs, travel as their bits.
DTYPES: dict[str, DType] = {
    **{f"{family}{8 * size}": dtype for family in "bu" for size, dtype in UNSIGNED.items()},
    **{f"s{8 * size}": dtype for size, dtype in SIGNED.items()},
    "f16": np.dtype(np.float16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "pred": np.dtype(np.bool_),
    **dict.fromkeys(("bf16", "e4m3x2", "e5m2x2"), UNSIGNED[2]),
    **dict.fromkeys(("f16x2", "bf16x2", "tf32", "u16x2", "s16x2"), UNSIGNED[4]),
    "f32x2": UNSIGNED[8],
}
FLOATING = frozenset(("f16", "f16x2", "bf16", "bf16x2", "tf32", "f32", "f32x2", "f64", "e4m3x2", "e5m2x2"))

LOGIC: dict[str, np.ufunc] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
# What atomics and `redux` can combine values with.
REDUCTIONS: dict[str, np.ufunc] = {"add": np.add, "min": np.minimum, "max": np.maximum, **LOGIC}


def bits_of(value: Array) -> Array:
    return value.view(UNSIGNED[value.itemsize])


def uniform(value: int, dtype: DType) -> Array:
    """The low bits of `value`, the same in every thread."""
    return np.array([value & (1 << 8 * dtype.itemsize) - 1], UNSIGNED[dtype.itemsize]).view(dtype)


def spread(value: Array, count: int) -> Array:
    """An element for each of `count` threads."""
    return value if len(value) == count else value.repeat(count, axis=0)


def select(value: Array, which: Array | None) -> Array:
    """The elements of some threads. A uniform value stays so."""
    return value if which is None or len(value) == 1 else value[which]


def split(value: Array, dtype: DType) -> Array:
    """A row a thread of the narrower fields that make up `value`, lowest first."""
    return np.ascontiguousarray(value).view(dtype).reshape(len(value), -1)


def join(fields: list[Array]) -> Array:
    """Packs values of one width into one wider value, the first lowest."""
    rows = columns([bits_of(field) for field in fields])
    return rows.view(UNSIGNED[rows.itemsize * len(fields)]).reshape(-1)


def columns(values: list[Array]) -> Array:
    """A row a thread and a column a value."""
    rows = np.empty((max(map(len, values)), len(values)), values[0].dtype)
    for column, value in enumerate(values):
        rows[:, column] = value
    return rows


def literal(operand: ptx.Integer | ptx.Float, type_name: str) -> Array:
    dtype = DTYPES[type_name]
    if isinstance(operand, ptx.Integer):
        return np.array([operand.value], dtype) if dtype.kind in "fb" else uniform(operand.value, dtype)
    if dtype.kind == "f":
        return uniform(operand.bits, DTYPES[f"f{operand.width}"]).astype(dtype, copy=False)
    if operand.width != 8 * dtype.itemsize:
        raise Unsupported(f"a {operand.width}-bit number as .{type_name}")
    return uniform(operand.bits, dtype)
