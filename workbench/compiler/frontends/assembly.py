"""PTX, which the linker assembles as it stands."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from workbench.compiler import lexical, report
from workbench.compiler.frontends.frontend import FrontEnd
from workbench.compiler.knobs import Knob
from workbench.compiler.link import linker
from workbench.compiler.model import Build, Code, Output, Request, compute_capability
from workbench.compiler.product import make_build
from workbench.errors import CompileError, OptionError
from workbench.options import FROM_CARD, WITHOUT_CARD


class Ptx(FrontEnd):
    language, syntax = "ptx", "ptx"

    def read(self, given: Any, knobs: Mapping[str, Knob]) -> None:
        """Text and paths are C++'s to read, and `read_source` marks those that are PTX."""

    def build(self, request: Request) -> Build:
        own, options, notes = _code(request), request.options, []
        target = _target(request)
        if compute_capability(target) > compute_capability(options.arch) or (
            target[-1] in "af" and target != options.arch
        ):
            if (origin := options.origin("arch")) in (FROM_CARD, WITHOUT_CARD):
                request = replace(request, options=options.replace({"arch": target}, origin))
                notes.append(f"Built for {target}, which its .target asks for.")
            elif target[-1] != "f":  # A family's code suits its later members too.
                raise CompileError(
                    f"{own.name} has .target {target}, so it cannot be built for {options.arch}. Leave arch out."
                )
        linking = replace(request, link=(own, *request.link), compiled=True)
        codes, compiles = linker.compile_codes(linking, linker.output_for(options, request.link))
        key, last = linker.link_codes(linking, codes)
        made = make_build(request, key, compiles, last) if request.link else make_build(request, key, [last])
        notes += ["There is no .entry in this PTX, so there is no kernel to show."] * (not made.entries)
        made = replace(made, notes=(*made.notes, *notes))
        report.announce(made, [*compiles, last])
        return made

    def compile_all(self, request: Request, output: Output, sig: Any, device: bool, abi: str | None) -> list[Code]:
        linking = replace(self.declare(request, sig), link=(_code(request), *request.link), compiled=True)
        return linker.compile_codes(linking, output)[0]


def _code(request: Request) -> Code:
    for what, given in (("knobs", request.knobs), ("macros", request.defines), ("instantiations", request.instantiate)):
        if given:
            raise OptionError(f"{request.source.name} is PTX, which takes no {what}. Give them to its C++ source.")
    source = request.source
    return Code("ptx", "\n" * (source.first_line - 1) + source.text.rstrip("\0"), source.name)


def _target(request: Request) -> str:
    if not (found := re.search(r"\.target\s[^\n]*?\b(sm_\d+[af]?)\b", lexical.code_of(request.source.text))):
        raise CompileError(f"{request.source.name} is not PTX: it has no .target directive, such as `.target sm_80`.")
    return found[1]
