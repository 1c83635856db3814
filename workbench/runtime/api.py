"""`wb.compile`: the caller's arguments made into a request, and its build into a module."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from workbench import compiler
from workbench.compiler import Knob, Request, Source
from workbench.compiler.knobs import spell
from workbench.errors import OptionError
from workbench.options import Options, resolve
from workbench.runtime.cards import targeted
from workbench.runtime.module import Module

SourceLike = str | os.PathLike[str] | Source


def compile(
    source: SourceLike,
    *,
    sig: Any = None,
    knobs: Mapping[str, Any] | None = None,
    defines: Mapping[str, Any] | None = None,
    instantiate: str | Iterable[str] = (),
    link: Any = (),
    **options: Any,
) -> Module:
    """Builds CUDA C++, given as text or as a path. It needs no GPU.

    `knobs` maps names to a value, or to several of which the first is current. `defines` are macros, and
    `instantiate` names template kernels to build, as in `"scale<float, TILE>"`. Any init option is a keyword.
    """
    space = compiler.knobs_from(knobs)
    request = make_request(
        source, resolve(options), sig=sig, knobs=space, defines=defines, instantiate=instantiate, link=link
    )
    return Module(compiler.build(request), space)


def make_request(
    source: SourceLike,
    options: Options,
    *,
    sig: Any = None,
    knobs: Mapping[str, Knob] | None = None,
    defines: Mapping[str, Any] | None = None,
    instantiate: str | Iterable[str] = (),
    link: Any = (),
) -> Request:
    """For the magics and the command line, whose options carry origins of their own."""
    read = compiler.read_source(source)
    if sig is not None and read.language == "cuda":
        raise OptionError("sig gives a Python kernel its types. A C++ kernel's come from its declaration.")
    return Request(
        source=read,
        options=targeted(options),
        knobs={name: knob.current for name, knob in (knobs or {}).items()},
        defines=_macros(defines),
        instantiate=_instantiations(instantiate),
        files=compiler.kept_files(),
    )


def _macros(defines: Mapping[str, Any] | None) -> dict[str, str]:
    """As for `-DNAME`, no value means 1."""
    if defines is not None and not isinstance(defines, Mapping):
        raise OptionError(f"defines must map names to values, as {{'TILE': 16}} does; got {defines!r}.")
    macros = {}
    for name, value in (defines or {}).items():
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", name, re.ASCII):
            raise OptionError(f"{name!r} cannot name a macro.")
        if value is None or isinstance(value, bool):
            text = "0" if value is False else "1"
        else:
            text = value if isinstance(value, str) else spell(compiler.knob_value(name, value))
        if re.search(r"[\n\r\0]|\\$", text):
            raise OptionError(f"The macro {name} must fit on one line; got {value!r}.")
        macros[name] = text
    return macros


def _instantiations(given: str | Iterable[str]) -> tuple[str, ...]:
    expressions = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    for expression in expressions:
        if not isinstance(expression, str) or not re.fullmatch(r"[^\n\r\0;]+", expression.strip()):
            raise OptionError(f"instantiate takes names such as 'scale<float, 4>'; got {expression!r}.")
    return tuple(dict.fromkeys(expression.strip() for expression in expressions))
