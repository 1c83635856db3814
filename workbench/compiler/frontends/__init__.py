"""The languages. Each is a module here that implements `FrontEnd`, and an entry of `FRONT_ENDS`."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.compiler.frontends.assembly import Ptx
from workbench.compiler.frontends.cuda import CudaCpp
from workbench.compiler.frontends.frontend import FrontEnd, Generic
from workbench.compiler.inspect import signatures
from workbench.compiler.knobs import Knob
from workbench.compiler.model import Build, Code, Entry, Parameter, Request, Source
from workbench.errors import CompileError

# By language. One that is slow to import is given by its path, and imported on first use.
FRONT_ENDS: dict[str, FrontEnd | str] = {
    "cuda": CudaCpp(),
    "ptx": Ptx(),
    "python": f"{__name__}.python.frontend:PYTHON",
}


def named(language: str) -> FrontEnd:
    found = FRONT_ENDS[language]
    return pkgutil.resolve_name(found) if isinstance(found, str) else found


def read(given: Any, knobs: Mapping[str, Knob]) -> tuple[Source, Any]:
    for front_end in map(named, FRONT_ENDS):
        if found := front_end.read(given, knobs):
            return found
    raise CompileError(
        "The source must be CUDA C++ text, a path, or a function under @triton.jit, @cuda.jit or @jit.rawkernel(); "
        f"got {type(given).__name__}."
    )


def build(request: Request) -> Build:
    """Raises `CompileError`. Diagnostics, dumps and `ptxas_check` apply on a cache hit too."""
    language = "cuda" if request.compiled else request.source.language  # Its front end links code of any language.
    return named(language).build(request)


def generics(request: Request) -> Sequence[Generic]:
    return () if request.compiled else named(request.source.language).generics(request)


def parameters(build: Build, entry: Entry) -> tuple[Parameter, ...]:
    origins = [each.origin for each in build.request.link if isinstance(each, Code) and each.origin]
    for request in (*origins, build.request):
        if (found := named(request.source.language).parameters(request, entry)) is not None:
            return found
    return signatures.parameters(build, entry)
