"""`wb.torch_op`: a Python function that launches kernels, as a PyTorch operator."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

from workbench.errors import OptionError, UnsupportedError
from workbench.runtime.interop import dynamo


def torch_op(
    name: str,
    *,
    mutates: str | Iterable[str] = (),
    backward: Callable[..., Any] | None = None,
    setup_context: Callable[..., Any] | None = None,
) -> Callable[[Callable[..., Any]], Any]:
    """A decorator that makes a PyTorch operator of a function, for autograd, `torch.compile` and `torch.export`.

    The function annotates its parameters and its result, allocates its outputs, and launches kernels. On fake tensors
    the launches are skipped, so it is its own shape rule. Running it again with the same `name` replaces the operator.

    Args:
        name: "namespace::name", under which it is also in `torch.ops`.
        mutates: The names of the parameters that it writes. It must not write any other, nor return one.
        backward: `backward(ctx, *grads)` gives a gradient or None for each parameter. Its own launches must be in
            operators too, so that they can be traced.
        setup_context: `setup_context(ctx, inputs, output)` saves what `backward` needs.
    Returns:
        The decorator. It gives what `torch.library.custom_op` does, with `.register_fake` and its other methods.
    Raises:
        OptionError: The arguments, or the function's annotations, do not make an operator.
        UnsupportedError: PyTorch is not installed, or is older than 2.5.
    Example:
        >>> import torch
        >>> twice = wb.compile("template <class T> __global__ void twice(T* x, T* y) { *y = 2 * *x; }")["twice"]
        >>> @wb.torch_op("lab::double")
        ... def double(x: torch.Tensor) -> torch.Tensor:
        ...     y = torch.empty_like(x)
        ...     twice[1, 1](x, y)
        ...     return y
        >>> double(torch.tensor([4.0]))
        tensor([8.])
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name, re.ASCII):
        got = "the function itself" if callable(name) else repr(name)
        raise OptionError(f'torch_op needs a name with a namespace, as in @wb.torch_op("lab::rms"); got {got}.')
    mutated = (mutates,) if isinstance(mutates, str) else tuple(mutates)
    for keyword, given in {"backward": backward, "setup_context": setup_context}.items():
        if given is not None and not callable(given):
            raise OptionError(f"{name}: {keyword} must be a function, not {given!r}.")
    if setup_context and not backward:
        raise OptionError(f"{name}: setup_context saves tensors for a backward function. Give backward= too.")
    if backward and mutated:
        raise OptionError(f"{name}: PyTorch takes no backward for an operator that mutates. Return a new tensor.")
    try:
        import torch
    except ModuleNotFoundError:
        raise UnsupportedError("torch_op needs PyTorch. Install it with: pip install torch") from None
    if not hasattr(torch.library, "infer_schema"):
        raise UnsupportedError(f"torch_op needs PyTorch 2.5 or later, and this is {torch.__version__}.")

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            schema = torch.library.infer_schema(function, mutates_args=mutated)
        except ValueError as error:
            raise OptionError(f"{name}: {str(error).removeprefix('infer_schema(func): ')}") from None
        operator = torch.library.custom_op(name, function, mutates_args=mutated, schema=schema)
        register_fake = operator.register_fake
        operator.register_fake = lambda rule: register_fake(dynamo.never_stale(rule))
        operator.register_fake(function)
        if backward:
            operator.register_autograd(backward, setup_context=setup_context)
        operator.__doc__, operator.__wrapped__ = function.__doc__, function
        return operator

    return decorate
