"""What `torch.compile` must not trace or serve from a cache. Nothing here imports PyTorch."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

from workbench.runtime.interop.torch import tensors_in

F = TypeVar("F", bound=Callable[..., Any])

_unmarked: list[CodeType] = []
_replaced = threading.local()  # By "module:name", the settings to restore. PyTorch's are for each thread too.


def untraced(function: F) -> F:
    """As `torch.compiler.disable`: the graph breaks at a call, and `fullgraph=True` names the cure."""
    reason = "a kernel's launch cannot be traced. Put it in a function under @wb.torch_op"
    vars(function).update(_torchdynamo_disable=True, _torchdynamo_disable_msg=reason)
    _unmarked.append(function.__code__)
    return function


def mark_untraced() -> None:
    """Once PyTorch is imported, stops it from compiling those functions and their callees as graphs of their own."""
    frames = sys.modules.get("torch._C._dynamo.eval_frame")
    while _unmarked and frames:
        code = _unmarked.pop()
        with contextlib.suppress(AttributeError, TypeError):  # PyTorch 2.7 and later have these.
            skip = frames._FrameAction.SKIP
            frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))


def never_stale(shape_rule: Callable[..., Any]) -> Callable[..., Any]:
    """An operator's shape rule that keeps each compilation which calls it from what was cached before an edit.

    PyTorch's caches know an operator by its name alone. AOTAutograd's holds the gradient, and is skipped. Inductor's
    holds only the types and layouts of the results, so those go into its key.
    """

    @functools.wraps(shape_rule)
    def rule(*arguments: Any, **keywords: Any) -> Any:
        result = shape_rule(*arguments, **keywords)
        if _is_compiling():
            layouts = repr([(each.dtype, each.shape, each.stride()) for each in tensors_in([result])])
            _change("torch._functorch.config", "enable_autograd_cache", lambda _: False)
            _change("torch.compiler.config", "cache_key_tag", lambda tag: tag if layouts in tag else tag + layouts)
        return result

    return rule


def _is_compiling() -> bool:
    """If so, the settings are restored when that ends. A PyTorch that cannot tell keeps them, and compiles more."""
    with contextlib.suppress(AttributeError):
        if (torch := sys.modules["torch"])._guards.CompileContext.try_get() is None:
            return False
        if _restore not in (handler := torch._dynamo.callback_handler).end_callbacks:
            handler.register_end_callback(_restore)
    return True


def _change(module: str, name: str, change: Callable[[Any], Any]) -> None:
    if (value := getattr(config := sys.modules.get(module), name, None)) is not None:
        vars(_replaced).setdefault(f"{module}:{name}", value)
        setattr(config, name, change(value))


def _restore(*_: Any) -> None:
    while vars(_replaced):
        setting, value = vars(_replaced).popitem()
        module, name = setting.split(":")
        setattr(sys.modules[module], name, value)
