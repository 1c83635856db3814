"""Says which accesses of a build the GPU's bounds check cannot see."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from dataclasses import replace

from workbench import ptx
from workbench.compiler import symbols
from workbench.compiler.bounds import accesses
from workbench.compiler.cpp import unit
from workbench.compiler.model import Build

# A cheap test that saves most builds a full parse.
_MAYBE_UNGUARDABLE = re.compile(
    r"\b(tex|tld4|suld|sust|sured|tensormap|wgmma|tcgen05|mbarrier|multimem)\.|\.(async|bulk)\b"
)
_MOST_LINES = 8


def at_lines(lines: Iterable[int | None]) -> str:
    """Such as " (lines 3, 7)"; nothing where no line is known."""
    known = sorted({line for line in lines if line})
    listed = ", ".join(map(str, known[:_MOST_LINES])) + ", ..." * (len(known) > _MOST_LINES)
    return f" (line{'s' * (len(known) > 1)} {listed})" if known else ""


def with_notes(build: Build) -> Build:
    """The build, with a note for each kernel that the check it asks for cannot wholly guard."""
    if not build.request.options.check_out_of_bound:
        return build
    return replace(build, notes=tuple(dict.fromkeys([*build.notes, *unguarded(build).values()])))


def unguarded(build: Build) -> dict[str, str]:
    """By kernel symbol, one sentence for each kernel that has such accesses."""
    found = _unguarded(build.ptx, unit.file_name(build.request.source.name))
    notes = {}
    for entry in build.entries:
        if kinds := found.get(entry.symbol, "any access: it is machine code, with no PTX"):
            notes[entry.symbol] = f"In {entry.name}, check_out_of_bound cannot guard {kinds}."
    return notes


@functools.lru_cache(maxsize=16)
def _unguarded(text: str, file_name: str) -> dict[str, str]:
    if not text:
        return {}
    module = ptx.parse(text, bodies=False)
    if not _MAYBE_UNGUARDABLE.search(text) and not any(each.unresolved for each in module.functions.values()):
        return dict.fromkeys(module.kernels, "")
    module = ptx.parse(text)
    found = {}
    for symbol, kernel in module.kernels.items():
        kinds: dict[str, list[int | None]] = {}
        for function in (each for each in module.reachable(kernel) if isinstance(each, ptx.Function)):
            if function.unresolved:
                kinds[f"{symbols.demangle(function.name)}, which has no PTX"] = []
            for instruction in function.instructions():
                if kind := accesses.unguardable(instruction):
                    kinds.setdefault(kind, []).append(module.source_line(instruction.location, file_name))
        found[symbol] = " or ".join(kind + at_lines(lines) for kind, lines in kinds.items())
    return found
