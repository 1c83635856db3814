"""A source and what it links with, compiled by nvcc with their host code."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.compiler import cache, lexical, report, source, symbols
from workbench.compiler.cpp import unit
from workbench.compiler.host import binutils, exports, pytorch
from workbench.compiler.link import linker
from workbench.compiler.model import Build, Code, Request, Resources
from workbench.compiler.product import Product, make_build
from workbench.compiler.toolchain import cached, diagnostics, entries, host_code
from workbench.errors import CompileError, MachineError

_INCLUDE = Path(__file__).with_name("include")
# Otherwise the statics of templates and inline functions would be shared by every library that a process loads.
_PRIVATE_STATICS = "--compiler-options=-fno-gnu-unique"
_OLDER_PROPERTIES = re.compile(r"[.>](clockRate|memoryClockRate|deviceOverlap|kernelExecTimeoutEnabled|computeMode)\b")
_NOT_THE_USERS = re.compile(r"workbench|guard variable|(^|::)_|^(std|cub|thrust|cuda|c10|at|torch)::")


@dataclass(frozen=True)
class HostCode:
    """`build` has the PTX that the objects register, and `resources` cover the libraries' kernels in it too.

    `imports` are the symbols that the objects lack, and `libraries` the paths of PyTorch's, if they use it.
    """

    build: Build
    objects: tuple[Code, ...]
    functions: tuple[exports.Function, ...]
    resources: Mapping[str, Resources]
    imports: tuple[str, ...]
    libraries: tuple[str, ...]
    statics: tuple[str, ...]  # The host's variables that start as zeros, and so may be state.


@functools.cache
def _headers() -> dict[str, str]:
    return {str(path.relative_to(_INCLUDE)): path.read_text() for path in _INCLUDE.rglob("*.h")}


def build(request: Request, simulated: bool, named: str | None = None) -> HostCode:
    """`named` is a template's instance or a qualified name, to export beside the plain functions."""
    given, text = request, source.clean(request.source)[0]
    request = replace(request, source=replace(request.source, text=text), types={})
    if for_pytorch := host_code.uses_pytorch(lexical.code_of(text)):
        request = pytorch.adapted(request, simulated)
    elif _OLDER_PROPERTIES.search(text):
        request = request.with_flags("-DWORKBENCH_OLDER_PROPERTIES")
    request = request.with_flags(_PRIVATE_STATICS, *["--relocatable-device-code=true"] * bool(request.link))
    header = ("simulated_tensors" if simulated else "tensors") if for_pytorch else "exports"
    own = replace(request, link=(), files={**request.files, **_headers()})
    compiled = [_exported(own.with_flags("-include", f"workbench/{header}.h"), named)]
    for each in request.link:
        if not isinstance(each, Code):
            compiled.append(cached.compile_unit(unit.prepare(request.for_linked(each)), "object"))
    keys, steps = [key for key, _ in compiled], [step for _, step in compiled]
    codes = [each for each in request.link if isinstance(each, Code)]
    last = steps[0]
    if request.link:
        linked_key, last = linker.link_codes(given, [*(Code("ptx", step.ptx, "host code") for step in steps), *codes])
        keys.append(linked_key)
    made = make_build(given, cache.digest("host", keys), steps, last if request.link else None)
    report.announce_codes(given.options, [], steps)
    objects = tuple(Code("object", step.binary, "host code") for step in steps)
    tables = [binutils.symbols(step.binary) for step in steps]
    return HostCode(
        made if request.link else replace(made, cubin=steps[0].cubin),
        (*objects, *codes),
        tuple(exports.functions(request.source.text, named, tables[0].defined)),
        entries.read_report(last.log),
        tuple(sorted({name for table in tables for name in table.undefined})),
        pytorch.libraries(simulated) if for_pytorch else (),
        tuple(_statics(tables[0].zeroed, last.ptx)),
    )


def _statics(zeroed: Sequence[str], ptx: str) -> Iterator[str]:
    """A variable of the device's has a stand-in on the host."""
    for symbol in zeroed:
        if not _NOT_THE_USERS.search(symbols.demangle(symbol)):
            name = symbols.array_name(symbol)
            yield from [name] * (not re.search(rf"(?m)^[^(\n]*\.(const|global) .*{re.escape(name)}", ptx))


def _exported(request: Request, named: str | None) -> tuple[str, Product]:
    """What only looks like a host function, as a macro can make one seem, is left out once its export fails."""
    text = request.source.text
    found = exports.definitions(text)
    numbers = [number for number, each in enumerate(found) if each.name != "main" and not each.is_template]
    while True:
        exporting = replace(request, source=replace(request.source, text=exports.with_exports(text, numbers, named)))
        try:
            return cached.compile_unit(unit.prepare(exporting), "object")
        except MachineError:
            raise
        except CompileError as error:
            lines = {number: request.source.first_line + text.count("\n", 0, found[number].end) for number in numbers}
            if (kept := _unblamed(error.log, lines)) != numbers:
                numbers = kept
                continue
            message = re.sub(r"WORKBENCH_EXPORT_NAMED\(\d+, (.*)\);(\n *\| *\^)?", r"\1", str(error))
            raise CompileError(message, log=error.log, line=error.line) from None


def _unblamed(log: str, lines: Mapping[int, int]) -> list[int]:
    said = "\n".join(f"line {each.line} {each.detail}" for each in diagnostics.errors_in(log))
    blamed = re.findall(r"line (\d+)", said)
    return [number for number, line in lines.items() if str(line) not in blamed]
