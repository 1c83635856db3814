"""Every use of a private name of CuPy's. Only `read_kernel` runs outside a worker."""

from __future__ import annotations

import ast
import contextlib
import os
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from workbench import worker
from workbench.compiler.frontends.python.dialect import Dialect, Jitted
from workbench.compiler.frontends.python.signature import Array, Group, Pointer, Signature, Type
from workbench.compiler.frontends.python.versions import Package
from workbench.imported import is_instance

PACKAGE = Package("CuPy", "CuPy", ("cupy-cuda13x", "cupy-cuda12x", "cupy", "cupy-core"), (14, 0), (15, 0))

# What CuPy puts ahead of every kernel.
HEADERS = ("cupy/complex.cuh", "cupy/carray.cuh", "cupy/atomics.cuh", "cupy/math_constants.h", "cupy/float16.cuh")
# What those include for their tuples, under NVRTC.
TUPLE_HEADER = "cupy/cuda_workaround.h"

CPP_STANDARD = 17  # Those headers use features that C++17 added, and some that C++20 removed.

_WARP = 32


def read_kernel(dialect: Dialect, value: Any) -> Jitted | None:
    """What `@jit.rawkernel` was told."""
    if not is_instance(value, "cupyx.jit._interface", "_JitRawKernel"):
        return None
    return Jitted(value._func, dialect, value._device, settings={"mode": value._mode})


def include_directory() -> str:
    import cupy

    return os.path.join(os.path.dirname(cupy.__file__), "_core", "include")


class Transpiled(NamedTuple):
    code: str
    flags: tuple[str, ...]
    needs_nvcc: bool
    cooperative: bool


class Refusal(Exception):
    """CuPy's reason, and the nodes that it was at, innermost first."""

    def __init__(self, reason: str, nodes: list[ast.AST]) -> None:
        super().__init__(reason)
        self.nodes = nodes


def _type(given: Type) -> Any:
    from cupyx.jit import _cuda_types

    if isinstance(given, Array):
        return _cuda_types.CArray(given.dtype, given.ndim, given.layout == "C", not given.wide)
    if isinstance(given, Group):
        return _cuda_types.Tuple([_type(each) for each in given.members])
    scalar = _cuda_types.Scalar(given.dtype)
    return _cuda_types.Ptr(scalar) if isinstance(given, Pointer) else scalar


def transpile(
    jitted: Jitted,
    signature: Signature,
    attributes: str,
    capability: int,
    tree_of: Callable[[FunctionType], ast.FunctionDef],
    mark: Callable[[ast.AST | None], str],
) -> Transpiled:
    """The C++ has a line `mark(node)` ahead of each function and statement, and `mark(None)` after a function."""
    from unittest import mock

    import cupy
    from cupyx.jit import _builtin_funcs, _compile, _cuda_types, cg

    assert worker.in_worker(), "nothing is patched in the user's process"
    statement = _compile._transpile_stmt
    calls: list[ast.AST] = []

    def marked_statement(node: ast.stmt, *rest: Any) -> list[Any]:
        calls.append(node)
        code = [mark(node), *statement(node, *rest)]
        calls.pop()
        return code

    def marked_function(node: ast.FunctionDef, name: str, own: str, *rest: Any, source: str) -> tuple[str, Any]:
        # Each kernel is compiled alone, so its helpers are static, to avoid duplicate symbols in the link.
        own = own if calls == [] else f"static {own}"
        calls.append(node)
        code, environment = _compile._transpile_function_internal(node, name, own, *rest)
        calls.pop()
        return f"{mark(node)}\n{code}\n{mark(None)}", environment

    def noting_grid(call: Callable[..., Any]) -> Callable[..., Any]:
        # CuPy notes `grid.sync()`, but not the functions that sync a grid.
        def noted(self: Any, env: Any, group: Any, *rest: Any, **keywords: Any) -> Any:
            env.generated.enable_cg |= isinstance(group.ctype, cg._GridGroup)
            return call(self, env, group, *rest, **keywords)

        return noted

    patches = [
        *((each, "call", noting_grid(each.call)) for each in (cg._Sync, cg._Wait, cg._WaitPrior)),
        (_compile, "_parse_function_object", lambda function: (tree_of(function), "")),
        (_compile, "_transpile_stmt", marked_statement),
        (_compile, "_transpile_function", marked_function),
        (_builtin_funcs.device, "get_compute_capability", lambda: str(capability)),  # It asks the current GPU.
    ]
    # So do these, in the versions of CuPy that have them.
    warp = {"_get_warpsize": lambda: _WARP, "_full_mask": lambda: 2**_WARP - 1}
    patches += [(cupy._core, name, answer) for name, answer in warp.items() if hasattr(cupy._core, name)]
    result = _type(signature.result) if signature.result else None if "__device__" in attributes else _cuda_types.void
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(mock.patch.object(*patch))
        try:
            mode = jitted.settings.get("mode", "cuda")
            made = _compile.transpile(jitted.function, [attributes], mode, map(_type, signature.parameters), result)
        except _compile._JitCompileError as error:
            raise Refusal(error.mes or error.error_type.__name__, [error.node, *reversed(calls)]) from None
        except (NotImplementedError, TypeError, ValueError, KeyError) as error:
            raise Refusal(str(error), calls[::-1]) from None
    needs_nvcc = made.backend == "nvcc"
    flags = tuple(flag for flag in made.options if not flag.startswith("--std"))
    return Transpiled(made.code, flags, needs_nvcc, made.enable_cooperative_groups)
