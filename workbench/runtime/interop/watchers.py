"""Whether some part of PyTorch is following what is done to a tensor. `torch.compile` can trace each of these."""

from __future__ import annotations

from typing import Any


def is_watched(x: Any) -> bool:
    """Whether PyTorch must be told of this call. That costs several launches, so other calls go round it."""
    import torch

    return (
        isinstance(x, torch.Tensor)
        and hasattr(torch.library, "register_vmap")
        and (is_traced(torch, x) or (x.requires_grad and torch.is_grad_enabled()) or in_function_transform(torch))
    )


def is_traced(torch: Any, x: Any) -> bool:
    """Whether a compiler, a tracer, a dispatch mode or a subclass wants to see an operator."""
    return bool(
        torch.compiler.is_compiling()
        or x.is_meta
        or type(x).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
    )


def in_function_transform(torch: Any) -> bool:
    """Whether `torch.vmap`, another part of `torch.func`, or forward-mode differentiation is at work."""
    return bool(torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0)
