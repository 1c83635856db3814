"""`wb.out`: an array that has no memory until a job places it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from workbench.compiler.model import c_strides
from workbench.runtime.interop.library import ArrayLibrary, ArrayView, DType, dtype_name


@dataclass(frozen=True, eq=False)
class Blank:
    """It starts poisoned; or, so that a large input need not travel, as `pattern` repeated."""

    shape: tuple[int, ...]
    dtype: DType
    pattern: NDArray[Any] | None = None

    @property
    def poison(self) -> int:
        """The byte it is filled with. All ones is a NaN in every float format, but a likely -1 in an integer."""
        return 0xA5 if self.dtype.kind in "iub" else 0xFF


class Blanks(ArrayLibrary):
    def view(self, value: Any) -> ArrayView | None:
        if isinstance(value, ArrayView) and value.library is self:  # The same memory, as another shape or dtype.
            return value
        if not isinstance(value, Blank):
            return None
        return ArrayView(value.shape, c_strides(value.shape, value.dtype.itemsize), value.dtype, self, value, 0)

    def how_to_convert(self, name: str, dtype: DType) -> str:
        return f"wb.out(..., {dtype_name(dtype)})"
