"""NumPy's arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from workbench.runtime.interop.library import ArrayLibrary, ArrayView


class NumPy(ArrayLibrary):
    def view(self, value: Any) -> ArrayView | None:
        if not isinstance(value, np.ndarray):
            return None
        readonly = not value.flags.writeable
        return ArrayView(value.shape, value.strides, value.dtype, self, value, value.ctypes.data, readonly=readonly)
