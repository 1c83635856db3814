"""The 128 bytes of a tensor map. They are opaque to kernels, so this layout need not be the driver's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from workbench.simulator.values import Array

MOST_AXES = 5
# The fields have the names and the encodings of `tensormap.replace`. Axes run from the innermost.
LAYOUT = np.dtype(
    {
        "names": [
            *("global_address", "global_stride", "global_dim", "box_dim", "element_stride"),
            *("rank", "elemtype", "interleave_layout", "swizzle_mode", "fill_mode", "swizzle_atomicity"),
        ],
        "formats": ["u8", ("u8", MOST_AXES - 1), *[("u4", MOST_AXES)] * 3, *["u4"] * 6],
        "itemsize": 128,
    }
)
ELEMENTS = ("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f32", "f64", "bf16", "tf32", "tf32")
_FROM_DRIVER = {8: 9, 9: 10, 10: 8}  # The driver numbers these element types in another order.


def encode(
    address: int,
    element: int,
    shape: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    swizzle: int,
    nan: bool,
) -> bytes:
    """Takes what `cuTensorMapEncodeTiled` does, in its order and its enumerations."""
    fields, rank = np.zeros((), LAYOUT), len(shape)
    fields["global_address"], fields["rank"], fields["elemtype"] = address, rank - 1, _FROM_DRIVER.get(element, element)
    fields["global_dim"][:rank], fields["global_stride"][: rank - 1], fields["box_dim"][:rank] = shape, strides, box
    fields["element_stride"], fields["swizzle_mode"], fields["fill_mode"] = 1, swizzle, nan
    return fields.tobytes()


def swizzled(addresses: Array, width: Array | int, phase: Array | int = 0) -> Array:
    """Each 128-byte line of shared memory permutes its 16-byte pieces, within runs of `width` bytes."""
    return np.asarray(addresses ^ ((addresses >> 7) - phase & (width >> 4) - 1) << 4)
