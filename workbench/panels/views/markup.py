"""Builds HTML and SVG in which a plain string can only ever be text."""

from __future__ import annotations

import html
from collections.abc import Iterable


class Markup(str):
    """Text that `tag` made, and so need not be escaped again."""


Content = str | None | Iterable["Content"]


def join(*children: Content) -> Markup:
    parts: list[str] = []
    for child in children:
        if isinstance(child, str):
            parts.append(child if isinstance(child, Markup) else html.escape(child, quote=False))
        elif child is not None:
            parts.append(join(*child))
    return Markup("".join(parts))


def tag(name: str, /, *children: Content, **attributes: str | float | None) -> Markup:
    """`class_` is written as `class`, and `stroke_width` as `stroke-width`."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(value) if isinstance(value, str) else round(value, 1)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>" + ("" if name == "img" else f"{join(*children)}</{name}>"))
