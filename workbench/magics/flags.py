"""The grammar of a magic's line: words split as a shell would, and flags that match whole or not at all.

argparse cannot serve here: it refuses a value that starts with a dash (`--compiler-flags -O3`), and forgets
where each word stood, which Keep in cell needs in order to change one flag and leave the rest as typed.
"""

from __future__ import annotations

import difflib
import re
import shlex
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.errors import OptionError
from workbench.options import OPTIONS, Option, kinds

_WORD = re.compile(r"""(?:[^\s'"\\]++|\\.?|'[^']*+'|"(?:[^"\\]|\\.)*+")++|\S""")
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)|\$?\{([A-Za-z_]\w*)\}")
_PASTED = str.maketrans("“”‘’\xa0", "\"\"'' ")


@dataclass(frozen=True)
class Flag:
    """With no `metavar` it takes no value. `option` names the init option that it sets, if any."""

    name: str
    metavar: str | None
    help: str
    repeats: bool = False
    option: str | None = None


def _option_flag(row: Option) -> Flag:
    metavar = None if isinstance(row.kind, kinds.Switch) else row.kind.metavar
    return Flag(row.flag, metavar, row.help, isinstance(row.kind, kinds.Words | kinds.PathList), row.name)


OPTION_FLAGS = tuple(map(_option_flag, OPTIONS.values()))


class FlagUse(NamedTuple):
    """One use of a flag. `start` and `end` are its place in the line, value included."""

    flag: Flag
    value: str
    start: int = 0
    end: int = 0


@dataclass(frozen=True)
class Parsed:
    origin: str
    given: tuple[FlagUse, ...]
    positional: tuple[str, ...] = ()

    def values(self, name: str) -> list[str]:
        return [each.value for each in self.given if each.flag.name == name]

    def value(self, name: str) -> str | None:
        return next(reversed(self.values(name)), None)

    def has(self, name: str) -> bool:
        return bool(self.values(name))

    @property
    def options(self) -> dict[str, Any]:
        """The init options, parsed, for `options.resolve(parsed.options, parsed.origin)`."""
        chosen: dict[str, Any] = {}
        for flag, text, _, _ in self.given:
            if flag.option:
                value = OPTIONS[flag.option].parse(text, f"{self.origin} {flag.name}")
                chosen[flag.option] = chosen.get(flag.option, ()) + value if flag.repeats else value
        return chosen


def negated(flag: Flag) -> str | None:
    return f"--no-{flag.name[2:]}" if flag.option and flag.metavar is None else None


def spellings(flags: Sequence[Flag]) -> dict[str, Flag]:
    return {name: flag for flag in flags for name in (flag.name, negated(flag)) if name}


class _Word(NamedTuple):
    text: str
    start: int
    end: int


def split(line: str, origin: str, namespace: Mapping[str, Any] | None = None) -> list[_Word]:
    """`$name` and `{name}` take a Python variable's value, except in single quotes. `#` starts a comment."""

    def fill(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        return str(namespace[name]) if namespace and name in namespace else found[0]

    words = []
    for found in _WORD.finditer(line.translate(_PASTED)):
        if found[0].startswith("#"):
            break
        try:
            text = "".join(shlex.split(found[0]))
        except ValueError:
            raise OptionError(f"{origin}: the quote or backslash in `{line[found.start() :]}` is not closed.") from None
        words.append(_Word(text if "'" in found[0] else _VARIABLE.sub(fill, text), *found.span()))
    return words


def parse(
    line: str,
    flags: Sequence[Flag],
    origin: str,
    namespace: Mapping[str, Any] | None = None,
    *,
    positional: bool = False,
) -> Parsed:
    """`origin` is the magic's name, as errors and `workbench doctor` should give it."""
    known = spellings(flags)
    given: list[FlagUse] = []
    plain = []
    words = iter(split(line, origin, namespace))
    for text, start, end in words:
        if positional and (text == "-" or not text.startswith("-")):
            plain.append(text)
            continue
        if text[:2] in known and len(text) > 2:  # -DNAME=1
            name, attached, value = text[:2], "yes", text[2:]
        else:
            name, attached, value = text.partition("=")
        if (flag := known.get(name)) is None:
            raise OptionError(f"{origin}: {_unknown(name, text, known, given, origin)}")
        if flag.metavar is None and attached and (name != flag.name or not flag.option):
            raise OptionError(f"{origin}: {name} takes no value.")
        if flag.metavar is None and not attached:
            value = "on" if name == flag.name else "off"
        elif not attached:
            following = next(words, None)
            if following is None or (following.text in known and flag.option != "compiler_flags"):
                raise OptionError(f"{origin}: {name} needs a value, as in {name} {flag.metavar}.")
            value, end = following.text, following.end
        given.append(FlagUse(flag, value, start, end))
    return Parsed(origin, tuple(given), tuple(plain))


def _unknown(name: str, text: str, known: Mapping[str, Flag], before: Sequence[FlagUse], origin: str) -> str:
    if not name.startswith(("-", "–", "—")):
        last = before[-1].flag if before else None
        if last and last.metavar:
            return f"{text!r} is not a flag. If it is part of {last.name}'s value, put that in quotes."
        if last and negated(last):
            return f"{text!r} is not a flag. Write {last.name} or {negated(last)} alone."
    dashed = "--" + name.lstrip("-–—").replace("_", "-")
    nearest = [each for each in known if each.startswith(dashed)] or difflib.get_close_matches(dashed, known, 1, 0.7)
    if nearest and len(dashed) > 3:
        return f"there is no flag {name}. Did you mean {' or '.join(nearest[:3])}?"
    passing = f"Pass a compiler's own flag with --compiler-flags {shlex.quote(text)}. " * name.startswith("-")
    asking = f"{origin}?" if origin.startswith("%") else f"{origin} --help"
    return f"there is no flag {name}. {passing}`{asking}` lists the flags."


def quote(value: str) -> str:
    """Quotes only where the line's own splitting needs it, so that `BLOCK=64,[128]` stays as people type it."""
    return shlex.quote(value) if not value or re.search(r"""[\s'"\\${]|^#""", value) else value


def format_option(name: str, value: Any) -> str:
    row = OPTIONS[name]
    if isinstance(row.kind, kinds.Switch):
        return row.flag if value else f"--no-{row.flag[2:]}"
    return "" if value is None else f"{row.flag} {quote(row.kind.format(value))}"


def describe(flags: Sequence[Flag]) -> str:
    """The flags as a block of help text."""
    rows = []
    for flag in flags:
        usage = f"--[no-]{flag.name[2:]}" if negated(flag) else f"{flag.name} {flag.metavar or ''}"
        rows.append(textwrap.fill(flag.help, 100, initial_indent=f"  {usage:<30} ", subsequent_indent=" " * 33))
    return "\n".join(rows)
