"""CuPy's `@jit.rawkernel()`, which translates Python to C++."""

from __future__ import annotations

import importlib
import struct
import warnings
from dataclasses import dataclass, replace
from typing import Any

from workbench.compiler.frontends.python.abi import Abi
from workbench.compiler.frontends.python.cupy import cupy_adapter, cupy_target
from workbench.compiler.frontends.python.dialect import Compiled, Definition, Dialect, Jitted
from workbench.compiler.frontends.python.restore import Restored
from workbench.compiler.frontends.python.signature import Signature
from workbench.compiler.model import Request, Spellings, Strided
from workbench.errors import CompileError
from workbench.options import OPTIONS, Options


def _array(array: Strided) -> tuple[list[bytes], int]:
    """CArray: the data, the size, the shape and the strides, in one struct."""
    return [struct.pack(f"<8x{1 + 2 * len(array.shape)}q", array.size, *array.shape, *array.strides)], 0


@dataclass(unsafe_hash=True)
class CuPyJit(Dialect):
    package, decorator, modules = cupy_adapter.PACKAGE, ("cupyx.jit", "rawkernel"), ("cupy", "cupyx")
    abi = Abi("CuPy", _array, narrow_index=True, half_as_float=True)
    called_with_shape = True
    spellings = Spellings("jit.syncthreads()", "jit.syncwarp()", "fence", "jit.atomic_add")

    def read(self, value: Any) -> Jitted | None:
        return cupy_adapter.read_kernel(self, value)

    def load(self) -> None:
        importlib.import_module("cupyx.jit")

    def decorate(self, jitted: Jitted, options: Options | None = None) -> Any:
        from cupyx import jit

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # That `rawkernel` is experimental.
            try:
                return jit.rawkernel(device=jitted.device, **jitted.settings)(jitted.function)
            except TypeError as error:
                raise CompileError(f"{jitted.function.__name__}: {error}.") from None

    def compile(self, request: Request, definition: Definition, signature: Signature, lto: bool) -> Compiled:
        return cupy_target.compile_function(Restored(request), definition, signature, lto)

    def define(self, definition: Definition, jitted: Jitted, returns: bool) -> Definition:
        return replace(definition, narrow=jitted.settings.get("mode", "cuda") == "cuda")

    def unhonoured(self, request: Request) -> list[str]:
        asked, needed = request.options.cpp_standard, cupy_adapter.CPP_STANDARD
        note = f"CuPy cannot honour cpp_standard={asked}: its headers are built as C++{needed}."
        return [] if asked in (OPTIONS["cpp_standard"].default, needed) else [note]


CUPY = CuPyJit()
