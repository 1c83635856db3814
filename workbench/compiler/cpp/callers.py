"""A kernel that calls each `__device__` function of a source with no kernel, since only a kernel has code to show."""

from __future__ import annotations

import json
import re
from dataclasses import replace

from workbench.compiler import lexical
from workbench.compiler.cpp import templates
from workbench.compiler.cpp.unit import Unit

_SPECIFIER = re.compile(r"\b(__(device|host|forceinline|noinline|inline)__|inline|static|constexpr|extern)\b")
_FUNCTION = re.compile(r"\s*(?P<result>[\w\s:<>,*&]*[\s*&>])(?P<name>\w+)\s*\((?P<rest>.*)", re.DOTALL)
_PARAMETER = re.compile(r"(?P<type>.*?[\s*>])(?P<reference>&*)\s*(?P<name>\w+)\s*(?P<extents>(\[[^\]]*\])*)")


def with_callers(unit: Unit) -> tuple[Unit, list[str]] | None:
    """`unit` with a kernel `call_NAME` for each plain function, and those functions' names."""
    plain = lexical.without_directives(lexical.code_of(unit.text))
    body, names = unit.body, []
    for start, end, head in lexical.declarations(plain):
        function = _FUNCTION.fullmatch(_SPECIFIER.sub(" ", lexical.ATTRIBUTE.sub(" ", head)))
        if not function or "__device__" not in head or plain[end - 1] != "}" or re.search(r"\btemplate\b", head):
            continue
        if kernel := _caller(function["name"], function["result"].strip(), templates.items(function["rest"], ")")[0]):
            line = unit.request.source.first_line + plain.count("\n", 0, start + len(head) - len(head.lstrip()))
            spaces = _namespaces(plain[:start])
            opening = "".join(f"namespace {name} {{ " for name in spaces)
            body += f"#line {line} {json.dumps(unit.name)}\n{opening}{kernel}{' }' * len(spaces)}\n"
            names.append(function["name"])
    return (replace(unit, body=body), list(dict.fromkeys(names))) if names else None


def _namespaces(before: str) -> list[str]:
    scopes: list[str] = []
    for brace in re.finditer(r"(?:\bnamespace\s+([\w:]+)\s*)?\{|\}", before):
        scopes = scopes[:-1] if brace[0] == "}" else [*scopes, brace[1] or ""]
    return list(filter(None, scopes))


def _caller(name: str, result: str, parameters: list[str]) -> str | None:
    """A reference becomes a pointer, and the result is stored through the first parameter."""
    declared, passed = [], []
    for text in (each.partition("=")[0].strip() for each in parameters if each != "void"):
        if not (parameter := _PARAMETER.fullmatch(re.sub(r"&+", r" \g<0>", text))):
            return None
        star = "*" * bool(parameter["reference"])
        declared.append(f"{parameter['type']}{star}{parameter['name']}{parameter['extents']}")
        passed.append(star + parameter["name"])
    call = f"{name}({', '.join(passed)})"
    if "auto" in result.split():
        return None
    if result != "void":
        stored = result if "*" in result else re.sub(r"\bconst\b", "", result)
        out = "result" + "_" * ("result" in {each.lstrip("*") for each in passed})
        declared, call = [f"{stored.rstrip('& ')}* {out}", *declared], f"*{out} = {call}"
    return f"__global__ void call_{name}({' '.join(', '.join(declared).split())}) {{ {call}; }}"
