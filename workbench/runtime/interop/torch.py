"""PyTorch's tensors."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.errors import LaunchError
from workbench.imported import is_instance
from workbench.runtime.interop.library import AddressOf, Allocate, ArrayLibrary, ArrayView, DType, Layout, as_dtype
from workbench.runtime.interop.strides import StridedArray


class PyTorch(ArrayLibrary):
    tracks_writes = True

    def view(self, value: Any) -> ArrayView | None:
        if not is_instance(value, "torch", "Tensor"):
            return None
        torch = sys.modules["torch"]
        if value.layout != torch.strided or value.is_nested or value.device.type not in ("cpu", "cuda"):
            kind = "nested" if value.is_nested else value.layout
            raise LaunchError(f"got a {kind} tensor on {value.device}. Pass a dense CPU or CUDA tensor.")
        if value.is_conj() or value.is_neg():
            raise LaunchError("got a lazily conjugated or negated tensor. Pass t.resolve_conj().resolve_neg().")
        try:
            dtype = as_dtype(value.dtype)
        except TypeError:
            raise LaunchError(f"got a {value.dtype} tensor. Pass its bytes, as t.view(torch.uint8) does.") from None
        strides = tuple(stride * dtype.itemsize for stride in value.stride())
        device = value.device.index if value.is_cuda else None
        stream = None if device is None else self.stream_reader()(device)
        return ArrayView(tuple(value.shape), strides, dtype, self, value, _address(value), device, stream)

    def address_reader(self, like: ArrayView, layout: Layout) -> AddressOf:
        dtype, device, conjugable = like.owner.dtype, like.owner.device, like.dtype.kind == "c"
        dense, fixed = layout == "dense", (like.shape, like.owner.stride()) if layout == "same" else None

        def address_of(tensor: Any) -> Any:
            try:
                if tensor.dtype is not dtype or tensor.device != device:
                    return None
                if tensor.is_neg() or tensor.is_nested or (conjugable and tensor.is_conj()):
                    return None
                if not tensor.is_contiguous() if dense else fixed and (tensor.shape, tensor.stride()) != fixed:
                    return None
                return tensor.data_ptr() or (None if tensor.numel() else 0)
            except RuntimeError:  # It is sparse, or has no storage.
                return None

        return address_of

    def stream_reader(self) -> Callable[[int], int]:
        """The call that Triton and Inductor use. `torch.cuda.current_stream` costs as much as a launch."""
        torch = sys.modules["torch"]
        return getattr(torch._C, "_cuda_getCurrentRawStream", lambda on: torch.cuda.current_stream(on).cuda_stream)

    def write_marker(self) -> Callable[[Iterable[Any]], object]:
        """What `increment_version` calls, at a third of its cost."""
        try:
            marker: Callable[[Iterable[Any]], object] = sys.modules["torch"]._C._increment_version
            marker(())
        except (AttributeError, TypeError):  # Older ones take a single tensor.
            return super().write_marker()
        return marker

    def allocator(self, source: ArrayView, result: ArrayView) -> Allocate | None:
        torch, shape, dtype = sys.modules["torch"], result.shape, result.owner.dtype
        if type(source.owner) not in (torch.Tensor, torch.nn.Parameter):  # It would make one of its own class.
            return None
        alike = source.contiguous and (source.shape, source.dtype) == (shape, result.dtype)
        make = torch.empty_like if alike else lambda like: like.new_empty(shape, dtype=dtype)

        def allocate(like: Any) -> tuple[Any, int] | None:
            try:
                tensor = make(like)
            except torch.cuda.OutOfMemoryError:
                return None
            return tensor, tensor.data_ptr()

        return allocate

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

    def mark_written(self, array: Any) -> None:
        """Autograd then refuses a backward pass that needs the old contents, as after any in-place operation."""
        sys.modules["torch"].autograd.graph.increment_version(array)

    def version(self, array: Any) -> Hashable | None:
        return None if array.is_inference() else (array._version, array.data_ptr(), array.shape, array.stride())

    def needs_gradient(self, array: Any) -> bool:
        return bool(array.requires_grad and sys.modules["torch"].is_grad_enabled())

    def how_to_convert(self, name: str, dtype: DType) -> str:
        return f"{name}.double()" if dtype == np.float64 else f"{name}.to(torch.{dtype.name})"

    def how_to_compact(self, name: str) -> str:
        return f"{name}.contiguous()"


def _address(tensor: Any) -> int:
    if _is_fake(tensor):
        raise LaunchError(
            "got a fake tensor, which has no memory. Only a kernel's launch is skipped on one, so give this operator a "
            "shape rule with its register_fake."
        )
    try:
        address: int = tensor.data_ptr()
    except RuntimeError:
        address = 0
    if not address and tensor.numel():
        raise LaunchError(
            f"got a {type(tensor).__name__} with no memory of its own. Under torch.vmap or torch.func, launch inside "
            "a wb.torch_op; of a subclass, pass the plain tensor that it wraps."
        )
    return address


def _is_fake(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    try:
        return type(tensor) is not torch.Tensor and bool(torch._subclasses.fake_tensor.is_fake(tensor))
    except AttributeError:  # A fake tensor is then refused, as one with no memory.
        return False


def is_symbolic(size: Any) -> bool:
    """Whether `size` is one that PyTorch is tracing. To read its value would tie the compiled graph to that value."""
    return is_instance(size, "torch", "SymInt")


def tensors_in(values: Any) -> Iterator[Any]:
    for value in values.values() if isinstance(values, Mapping) else values:
        value = value.array if isinstance(value, StridedArray) else value
        if is_instance(value, "torch", "Tensor"):
            yield value
        elif isinstance(value, Mapping | tuple | list):
            yield from tensors_in(value)


def skips_launch(kernel: str, arguments: Sequence[Any]) -> bool:
    """Whether the arguments are fake or meta tensors, from which PyTorch wants nothing but the shapes of results.

    Raises `LaunchError` if they are being recorded into a graph, which would then lack the kernel.
    """
    if not (tensors := list(tensors_in(arguments)) if "torch" in sys.modules else []):
        return False
    if not any(map(_is_fake, tensors)) and not all(tensor.is_meta for tensor in tensors):
        return False
    tracing = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if tracing and not hasattr(tracing, "get_proxy_mode"):
        raise LaunchError(f"{kernel}: a launch on fake or meta tensors needs PyTorch 2.5 or later.")
    if tracing and tracing.get_proxy_mode():
        raise LaunchError(
            f"{kernel}: PyTorch is tracing this launch, and would leave it out of the graph. "
            "Launch it in a function under @wb.torch_op."
        )
    return True
