"""Numba's `@cuda.jit`, which compiles Python through LLVM."""

from __future__ import annotations

import ast
import struct
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

from workbench.compiler.frontends.python import syntax
from workbench.compiler.frontends.python.abi import Abi
from workbench.compiler.frontends.python.dialect import Compiled, Definition, Dialect, Jitted
from workbench.compiler.frontends.python.numba import numba_adapter, numba_target
from workbench.compiler.frontends.python.restore import Restored
from workbench.compiler.frontends.python.signature import Signature
from workbench.compiler.model import Request, Spellings, Strided
from workbench.compiler.toolchain import flags
from workbench.imported import is_instance
from workbench.options import OPTIONS, Options

# Numba has no C++ stage for these to act on. Of `compiler_flags`, the assembler's do reach its kernels.
_CPP_OPTIONS = ("compiler", "nvcc_path", "cpp_standard", "compiler_flags", "include_dirs")


def _array(array: Strided) -> tuple[list[bytes], int]:
    """Two pointers that only the CPU target uses, the size, the item size, the data, the shape and the strides."""
    words = (0, 0, array.size, array.dtype.itemsize, 0, *array.shape, *array.strides)
    return [struct.pack("<q", word) for word in words], 4


@dataclass(unsafe_hash=True)
class NumbaCuda(Dialect):
    package, decorator, modules = numba_adapter.PACKAGE, ("numba.cuda", "jit"), ("numba",)
    abi = Abi("Numba", _array, own_call_abi=True, aggregates=True, bfloat16=True, fortran=True, split_complex=True)
    takes_signatures, convention = True, "numba"
    spellings = Spellings("cuda.syncthreads()", "cuda.syncwarp()", "cuda.threadfence()", "cuda.atomic.add")

    def read(self, value: Any) -> Jitted | None:
        return numba_adapter.read_dispatcher(self, value)

    def load(self) -> None:
        numba_adapter.load()

    def decorate(self, jitted: Jitted, options: Options | None = None) -> Any:
        from numba import cuda

        jitted = numba_target.as_callee(jitted, options) if options else jitted
        return cuda.jit(jitted.function, device=jitted.device, **{**jitted.settings, "lto": False, "cache": False})

    def compile(self, request: Request, definition: Definition, signature: Signature, lto: bool) -> Compiled:
        return numba_target.compile_function(Restored(request), definition, signature, lto)

    def define(self, definition: Definition, jitted: Jitted, returns: bool) -> Definition:
        """A function that is not marked as a device function may serve as one, and no kernel returns a value."""
        return replace(definition, device=definition.device or returns)

    def own_types(self, signature: Signature) -> tuple[Any, ...]:
        return numba_target.numba_types(signature)[0]

    def reduce(self, value: Any) -> tuple[Any, list[Any]] | None:
        if is_instance(value, "cffi.api", "FFI"):  # It holds a lock, and a kernel can only call its `from_buffer`.
            return (type(value), ()), []
        external = numba_adapter.read_declaration(value)
        return external and ((numba_adapter.declare_device, external.arguments), external.links)

    def adopt(self, function: FunctionType, tree: ast.AST | None) -> bool:
        """`@register_jitable` leaves a plain function, and tells only the Numba of the process where it ran."""
        if jitable := "register_jitable" in map(syntax.last_name, getattr(tree, "decorator_list", ())):
            numba_adapter.make_jitable(function)
        return jitable

    def unhonoured(self, request: Request) -> list[str]:
        options = request.options
        names = [name for name in _CPP_OPTIONS if getattr(options, name) != OPTIONS[name].default]
        if all(flag.startswith(("-Xptxas=", "--ptxas-options=")) for flag in flags.passed_on(options)):
            names = [name for name in names if name != "compiler_flags"]
        return [
            f"Numba cannot honour {name}: it compiles no C++, so this applies to linked .cu files alone."
            for name in names + ["defines (-D)"] * bool(request.defines)
        ]


NUMBA = NumbaCuda()
