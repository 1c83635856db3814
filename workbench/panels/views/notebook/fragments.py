"""A cell's Markdown or HTML as a piece of the page: its tags balanced, its pictures inside it, and no script.

The page's Content Security Policy is what keeps a notebook's scripts from running. This only tidies up after it.
"""

from __future__ import annotations

import base64
import mimetypes
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from bs4 import BeautifulSoup, Comment, Tag
from mistune import BlockParser, import_plugin
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath, MathBlockParser
from pygments.lexers import find_lexer_class_by_name
from pygments.util import ClassNotFound

from workbench.errors import WorkbenchWarning

Attachments = Mapping[str, Mapping[str, str]]

_REMOVED = "script, meta, base, link, title:not(svg title)"
# These would take the rest of the page, or of the cell, as their text. What is between their tags stays.
_UNWRAPPED = ("html", "head", "body", "plaintext", "xmp", "template", "noscript")
_MEDIA = ("img", "video", "audio", "source", "iframe", "embed")
_DOLLAR = "<span>$</span>"
_FORMULA_IN_ROW = re.compile(r"`[^`]*`|(?<![\\$])\$(?=\S)[^$`]+(?<=[^\s\\])\$")


class _Blocks(MathBlockParser):
    """nbconvert takes `#include` for a heading. JupyterLab wants a space after the `#`."""

    SPECIFICATION = MathBlockParser.SPECIFICATION | {"atx_heading": BlockParser.SPECIFICATION["atx_heading"]}


class _Renderer(IPythonRenderer):
    def text(self, text: str) -> str:
        """A dollar sign outside a formula is set apart, so that MathJax does not pair it with the next."""
        return super().text(text).replace("$", _DOLLAR)

    def block_code(self, code: str, info: str | None = None) -> str:
        """nbconvert would print the name of a language that it cannot colour as the code's first line."""
        try:
            find_lexer_class_by_name(next(iter((info or "").split()), ""))
        except ClassNotFound:
            info = None
        return super().block_code(code, info)

    def image(self, text: str, url: str, title: str | None = None) -> str:
        """`_embed` fills the picture in, as it does for an `<img>`."""
        return super(IPythonRenderer, self).image(text, url, title)

    def heading(self, text: str, level: int, **attrs: Any) -> str:
        """With JupyterLab's `id`, so that links to it work."""
        heading = _parse(f"<h{level}>{text}</h{level}>")
        heading.find_all()[0]["id"] = heading.get_text().replace(" ", "-")
        return f"{heading}\n"


def _parse(html: str) -> BeautifulSoup:
    return BeautifulSoup(f"{html}\n", "html.parser")  # With no newline, it warns of text that looks like a file name.


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _contents(address: str, directory: Path, attachments: Attachments) -> str:
    """As a data URL. Raises `LookupError` with the reason why it cannot be had."""
    parts = urlsplit(address)
    if parts.scheme == "attachment":
        name = address.removeprefix("attachment:")
        for kind, text in (attachments.get(name) or attachments.get(unquote(name)) or {}).items():
            return data_url(kind, text.encode()) if "<" in text else f"data:{kind};base64,{''.join(text.split())}"
        raise LookupError("the cell has no such attachment")
    if parts.scheme or parts.netloc:
        raise LookupError("it is on the network")
    file = directory / unquote(parts.path)
    kind = mimetypes.guess_type(file.name)[0] or {".webp": "image/webp"}.get(file.suffix, "")
    if not kind.startswith(("image/", "audio/", "video/")):
        raise LookupError("it is not a picture, a sound or a film")
    if not file.is_file():
        raise LookupError(f"there is no file {file}")
    return data_url(kind, file.read_bytes())


def _embed(element: Tag, fragment: BeautifulSoup, directory: Path, attachments: Attachments) -> None:
    address = str(element["src"]).strip()
    try:
        if element.name in ("iframe", "embed"):
            raise LookupError("it is another page")
        if not address.startswith("data:"):
            element["src"] = _contents(address, directory, attachments)
        del element["srcset"]
        element["alt"] = element.get("alt") or ""
    except (LookupError, OSError, ValueError) as error:
        warnings.warn(f"The page has a link in place of {address[:200]}: {error}.", WorkbenchWarning, stacklevel=2)
        label = str(element.get("alt") or address[:200])
        link = label if element.find_parent("a") else fragment.new_tag("a", href=address, string=label)
        (element.find_parent(["video", "audio"]) or element).replace_with(link)


def tidy(html: str, directory: Path, attachments: Attachments | None = None) -> BeautifulSoup:
    fragment = _parse(html)
    for part in (*fragment.select(_REMOVED), *fragment.find_all(string=lambda text: isinstance(text, Comment))):
        part.extract()
    for element in fragment.find_all(_UNWRAPPED):
        element.unwrap()
    for element in fragment.find_all(_MEDIA, src=True):
        _embed(element, fragment, directory, attachments or {})
    for element in fragment.find_all():
        element.attrs = {
            name: value
            for name, value in element.attrs.items()
            if not name.startswith("on") and not str(value).strip().lower().startswith("javascript:")
        }
    return fragment


def _keep_bars_in_formulas(text: str) -> str:
    """In a table's row, the bars of `$|x|$` would end cells."""

    def spelled(found: re.Match[str]) -> str:
        return found[0] if found[0][0] == "`" else found[0].replace(r"\|", r"\Vert ").replace("|", r"\vert ")

    parts = re.split(r"(?ms)(^ *```.*?^ *```)", text)
    parts[::2] = [re.sub(r"(?m)^\|.*", lambda row: _FORMULA_IN_ROW.sub(spelled, row[0]), each) for each in parts[::2]]
    return "".join(parts)


def from_markdown(text: str, directory: Path, attachments: Attachments | None = None) -> str:
    plugins = map(import_plugin, ("strikethrough", "table", "url", "task_lists"))
    markdown = MarkdownWithMath(_Renderer(escape=False), _Blocks(), plugins=plugins)
    html = markdown.render(_keep_bars_in_formulas(text))
    # JupyterLab's way to write a dollar sign is `\\$`, of which Markdown leaves one backslash.
    fragment = tidy(html.replace(f"\\{_DOLLAR}", _DOLLAR), directory, attachments)
    for style in fragment.find_all("style"):  # JupyterLab lets an output have styles, and not Markdown.
        style.extract()
    return str(fragment)
