"""The headers that `#include MACRO` can mean, under any of the macro's definitions."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from workbench.compiler import lexical

_DEEPEST = 8
_USE = re.compile(r"(\w+)\s*(?:\(([^()]*)\))?")
_DEFINITION = re.compile(r"(?:\(([\w\s,]*)\))?\s*(.*)", re.DOTALL)

# For a name, the text that follows it in each `#define`; None if it may have a definition that cannot be read.
Definitions = Callable[[str], Sequence[str] | None]


def expand(text: str, definitions: Definitions, depth: int = 0) -> set[str] | None:
    """None where reading cannot tell, as with `#`, `##` or a macro inside the header's name."""
    if quoted := re.fullmatch(r'"([^"\n]+)"', text):
        return {quoted[1]}
    if angled := re.fullmatch(r"<([\w./+-]+)>", text):
        return None if any(definitions(word) != [] for word in lexical.IDENTIFIER.findall(text)) else {angled[1]}
    if depth > _DEEPEST or not (use := _USE.fullmatch(text)) or not (every := definitions(use[1])):
        return None
    names: set[str] = set()
    for definition in every:
        body = _substituted(definition, use[2])
        if body is None or (found := expand(body, definitions, depth + 1)) is None:
            return None
        names |= found
    return names


def _substituted(definition: str, arguments: str | None) -> str | None:
    parts = _DEFINITION.fullmatch(definition)
    assert parts
    if parts[1] is None or arguments is None:
        return parts[2].strip() if parts[1] is arguments else None
    formal, actual = ([each.strip() for each in listed.split(",")] for listed in (parts[1], arguments))
    if len(formal) != len(actual):
        return None
    given = dict(zip(formal, actual, strict=True))
    return re.sub(r'"[^"]*"|\w+', lambda word: given.get(word[0], word[0]), parts[2]).strip()
