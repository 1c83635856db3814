"""Writes `src/view/payload.ts` from the dataclasses of `workbench/panels/payload.py`. Run by `npm run generate`."""

from __future__ import annotations

import dataclasses
import json
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from workbench.panels import payload
from workbench.panels.code import listings

TARGET = Path(__file__).parent / "src/view/payload.ts"

_HEADER = """\
// Generated from workbench/panels/payload.py and code/listings.py by `npm run generate`. Do not edit.

import { flag, list, maybeNumber, maybeText, number, oneOf, record, someOf, text } from "./readers";
"""
_SCALARS = {str: "text", bool: "flag", int: "number", float: "number"}
_OPTIONALS = {str | None: "maybeText", int | None: "maybeNumber", float | None: "maybeNumber"}


def reader(hint: Any) -> str:
    """The expression, in the terms of `readers.ts`, that reads a field of this type."""
    if name := _SCALARS.get(hint) or _OPTIONALS.get(hint):
        return name
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return f"read{hint.__name__}"
    inner = get_args(hint)
    if get_origin(hint) is Literal:
        return f"oneOf({_words(hint)})"
    if get_origin(hint) is tuple and inner[1:] == (...,):
        return f"someOf({_words(inner[0])})" if get_origin(inner[0]) is Literal else f"list({reader(inner[0])})"
    raise TypeError(f"A payload cannot hold {hint}: readers.ts has no reader for it.")


def _words(literal: Any) -> str:
    return ", ".join(map(json.dumps, get_args(literal)))


def _object(fields: Iterable[tuple[str, str]]) -> str:
    # A no-break space keeps a name on the same line as its value.
    listed = ", ".join(f"{name}:\xa0{value}" for name, value in fields)
    body = textwrap.fill(listed, 110, initial_indent="  ", subsequent_indent="  ").replace("\xa0", " ")
    return f"{{\n{body},\n}}"


def _record(kind: type) -> str:
    name = kind.__name__
    fields = _object((field, reader(hint)) for field, hint in get_type_hints(kind).items())
    return f"export type {name} = ReturnType<typeof read{name}>;\nexport const read{name} = record({fields});"


def typescript() -> str:
    kinds = ((name, json.dumps(kind)) for name, kind in vars(listings).items() if name.isupper() and type(kind) is str)
    records = (kind for kind in vars(payload).values() if isinstance(kind, type) and dataclasses.is_dataclass(kind))
    lines = [
        _HEADER,
        f"export const MIME = {json.dumps(payload.MIME)};",
        f"export const SCHEMA = {payload.SCHEMA};",
        f"export const COLOURS = {json.dumps(payload.COLOURS)};",
        f"export const SHAPES = {json.dumps(payload.SHAPES)};",
        f"export const RowKind = {_object(kinds)};",
        "",
        *map(_record, records),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    TARGET.write_text(typescript(), encoding="utf-8")
