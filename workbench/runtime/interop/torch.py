"""PyTorch's tensors."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from workbench.errors import LaunchError
from workbench.runtime.interop.library import ArrayLibrary, ArrayView, DType, as_dtype, is_instance


class PyTorch(ArrayLibrary):
    tracks_writes = True

    def view(self, value: Any) -> ArrayView | None:
        if not is_instance(value, "torch", "Tensor"):
            return None
        torch = sys.modules["torch"]
        if value.layout != torch.strided or value.device.type not in ("cpu", "cuda"):
            raise LaunchError(f"got a {value.layout} tensor on {value.device}. Pass a dense CPU or CUDA tensor.")
        if value.is_conj() or value.is_neg():
            raise LaunchError("got a lazily conjugated or negated tensor. Pass t.resolve_conj().resolve_neg().")
        dtype = as_dtype(str(value.dtype).removeprefix("torch."))
        strides = tuple(stride * dtype.itemsize for stride in value.stride())
        device = value.device.index if value.is_cuda else None
        stream = torch.cuda.current_stream(device).cuda_stream if value.is_cuda else None
        return ArrayView(tuple(value.shape), strides, dtype, self, value, value.data_ptr(), device, stream)

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int | None, stream: int | None) -> Any:
        torch = sys.modules["torch"]
        kind = getattr(torch, dtype.name)
        if device is None:
            return torch.empty(shape, dtype=kind, device="cpu")
        place = torch.device("cuda", device)
        try:
            if torch.cuda.current_stream(place).cuda_stream == stream:
                return torch.empty(shape, dtype=kind, device=place)
            chosen = torch.cuda.ExternalStream(stream, place) if stream else torch.cuda.default_stream(place)
            with torch.cuda.stream(chosen):
                return torch.empty(shape, dtype=kind, device=place)
        except torch.cuda.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None

    def mark_written(self, view: ArrayView) -> None:
        """Autograd then refuses a backward pass that needs the old contents, as after any in-place operation."""
        sys.modules["torch"].autograd.graph.increment_version(view.owner)

    def needs_gradient(self, view: ArrayView) -> bool:
        return bool(view.owner.requires_grad and sys.modules["torch"].is_grad_enabled())

    def how_to_convert(self, name: str, dtype: DType) -> str:
        return f"{name}.double()" if dtype == np.float64 else f"{name}.to(torch.{dtype.name})"

    def how_to_compact(self, name: str) -> str:
        return f"{name}.contiguous()"
