"""A Python kernel's parameters, from its signature."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from workbench.compiler.frontends.python.script import Dialect, signature_of
from workbench.compiler.frontends.python.signature import Pointer, Scalar, Type
from workbench.compiler.model import Build, Code, Entry, Parameter


@dataclass(frozen=True, kw_only=True)
class Composite(Parameter):
    """An array, tuple or complex number, which each compiler lays out in its own way over the PTX parameters."""

    type: Type
    dialect: Dialect


def parameter(name: str, given: Type, dialect: Dialect) -> Parameter:
    spelling = f"{name}: {given}"
    if isinstance(given, Pointer):
        return Parameter(name, spelling, "pointer", given.dtype, 8, alignment=given.dtype.alignment)
    if isinstance(given, Scalar) and not (dialect == "numba" and given.dtype.kind == "c"):
        # CuPy computes with a float16 scalar as a float, and takes it as one.
        dtype = np.dtype(np.float32) if dialect == "cupy" and given.dtype == np.float16 else given.dtype
        return Parameter(name, spelling, "value", dtype, dtype.itemsize)
    return Composite(name, spelling, "composite", None, 0, type=given, dialect=dialect)


def parameters(build: Build, entry: Entry) -> tuple[Parameter, ...] | None:
    """None for a kernel that is not Python's."""
    origins = [each.origin for each in build.request.link if isinstance(each, Code) and each.origin]
    for request in (*origins, build.request):
        for definition in request.script.kernels if request.script else ():
            if definition.symbol == entry.symbol and (signature := signature_of(request, definition)):
                types = zip(definition.parameters, signature.parameters, strict=True)
                return tuple(parameter(name, given, definition.dialect) for name, given in types)
    return None
