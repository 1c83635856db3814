"""Triton's listings with their debug information folded into a source line for each row."""

from __future__ import annotations

import functools
import os
import re

from workbench.compiler.model import Stage

_ALIAS = re.compile(r"^(#loc\d*) = loc\((.*)\)$", re.MULTILINE)
_IN_LOCATION = re.compile(r'"([^"]*)":(\d+):\d+|#loc\d*')
_NODE = re.compile(r"^!(\d+) = (?:distinct )?!DI\w+\((.*)\)$", re.MULTILINE)
_DEBUG_ROW = re.compile(r"!(\d+|llvm\.[\w.]+|nvvmir\.version) = |\s*#dbg_")
_ATTACHED = re.compile(r",? !(dbg|[\w.]+) !(\d+)")
_INLINE_ASSEMBLY = re.compile(r"// begin inline asm\n.*?// end inline asm", re.DOTALL)
_LOC_WITH_CALLERS = re.compile(r"^(\s*\.loc\s+)\d+ \d+ \d+ *// (.* @\[ .*)$", re.MULTILINE)


def mlir(name: str, text: str, main: str) -> Stage:
    """A row's line is the innermost in the file `main`, so that `tl.sum` counts where it was called."""
    aliases = dict(_ALIAS.findall(text))

    @functools.cache
    def line_of(location: str) -> int | None:
        for found in _IN_LOCATION.finditer(location):  # A call site names the callee first.
            if found[1] is None and (line := line_of(aliases.get(found[0], ""))):
                return line
            if found[1] is not None and os.path.basename(found[1]) == main:
                return int(found[2])
        return None

    rows: list[str] = []
    lines: list[int | None] = []
    opened: list[int] = []
    for row in text.split("\n"):
        if row.strip() and not _ALIAS.match(row):
            row, locations = _without_locations(row)
            rows.append(row)
            lines.append(line_of(locations[-1]) if locations else None)
            # An operation with a region has its location after the closing brace.
            if row.lstrip().startswith("}") and opened:
                start = opened.pop()
                lines[start] = lines[-1] or lines[start]
            if row.endswith("{"):
                opened.append(len(rows) - 1)
    return Stage(name, "\n".join(rows), tuple(lines))


def _without_locations(row: str) -> tuple[str, list[str]]:
    locations: list[str] = []
    kept, depth = [], 0
    for token in re.split(r'("(?:[^"\\]|\\.)*"| loc\(|[()])', row):
        if depth:
            depth += (token in ("(", " loc(")) - (token == ")")
            locations[-1] += token
        elif token == " loc(":
            depth = 1
            locations.append("")
        else:
            kept.append(token)
    return "".join(kept), locations


def llvm(text: str, main: str) -> Stage:
    nodes = {number: dict(re.findall(r'(\w+): !?("[^"]*"|\d+)', fields)) for number, fields in _NODE.findall(text)}

    @functools.cache
    def line_of(number: str) -> int | None:
        node = nodes.get(number, {})
        scope = node if "file" in node else nodes.get(node.get("scope", ""), {})
        path = nodes.get(scope.get("file", ""), {}).get("filename", "").strip('"')
        if os.path.basename(path) == main and int(node.get("line", 0)):
            return int(node["line"])
        return line_of(node["inlinedAt"]) if "inlinedAt" in node else None

    rows = [row for row in text.split("\n") if not _DEBUG_ROW.match(row)]
    while rows and not rows[-1]:
        rows.pop()
    lines = (line_of(dict(_ATTACHED.findall(row)).get("dbg", "")) for row in rows)
    return Stage("llir", "\n".join(_ATTACHED.sub("", row) for row in rows), tuple(lines))


def ptx(text: str, main: str) -> str:
    """Mends the line numbers, which the assembler copies into the cubin and does not otherwise read.

    Newer Tritons count the rows of inline assembly as lines of the source, and older ones say only in a comment where
    library code was inlined.
    """
    text = _INLINE_ASSEMBLY.sub(lambda found: re.sub(r"^\s*\.loc\s.*\n", "", found[0], flags=re.MULTILINE), text)
    files = {os.path.basename(path): number for number, path in re.findall(r'\.file\s+(\d+)\s+"([^"]*)"', text)}

    def moved(found: re.Match[str]) -> str:
        places = re.findall(r"([^\s:]+):(\d+)(?::(\d+))?", found[2])
        own = next((place for place in places if os.path.basename(place[0]) == main and int(place[1])), None)
        return f"{found[1]}{files[main]} {own[1]} {own[2] or 0} // {found[2]}" if own else found[0]

    return _LOC_WITH_CALLERS.sub(moved, text) if main in files else text
