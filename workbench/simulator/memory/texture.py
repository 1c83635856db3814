"""A texture object: the layout of an array in global memory, and how it is sampled."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from workbench.simulator.values import DType

Edge = Literal["wrap", "clamp", "mirror", "border"]


@dataclass(frozen=True)
class Texture:
    """`shape` is a length, or rows and columns, of texels that each have `channels` elements.

    With `scaled`, integers are read as floats from 0, or -1, to 1.
    """

    shape: tuple[int, ...]
    pitch: int
    dtype: DType
    channels: int = 1
    linear: bool = False
    edge: Edge = "clamp"
    normalized: bool = False
    scaled: bool = False
