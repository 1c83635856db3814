"""CuPy's arrays."""

from __future__ import annotations

import sys
from typing import Any

from workbench.runtime.interop.library import ArrayLibrary, ArrayView, is_instance


class CuPy(ArrayLibrary):
    def view(self, value: Any) -> ArrayView | None:
        if not is_instance(value, "cupy", "ndarray"):
            return None
        device = value.data.device_id
        stream = sys.modules["cupy"].cuda.get_current_stream(device).ptr
        return ArrayView(value.shape, value.strides, value.dtype, self, value, value.data.ptr, device, stream)

    def how_to_compact(self, name: str) -> str:
        return f"cp.ascontiguousarray({name})"
