"""A request's source made into the translation unit that a compiler reads: includes, knobs, line numbers."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from workbench.compiler import cache, lexical, source
from workbench.compiler.cpp import includes, standard_library
from workbench.compiler.knobs import spell
from workbench.compiler.model import KnobValue, Request
from workbench.errors import OptionError
from workbench.options.table import DEFAULT

KNOB_FILE = "<knob>"
_CONSTANT = "__attribute__((unused)) constexpr auto {} ="
_ALIAS = "using {} __attribute__((unused)) ="
_UNROLL = re.compile(r"^[ \t]*(#)[ \t]*pragma[ \t]+unroll\b[ \t]*([^\n\\]*[^\s\\])[ \t]*$", re.MULTILINE)
_UNROLL_MACROS = "#define WORKBENCH_PRAGMA(x) _Pragma(#x)\n#define WORKBENCH_UNROLL(n) WORKBENCH_PRAGMA(unroll (n))\n"

TYPE_WORDS = re.compile(
    r"const|volatile|signed|unsigned|bool|char|short|int|long|float|double|size_t|u?int\d+_t|uint|ushort|ulong"
    r"|(u?(char|short|int|long|longlong)|float|double)[1-4](_\d+a)?|(__)?half2?|(__)?nv_bfloat162?|__nv_fp8\w+"
)
_ARITHMETIC = re.compile(r"-?\d[\w.]*(\s*([-+*/%|&^]|<<|>>)\s*\d[\w.]*)+")  # As a macro, it needs brackets.
_TEMPLATE_ID = re.compile(r"(::)?[A-Za-z_][\w:]*(?<!_v)<.*>(::type)?[ *]*")


@dataclass(frozen=True)
class Unit:
    """`body` numbers its lines as the user does. It needs the `implied` headers ahead of it, and opens with the
    `heavy` ones, which are worth precompiling.

    If `cacheable`, `digest` covers everything in the request that affects the code.
    """

    request: Request
    text: str  # The user's, cleaned.
    implied: tuple[str, ...]
    heavy: tuple[str, ...]
    libcudacxx: bool
    body: str
    directory: str
    kept: Mapping[str, str]
    paths: Mapping[str, str]
    external: frozenset[str]
    headers: Mapping[str, str]  # A digest of each of the user's own, by path or name.
    digest: str
    cacheable: bool
    notes: tuple[str, ...]
    tested: frozenset[str]  # The names that its own and its headers' `#if`s test.
    chosen_standard: bool  # Whether the user has chosen the C++ standard.
    preincluded: str  # If a flag includes a header ahead of the source: a digest of the headers.

    @property
    def name(self) -> str:
        return file_name(self.request.source.name)

    @property
    def uses_cutlass(self) -> bool:
        return any(name.startswith(("cutlass/", "cute/")) for name in (*self.paths, *self.external))

    def with_flag(self, flag: str) -> Unit:
        return replace(self, request=self.request.with_flags(flag))

    def whole(self, *, precompiled: bool = False) -> str:
        """What is precompiled must come before any `#line`, so it is included twice; its guards see to that."""
        headers = (*self.implied, *self.heavy) if precompiled else self.implied
        stop = "#pragma nv_hdrstop\n" if precompiled else ""
        return "".join(f"#include <{header}>\n" for header in headers) + stop + self.body


def file_name(name: str) -> str:
    """The name that the compiler knows a source by, as in `.file`. It is ASCII, since ptxas garbles the rest."""
    return re.sub(r'["\\]|[^ -~]', "_", os.path.basename(name))


def prepare(request: Request) -> Unit:
    if request.types and request.script is None:  # A template's types are the name of its instantiation.
        request = replace(request, instantiate=(*request.instantiate, *sorted(request.types.values())), types={})
    options, given = request.options, request.source
    text, notes = source.clean(given)
    directory = given.directory or os.getcwd()
    main = includes.read_text(text)
    macros = {**request.defines, **{name: spell(value) for name, value in request.knobs.items()}}
    headers = includes.find_headers(main, directory, options, request.files, macros)
    if any(name.startswith("cupy/") for name in headers.external):
        cupy = includes.package_directory("cupy", "_core", "include")
        if cupy and cupy not in options.include_dirs:
            return prepare(replace(request, options=replace(options, include_dirs=(*options.include_dirs, cupy))))
    texts = [main, *headers.texts.values()]

    knob_text = " ".join([*map(spell, request.knobs.values()), *request.instantiate])
    used = {*lexical.IDENTIFIER.findall(" ".join([knob_text, *request.defines.values()]))}
    used = used.union(*(each.used for each in texts))
    declared = {*request.defines, *request.knobs}.union(*(each.declared for each in texts))
    implied = standard_library.implied_headers(used - declared, knob_text)
    libcudacxx = standard_library.needs_libcudacxx(used | {*re.findall(r"std::\w+", knob_text)})
    heavy, leading_end = _leading_includes(text, headers.external)
    while heavy and not standard_library.is_heavy(heavy[-1], libcudacxx):
        heavy.pop()

    compiled = lexical.force_inlining(text) if request.forceinline else text
    code = lexical.code_of(compiled)
    places: dict[int, list[str]] = {}
    for name, value in request.knobs.items():
        if name in request.defines:
            raise OptionError(f"{name} is both a knob and a -D macro. Keep one of them.")
        declaration, early = _declare(request, code, name, value, headers)
        places.setdefault(max(leading_end, 0 if early else _before_use(code, name)), []).append(declaration)
    body = "".join(_numbered(request, compiled, places))
    body = _expanding_unroll(body, {*request.defines}.union(*(each.macros for each in texts)), options.compiler_flags)

    # The key has the headers' paths and contents in place of the include directories.
    settings = {name: value for name, value in options.build_values().items() if name != "include_dirs"}
    found = sorted((path, each.digest) for path, each in headers.texts.items())
    order = (directory, options.include_dirs) if found else ()
    asked = dict(request.defines), request.instantiate, dict(request.environment)
    flags = " ".join([*options.compiler_flags, *request.environment.values()])
    chosen_standard = options.origin("cpp_standard") != DEFAULT or bool(re.search(r"(?<!\S)--?std\b", flags))
    digest = cache.digest(implied, body, asked, settings, found, order, chosen_standard)
    hidden = any(each.computed for each in texts) and re.search(
        "-D|-optf|--options", " ".join(request.environment.values())
    )
    if not (cacheable := headers.complete and not hidden):
        notes += ("This build is not cached: the header that `#include MACRO` names cannot be tracked.",)
    preincludes = any(includes.flag_values(options.compiler_flags, includes.FILE_FLAGS))
    return Unit(
        request=request,
        text=text,
        implied=tuple(implied),
        heavy=tuple(heavy),
        libcudacxx=libcudacxx,
        body=body,
        directory=directory,
        kept=headers.kept,
        paths=headers.paths,
        external=headers.external,
        headers=dict(found),
        digest=digest,
        cacheable=cacheable,
        notes=notes,
        tested=frozenset().union(*(each.tested for each in texts)),
        chosen_standard=chosen_standard,
        preincluded=cache.digest(found) if preincludes else "",
    )


def _expanding_unroll(body: str, macros: Set[str], flags: Sequence[str]) -> str:
    """NVRTC expands the macros in `#pragma unroll N`. nvcc does so only by way of `_Pragma`."""
    if "unroll" not in body:
        return body
    code, expanded = lexical.code_of(body), body
    defined = {*macros, *re.findall(r"(?:#define |-D ?)(\w+)", " ".join([code, *flags]))}
    for found in reversed(list(_UNROLL.finditer(code))):
        if defined.intersection(lexical.IDENTIFIER.findall(found[2])):
            expanded = f"{expanded[: found.start(1)]}WORKBENCH_UNROLL({found[2]}){expanded[found.end(2) :]}"
    return body if expanded is body else _UNROLL_MACROS + expanded


def _leading_includes(text: str, external: frozenset[str]) -> tuple[list[str], int]:
    """The library headers that the source opens with, and where they end. Knobs never reach these."""
    visible = lexical.without_comments(text)
    names, end = [], 0
    for directive in lexical.directives(visible):
        name = directive.rest[1:-1]
        once = (directive.keyword, directive.rest) == ("pragma", "once")
        library = directive.keyword == "include" and name in external
        if visible[end : directive.start].strip() or not (once or library):
            break
        if text[directive.start : directive.end].count("/*") > text[directive.start : directive.end].count("*/"):
            break
        names += [] if once else [name]
        end = directive.end
    return names, end


def _declare(request: Request, code: str, name: str, value: KnobValue, headers: includes.Headers) -> tuple[str, bool]:
    """The knob's declaration, and whether it can stand ahead of all that the cell declares."""
    spelled = spell(value)
    words = lexical.IDENTIFIER.findall(lexical.code_of(spelled))
    named_by = [d for d in lexical.directives(code) if d.keyword != "include" and _mention(name, d.rest)]
    named_by = [d for d in named_by if d.keyword != "pragma" or not d.rest.startswith("unroll")]  # It takes a constant.
    # To a header's `#if`, a constant would be 0, and its `#ifndef` would put a default in the knob's place.
    tested_by_header = any(name in each.tested for each in headers.texts.values())
    if not any(d.keyword.startswith(("if", "elif")) for d in named_by):
        _refuse_second_definition(request, code, name)
    if not tested_by_header:
        _refuse_header_definition(headers, name)
    if named_by or tested_by_header:
        return f"#define {name} {f'({spelled})' if _ARITHMETIC.fullmatch(spelled) else spelled}", True
    built_in = all(TYPE_WORDS.fullmatch(word) or word in ("true", "false") for word in words)
    # NVRTC crashes on an instantiation whose parameter has a constant for its type, so no retry would mend that.
    in_header = any(value in each.types for each in headers.texts.values())
    if isinstance(value, str) and (in_header or _is_type(value, words, code)):
        return f"{_ALIAS.format(name)} {spelled};", built_in
    suffix = "ull" if isinstance(value, int) and value >= 2**63 else ""
    return f"{_CONSTANT.format(name)} {spelled}{suffix};", built_in


def _is_type(value: str, words: list[str], code: str) -> bool:
    if _TEMPLATE_ID.fullmatch(value):
        return not re.search(r"\(|_cast<", value)
    if not re.fullmatch(r"[A-Za-z_:][\w: *]*", value) or re.search(r"\*\s*\w", value):
        return False
    last = words[-1]
    declared = rf"\b(struct|class|union|enum|using)\s+{last}\b|\btypedef\b[^;]*\b{last}\s*;|\}}\s*{last}\s*;"
    known = TYPE_WORDS.fullmatch(last) or last.endswith(("_t", "_major")) or last.startswith("cu")
    return bool(known or re.search(declared, code))


def with_type_knob(unit: Unit, log: str) -> Unit | None:
    """`unit` with a knob redeclared as a type alias, if the log shows that its value is a type."""
    error = re.search(rf"{KNOB_FILE}\(\d+\): error: type name is not allowed\n.* constexpr auto (\w+) =", log)
    if not error:
        return None
    return replace(unit, body=unit.body.replace(_CONSTANT.format(error[1]), _ALIAS.format(error[1]), 1))


def _mention(name: str, code: str) -> re.Match[str] | None:
    return re.search(rf"{name}\b(?<!\w{name})", code)  # Opening with the name lets the search skip ahead.


def _refuse_second_definition(request: Request, code: str, name: str) -> None:
    """A cell that sets the name itself would build the same code at every value of the knob."""
    if not re.search(rf"{name}\s*=|define\s+{name}", code):
        return
    constant = rf"\b(?:constexpr|const)\s+(?:\w+\s+){{1,4}}{name}\s*=|\busing\s+{name}\s*="
    for found in re.finditer(rf"#[ \t]*define[ \t]+{name}\b|{constant}", code):
        before = code[: found.start()]
        if found[0][0] != "#" and re.search(r"(\btemplate\s*<[^;{>]*|\([^;{)]*)$", before[-500:]):
            continue  # A parameter with a default.
        # A local that shadows the knob is allowed, if the knob is used before it.
        if found[0][0] == "#" or before.count("{") == before.count("}") or not _mention(name, before):
            line = request.source.first_line + before.count("\n")
            raise OptionError(
                f"Knob {name} is also defined on line {line} of {request.source.name}, which would override it. "
                f"Delete that definition, or put it between #ifndef {name} and #endif."
            )


def _refuse_header_definition(headers: includes.Headers, name: str) -> None:
    if path := next((path for path, each in headers.texts.items() if name in each.macros), None):
        raise OptionError(
            f"Knob {name} is also a macro in {path}, which would override it. "
            f"Rename the knob, or put that definition between #ifndef {name} and #endif."
        )


def _before_use(code: str, name: str) -> int:
    """A knob's value may name what the cell declares, so it goes as late as it can: before its first use."""
    use = _mention(name, code)
    return lexical.declaration_start(code, use.start()) if use else len(code)


def _numbered(request: Request, text: str, places: Mapping[int, list[str]]) -> Iterator[str]:
    quoted = json.dumps(file_name(request.source.name))
    start = 0
    for offset in sorted({*places, len(text)}):
        line = request.source.first_line + text.count("\n", 0, start)
        indent = " " * (start - text.rfind("\n", 0, start) - 1)
        yield f"#line {line} {quoted}\n{indent}{text[start:offset]}\n"
        if offset in places:
            yield f'#line 1 "{KNOB_FILE}"\n' + "".join(f"{declaration}\n" for declaration in places[offset])
        start = offset
