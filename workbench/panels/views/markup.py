"""Builds HTML and SVG. A plain string is always escaped; only `Markup` passes as it is."""

from __future__ import annotations

from collections.abc import Iterable

from markupsafe import Markup, escape

Content = str | None | Iterable["Content"]


def join(*children: Content) -> Markup:
    return Markup().join(child if isinstance(child, str) else join(*child) for child in children if child is not None)


def tag(name: str, /, *children: Content, **attributes: str | float | None) -> Markup:
    """`class_` is written as `class`, and `stroke_width` as `stroke-width`. An attribute is text even if `Markup`."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value) if isinstance(value, str) else round(value, 1))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>" + ("" if name == "img" else f"{join(*children)}</{name}>"))
