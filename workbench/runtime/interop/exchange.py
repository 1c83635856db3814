"""Any other library's arrays, through `__cuda_array_interface__` or DLPack."""

from __future__ import annotations

import dataclasses
import sys
from typing import Any

import numpy as np

from workbench.compiler.model import c_strides
from workbench.errors import LaunchError
from workbench.runtime.interop import streams
from workbench.runtime.interop.contexts import on_gpu
from workbench.runtime.interop.cupy import CuPy
from workbench.runtime.interop.library import ArrayLibrary, ArrayView
from workbench.runtime.interop.numpy import NumPy

_DLPACK_CPU = 1


class Exchange(ArrayLibrary):
    def view(self, value: Any) -> ArrayView | None:
        if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
            return self._view_interface(interface, value)
        if not hasattr(value, "__dlpack__"):
            return None
        kind, device = value.__dlpack_device__()
        if kind == _DLPACK_CPU:
            view = NumPy().view(np.from_dlpack(value))
        else:
            import cupy

            with on_gpu(device):  # The producer makes CuPy's current stream wait for the array.
                view = CuPy().view(cupy.from_dlpack(value))
        return view and dataclasses.replace(view, library=self, exported=True)

    def _view_interface(self, interface: dict[str, Any], owner: Any) -> ArrayView:
        address, readonly = interface["data"]
        dtype = np.dtype(interface["typestr"])
        if dtype.kind == "V":
            # The interface cannot spell bfloat16 or a struct, but the array's own dtype may.
            own = getattr(owner, "dtype", None)
            dtype = own if isinstance(own, np.dtype) else np.dtype(interface.get("descr", dtype))
        shape = tuple(interface["shape"])
        strides = tuple(interface.get("strides") or c_strides(shape, dtype.itemsize))
        device, stream = _device_of(address) if address else 0, interface.get("stream")
        return ArrayView(shape, strides, dtype, self, owner, address, device, stream, True, readonly=readonly)

    def wrap(self, array: Any, like: Any, stream: int | None) -> Any:
        if type(like).__module__.startswith("numba"):
            adopt = sys.modules["numba.cuda"].as_cuda_array
        elif namespace := getattr(like, "__array_namespace__", None):
            adopt = namespace().from_dlpack
        else:
            return array
        if stream is not None:
            streams.wait(array.data.device_id, [stream])  # The other library will not know of our stream.
        return adopt(array)


def _device_of(address: int) -> int:
    from cuda.bindings import driver

    ordinal = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, device = driver.cuPointerGetAttribute(ordinal, address)
    if status:
        raise LaunchError(f"its __cuda_array_interface__ gives an address that the driver refuses ({status.name}).")
    return int(device)
