"""A source's host functions: found in its text, exported by a macro, and described by the compiler."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from workbench.compiler import lexical, symbols
from workbench.compiler.inspect import declared_types, signatures
from workbench.compiler.knobs import split_values
from workbench.compiler.model import Parameter

MAIN = -1  # The number of `main`, which the linker finds.
_MOST = 1000  # Of the 1,024 that exports.h has room for.
_NOT_PLAIN = re.compile(r"\b(operator|typedef|using|struct|class|union|enum)\b|=|::\s*~?\w+\s*$")
_MACRO_USES = re.compile(r"\A(\s*\w+\((?:[^()]|\([^()]*\))*\))+(?=\s*\w)")  # With no semicolon after them.
_NULL = ("0", "NULL", "nullptr", "std::nullopt", "c10::nullopt")
_DESCRIPTION = re.compile(r"workbench::describe<(\d+), (.*)>\(\)")
_TYPE = re.compile(r"workbench::Type<(\d+), (\d+), (.*)>")


class Kind(enum.IntEnum):
    """How a parameter or a result crosses between Python and C++."""

    UNSUPPORTED, VOID, VALUE, POINTER, STREAM, TENSOR, OPTIONAL_TENSOR, INTEGERS, TENSORS = range(9)


@dataclass(frozen=True)
class Definition:
    """As the text has it. `end` is the offset after its body."""

    name: str
    parameters: str
    end: int
    is_template: bool = False


@dataclass(frozen=True)
class Function:
    """As it was compiled. The object's `workbench_call` calls it by `number`."""

    name: str
    number: int
    parameters: tuple[Parameter, ...]
    kinds: tuple[Kind, ...]
    result: Parameter
    returns: Kind
    defaults: tuple[Any, ...] = ()  # Of the last parameters, as far as they are plain numbers or null.


@functools.lru_cache(maxsize=16)
def definitions(text: str) -> tuple[Definition, ...]:
    """The functions outside classes that the host can call, whatever `#if` says."""
    plain, visible = lexical.without_directives(lexical.code_of(text)), lexical.without_comments(text)
    defined = (each.rest.partition(" ") for each in lexical.directives(visible) if each.keyword == "define")
    macros, found = {name: body for name, _, body in defined if "__" in body}, []
    for start, end, _ in lexical.declarations(plain):
        head = lexical.ATTRIBUTE.sub(lambda each: lexical.blank(each[0]), plain[start:end].partition("{")[0])
        head = _MACRO_USES.sub(lambda each: lexical.blank(each[0]), head)
        template = re.match(r"\s*template\s*<(?:[^<>]|<[^<>]*>)*>", head)
        before, opened, _ = head[template.end() if template else 0 :].partition("(")
        named = re.search(r"\S[\s*&]+(\w+)\s*$", before)
        plain_head = not _NOT_PLAIN.search(re.sub(r"\b(struct|enum)\s+\w+[\s*&]+(?=\w)", "", before))
        spelt = re.sub(r"\w+", lambda word: macros.get(word[0], word[0]), before)
        on_host = "__global__" not in spelt and ("__device__" not in spelt or "__host__" in spelt)
        if opened and named and plain_head and on_host and plain[end - 1] == "}" and not head.rstrip().endswith("try"):
            opening = start + (template.end() if template else 0) + len(before)
            parameters = " ".join(visible[opening + 1 : _closing(plain, opening)].split())
            if "#" not in parameters and (template or "..." not in parameters):
                found.append(
                    Definition(named[1], parameters, end, bool(template or re.search(r"\bauto\b", parameters)))
                )
    return tuple(found[:_MOST])


def _closing(code: str, opening: int) -> int:
    depth = 0
    for sign in re.compile(r"[()]").finditer(code, opening):
        if not (depth := depth + (1 if sign[0] == "(" else -1)):
            return sign.start()
    return len(code)


def with_exports(text: str, numbers: Iterable[int], named: str | None) -> str:
    """Each export follows its function on the same line: in its namespace, and inside its `#if`.

    `named` is a template's instance or a qualified name, and takes the next number.
    """
    found = definitions(text)
    for number in sorted(numbers, reverse=True):
        each = found[number]
        text = f"{text[: each.end]} WORKBENCH_EXPORT({number}, {each.name}, ({each.parameters}));{text[each.end :]}"
    return text if named is None else f"{text}\nWORKBENCH_EXPORT_NAMED({len(found)}, {named});\n"


def functions(text: str, named: str | None, table: Sequence[str]) -> Iterator[Function]:
    """`table` has the symbols that the object defines."""
    found = definitions(text)
    for symbol in table:
        if symbol == "main":
            yield Function("main", MAIN, (), (), _parameter("", "int", 4), Kind.VOID)
        elif "workbench8describe" in symbol and (described := _DESCRIPTION.search(symbols.demangle(symbol))):
            number = int(described[1])
            name = found[number].name if number < len(found) else named or ""
            like = found[number : number + 1] or [each for each in found if each.name == symbols.bare_name(name)]
            yield _function(name, number, like[0].parameters if like else "", split_values(described[2]))


def _function(name: str, number: int, written: str, types: Sequence[str]) -> Function:
    result, *given = (found.groups() for found in map(_TYPE.fullmatch, types) if found)
    texts = [text.partition("=")[0].strip() for text in split_values(written)]
    if len(texts) != len(given):
        texts = [spelling for _, _, spelling in given]
    parameters = []
    for position, (text, (_, size, spelling)) in enumerate(zip(texts, given, strict=True)):
        named = re.search(r"[\s*&](\w+)\)?\s*(\[.*\])?$", text)
        parameter = _parameter(named[1] if named else f"arg{position}", spelling, int(size))
        parameters.append(replace(parameter, spelling=text))
    kinds = tuple(Kind(int(kind)) for kind, _, _ in given)
    returned = _parameter("result", result[2], int(result[1]))
    defaults = _defaults(split_values(written), kinds) if written else ()
    return Function(name, number, tuple(parameters), kinds, returned, Kind(int(result[0])), defaults)


def _defaults(written: Sequence[str], kinds: Sequence[Kind]) -> tuple[Any, ...]:
    values: list[Any] = []
    for text, kind in zip(reversed(written), reversed(kinds), strict=False):
        given = text.partition("=")[2].strip()
        if kind is not Kind.VALUE and given in _NULL:
            values.append(None)
        elif number := re.fullmatch(r"true|false|(0|-?[1-9]\d*)|(-?(?:\d+\.\d*|\d+(?=e))(?:e-?\d+)?)f?", given):
            values.append(int(number[1]) if number[1] else float(number[2]) if number[2] else given == "true")
        else:
            break
    return tuple(reversed(values))


def _parameter(name: str, spelling: str, size: int) -> Parameter:
    return signatures.parameter_of(
        name, declared_types.layout_of("uint3" if spelling == "dim3" else spelling) | {"size": size}
    )
