"""Of the forms that an output has, the one that JupyterLab would show and that a page can."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workbench.panels.payload import MIME
from workbench.panels.views.markup import tag
from workbench.panels.views.notebook import fragments

PLOTLY = "application/vnd.plotly.v1+json"
# The forms that `shown` gives, in the order that the template tries them.
KINDS = (MIME, PLOTLY, "text/html", "text/markdown", "text/latex", "text/plain")

_PICTURES = ("image/svg+xml", "image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp")
_NEW_PLOT = re.compile(r'Plotly\.newPlot\(\s*"[^"]+",\s*(?=\[)')
_COMMA = re.compile(r"\s*,\s*")


def _plotly_figure(html: str) -> dict[str, Any] | None:
    """On Colab, and in `to_html`, a figure is saved only as a script that calls `Plotly.newPlot(id, data, layout)`."""
    if not (call := _NEW_PLOT.search(html)):
        return None
    try:
        traces, end = json.JSONDecoder().raw_decode(html, call.end())
        comma = _COMMA.match(html, end)
        return {"data": traces, "layout": json.JSONDecoder().raw_decode(html, comma.end())[0] if comma else {}}
    except ValueError:
        return None


def _picture(kind: str, text: str, metadata: Mapping[str, Any]) -> str:
    address = fragments.data_url(kind, text.encode()) if "<" in text else f"data:{kind};base64,{''.join(text.split())}"
    own = {**metadata, **metadata.get(kind, {})}
    size = {name: str(own[name]) for name in ("width", "height") if own.get(name)}
    background = own.get("needs_background")
    return tag("img", src=address, alt=own.get("alt", ""), class_=background and f"wb-on-{background}", **size)


def _form(data: Mapping[str, Any], metadata: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    if data.get(MIME, {}).get("widget") or data == {"text/plain": ""}:
        return {}  # What is left of a live panel's widget. Its saved view is the next output.
    if MIME in data:
        return {MIME: data[MIME], "text/html": str(fragments.tidy(data.get("text/html", ""), directory))}
    if figure := data.get(PLOTLY) or _plotly_figure(data.get("text/html", "")):
        return {PLOTLY: figure}
    if "text/html" in data:
        html = fragments.tidy(data["text/html"], directory)
        # HTML that only a script would fill gives way to the next form.
        if "<script" not in data["text/html"] or html.get_text(strip=True) or html.find(["img", "svg", "video"]):
            return {"text/html": str(html)}
    if "text/markdown" in data:
        return {"text/markdown": fragments.from_markdown(data["text/markdown"], directory)}
    if "text/latex" in data:
        return {"text/latex": data["text/latex"]}
    for kind in _PICTURES:
        if kind in data:
            return {"text/html": str(_picture(kind, data[kind], metadata))}
    if "application/json" in data:
        return {"text/plain": json.dumps(data["application/json"], indent=2, ensure_ascii=False)}
    if "text/plain" in data:
        return {"text/plain": data["text/plain"]}
    if others := [kind for kind in data if kind not in ("text/html", "application/javascript")]:
        return {"text/plain": f"(An output that a page cannot show: {', '.join(others)}.)"}
    return {}  # A script that sets a library up, as plotly's first figure brings.


def shown(output: Mapping[str, Any], count: int | None, directory: Path) -> dict[str, Any] | None:
    kind = output.get("output_type")
    if kind == "stream":
        return {"output_type": kind, "name": output.get("name", "stdout"), "text": output.get("text", "")}
    if kind == "error":
        name, value = output.get("ename", ""), output.get("evalue", "")
        lines = output.get("traceback") or [f"{name}: {value}"]
        return {"output_type": kind, "ename": name, "evalue": value, "traceback": lines}
    if not (data := _form(output.get("data", {}), output.get("metadata", {}), directory)):
        return None
    if kind == "execute_result":
        return {"output_type": kind, "data": data, "metadata": {}, "execution_count": count}
    return {"output_type": "display_data", "data": data, "metadata": {}}
