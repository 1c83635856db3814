"""A `torch::Tensor` parameter of a host function."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.compiler.model import Strided
from workbench.errors import LaunchError

MOST_AXES = 16
LAYOUT = np.dtype(  # As `TensorLayout` in tensors.h.
    [("data", "u8"), ("owner", "u8"), ("dtype", "i8"), ("axes", "i8"), ("sizes", "i8", 16), ("strides", "i8", 16)]
)
UNDEFINED = np.array((0, 0, -1, 0, 0, 0), LAYOUT).tobytes()
# By NumPy's and PyTorch's name, of `c10::ScalarType`.
SCALAR_TYPES = {
    "uint8": 0,
    "int8": 1,
    "int16": 2,
    "int32": 3,
    "int64": 4,
    "float16": 5,
    "float32": 6,
    "float64": 7,
    "complex64": 9,
    "complex128": 10,
    "bool": 11,
    "bfloat16": 15,
    "float8_e5m2": 23,
    "float8_e4m3fn": 24,
    "uint16": 27,
    "uint32": 28,
    "uint64": 29,
}


def check(array: Strided) -> None:
    if array.dtype.name not in SCALAR_TYPES or not array.dtype.isnative:
        raise LaunchError(f"got an array of {array.dtype}, which no tensor can hold.")
    if len(array.shape) > MOST_AXES or any(step < 0 or step % array.dtype.itemsize for step in array.strides):
        raise LaunchError(f"got a reversed view, or over {MOST_AXES} axes, which no tensor can have. Pass a copy.")


def borrowed(tensor: Any) -> bytes:
    """The parameter for a tensor of this process, which the function gets as it is."""
    return struct.pack("<3Q", 0, tensor._cdata, 0)


@dataclass(frozen=True)
class Tensor:
    """The function gets a tensor over the array's memory."""

    size: int = LAYOUT.itemsize

    def encode(self, address: int, array: Strided) -> bytes:
        layout, axes = np.zeros((), LAYOUT), len(array.shape)
        layout["data"], layout["axes"] = address, axes
        layout["dtype"], layout["sizes"][:axes] = SCALAR_TYPES[array.dtype.name], array.shape
        layout["strides"][:axes] = [step // array.dtype.itemsize for step in array.strides]
        return layout.tobytes()
