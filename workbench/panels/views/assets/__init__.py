"""The scripts, styles and templates that the views send to a browser."""

from __future__ import annotations

import functools
from importlib import resources


@functools.cache
def read(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def plotly() -> str:
    """The plotly.js that the plotly package ships. It is 5 MB: send it once a page, and only for a plot."""
    from plotly.offline import get_plotlyjs

    return str(get_plotlyjs())


def mathjax() -> str:
    """MathJax 3, which JupyterLab typesets with, in the build that has its fonts and every extension inside it."""
    return resources.files("mathjax").joinpath("static/mathjax/es5/tex-svg-full.js").read_text(encoding="utf-8")
