"""The Python half of `wb.compile` and `wb.compile_all`."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any

from workbench.compiler import Knob, Request, Source
from workbench.compiler.frontends.python import pipeline, requests
from workbench.compiler.frontends.python.script import Script
from workbench.errors import OptionError, WorkbenchWarning
from workbench.runtime.specialisation import GenericKernel


def read(given: Any, knobs: Mapping[str, Knob]) -> tuple[Script, Source, dict[str, Knob]]:
    """A function; or a kernel that was built before, which brings its knobs."""
    if not isinstance(given, GenericKernel):
        return *requests.read_function(given, knobs), dict(knobs)
    request = given.module.build.request
    assert request.script is not None
    learnt = request.types.get(given.name)
    definition = dataclasses.replace(
        given.definition, signatures=given.definition.signatures or ((learnt.narrow(),) if learnt else ())
    )
    links = (*request.script.links, *request.link)
    script = dataclasses.replace(request.script, definitions=(definition,), links=links)
    return script, request.source, {**given.module.knob_space, **knobs}


def attach(request: Request, script: Script, sig: Any, *, complete: bool = True) -> Request:
    if request.instantiate:
        raise OptionError("instantiate is for C++ templates. A Python kernel's types come from sig.")
    return dataclasses.replace(request, script=requests.with_signatures(script, sig, request.knobs, complete=complete))


def for_launching(request: Request, script: Script, sig: Any) -> Request:
    if not script.kernels:
        name = script.definitions[0].name
        raise OptionError(
            f"{name} is a device function, which cannot be launched. Call it from a kernel, or build it to be "
            f"linked with wb.compile_all({name}, sig=..., device=True)."
        )
    request = attach(request, script, sig)
    warn_of_options(request)
    return request


def for_linking(request: Request, script: Script, sig: Any, device: bool, abi: str | None) -> Request:
    """A device function has the C ABI unless `abi` says otherwise; a kernel has its compiler's own."""
    (definition,) = script.definitions
    name = definition.name
    if abi not in (None, "c", "numba"):
        raise OptionError(f"abi cannot be {abi!r}. Give 'c' or 'numba'.")
    if abi == "numba" and definition.dialect == "cupy":
        raise OptionError(f"abi cannot be 'numba' for {name}, which is CuPy's. Leave it out, or give 'c'.")
    if device or definition.device:
        script = requests.as_device_function(script, abi or "c")
    elif request.forceinline or (abi == "c" and definition.dialect == "numba"):
        asked = "forceinline" if request.forceinline else "abi='c'"
        raise OptionError(f"{asked} is for device functions, and {name} is a kernel. Add device=True.")
    request = attach(request, script, sig)
    assert request.script is not None
    if len(request.script.definitions[0].signatures) > 1:
        raise OptionError(f"compile_all builds {name} for one signature, and it has several. Choose one with sig=.")
    warn_of_options(request)
    return request


def warn_of_options(request: Request) -> None:
    """Where there is no panel to show the notes."""
    for note in pipeline.unhonoured(request):
        warnings.warn(note, WorkbenchWarning, stacklevel=4)
