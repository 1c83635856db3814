"""Syntax colours as inline styles, for HTML that has no script to colour it."""

from __future__ import annotations

import itertools
import re

from markupsafe import Markup
from pygments.lexers import CudaLexer, PythonLexer
from pygments.token import Comment, Keyword, Name, Number, String

from workbench.panels.views.markup import join, tag

# Token type, light theme, dark theme, as in the live panel. The first match wins.
_COLOURS = (
    (Comment.Preproc, "#6a35c2", "#c9a9ff"),
    (Comment, "#59636e", "#9ba5b0"),
    (Keyword.Type, "#0a55ad", "#86bdff"),
    (Keyword, "#a21a5b", "#ff92bd"),
    (Name.Builtin, "#6a35c2", "#c9a9ff"),
    (Name.Decorator, "#6a35c2", "#c9a9ff"),
    (Number, "#0c6a47", "#7fd9a6"),
    (String, "#0c6a47", "#7fd9a6"),
)


def coloured(text: str, language: str, *, themed: bool = False) -> list[Markup]:
    """One item for each line of `text`. A sanitiser keeps only plain colours, so `themed` is for our own pages."""
    lexer = CudaLexer() if language == "cuda" else PythonLexer()
    magic = re.match(r"\s*%%.*", text)
    head = magic[0] if magic else ""
    rest = ((kind, piece) for _, kind, piece in lexer.get_tokens_unprocessed(text[len(head) :] + "\n"))
    lines: list[list[tuple[str | None, str]]] = [[]]
    for kind, piece in ((Comment.Preproc, head), *rest):
        found = (f"light-dark({light},{dark})" if themed else light for own, light, dark in _COLOURS if kind in own)
        colour = next(found, None)
        for number, part in enumerate(piece.split("\n")):
            lines += [[]] if number else []
            lines[-1] += [(colour, part)] if part else []
    return [_line(line) for line in lines[:-1]]


def _line(pieces: list[tuple[str | None, str]]) -> Markup:
    runs = ((colour, "".join(part for _, part in run)) for colour, run in itertools.groupby(pieces, lambda p: p[0]))
    return join(tag("span", text, style=f"color:{colour}") if colour else text for colour, text in runs)
