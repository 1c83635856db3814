"""One self-contained page that works offline: a panel's Export, and `workbench run`."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from string import Template
from typing import Any

from markupsafe import Markup

from workbench import serial
from workbench.panels.payload import Payload, to_json
from workbench.panels.recorded.stored import FOR_BROWSER
from workbench.panels.views import assets, static
from workbench.panels.views.markup import Content, join, tag


def embedded(saved: Mapping[str, Any], fallback: str) -> Markup:
    """A payload for the page's script to draw, over the HTML that a reader with no script sees."""
    return tag("div", Markup(fallback), class_="wb-embedded", data_payload=json.dumps(saved, separators=(",", ":")))


def has_plots(saved: Mapping[str, Any]) -> bool:
    return "recorded" in saved or any(saved.get(part, {}).get("figures") for part in ("results", "sweep"))


def with_recording(saved: Mapping[str, Any], recordings: Iterable[Any]) -> Mapping[str, Any]:
    """With the views of the recording that it names, if that is among these, which are JSON."""
    for each in recordings:
        if isinstance(each, Mapping) and "recording" in saved and each.get("id") == saved["recording"]:
            return {**saved, "recorded": {name: each.get(name) for name in FOR_BROWSER}}
    return saved


def _inline(script: str) -> str:
    """`</script` and `<!--` would break an inline script. They occur only in strings and regexes, so `\\x3c` serves."""
    return re.sub(r"<(?=/script|!--)", r"\\x3c", script.replace("\r\n", "\n"), flags=re.IGNORECASE)


def _digest(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def document(
    title: str,
    body: Content,
    *,
    plots: bool,
    styles: Sequence[str] = (),
    scripts: Sequence[str] = (),
    webgl: bool = False,
) -> str:
    """The Content Security Policy lets our own scripts run, and nothing else run or load.

    With `webgl` they may also build code from strings, as plotly does to draw many points or three dimensions.
    """
    sources = [_inline(each) for each in (*([assets.plotly()] if plots else []), *scripts, assets.read("page.js"))]
    allowed = [*map(_digest, sources), *["'unsafe-eval'"] * webgl]
    policy = (
        "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data: blob:; media-src data:; "
        f"font-src data:; style-src 'unsafe-inline'; script-src {' '.join(allowed)}"
    )
    return Template(assets.read("page.html")).substitute(
        policy=policy,
        title=join(title),
        style="\n".join([assets.read("page.css"), *styles]),
        body=join(body),
        scripts=join(tag("script", Markup(source)) for source in sources),
    )


def panel_page(payload: Payload, panel: object = None) -> str:
    """`panel` is the one that gave the payload, and may have a recording."""
    saved = with_recording(to_json(payload), [serial.to_json(getattr(panel, "recording", None))])
    return document(payload.title, embedded(saved, static.html(payload)), plots=has_plots(saved))
