"""Errors in a Python kernel, each in a few lines around the user's own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from workbench.compiler.frontends.python.undefined.assignment import Finding
from workbench.errors import CompileError, UndefinedVariableError

Place = tuple[str, int]  # A file, and a line of it.

_WIDTH = 160
_SHOWN_STEPS = 6


def _text(files: Mapping[str, str], place: Place) -> str:
    lines = files.get(place[0], "").split("\n")
    return lines[place[1] - 1] if 0 < place[1] <= len(lines) else ""


def _quote(files: Mapping[str, str], place: Place) -> str:
    return f"{place[1]:>5} | {_text(files, place)[:_WIDTH]}"


def _underline(text: str, start: int, length: int) -> list[str]:
    return ["      | " + "".join(c if c == "\t" else " " for c in text[:start]) + "^" * length] * (start < _WIDTH)


def located(
    files: Mapping[str, str], main: str, places: Sequence[Place], reason: str, *, advice: str = "", log: str = ""
) -> CompileError:
    """`places` are the line at fault and then the calls that led to it. `main` is the file that a panel shows."""
    lines = [f"{places[0][0]}, line {places[0][1]}: {reason}" if places else f"{main}: {reason}"]
    for number, place in enumerate(places[:3]):
        lines += [f"called from {place[0]}, line {place[1]}:"] * (number > 0) + [_quote(files, place)]
    line = next((line for file, line in places if file == main), None)
    return CompileError("\n".join([*lines, advice]).rstrip(), log=log, line=line)


def bad_syntax(files: Mapping[str, str], main: str, error: SyntaxError) -> CompileError:
    place = (main, error.lineno or 1)
    caret = _underline(_text(files, place), max((error.offset or 1) - 1, 0), 1)
    return located(files, main, [place], error.msg, advice="".join(caret))


def undefined(files: Mapping[str, str], main: str, file: str, finding: Finding, others: int) -> UndefinedVariableError:
    read, name = finding.read, finding.read.id
    text = _text(files, (file, read.lineno))
    column = len(text.encode()[: read.col_offset].decode(errors="ignore"))  # The tree counts bytes.
    verb = "can be" if finding.path else "is"
    lines = [
        f"{file}, line {read.lineno}: `{name}` {verb} read before it is assigned, in {finding.function}.",
        _quote(files, (file, read.lineno)),
        *_underline(text, column, len(name)),
    ]
    assigned = f"line{'s' * (len(finding.assignments) > 1)} {', '.join(map(str, finding.assignments[:8]))}"
    if finding.path:
        lines.append(f"The path that skips the assignment on {assigned}:" if finding.assignments else "The path:")
        lines += ["      | ..."] * (len(finding.path) > _SHOWN_STEPS)
        lines += [f"{_quote(files, (file, step.line))}    ← {step.text}" for step in finding.path[-_SHOWN_STEPS:]]
    elif finding.assignments:
        lines.append(f"It is a local variable, because of the assignment on {assigned}.")
    first = min([read.lineno, *(step.line for step in finding.path)])
    lines.append(f"Assign `{name}` before line {first}. If this is deliberate, set check_undefined=False.")
    lines += [f"{others} more read{'s are' if others > 1 else ' is'} like it."] * (others > 0)
    return UndefinedVariableError("\n".join(lines), line=read.lineno if file == main else None)
