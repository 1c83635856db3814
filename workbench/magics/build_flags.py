"""The flags that say what to build, which the cell magics and `workbench compile` share."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from workbench import compiler
from workbench.compiler import Knob, Request, Source
from workbench.errors import OptionError
from workbench.magics import flags
from workbench.magics.flags import Flag, Parsed
from workbench.options import OPTIONS, Options, resolve

KNOB = Flag(
    "--knob", "NAME=A,[B],C", "A constant or type to vary; brackets mark the current value, else the first.", True
)
LINK = Flag("--link", "FILE", "A .cu, .ptx, .cubin, .fatbin, .ltoir, .o or .a file to link with.", True)
BUILD_FLAGS = (
    KNOB,
    Flag("-D", "NAME[=VALUE]", "Defines a macro.", True),
    Flag("-I", "DIRECTORY", "Adds a directory to search for headers.", True),
    Flag("--instantiate", "'k<float, 4>'", "Builds a template kernel with these arguments.", True),
    LINK,
    Flag("--run", None, "Runs the program's main(): on the GPU, or else against the simulator."),
)


def knobs_of(parsed: Parsed) -> dict[str, Knob]:
    knobs: dict[str, Knob] = {}
    for knob in map(compiler.parse_knob, parsed.values(KNOB.name)):
        if knobs.setdefault(knob.name, knob) is not knob:
            raise OptionError(f"{parsed.origin}: knob {knob.name} is given twice. List its values in one --knob.")
    return knobs


def options_of(parsed: Parsed) -> Options:
    """`-I` adds to the directories in force, where `--include-dirs` replaces them."""
    options = resolve(parsed.options, parsed.origin)
    if added := OPTIONS["include_dirs"].parse(parsed.values("-I"), f"{parsed.origin} -I"):
        if missing := [directory for directory in added if not os.path.isdir(directory)]:
            raise OptionError(f"{parsed.origin} -I: there is no directory {missing[0]}.")
        options = options.replace({"include_dirs": (*added, *options.include_dirs)}, parsed.origin)
    return options


def request_of(parsed: Parsed, source: Source) -> Request:
    from workbench.runtime.api import make_request

    macros = [text.partition("=") for text in parsed.values("-D")]
    return make_request(
        source,
        options_of(parsed),
        knobs=knobs_of(parsed),
        defines={name: value if equals else None for name, equals, value in macros},
        instantiate=parsed.values("--instantiate"),
        link=parsed.values(LINK.name),
    )


def rewrite(line: str, parsed: Parsed, knobs: Mapping[str, Knob], options: Mapping[str, Any]) -> str:
    """`line` with these knobs and options set. A flag changes where it stands; new ones go at the end."""
    wanted = {("knob", name): f"{KNOB.name} {flags.quote(str(knob))}" for name, knob in knobs.items()}
    wanted |= {("option", name): flags.format_option(name, value) for name, value in options.items()}
    pieces, done, at = [], set(), 0
    for flag, value, start, end in parsed.given:
        key = ("knob", value.partition("=")[0].strip()) if flag == KNOB else ("option", flag.option or "")
        if flag.name == "-I":
            key = ("option", "include_dirs")
        if key not in wanted:
            pieces.append(line[at:end])
        elif key not in done and wanted[key]:
            pieces.append(line[at:start] + wanted[key])
        done.add(key)
        at = end
    pieces += [f" {text}" for key, text in wanted.items() if key not in done and text]
    rest = line[at:]
    return ("".join(pieces) + (rest if at else f" {rest}")).strip()
