"""Syntax colours as inline styles, for HTML that has no script to colour it."""

from __future__ import annotations

import itertools
import re

from markupsafe import Markup
from pygments.lexers import CudaLexer, PythonLexer
from pygments.token import Comment, Keyword, Name, Number, String

from workbench.panels.views.markup import join, tag

# By token type, as in the live panel's light theme. The first match wins.
_COLOURS = (
    (Comment.Preproc, "#6a35c2"),
    (Comment, "#59636e"),
    (Keyword.Type, "#0a55ad"),
    (Keyword, "#a21a5b"),
    (Name.Builtin, "#6a35c2"),
    (Name.Decorator, "#6a35c2"),
    (Number, "#0c6a47"),
    (String, "#0c6a47"),
)


def coloured(text: str, language: str) -> list[Markup]:
    """One item for each line of `text`."""
    lexer = CudaLexer() if language == "cuda" else PythonLexer()
    magic = re.match(r"\s*%%.*", text)
    head = magic[0] if magic else ""
    rest = ((kind, piece) for _, kind, piece in lexer.get_tokens_unprocessed(text[len(head) :] + "\n"))
    lines: list[list[tuple[str | None, str]]] = [[]]
    for kind, piece in ((Comment.Preproc, head), *rest):
        colour = next((colour for own, colour in _COLOURS if kind in own), None)
        for number, part in enumerate(piece.split("\n")):
            lines += [[]] if number else []
            lines[-1] += [(colour, part)] if part else []
    return [_line(line) for line in lines[:-1]]


def _line(pieces: list[tuple[str | None, str]]) -> Markup:
    runs = ((colour, "".join(part for _, part in run)) for colour, run in itertools.groupby(pieces, lambda p: p[0]))
    return join(tag("span", text, style=f"color:{colour}") if colour else text for colour, text in runs)
