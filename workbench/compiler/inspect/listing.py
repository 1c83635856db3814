"""One kernel's PTX as lines that know their source line."""

from __future__ import annotations

import re
from collections.abc import Iterator

from workbench import ptx
from workbench.compiler.cpp.unit import file_name
from workbench.compiler.model import Build, Entry, Line

_INDENT = "    "
_LONGEST_DECLARATION = 160


def ptx_listing(build: Build, entry: Entry) -> tuple[Line, ...]:
    """The kernel, then the functions and variables that it uses. `.loc` lines are folded into the others."""
    build = build.of(entry)
    module = ptx.parse(build.ptx) if build.ptx else None
    if module is None or entry.symbol not in module.kernels:
        return (Line(f"// {entry.name} was linked from machine code, and has no PTX.", kind="comment"),)
    lines: list[Line] = []
    for item in module.reachable(module.kernels[entry.symbol]):
        if isinstance(item, ptx.Function) and item.body:
            head = module.text[item.span.start : item.body.span.start]
            lines += [Line(row.expandtabs(4).rstrip(), kind="directive") for row in head.split("\n") if row.strip()]
            lines += _scope(module, item.body, file_name(build.request.source.name), 0)
        else:
            text = _one_line(module, item.span)
            short = text if len(text) <= _LONGEST_DECLARATION else text[:_LONGEST_DECLARATION] + " ..."
            lines.append(Line(short, kind="directive"))
    return tuple(lines)


def _one_line(module: ptx.Module, span: ptx.Span) -> str:
    return " ".join(re.sub(r"//.*", "", module.text_of(span)).split())


def _scope(module: ptx.Module, scope: ptx.Scope, name: str, depth: int) -> Iterator[Line]:
    yield Line(_INDENT * depth + "{", kind="directive")
    indent = _INDENT * (depth + 1)
    previous = None
    for statement in scope.statements:
        if isinstance(statement, ptx.Scope):
            yield from _scope(module, statement, name, depth + 1)
        elif isinstance(statement, ptx.Instruction):
            lines = tuple(module.source_lines(statement.location, name))
            yield Line(indent + _one_line(module, statement.span), lines[0] if lines else None, callers=lines[1:])
        elif isinstance(statement, ptx.Label):
            yield Line(f"{_INDENT * depth}{statement.name}:", kind="label")
        elif statement.span != previous:  # `.reg .b32 a, b;` is two variables.
            yield Line(indent + _one_line(module, statement.span), kind="directive")
        previous = statement.span
    yield Line(_INDENT * depth + "}", kind="directive")
