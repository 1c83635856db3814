"""Just enough reading of C++ to place knobs and follow includes. Meaning is left to the compiler."""

from __future__ import annotations

import functools
import re
from collections.abc import Container, Iterator
from typing import NamedTuple

COMMENT = r"//(?:[^\n\\]++|\\.?)*+|/\*.*?(?:\*/|\Z)"
# The look-behind keeps the digit separators of 1'000'000 from being read as a character.
LITERAL = (
    r'R"(?P<fence>[^\s()\\]{0,16})\(.*?(?:\)(?P=fence)"|\Z)'
    r'|"(?:[^"\\\n]++|\\.)*+"'
    r"|(?<![0-9a-fA-F])'(?:[^'\\\n]|\\.){1,10}'"
)
_INERT = re.compile(f"""(?=[/R"'])(?:{COMMENT}|{LITERAL})""", re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*+#[ \t]*+(\w*)((?:[^\n\\]++|\\.?)*+)", re.MULTILINE | re.DOTALL)
_STRUCTURE = re.compile(rf"{_DIRECTIVE.pattern}|[{{}}();]", re.MULTILINE | re.DOTALL)
IDENTIFIER = re.compile(r"\b[^\W\d]\w*")
ATTRIBUTE = re.compile(r"\b(?:__\w+__|alignas|decltype)\s*\((?:[^()]++|\([^()]*+\))*+\)")
_BLOCK = re.compile(r"\s*(?:(?:inline\s+)?namespace\b[\w\s:]*|extern\s*)")


class Directive(NamedTuple):
    keyword: str
    rest: str
    start: int
    end: int


def blank(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


@functools.lru_cache(maxsize=8)
def without_comments(text: str) -> str:
    """As long as `text`, and with the same line breaks."""
    return _INERT.sub(lambda found: blank(found[0]) if found[0][0] == "/" else found[0], text)


@functools.lru_cache(maxsize=8)
def code_of(text: str) -> str:
    """`text` with comments and literals blanked out: as long, and with the same line breaks."""
    return _INERT.sub(lambda found: blank(found[0]), text)


def directives(code: str) -> Iterator[Directive]:
    for found in _DIRECTIVE.finditer(code):
        yield Directive(found[1], found[2].strip(), *found.span())


def without_directives(code: str) -> str:
    return _DIRECTIVE.sub(lambda found: blank(found[0]), code)


def without_includes(text: str, names: Container[str]) -> str:
    """As long as `text`, with the `#include` of each of these headers blanked out."""
    visible = without_comments(text)
    for directive in directives(visible):
        if directive.keyword == "include" and directive.rest[1:-1] in names:
            end = directive.start + len(visible[directive.start : directive.end].rstrip())
            text = text[: directive.start] + blank(text[directive.start : end]) + text[end:]
    return text


def unconditional(code: str) -> str:
    """The parts of `code` that are outside every `#if`."""
    parts, depth, at = [], 0, 0
    for directive in directives(code):
        if directive.keyword.startswith("if") and not depth:
            parts.append(code[at : directive.start])
        depth += directive.keyword.startswith("if") - (directive.keyword == "endif")
        at = directive.end if directive.keyword == "endif" else at
    return "".join([*parts, "" if depth else code[at:]])


def declaration_start(code: str, offset: int) -> int:
    """The last place before `offset` where a declaration would be global and outside every `#if`."""
    best = depth = conditionals = at = 0
    between, ends_at_brace = True, False
    head = ""
    for mark in _STRUCTURE.finditer(code, 0, offset):
        gap = code[at : mark.start()].strip()
        between = between and not gap
        at, sign = mark.end(), mark[0]
        if (keyword := mark[1]) is None:
            if sign == "{" and not depth:
                # A function or a namespace is over at its brace; a struct has a semicolon still to come.
                ends_at_brace = (head == ")" and not gap) or gap.startswith(("namespace", "extern"))
            depth += (sign in "{(") - (sign in "})")
            between, head = sign == ";" or (sign == "}" and ends_at_brace), sign
        else:
            conditionals += keyword.startswith("if") - (keyword == "endif")
        if between and not depth and not conditionals and (keyword is None or at < offset):
            best = at
    return best


def declarations(plain: str) -> Iterator[tuple[int, int, str]]:
    """The start, the end and the text before the body of each declaration outside functions and classes."""
    start = depth = parentheses = 0
    head = None
    for sign in re.finditer(r"[{}();]", plain):
        parentheses += (sign[0] == "(") - (sign[0] == ")")
        if parentheses or sign[0] == ")":
            continue
        if not depth and (sign[0] == "}" or (sign[0] == "{" and _BLOCK.fullmatch(plain[start : sign.start()]))):
            start = sign.end()  # Into or out of a namespace, or extern "C".
            continue
        if head is None:
            head = plain[start : sign.start()]
        depth += (sign[0] == "{") - (sign[0] == "}")
        is_function = "(" in ATTRIBUTE.sub("", head) and not re.search(r"=\s*$", head)
        if not depth and (sign[0] == ";" or is_function):
            yield start, sign.end(), head
            start, head = sign.end(), None


def template_kernels(code: str) -> list[str]:
    """The names of the `__global__` function templates."""
    plain = re.sub(r"\b__\w+__\s*+\((?:[^()]++|\([^()]*+\))*+\)", " ", without_directives(code))
    names = []
    for head in re.split(r"[;{}]", plain):
        before, marker, after = head.partition("__global__")
        name = re.search(r"\b(\w++)\s*+\(", after)
        if marker and name and re.search(r"\btemplate\s*<\s*[^\s>]", before):
            names.append(name[1])
    return list(dict.fromkeys(names))


def force_inlining(text: str) -> str:
    """Marks each plain `__device__` function to be inlined, and to be emitted though nothing here calls it."""
    code = without_directives(code_of(text))
    marked = text
    for head in reversed(list(re.finditer(r"(?<![^;{}])([^;{}]*+)\{", code))):
        device = re.search(r"\b__device__\b", head[1])
        already = re.search(r"inline|\b(template|static|constexpr)\b|=", head[1].partition("(")[0])
        if device and not already and head[1].rstrip().endswith(")"):
            at = head.start() + device.end()
            marked = f"{marked[:at]} __forceinline__ __attribute__((used)){marked[at:]}"
    return marked


def has_main(code: str) -> bool:
    return re.search(r"\b(?:int|auto)\s+main\s*\(", code) is not None
