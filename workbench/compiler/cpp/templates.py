"""Reads the heads of a source's kernel templates, as far as deducing their arguments needs."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

from workbench.compiler import lexical

_ATTRIBUTE = re.compile(r"\b__\w+__\s*+\((?:[^()]++|\((?:[^()]++|\([^()]*+\))*+\))*+\)|\[\[.*?\]\]")
_QUALIFIER = re.compile(r"\b(const|volatile|__restrict__|__restrict|__grid_constant__)\b")
_TOKEN = re.compile(r"<<|<=|[=!]=|.", re.DOTALL)


@dataclass(frozen=True)
class TemplateParameter:
    name: str
    default: str | None


@dataclass(frozen=True)
class FunctionParameter:
    """`type` is set where the parameter is declared as `type name` or, with `pointer`, as `type* name`."""

    name: str
    type: str | None
    pointer: bool


@dataclass(frozen=True)
class Head:
    name: str  # With its namespaces.
    template_parameters: tuple[TemplateParameter, ...]
    parameters: tuple[FunctionParameter, ...]


@functools.lru_cache(maxsize=64)
def heads(text: str) -> tuple[Head, ...]:
    """Of each `__global__` template that the text defines, but for overloaded and variadic ones."""
    if "template" not in text:
        return ()
    code = _ATTRIBUTE.sub(" ", lexical.without_directives(lexical.code_of(text)))
    scopes: list[str] = []
    found: dict[str, set[Head | None]] = {}
    for statement in re.finditer(r"([^;{}]*+)([;{}]|\Z)", code):
        before, sign = statement.groups()
        if sign == "}":
            del scopes[-1:]
        elif sign == "{":
            if "__global__" in before and (head := _head(before, [each for each in scopes if each])):
                found.setdefault(head.name, set()).add(None if "..." in before else head)
            scopes.append(named[1] if (named := re.search(r"\bnamespace\s+([\w:]+)\s*$", before)) else "")
    return tuple(head for alike in found.values() for head in alike if head and len(alike) == 1)


def _head(text: str, namespaces: list[str]) -> Head | None:
    if not (opening := re.search(r"\btemplate\s*<", text)):
        return None
    declared, rest = items(text[opening.end() :], ">")
    if not declared or not (name := re.search(r"\b(\w++)\s*+\(", rest.partition("__global__")[2])):
        return None
    parameters, _ = items(name.string[name.end() :], ")")
    return Head(
        "::".join([*namespaces, name[1]]),
        tuple(map(_template_parameter, declared)),
        tuple(_function_parameter(each, number) for number, each in enumerate(parameters) if each != "void"),
    )


def items(text: str, closing: str) -> tuple[list[str], str]:
    """The list that `text` opens with, split at its own commas; and what follows its closing bracket."""
    found, awaited = [""], [closing]
    for token in _TOKEN.finditer(text):
        sign = token[0]
        if sign == awaited[-1]:
            awaited.pop()
        elif sign in ("(", "[") or (sign == "<" and (awaited[-1] == ">" or len(awaited) == 1)):
            awaited.append({"(": ")", "[": "]", "<": ">"}[sign])
        if not awaited:
            return [" ".join(item.split()) for item in found if item.strip()], text[token.end() :]
        if sign == "," and len(awaited) == 1:
            found.append("")
        else:
            found[-1] += sign
    return [], ""


def _without_default(text: str) -> tuple[str, str | None]:
    declaration, *default = re.split(r"(?<![=!<])=(?!=)", text, maxsplit=1)
    return declaration.strip(), default[0].strip() if default else None


def _template_parameter(text: str) -> TemplateParameter:
    declaration, default = _without_default(text)
    name = re.search(r"[\s*>](\w+)$", declaration)
    return TemplateParameter(name[1] if name else "", default)


def _function_parameter(text: str, number: int) -> FunctionParameter:
    declaration = _QUALIFIER.sub(" ", _without_default(text)[0]).strip()
    declaration, brackets = re.subn(r"\s*\[[^\]]*\]$", "", declaration)
    name = re.search(r"(?<=[\s*&>])\w+$", declaration)
    spelled = declaration[: name.start() if name else None] + "*" * brackets
    plain = re.fullmatch(r"(\w+)\s*(\*?)\s*", spelled)
    return FunctionParameter(name[0] if name else f"arg{number}", plain[1] if plain else None, "*" in spelled)
