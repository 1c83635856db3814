"""`wb.fwt` as a PyTorch operator, for the calls that autograd, a compiler or a function transform must see.

Importing this registers the operator, and `torch.compile` runs an import where it meets one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from workbench.errors import LaunchError
from workbench.ops import rotation, transform
from workbench.ops.factors import Factor
from workbench.runtime.interop import as_dtype, watchers

_NO_DERIVATIVE = "fwt has no derivative for {0}, which asks for one. Pass {0}.detach()."

_untraced_apply = torch.compiler.disable(transform.apply)


def _computed(x: Tensor, *others: Any) -> Tensor:
    """A gradient is often a broadcast or conjugated view, which PyTorch copies sooner than we would."""
    dense = x if x.layout != torch.strided else x.resolve_conj().resolve_neg().contiguous()
    result: Tensor = transform.apply(dense, None, None, *others)
    return result


@torch.library.custom_op("workbench::fwt", mutates_args=())
def operator(
    x: Tensor,
    factor: Tensor | None,
    signs: Tensor | None,
    axis: int,
    scale: float,
    path: str,
    order: str,
    inverse: bool,
    transposed: bool,
) -> Tensor:
    return _computed(x, factor, signs, axis, scale, path, order, inverse, transposed)


@operator.register_fake
def _shape_rule(x: Tensor, factor: Tensor | None, signs: Tensor | None, axis: int, *settings: Any) -> Tensor:
    sizes = [size for tensor in (x, factor, signs) if tensor is not None for size in tensor.shape]
    if not any(isinstance(each, torch.SymInt | torch.SymFloat) for each in (*sizes, *settings)):
        scale, path, order, _, _ = settings
        like = None if factor is None else Factor.of(np.ones(rotation.square(tuple(factor.shape))))
        rotation.checked(tuple(x.shape), as_dtype(x.dtype), like, signs, axis, scale, path, order, False, False)
    return x.new_empty(x.shape)


@operator.register_vmap
def _batching_rule(info: Any, batched: tuple[int | None, ...], *arguments: Any) -> tuple[Tensor, int]:
    x, factor, signs, axis, *settings = arguments
    if batched[0] is not None and batched[1] is None and batched[2] is None:
        if not -(rank := x.dim() - 1) <= axis < rank:
            raise LaunchError(f"fwt: axis={axis} is no axis of x, which has {rank} inside vmap.")
        return operator(x.movedim(batched[0], 0), factor, signs, axis % rank + 1, *settings), 0

    def sample(index: int) -> list[Any]:  # Each has a matrix of its own.
        return [each if at is None else each.select(at, index) for each, at in zip(arguments, batched, strict=False)]

    return torch.stack([operator(*sample(index)) for index in range(info.batch_size)]), 0


class _Transform(torch.autograd.Function):
    """For `torch.func` and forward mode, which an operator's own backward does not serve."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Any) -> Tensor:
        result: Tensor = operator(*arguments)
        return result

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _, factor, signs, *ctx.settings, ctx.transposed = inputs
        ctx.save_for_backward(factor, signs)
        ctx.save_for_forward(factor, signs)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Tensor | None, ...]:
        """The transform is linear, so its gradient is its transpose, and that one's is the transform again."""
        if gradients[0] is None:
            return (None,) * 9
        return _recorded(gradients[0], *ctx.saved_tensors, *ctx.settings, not ctx.transposed), *[None] * 8

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        for name, tangent in zip(("factor", "signs"), tangents[1:], strict=False):
            if tangent is not None:
                raise LaunchError(_NO_DERIVATIVE.format(name))
        return _recorded(tangents[0], *ctx.saved_tensors, *ctx.settings, ctx.transposed)


operator.register_autograd(_Transform.backward, setup_context=_Transform.setup_context)


class _Eager(torch.autograd.Function):
    """For ordinary autograd. A `forward` that takes `ctx` costs a fraction of the operator's dispatch."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        result = _computed(*arguments)
        _Transform.setup_context(ctx, arguments, result)
        return result

    backward = staticmethod(_Transform.backward)


def _recorded(x: Tensor, *others: Any) -> Tensor:
    """By the cheapest way that tells everyone who is watching."""
    way: Callable[..., Tensor] = operator
    if watchers.in_function_transform(torch):
        layers = {layer.key().name for layer in torch._C._functorch.get_interpreter_stack() or ()}
        if layers & {"Grad", "Jvp"} or torch.autograd.forward_ad._current_level >= 0:
            way = _Transform.apply
    elif not (watchers.is_traced(torch, x) or torch._C._functorch.is_legacy_batchedtensor(x)):
        way = _Eager.apply if x.requires_grad and torch.is_grad_enabled() else _computed
    return way(x, *others)


@torch.compiler.allow_in_graph
def _entered(x: Tensor, factor: Tensor | None, signs: Tensor | None, *settings: Any) -> Tensor:
    """Dynamo leaves this to the next stage, which runs it under the function transforms that surround the call."""
    axis, scale, path, order, inverse = settings
    scale = float(scale) if isinstance(scale, torch.SymFloat) else scale  # The kernel's plan depends on it.
    rotation.require_types(axis, scale, path, order, inverse)
    return _recorded(x, factor, signs, int(axis), float(scale), path, order, bool(inverse), False)


def _constant(name: str, value: Any, x: Tensor) -> Tensor | None:
    if value is None:
        return None
    tensor = value if isinstance(value, Tensor) else _on_host(name, value)
    if tensor.requires_grad and torch.is_grad_enabled():
        raise LaunchError(_NO_DERIVATIVE.format(name))
    if tensor.is_meta and not x.is_meta:
        raise LaunchError(f"fwt: {name} is on the meta device, and so has no values.")
    return tensor


def _on_host(name: str, value: Any) -> Tensor:
    try:
        return torch.as_tensor(value.copy() if isinstance(value, np.ndarray) else value, device="cpu")
    except (TypeError, ValueError, RuntimeError):
        kind = type(value).__name__
        raise LaunchError(f"fwt: {name} must be a tensor, or an array that makes one; this {kind} does not.") from None


def watched(
    x: Tensor,
    out: Any,
    stream: Any,
    factor: Any,
    signs: Any,
    axis: Any,
    scale: Any,
    path: Any,
    order: Any,
    inverse: Any,
) -> Any:
    """`wb.fwt`, through the operator. A stream, or an `out` of another library, is beyond PyTorch's knowledge."""
    if stream is not None and x.requires_grad and torch.is_grad_enabled():
        raise LaunchError("fwt records no gradient with stream=. Call it inside `with torch.cuda.stream(...)`.")
    if stream is not None or not (out is None or isinstance(out, Tensor)):
        return _untraced_apply(x, out, stream, factor, signs, axis, scale, path, order, inverse)
    if out is not None and (out.shape, out.dtype, out.device) != (x.shape, x.dtype, x.device):
        raise LaunchError(
            f"fwt: out must be {x.dtype} of shape {tuple(x.shape)} on {x.device}, "
            f"and is {out.dtype} of shape {tuple(out.shape)} on {out.device}."
        )
    if torch.compiler.is_compiling() and isinstance(scale, np.ndarray):  # As Dynamo holds NumPy's numbers.
        scale = float(scale)
    result = _entered(
        x, _constant("factor", factor, x), _constant("signs", signs, x), axis, scale, path, order, inverse
    )
    return result if out is None else out.copy_(result)
