"""A payload's figure as a plotly figure, for the user to show, restyle or save."""

from __future__ import annotations

import html
import math
from collections.abc import Iterator, Sequence
from typing import Any

from plotly import graph_objects

from workbench.panels.payload import COLOURS, SHAPES, Axis, Figure, Mark, Series

_GREY = "#8a929c"
_LIMIT_DASHES = ("dot", "dashdot", "longdash", "solid", "dash")


def _text(text: str) -> str:
    """plotly interprets some HTML tags, links among them."""
    return html.escape(text, quote=False).replace("\n", "<br>")


def _points(series: Series, marks: Sequence[Mark]) -> dict[str, Any]:
    return {
        "name": _text(series.name),
        "legendgroup": _text(series.name),
        "x": [mark.x for mark in marks],
        "y": [mark.y for mark in marks],
        "hovertext": [_text("\n".join(filter(None, (series.name, mark.hover, mark.failure)))) for mark in marks],
        "hoverinfo": "text",
    }


def _traces(series: Series) -> Iterator[Any]:
    colour, shape = COLOURS[series.colour % len(COLOURS)], SHAPES[series.colour % len(SHAPES)]
    good = [mark for mark in series.marks if not mark.failure]
    if series.style == "bars":
        yield graph_objects.Bar(**_points(series, good), marker_color=colour)
    elif series.style == "limit":
        line = {"color": _GREY, "dash": _LIMIT_DASHES[series.colour % len(_LIMIT_DASHES)]}
        yield graph_objects.Scatter(**_points(series, good), mode="lines", line=line)
    elif good:
        yield graph_objects.Scatter(
            **_points(series, good),
            mode=("markers" if series.style == "points" else "lines+markers") + "+text",
            text=[_text(mark.label) for mark in good],
            textposition="bottom center",
            line={"color": colour, "dash": "dash" if series.style == "pinned" else "solid"},
            marker={"color": colour, "symbol": shape, "size": 8},
            error_y={
                "array": [(mark.high or mark.y) - mark.y for mark in good],
                "arrayminus": [mark.y - (mark.low or mark.y) for mark in good],
                "visible": any(mark.high for mark in good),
            },
        )
    if failed := [mark for mark in series.marks if mark.failure]:
        yield graph_objects.Scatter(
            **_points(series, failed),
            mode="markers+text",
            text=[_text(mark.failure) for mark in failed],
            textposition="top center",
            marker={"color": colour, "symbol": f"{shape}-open", "size": 9},
            showlegend=not good,
        )


def _axis(axis: Axis) -> dict[str, Any]:
    return {
        "title": _text(axis.title),
        "type": "log" if axis.log else "linear",
        "range": [math.log10(end) if axis.log else end for end in (axis.low, axis.high)],
        "tickvals": axis.ticks,
        "ticktext": [_text(label) for label in axis.labels],
    }


def plotly_figure(figure: Figure) -> graph_objects.Figure:
    layout = {
        "title": f"{_text(figure.title)}<br><sup>{_text(figure.origin)}</sup>",
        "xaxis": _axis(figure.x),
        "yaxis": _axis(figure.y),
        "showlegend": True,
        "template": "plotly_white",
    }
    return graph_objects.Figure([trace for series in figure.series for trace in _traces(series)], layout)
