"""Recognises what the two decorators made, and stands in for them where they would need a GPU."""

from __future__ import annotations

import ast
import sys
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any

from workbench.compiler.frontends.python import bytecode
from workbench.compiler.frontends.python.cupy import cupy_adapter
from workbench.compiler.frontends.python.numba import numba_adapter
from workbench.compiler.frontends.python.script import Dialect, Jitted
from workbench.compiler.frontends.python.signature import declared_from
from workbench.errors import CompileError

# The global through which a cell's decorators are looked up.
HOOK = "__workbench_decorator__"

Hook = Callable[[Any], Any]


def as_jitted(value: Any) -> Jitted | None:
    if isinstance(value, Jitted):
        return value
    return numba_adapter.read_dispatcher(value) or cupy_adapter.read_kernel(value)


def from_plain(function: FunctionType) -> Jitted:
    """An undecorated function is CuPy's if it uses anything of CuPy's, and otherwise Numba's."""
    for value in bytecode.outer_values(function).values():
        home = value.__name__ if isinstance(value, type(sys)) else type(value).__module__
        if home.partition(".")[0] in ("cupy", "cupyx"):
            return Jitted(function, "cupy")
    return Jitted(function, "numba")


def decorate(jitted: Jitted) -> Any:
    """With the compiler's own decorator, which compiles nothing so long as it is given no signature."""
    if jitted.dialect == "numba":
        from numba import cuda

        return cuda.jit(jitted.function, device=jitted.device, **{**jitted.settings, "lto": False, "cache": False})
    from cupyx import jit

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # That `rawkernel` is experimental.
        try:
            return jit.rawkernel(device=jitted.device, **jitted.settings)(jitted.function)
        except TypeError as error:
            raise CompileError(f"{jitted.function.__name__}: {error}.") from None


def _dialect_of(decorator: Any) -> Dialect | None:
    if decorator is getattr(sys.modules.get("numba.cuda"), "jit", ...):
        return "numba"
    return "cupy" if decorator is getattr(sys.modules.get("cupyx.jit"), "rawkernel", ...) else None


def hook(receive: Callable[[Jitted], Any]) -> Hook:
    """Gives `cuda.jit` and `jit.rawkernel` a stand-in, whose result is `receive`'s. All else passes through."""

    def look_up(decorator: Any) -> Any:
        if (dialect := _dialect_of(decorator)) is None:
            return decorator

        def stand_in(func_or_sig: Any = None, device: bool = False, **settings: Any) -> Any:
            bare = isinstance(func_or_sig, FunctionType)
            if dialect == "cupy" and func_or_sig is not None:
                raise CompileError("rawkernel takes keywords alone: write @jit.rawkernel(), with the parentheses.")
            listed = [] if bare or func_or_sig is None else func_or_sig
            signatures = tuple(map(declared_from, listed if isinstance(listed, list) else [listed]))

            def decorate(function: Any) -> Any:
                if not isinstance(function, FunctionType):
                    raise CompileError(f"A kernel must be a plain function; got {function!r:.80}.")
                return receive(Jitted(function, dialect, device, signatures, settings))

            return decorate(func_or_sig) if bare else decorate

        return stand_in

    return look_up


def last_name(node: ast.expr) -> str:
    """`jit`, of `numba.cuda.jit(device=True)`."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def hooked(tree: ast.Module) -> ast.Module:
    """Changes `tree` so that decorators, and calls that may be of `cuda.jit`, are looked up through `HOOK`."""

    def through(node: ast.expr) -> ast.expr:
        return ast.copy_location(ast.Call(ast.copy_location(ast.Name(HOOK, ast.Load()), node), [node], []), node)

    calls = []
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.FunctionDef):
            calls += [each for each in node.decorator_list if isinstance(each, ast.Call)]
            node.decorator_list = [
                each if isinstance(each, ast.Call) else through(each) for each in node.decorator_list
            ]
        elif isinstance(node, ast.Call) and last_name(node) in ("jit", "rawkernel"):
            calls.append(node)
    for call in dict.fromkeys(calls):
        call.func = through(call.func)
    return tree
