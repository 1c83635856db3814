"""What decides a C++ build beyond the source, the options and the headers that `cpp.includes` can follow.

That is: the files and directories that flags and nvcc's environment name, and the libraries' own headers.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from workbench.compiler import cache
from workbench.compiler.cpp import standard_library
from workbench.compiler.cpp.unit import Unit
from workbench.compiler.model import Stamp
from workbench.compiler.product import Product
from workbench.compiler.toolchain.toolkit import Toolkit, stamp

_WORD = re.compile(r"""(?:-I|-i(?:system|quote|dirafter)(?=[./]))?([^\s=,:@"']+)""")
_OPTIONS_FILE = re.compile(r"""(?:(?:--options-file|-optf)[\s=,]+|@)["']?([^\s"']+)""")
_MOST_OPTIONS_BYTES = 1 << 20


def _named_paths(flags: list[str]) -> list[str]:
    """Every word of the flags that could be a path, and of the options files that they name."""
    texts, opened = [" ".join(flags)], set[str]()
    for text in texts:
        for name in {name for listed in _OPTIONS_FILE.findall(text) for name in listed.split(",")} - opened:
            if os.path.isfile(name):
                opened.add(name)
                with open(name, errors="replace") as file:
                    texts.append(file.read(_MOST_OPTIONS_BYTES))
    quoted = (word for text in texts for word in re.findall(r'"([^"]+)"', text))
    spaced = (re.sub(r"^-I|.*[=,]", "", flag) for flag in flags if " " in flag)
    return sorted({*quoted, *spaced, *(word for text in texts for word in _WORD.findall(text))})


def _overrides(directory: str, libraries: Iterable[str]) -> Iterator[Path]:
    """The files in a directory of the user's that a library's header could include in place of its own."""
    theirs = {name for each in libraries for name in os.listdir(each)}
    for name in sorted(theirs.intersection(os.listdir(directory)) if os.access(directory, os.R_OK) else ()):
        yield from sorted(path.rglob("*")) if (path := Path(directory, name)).is_dir() else [path]


def external_digest(unit: Unit, toolkit: Toolkit) -> str:
    """A digest of the files that the flags name, and of those that the source's library includes could mean."""
    options, libraries = unit.request.options, [str(standard_library.DIRECTORY), *toolkit.include_dirs]
    paths = _named_paths([*options.compiler_flags, *unit.request.environment.values()])
    own = [each for each in (*options.include_dirs, *paths) if os.path.isdir(each) and each not in libraries]
    files: list[str | Path | None] = [options.nvcc_path, *filter(os.path.isfile, paths)]
    files += [os.path.join(each, name) for each in (*own, *libraries[1:]) for name in sorted(unit.external)]
    files += [path for each in own for path in _overrides(each, libraries)]
    return cache.digest(toolkit.identity, [each for each in map(stamp, files) if each])


def listed_in(rule: Path, unit: Unit, since: int) -> tuple[Stamp, ...]:
    """The headers in the make rule that nvcc wrote in its scratch directory, during a compile begun at `since`."""
    listed = rule.read_text(errors="replace").partition(" : ")[2] if rule.exists() else ""
    paths = {os.path.realpath(word.replace("\\ ", " ")) for word in re.findall(r"(?:\\ |[^\s\\])+", listed)}
    paths -= set(map(os.path.realpath, unit.paths.values()))
    outside = (path for path in sorted(paths) if not Path(path).is_relative_to(rule.parent.resolve()))
    stamps = filter(None, map(stamp, outside))
    # One that was saved meanwhile may or may not be in the product, and gets a stamp that will never match.
    return tuple(each if int(each[-1]) < since else (*each, since) for each in stamps)


def unchanged(*products: Product) -> bool:
    return all(stamp(str(each[0])) == each for product in products for each in product.dependencies)
