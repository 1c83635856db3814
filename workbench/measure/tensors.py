"""A case's arrays as PyTorch's tensors, for `arrays="torch"`."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.errors import LaunchError
from workbench.imported import is_instance
from workbench.runtime import view_array
from workbench.runtime.backends.backend import HardwareSession
from workbench.runtime.interop.library import DType
from workbench.runtime.job import Window

_RECOMPILE_LIMIT = 256


def hint(error: Exception, arrays: str | None) -> str:
    """For the error of a function that may have been written for tensors."""
    return ' If it needs tensors, give the case arrays="torch".' * (arrays is None and "ndarray" in str(error))


def _torch_dtype(dtype: DType) -> Any:
    import torch

    if not dtype.isnative or not isinstance(found := getattr(torch, dtype.name, None), torch.dtype):
        raise LaunchError(f'Case: with arrays="torch" each array must have a dtype of PyTorch, and one is {dtype}.')
    return found


def from_host(array: NDArray[Any]) -> Any:
    """A copy. It goes by way of its bytes, since PyTorch cannot take NumPy's bfloat16."""
    import torch

    tensor = torch.empty(array.shape, dtype=_torch_dtype(array.dtype), device="cpu")
    if array.size:
        np.copyto(tensor.view(-1).view(torch.uint8).numpy().view(array.dtype).reshape(array.shape), array)
    return tensor


def copier(arguments: Iterable[Any], to_host: Callable[[Any], NDArray[Any]]) -> Callable[[Any], Any]:
    """A function that copies an array to a tensor: on the GPU if one of the `arguments` is a tensor there."""
    views = (view for view in map(view_array, arguments) if view and is_instance(view.owner, "torch", "Tensor"))
    place = next((view.owner.device for view in views if view.device is not None), "cpu")

    def copy(array: Any) -> Any:
        if is_instance(array, "torch", "Tensor"):
            return array.detach().to(place, copy=True)
        return from_host(to_host(array)).to(place)

    return copy


def over(session: HardwareSession, window: Window, device: int) -> Any:
    """A tensor over part of a job's buffer."""
    import torch

    size, (low, high) = window.dtype.itemsize, window.bounds
    if any(stride < 0 or stride % size for stride in window.strides):
        raise LaunchError(f'Case: with arrays="torch" no array can have the strides {window.strides}. Pass a copy.')
    tensor = torch.empty(0 if window.size else window.shape, dtype=_torch_dtype(window.dtype), device=f"cuda:{device}")
    if not window.size:
        return tensor
    memory = torch.as_tensor(
        session.array(Window((high - low,), (1,), np.dtype(np.uint8), window.buffer, low)), device=tensor.device
    )
    return tensor.set_(memory.untyped_storage(), 0, window.shape, [stride // size for stride in window.strides])


@contextlib.contextmanager
def as_baseline(device: int) -> Iterator[None]:
    """Puts PyTorch's work on the stream that is timed.

    It also lets `torch.compile` build for every size. Past its usual limit of 8, eager code would be timed instead.
    """
    import torch

    config: Any = sys.modules.get("torch._dynamo.config")
    name = "recompile_limit" if hasattr(config, "recompile_limit") else "cache_size_limit"  # Its older name.
    low = getattr(config, name, _RECOMPILE_LIMIT) < _RECOMPILE_LIMIT
    raised = config.patch(name, _RECOMPILE_LIMIT) if low else contextlib.nullcontext()
    with torch.cuda.stream(torch.cuda.default_stream(device)), raised:
        yield


@dataclass(frozen=True)
class TakesTensors:
    """Marks a `compare` function that is to get tensors."""

    function: Callable[[Any, Any], Any]

    def __setstate__(self, state: dict[str, Any]) -> None:
        importlib.import_module("torch")  # Now, rather than while the run is being timed.
        vars(self).update(state)

    def __call__(self, got: Any, want: Any) -> Any:
        return self.function(got, want)
