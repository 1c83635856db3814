"""A translation unit as one text, with the user's own headers written into it."""

from __future__ import annotations

import json
import os
import posixpath
import re
from pathlib import Path

from workbench.compiler import cache, lexical, source
from workbench.compiler.cpp.unit import KNOB_FILE, Unit
from workbench.errors import UnsupportedError

_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)
_GUARDED = re.compile(r"\s*#\s*ifndef\s+(\w+)\s*#\s*define\s+\1\b.*#\s*endif\s*", re.DOTALL)
_LINE = re.compile(r'^#line \d+ "[^"\n]*"\n', re.MULTILINE)
_READS_ITS_LINE = re.compile(r"\b(assert|__LINE__|__FILE__)\b")
_MOST_CHARACTERS = 8 * source.MAX_SOURCE_BYTES


def amalgamate(unit: Unit) -> str:
    """Kept files and the headers that lie beside the source go in. Those of `include_dirs` stay includes."""
    text = _Headers(unit).expand(unit.whole(), unit.directory, certain=True)
    if _READS_ITS_LINE.search(lexical.code_of(text)):  # Then its line numbers are in the machine code.
        return text
    return _LINE.sub(lambda found: "// Knobs\n" * (KNOB_FILE in found[0]), text)


class _Headers:
    def __init__(self, unit: Unit) -> None:
        self._unit, self._size = unit, 0
        self._open: list[str] = []
        self._written: set[str] = set()  # Guarded headers that are in the text, outside every `#if`.

    def _find(self, spelled: str, beside: str) -> tuple[str, str] | None:
        """The header's place and its text. `beside` is the directory of the file that includes it."""
        name, kept = spelled[1:-1], self._unit.kept
        for place in (posixpath.normpath(posixpath.join(beside, name)), name):
            if place in kept:
                return posixpath.normpath(place), kept[place]
        for directory in (beside, self._unit.directory) if spelled[0] == '"' else ():
            if (path := Path(self._unit.directory, directory, name)).is_file():
                return os.path.realpath(path), source.decode(source.read_bytes(path, _MOST_CHARACTERS), name)[0]
        return None

    def expand(self, text: str, beside: str, certain: bool, name: str = "") -> str:
        """`certain` says that the text is outside every `#if` but its own include guard."""
        visible = lexical.without_comments(text)
        depth = -bool(name and _GUARDED.fullmatch(visible))
        pieces, at, line, counted = [], 0, 1, 0
        for directive in lexical.directives(visible):
            depth += directive.keyword.startswith("if") - (directive.keyword == "endif")
            if numbered := directive.keyword == "line" and re.fullmatch(r'(\d+) "(.*)"', directive.rest):
                line, name, counted = int(numbered[1]) - 1, numbered[2], directive.end
            spelled = re.fullmatch(r'"[^"]+"|<[^>]+>', directive.rest) if directive.keyword == "include" else None
            if spelled and (found := self._find(spelled[0], beside)):
                header = self._header(*found, certain and depth <= 0)
                following = line + text.count("\n", counted, directive.end) + 1
                end = directive.start + len(visible[directive.start : directive.end].rstrip())
                pieces += [text[at : directive.start], f"{header}#line {following - 1} {json.dumps(name)}\n"]
                at = end
        return "".join([*pieces, text[at:]])

    def _header(self, place: str, text: str, certain: bool) -> str:
        visible, name = lexical.without_comments(text), os.path.basename(place)
        once = _ONCE.search(visible)
        guarded = once or _GUARDED.fullmatch(visible)
        if place in self._written or (guarded and place in self._open):
            return ""
        self._size += len(text)
        if self._size > _MOST_CHARACTERS or place in self._open:
            raise UnsupportedError(f"{name} cannot be written into one file: it includes itself, or is too large.")
        if guarded and certain:
            self._written.add(place)
        text = text[: once.start()] + text[once.end() :] if once else text
        self._open.append(place)
        text = f"#line 1 {json.dumps(name)}\n{self.expand(text, os.path.dirname(place), certain, name).rstrip()}\n"
        self._open.pop()
        if once:
            guard = f"ONCE_{cache.digest(place)[:8].upper()}"
            text = f"#ifndef {guard}\n#define {guard}\n{text}#endif\n"
        return f"// {json.dumps(name)} begins\n{text}// {json.dumps(name)} ends\n"
