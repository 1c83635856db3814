"""A notebook as one page. nbconvert's own pages fetch scripts from the network, and cannot draw a live panel."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Mapping
from typing import Any

from markupsafe import Markup

from workbench.panels.payload import MIME
from workbench.panels.views import colours
from workbench.panels.views import page as pages
from workbench.panels.views.markup import Content, tag

_ANSI = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_CUDA_CELL = re.compile(r"\s*%%cuda_(kernel|file)\b")


def _markdown(text: str) -> Markup:
    import mistune

    render = mistune.create_markdown(escape=True, plugins=["table", "strikethrough"])
    return tag("div", Markup(render(text)), class_="prose")


def _stream(text: str, error: bool = False) -> Markup:
    shown = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in _ANSI.sub("", text).split("\n"))
    return tag("pre", shown.rstrip(), class_="stream error" if error else "stream")


def _rich(data: Mapping[str, Any]) -> Content:
    if MIME in data:
        return pages.embedded(data[MIME], data.get("text/html", ""))
    if "image/svg+xml" in data:
        encoded = base64.b64encode(data["image/svg+xml"].encode()).decode()
        return tag("img", src=f"data:image/svg+xml;base64,{encoded}", alt=data.get("text/plain", ""))
    for kind in ("image/png", "image/jpeg"):
        if kind in data:
            return tag("img", src=f"data:{kind};base64,{data[kind].strip()}", alt=data.get("text/plain", ""))
    if "text/html" in data:
        # A table from pandas, say. The page's policy keeps any script in it from running.
        return Markup(data["text/html"])
    if "text/markdown" in data:
        return _markdown(data["text/markdown"])
    return _stream(data.get("text/plain", f"(An output that a page cannot show: {', '.join(data)}.)"))


def _output(output: Mapping[str, Any]) -> Content:
    if output["output_type"] == "stream":
        return _stream(output["text"])
    if output["output_type"] == "error":
        return _stream("\n".join(output["traceback"]) or f"{output['ename']}: {output['evalue']}", error=True)
    return tag("div", _rich(output["data"]), class_="output")


def _cell(cell: Mapping[str, Any]) -> Iterator[Content]:
    source = cell["source"]
    if cell["cell_type"] == "markdown":
        yield _markdown(source)
    elif source.strip():
        lines = colours.coloured(source, "cuda" if _CUDA_CELL.match(source) else "python", themed=True)
        yield tag("pre", Markup("\n").join(lines), class_="input")
        yield from map(_output, cell.get("outputs", ()))


def page(notebook: Mapping[str, Any], name: str) -> str:
    """`name` is the page's title, unless the notebook opens with a heading."""
    cells = notebook["cells"]
    opening = cells[0]["source"] if cells and cells[0]["cell_type"] == "markdown" else ""
    heading = re.match(r"\s*#+ +(.+)", opening)
    outputs = (output.get("data", {}) for cell in cells for output in cell.get("outputs", ()))
    plots = any(pages.has_plots(data[MIME]) for data in outputs if MIME in data)
    return pages.document(heading[1] if heading else name, map(_cell, cells), plots=plots)
