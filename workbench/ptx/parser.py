"""PTX text to a `Module`.

Statements are matched whole, and their operands go through a cache, since a kernel spells the same few
hundred over and over. Opcodes are not checked: that is for whoever gives them meaning.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import math
import re
from collections.abc import Iterator
from typing import Literal

from workbench.errors import WorkbenchError
from workbench.ptx.expressions import NAME, integer, parse_initialiser, parse_operand
from workbench.ptx.tree import (
    TYPE_BYTES,
    Constant,
    Directive,
    Function,
    Instruction,
    Label,
    Location,
    Module,
    Name,
    Scope,
    Span,
    Statement,
    Variable,
)


class PtxError(WorkbenchError):
    """The text is not PTX that this parser reads. `line` counts the PTX's own lines, from 1."""

    def __init__(self, message: str, *, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.ASCII)


_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = _pattern(rf"{_STRING}|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_BRACE = _pattern(r"[{}]")
_SPACE = _pattern(r"\s*")
_WORD = _pattern(r"\.(\w+(?:::\w+)*)")
_NAME = _pattern(NAME)
_NUMBER = _pattern(r"\d\w*")
_NUMBERS = _pattern(r"\d\w*(?:\s*,\s*\d\w*)*")
_VERSION = _pattern(r"(\d{1,3})\.(\d{1,3})")
_NAMES = _pattern(rf"{NAME}(?:\s*,\s*{NAME})*")
_FILE = _pattern(rf"(\d{{1,9}})\s+({_STRING})(?:\s*,\s*\d+)*")
_SECTION = _pattern(r"\.?([\w.]+)\s*\{([^}]*)\}")
_ATTRIBUTE = _pattern(r"\(\s*\.(\w+)(?:\([^()]*\))?\s*\)")
_TO_SEMICOLON = _pattern(rf'((?:[^;"]++|{_STRING})*+);')
_POSITION = r"(\d{1,9})\s+(\d{1,9})\s+(\d{1,9})"
_LOC = _pattern(rf"\.loc\s+{_POSITION}(?:\s*,\s*function_name[^,]+,\s*inlined_at\s+{_POSITION})?")
_LABEL = _pattern(rf"({NAME})\s*:(?!:)")
_INSTRUCTION = _pattern(rf"(?:@\s*(!?)\s*({NAME})\s+)?([a-z_]\w*+(?:\s*\.\w+(?:::\w+)*+)*+)([^;]*+);")
_BRACKETED = r"\[[^\]]*+\]|\{[^}]*+\}"
_OPERAND = _pattern(rf"(?:[^,\[{{(]++|{_BRACKETED}|\((?:[^()]++|\([^()]*+\))*+\)|[^,])++")
_INITIALISER = _pattern(r"\{[^;]*\}|[^,;]+")

_LINKAGES = ("extern", "visible", "weak", "common")
_SPACES = ("reg", "sreg", "const", "global", "local", "param", "shared", "tex")
_BODY_DIRECTIVES = ("pragma", "branchtargets", "calltargets", "callprototype")
_MAX_NESTING = 200


def _blank(match: re.Match[str]) -> str:
    text = match[0]
    return text if text[0] == '"' else " " * len(text)


@functools.lru_cache(maxsize=4096)
def _split_mnemonic(text: str) -> tuple[str, tuple[str, ...]]:
    opcode, *modifiers = "".join(text.split()).split(".")
    return opcode, tuple(modifiers)


class _Parser:
    def __init__(self, text: str, bodies: bool) -> None:
        self.text = text
        self.bodies = bodies
        self.code = _COMMENT.sub(_blank, text)  # As long as `text`, so offsets suit both.
        self.at = 0
        self.location: Location | None = None
        self.locations: dict[tuple[int, ...], Location] = {}

    def error(self, message: str) -> PtxError:
        self.skip()
        line = self.text.count("\n", 0, self.at) + 1
        shown = self.text[self.text.rfind("\n", 0, self.at) + 1 :].partition("\n")[0].strip()[:120]
        return PtxError(f"PTX line {line}: {message}" + (f"\n    {shown}" if shown else ""), line=line)

    def skip(self) -> int:
        if space := _SPACE.match(self.code, self.at):
            self.at = space.end()
        return self.at

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.code, self.skip()):
            self.at = found.end()
        return found

    def need(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        if found := self.match(pattern):
            return found
        raise ValueError(f"expected {what}")

    def take(self, sign: str) -> bool:
        found = self.code.startswith(sign, self.skip())
        self.at += found
        return found

    def expect(self, sign: str) -> None:
        if not self.take(sign):
            raise ValueError(f"expected {sign!r}")

    def number(self) -> int:
        return integer(self.need(_NUMBER, "a number")[0])

    def module(self) -> Module:
        if self.need(_WORD, ".version")[1] != "version":
            raise ValueError("expected .version")
        major, minor = map(int, self.need(_VERSION, "a version such as 9.0").groups())
        target: tuple[str, ...] = ()
        address_size = 32
        items: list[Function | Variable] = []
        files: dict[int, str] = {}
        aliases: dict[str, str] = {}
        sections: dict[str, str] = {}
        while (start := self.skip()) < len(self.code):
            word = self.need(_WORD, "a directive")[1]
            linkage = None
            if word in _LINKAGES:
                linkage, word = word, self.need(_WORD, "a function or a variable")[1]
            if word in ("entry", "func"):
                items.append(self.function("entry" if word == "entry" else "func", linkage, start))
            elif word in _SPACES:
                items += self.declaration(word, linkage, start)
            elif word == "target":
                target = tuple(re.findall(NAME, self.need(_NAMES, "a target such as sm_90")[0]))
            elif word == "address_size":
                address_size = self.number()
            elif word == "file":
                file = self.need(_FILE, "a number and a quoted path")
                files[int(file[1])] = _unquote(file[2])
            elif word == "section":
                section = self.need(_SECTION, "a name and data in braces")
                sections[section[1]] = self.text[section.start(2) : section.end(2)]
            elif word == "alias":
                alias = self.need(_NAME, "a name")[0]
                self.expect(",")
                aliases[alias] = self.need(_NAME, "a name")[0]
                self.expect(";")
            elif word == "pragma":
                self.need(_TO_SEMICOLON, "';'")
            else:
                self.at = start
                raise ValueError(f"unknown directive .{word}")
        if not target:
            raise ValueError("the module has no .target")
        return Module(self.text, (major, minor), target, address_size, tuple(items), files, aliases, sections)

    def function(self, kind: Literal["entry", "func"], linkage: str | None, start: int) -> Function:
        if self.match(_WORD):
            self.need(_ATTRIBUTE, "the function's name")
        results = self.parameters() if kind == "func" else ()
        name = self.need(_NAME, "the function's name")[0]
        parameters = self.parameters()
        directives = {}
        while word := self.match(_WORD):
            if word[1] == "pragma":
                self.need(_TO_SEMICOLON, "';'")
                continue
            numbers = self.match(_NUMBERS)
            directives[word[1]] = tuple(map(integer, _NUMBER.findall(numbers[0]))) if numbers else ()
        self.location = None
        body = None if self.take(";") else self.scope(0) if self.bodies else self.skip_scope()
        return Function(name, kind, linkage, parameters, results, directives, body, Span(start, self.at))

    def parameters(self) -> tuple[Variable, ...]:
        found: list[Variable] = []
        if self.take("("):
            while not self.take(")"):
                if found:
                    self.expect(",")
                start = self.skip()
                space = self.need(_WORD, ".param or .reg")[1]
                found += self.declaration(space, None, start, in_list=True)
        return tuple(found)

    def declaration(self, space: str, linkage: str | None, start: int, *, in_list: bool = False) -> Iterator[Variable]:
        type_name, vector, align = None, 1, None
        attributes: list[str] = []
        while found := self.match(_WORD):
            word = found[1]
            if word == "align":
                value = self.number()
                if "ptr" not in attributes:  # After .ptr it describes the target.
                    align = value
            elif word == "attribute":
                attributes.append(self.need(_ATTRIBUTE, "an attribute such as (.managed)")[1])
            elif word in ("v2", "v4", "v8"):
                vector = int(word[1])
            elif word in TYPE_BYTES:
                type_name = word
            elif word == "ptr" or word in _SPACES:
                attributes.append(word)
            else:
                raise ValueError(f"unknown type .{word}")
        if type_name is None:
            raise ValueError("expected a type such as .b32")

        names: list[tuple[str, int | None, tuple[int, ...], tuple[Constant, ...] | None]] = []
        while not names or (not in_list and self.take(",")):
            name = self.need(_NAME, "a name")[0]
            count = None
            if self.take("<"):
                count = self.number()
                self.expect(">")
            shape = self.shape()
            values = None
            if self.take("="):
                text = self.need(_INITIALISER, "an initialiser")[0]
                values = parse_initialiser(text, (*shape, vector) if vector > 1 else shape)
                if shape[:1] == (0,):
                    shape = (-(-len(values) // max(math.prod(shape[1:]) * vector, 1)), *shape[1:])
            names.append((name, count, shape, values))
        if not in_list:
            self.expect(";")
        span = Span(start, self.at)
        for name, count, shape, values in names:
            yield Variable(
                name, space, type_name, span, vector, shape, count, align, linkage, values, tuple(attributes)
            )

    def shape(self) -> tuple[int, ...]:
        sizes = []
        while self.take("["):
            size = self.match(_NUMBER)
            sizes.append(integer(size[0]) if size else 0)
            self.expect("]")
        return tuple(sizes)

    def skip_scope(self) -> Scope:
        opening, depth = self.skip(), 1
        self.expect("{")
        for brace in _BRACE.finditer(self.code, self.at):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                self.at = brace.end()
                return Scope((), Span(opening, self.at))
        raise ValueError("expected '}'")

    def scope(self, depth: int) -> Scope:
        if depth > _MAX_NESTING:
            raise ValueError(f"scopes nest more than {_MAX_NESTING} deep")
        opening = self.skip()
        self.expect("{")
        statements: list[Statement] = []
        code = self.code
        while (sign := code[self.skip() : self.at + 1]) != "}":
            start = self.at
            if sign == ".":
                statements += self.body_directive(start)
            elif sign == "{":
                statements.append(self.scope(depth + 1))
            elif sign == ";":
                self.at += 1
            elif label := _LABEL.match(code, start):
                self.at = label.end()
                statements.append(Label(label[1], Span(start, self.at)))
            elif found := _INSTRUCTION.match(code, start):
                statements.append(self.instruction(found))
                self.at = found.end()
            else:
                raise ValueError("expected an instruction that ends in ';'" if sign else "expected '}'")
        self.at += 1
        return Scope(tuple(statements), Span(opening, self.at))

    def body_directive(self, start: int) -> Iterator[Statement]:
        if loc := self.match(_LOC):
            here = tuple(map(int, loc.group(1, 2, 3)))
            caller = None
            if loc[4]:
                # The call site was given by an earlier .loc, which says where it was inlined in its turn.
                site = tuple(map(int, loc.group(4, 5, 6)))
                caller = self.locations.get(site) or Location(site[0], site[1], site[2])
            self.location = self.locations[here] = Location(here[0], here[1], here[2], caller)
            return
        word = self.need(_WORD, "a directive")[1]
        linkage = None
        if word in _LINKAGES:
            linkage, word = word, self.need(_WORD, "a state space")[1]
        if word in _SPACES:
            yield from self.declaration(word, linkage, start)
        elif word in _BODY_DIRECTIVES:
            text = self.need(_TO_SEMICOLON, "';'")[1]
            arguments = tuple(part[0].strip() for part in _OPERAND.finditer(text))
            yield Directive(word, arguments, Span(start, self.at))
        else:
            self.at = start
            raise ValueError(f"unknown or malformed directive .{word}")

    def instruction(self, found: re.Match[str]) -> Instruction:
        opcode, modifiers = _split_mnemonic(found[3])
        operands, spans = [], []
        if found[4].strip():
            for part in _OPERAND.finditer(self.code, *found.span(4)):
                text = part[0].strip()
                start = part.end() - len(part[0].lstrip())
                operands.append(parse_operand(text, opcode == "call"))
                spans.append(Span(start, start + len(text)))
        guard = Name(found[2], bool(found[1])) if found[2] else None
        span = Span(*found.span())
        return Instruction(opcode, modifiers, tuple(operands), guard, self.location, span, tuple(spans))


def _unquote(literal: str) -> str:
    """Paths come with C escapes, and each byte of UTF-8 in octal."""

    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes([int(escape[1], 8) & 255]) if escape[1] else escape[2]

    raw = literal[1:-1].encode(errors="replace")
    return re.sub(rb"\\(?:([0-7]{3})|(.))", byte, raw).decode(errors="replace")


@contextlib.contextmanager
def gc_paused() -> Iterator[None]:
    """A large kernel is a few hundred thousand objects and no garbage, and creating them triggers full collections."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@functools.lru_cache(maxsize=16)
def parse(text: str, *, bodies: bool = True) -> Module:
    """Raises `PtxError`. The latest results are kept, so callers need not pass modules around.

    `bodies=False` leaves each function's scope empty, which is many times quicker.
    """
    parser = _Parser(text, bodies)
    try:
        with gc_paused():
            return parser.module()
    except ValueError as error:
        raise parser.error(str(error)) from None
