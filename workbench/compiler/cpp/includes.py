"""The user's headers that a source can reach. NVRTC lists no dependencies, so they are found by reading.

The search over-approximates: it ignores `#if`, and takes every file that a name could mean. An extra header
only costs a rebuild, while a missed one would serve stale code.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.machinery
import os
import posixpath
import re
import stat
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from workbench.compiler import cache, lexical, source
from workbench.compiler.cpp import computed_includes
from workbench.compiler.model import Source
from workbench.errors import CompileError
from workbench.options import Options

_NAMED = re.compile(r'"([^"\n]+)"|<([^>\n]+)>')
_HAS_INCLUDE = re.compile(rf"__has_include\s*\(\s*(?:{_NAMED.pattern})")
_DIRECTORY_FLAGS = ("--include-path", "--system-include", "-isystem", "-I")
FILE_FLAGS = ("--pre-include", "-include")
_HIDES_MACROS = re.compile(r"^(--options-file|-optf|@)|[=,\s]-D|^-D.*,|-imacros")
# A file this fresh could change again within the same tick of the file system's clock.
_SETTLED_NANOSECONDS = 2 * 10**9
_WORTH_CACHING_BYTES = 16 << 10


@dataclass(frozen=True)
class Text:
    """What one file holds. `computed` has the operand of each `#include MACRO`."""

    digest: str
    includes: tuple[str, ...]
    computed: tuple[str, ...]
    used: frozenset[str]  # Identifiers,
    declared: frozenset[str]  # and those of them that it seems to define.
    tested: frozenset[str] = frozenset()  # The names in its `#if`, `#ifdef` and `#elif`.
    macros: frozenset[str] = frozenset()  # Those that it defines as macros, and does not undefine.
    types: frozenset[str] = frozenset()  # Those that it declares as types.
    definitions: tuple[tuple[str, str], ...] = ()  # Of each `#define`, the name and what follows it.


@dataclass(frozen=True)
class Headers:
    texts: Mapping[str, Text]  # By path, or by name for a kept file.
    kept: Mapping[str, str]  # The kept files that were reached, under each name that reached them.
    paths: Mapping[str, str]  # The files on disk, likewise: the first that each name could mean.
    external: frozenset[str]  # Names that are not the user's: the toolkit's, the standard library's.
    complete: bool  # False if some `#include MACRO` could not be followed.


_DECLARED = re.compile(
    r"#[ \t]*define[ \t]+(\w+)|\b(?:using|struct|class|float|double|int|auto)\s+(\w+)\s*[={]"
    r"|\btypedef\b[^;{]{0,200}?(\w+)\s*;"
)
_TYPE = re.compile(r"\b(?:struct|union|enum)\s+(\w+)\s*[{:]|\busing\s+(\w+)\s*=|\btypedef\b[^;{]{0,200}?(\w+)\s*;")


@functools.lru_cache(maxsize=64)
def read_text(text: str) -> Text:
    names, computed, definitions = [], [], []
    spelt_out = text.replace("\\\n", "").replace("%:", "#")  # Line splices, and the digraph.
    for directive in lexical.directives(lexical.without_comments(spelt_out)):
        if directive.keyword in ("include", "include_next", "embed"):
            named = _NAMED.match(directive.rest)
            computed += [] if named else [directive.rest]
            names += [named[1] or named[2]] if named else []
        else:
            names += [quoted or angled for quoted, angled in _HAS_INCLUDE.findall(directive.rest)]
        if directive.keyword == "define" and (macro := lexical.IDENTIFIER.match(directive.rest)):
            definitions.append((macro[0], directive.rest[macro.end() :]))
    code = lexical.code_of(text)
    used = {*lexical.IDENTIFIER.findall(code), *re.findall(r"(?<!cuda::)\b(?:std::\w+|using namespace std)", code)}
    declared = {"".join(groups) for groups in _DECLARED.findall(code)}
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    types = frozenset("".join(groups) for groups in _TYPE.findall(code))
    identifiers = frozenset(used), frozenset(declared), *_preprocessor_names(code), types
    return Text(digest, tuple(names), tuple(computed), *identifiers, tuple(definitions))


def _preprocessor_names(code: str) -> tuple[frozenset[str], frozenset[str]]:
    tested: set[str] = set()
    macros: set[str] = set()
    for directive in lexical.directives(code):
        names = lexical.IDENTIFIER.findall(directive.rest)
        if directive.keyword.startswith(("if", "elif")):
            tested.update(names)
        elif directive.keyword == "define":
            macros.update(names[:1])
        elif directive.keyword == "undef":
            macros.difference_update(names[:1])
    return frozenset(tested), frozenset(macros)


@functools.lru_cache(maxsize=4096)
def _read_file(path: str, version: tuple[int, ...], cache_dir: str | None) -> Text:
    try:
        data = source.read_bytes(Path(path), 8 * source.MAX_SOURCE_BYTES)
        if cache_dir is None or len(data) < _WORTH_CACHING_BYTES:
            return read_text(source.decode(data, path)[0])
        return _read_cached(data, path, Options(cache_dir=cache_dir))
    except CompileError:
        # It may only share a header's name, like a program called `random`. If not, the compiler reports it.
        return Text(repr(version), (), (), frozenset(), frozenset())


def _read_cached(data: bytes, path: str, options: Options) -> Text:
    """CUTLASS's 20 MB take seconds to read, which each new process would spend before its cache hit."""

    def read() -> list[Any]:
        fields = vars(read_text(source.decode(data, path)[0])).values()
        return [sorted(each) if isinstance(each, frozenset) else each for each in fields]

    key = cache.digest("header", hashlib.sha256(data).hexdigest())
    digest, names, computed, *identifiers, definitions = cache.remember(options, key, list, read)
    used, declared, tested, macros, types = map(frozenset, identifiers)
    pairs = tuple((name, rest) for name, rest in definitions)
    return Text(digest, tuple(names), tuple(computed), used, declared, tested, macros, types, pairs)


def _file(path: str, cache_dir: str | None) -> Text | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NANOSECONDS
    return (_read_file if settled else _read_file.__wrapped__)(path, version, cache_dir)


def flag_values(flags: Sequence[str], names: Sequence[str]) -> Iterator[str]:
    """The values of `-I x`, `-Ix` and `-I=x`, for any of `names`."""
    for flag, following in zip(flags, [*flags[1:], ""], strict=False):
        if name := next((name for name in names if flag.startswith(name)), None):
            yield flag[len(name) :].removeprefix("=") or following


def package_directory(package: str, *parts: str) -> str | None:
    """A directory inside an installed package, which is not imported."""
    spec = importlib.machinery.PathFinder.find_spec(package)
    paths = (os.path.join(each, *parts) for each in (spec and spec.submodule_search_locations) or ())
    return next(filter(os.path.isdir, paths), None)


def find_headers(
    main: Text, directory: str, options: Options, files: Mapping[str, str], macros: Mapping[str, str]
) -> Headers:
    """`macros` are those that are defined ahead of the source."""
    named: set[tuple[str, str]] = set()
    while True:  # A header that a macro names may define the macro of another.
        headers = _find_named(main, directory, options, files, named)
        texts = {"": main, **headers.texts}
        if not any(each.computed for each in texts.values()):
            return headers
        definitions = _definitions(texts.values(), options.compiler_flags, macros)
        meant = [
            (computed_includes.expand(operand, definitions), os.path.dirname(path))
            for path, each in texts.items()
            for operand in each.computed
        ]
        fresh = {(name, beside) for names, beside in meant for name in names or ()} - named
        if not fresh:
            return replace(headers, complete=all(names is not None for names, _ in meant))
        named |= fresh


def _definitions(
    texts: Iterable[Text], flags: Sequence[str], macros: Mapping[str, str]
) -> computed_includes.Definitions:
    known: dict[str, list[str]] = {}
    given = (value.partition("=")[::2] for value in flag_values(flags, ("-D", "--define-macro")))
    for head, value in (*macros.items(), *given):
        name, parenthesis, rest = head.partition("(")
        known.setdefault(name, []).append(f"{parenthesis}{rest} {value}")
    for name, rest in (definition for each in texts for definition in each.definitions):
        known.setdefault(name, []).append(rest)
    hidden = any(_HIDES_MACROS.search(flag) for flag in flags)
    return lambda name: None if hidden else known.get(name, [])


def _find_named(
    main: Text, directory: str, options: Options, files: Mapping[str, str], more: Set[tuple[str, str]]
) -> Headers:
    flags, cache_dir = options.compiler_flags, options.cache_dir if options.offline_cache else None
    flagged = [part for value in flag_values(flags, _DIRECTORY_FLAGS) for part in {value, *value.split(",")}]
    search = [directory, *options.include_dirs, *sorted(map(os.path.abspath, flagged))]
    texts: dict[str, Text] = {}
    kept: dict[str, str] = {}
    paths: dict[str, str] = {}
    external = set()
    queue = [*((name, "") for name in main.includes), *sorted(more)]
    queue += [(name, os.getcwd()) for name in flag_values(flags, FILE_FLAGS)]
    seen = set(queue)
    for name, beside in queue:
        found: dict[str, Text] = {}
        for candidate in {posixpath.normpath(posixpath.join(beside, name)), posixpath.normpath(name)}:
            if candidate in files:
                kept[candidate] = text = source.clean(Source(files[candidate], candidate))[0]
                kept.setdefault(name, text)
                found[candidate] = read_text(text)
        for root in [beside, *search] if os.path.isabs(beside) else search:
            path = os.path.join(root, name)
            if on_disk := _file(path, cache_dir):
                paths.setdefault(name, path)
                found[os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))] = on_disk
        if not found:
            external.add(name)
        texts |= found
        for path, header in found.items():
            fresh = {(included, os.path.dirname(path)) for included in header.includes} - seen
            seen |= fresh
            queue += sorted(fresh)
    return Headers(texts, kept, paths, frozenset(external), complete=True)
