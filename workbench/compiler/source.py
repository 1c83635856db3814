"""Reads source in any encoding, and replaces the look-alike characters of text pasted from slides and web pages."""

from __future__ import annotations

import json
import math
import os
import re
import unicodedata
from dataclasses import replace
from pathlib import Path, PurePosixPath

from workbench.compiler import lexical
from workbench.compiler.model import Source
from workbench.errors import CompileError, OptionError, explaining_files

MAX_SOURCE_BYTES = 8 << 20

_LEGACY = {"cp1252": "Windows-1252", "latin_1": "Latin-1"}
_LOOKALIKES = {
    **dict.fromkeys("\xa0\u1680\u2028\u2029\u202f\u205f\u3000", " "),
    **dict.fromkeys(map(chr, range(0x2000, 0x200B)), " "),
    **dict.fromkeys("\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\xad\x1a", ""),
    **dict.fromkeys("‘’", "'"),
    # An en dash is left out: a word processor makes one from "-" and from "--" alike.
    **dict.fromkeys("\u2212\u2010\u2011", "-"),
}
_PASTED = re.compile(
    rf"{lexical.COMMENT}|{lexical.LITERAL}"
    r'|(?P<quoted>[“”„](?:[^“”„"\\\n]++|\\.)*+[“”"]|"(?:[^“”"\\\n]++|\\.)*+[“”])'
    rf"|(?P<lookalike>[{''.join(_LOOKALIKES)}])",
    re.DOTALL,
)
_FENCED = re.compile(r"(\s*+)```[\w+]*+[ \t]*+(\n.*\n)[ \t]*+```(\s*+)", re.DOTALL)
_SUFFIXES = (".cu", ".cuh", ".h", ".hpp", ".cpp", ".cc", ".c", ".ptx")
_PTX = re.compile(r"(?:\s++|//[^\n]*+|/\*.*?\*/)*+\.version\s", re.DOTALL)

_kept: dict[str, str] = {}


def read_source(source: str | os.PathLike[str] | Source) -> Source:
    """A path is read; a string is the code itself, unless it is nothing but a source file's name."""
    if isinstance(source, Source):
        return source
    if isinstance(source, str) and (re.search(r"[\n;{}#]", source) or not source.lower().endswith(_SUFFIXES)):
        return identified(Source(source, "kernel.cu", directory=os.getcwd()))
    if not isinstance(source, str | os.PathLike):
        raise CompileError(f"The source must be CUDA C++ text or a path; got {type(source).__name__}.")
    if (name := os.fspath(source)) in _kept:
        return identified(Source(_kept[name], name, directory=os.getcwd()))
    path = Path(source).expanduser().absolute()
    text, encoding = decode(read_bytes(path, MAX_SOURCE_BYTES), path.name)
    return identified(Source(text, path.name, directory=str(path.parent), encoding=encoding))


def identified(source: Source) -> Source:
    """`source` as PTX if its suffix or its opening `.version` says so."""
    if not source.name.lower().endswith(".ptx") and not _PTX.match(source.text):
        return source
    return replace(source, language="ptx", name=re.sub(r"^(kernel|stdin)\.cu$", r"\1.ptx", source.name))


def read_bytes(path: Path, limit: int) -> bytes:
    with explaining_files(CompileError, f"{path} cannot be read"), path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise CompileError(f"{path} is larger than the limit of {limit >> 20} MiB.")
    return data


def decode(data: bytes, name: str) -> tuple[str, str]:
    """The text, with its lines ending in LF, and the encoding that it was in."""
    import charset_normalizer

    # With more candidates, or any threshold, a short file with comments in another script would be misread or refused.
    likeliest = [json.detect_encoding(data).removesuffix("-sig").replace("-", "_"), *_LEGACY]
    readings = charset_normalizer.from_bytes(
        data, threshold=math.inf, cp_isolation=likeliest, preemptive_behaviour=False
    )
    # Not `best()`, which takes a zero-width space in valid UTF-8 for a sign of Windows-1252.
    read = next((each for name in likeliest for each in readings if name in each.could_be_from_charset), None)
    if read is None or (text := str(read)).count("\0") * 100 > len(text):  # `clean` says where a stray one is.
        raise CompileError(f"{name} is not a text file. Compiled code goes to --link or link=.")
    return unix_lines(text.removeprefix("\ufeff")), _LEGACY.get(read.encoding, read.encoding.upper().replace("_", "-"))


def unix_lines(text: str) -> str:
    return re.sub(r"\r\r\n|\r\n?", "\n", text) if "\r" in text else text


def describe_character(character: str) -> str:
    return f"U+{ord(character):04X} ({unicodedata.name(character, 'a control character').lower()})"


def clean(source: Source) -> tuple[str, tuple[str, ...]]:
    """The text to compile, line for line the user's, and notes on what was changed to get it."""
    if len(source.text) > MAX_SOURCE_BYTES:
        raise CompileError(
            f"{source.name} is larger than the limit of {MAX_SOURCE_BYTES >> 20} MiB. "
            "Pass large tables as arguments, or through m.globals."
        )
    text = unix_lines(source.text)
    if broken := re.search("[\0\ud800-\udfff]", text):
        line = source.first_line + text.count("\n", 0, broken.start())
        column = broken.start() - text.rfind("\n", 0, broken.start())
        place = f"{source.name}, line {line}, column {column}"
        raise CompileError(f"{place}: delete the character {describe_character(broken[0])}.", line=line)
    notes = [] if source.encoding == "UTF-8" else [f"{source.name} was read as {source.encoding}."]
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1] + fenced[2] + fenced[3]
        notes.append("The Markdown fence around the code was left out.")
    if text.isascii() and "\x1a" not in text:
        return text, tuple(notes)

    first_seen: dict[str, int] = {}

    def mend(found: re.Match[str]) -> str:
        if quoted := found["quoted"]:
            first_seen.setdefault(quoted[-1] if quoted[0] == '"' else quoted[0], found.start())
            return f'"{quoted[1:-1]}"'
        if character := found["lookalike"]:
            first_seen.setdefault(character, found.start())
            return _LOOKALIKES[character]
        return found[0]

    mended = _PASTED.sub(mend, text)
    for character, offset in first_seen.items():
        line = source.first_line + text.count("\n", 0, offset)
        action = "left out" if _LOOKALIKES.get(character) == "" else "read as its plain form"
        notes.append(f"{describe_character(character)}, first on line {line}, was {action}.")
    return mended, tuple(notes)


def keep_file(name: str, text: str) -> None:
    """From now on `#include` and `link=` find `text` under `name`, ahead of any file on disk."""
    path = PurePosixPath(name)
    if not re.fullmatch(r"[\w .+/-]{1,200}", name) or path.is_absolute() or ".." in path.parts or not path.name:
        raise OptionError(f"{name!r} cannot name a file. Give a relative name such as tile.cuh or lib/dot.cu.")
    clean(Source(text, name))
    _kept[str(path)] = text


def kept_files() -> dict[str, str]:
    return dict(_kept)
