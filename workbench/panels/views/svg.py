"""A figure as an SVG picture, for readers with no script."""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Iterator, Sequence

from markupsafe import Markup

from workbench.panels.payload import COLOURS, Axis, Figure, Mark, Series
from workbench.panels.views.markup import tag

_INK, _GRID = "#57606a", "#e4e7eb"
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 560, 66, 546, 46, 256
_SHAPES = (
    "m-4,0a4,4 0 1,0 8,0a4,4 0 1,0 -8,0",
    "m-3.5,-3.5h7v7h-7z",
    "m0,-5l5,5l-5,5l-5,-5z",
    "m0,-5l5,9h-10z",
    "m0,5l5,-9h-10z",
)
_LIMIT_DASHES = ("2 3", "8 3 2 3", "12 4", None, "5 4")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _pixel(axis: Axis, value: float, start: float, end: float) -> float:
    low, high, at = (math.log(v) if axis.log else v for v in (axis.low, axis.high, value))
    return start + (end - start) * (at - low) / (high - low)


def _point(figure: Figure, x: float, y: float) -> tuple[float, float]:
    return _pixel(figure.x, x, _LEFT, _RIGHT), _pixel(figure.y, y, _BOTTOM, _TOP)


def _colour(series: Series) -> str:
    return _INK if series.style == "limit" else COLOURS[series.colour % len(COLOURS)]


def _frame(figure: Figure) -> Iterator[Markup]:
    yield tag("text", figure.title, x=10, y=18, font_size=13, font_weight="bold", fill="#1f2328")
    yield tag("text", figure.origin, x=10, y=34)
    for tick, label in zip(figure.y.ticks, figure.y.labels, strict=True):
        y = _pixel(figure.y, tick, _BOTTOM, _TOP)
        yield tag("path", d=f"M{_LEFT},{y:.1f}H{_RIGHT}", stroke=_GRID)
        yield tag("text", label, x=_LEFT - 6, y=y + 4, text_anchor="end")
    for tick, label in zip(figure.x.ticks, figure.x.labels, strict=True):
        yield tag("text", label, x=_pixel(figure.x, tick, _LEFT, _RIGHT), y=_BOTTOM + 15, text_anchor="middle")
    yield tag("path", d=f"M{_LEFT},{_BOTTOM}H{_RIGHT}", stroke=_INK)
    yield tag("text", figure.x.title, x=(_LEFT + _RIGHT) / 2, y=_BOTTOM + 31, text_anchor="middle")
    upright = f"translate(15 {(_TOP + _BOTTOM) / 2})rotate(-90)"
    yield tag("text", figure.y.title, transform=upright, text_anchor="middle")


def _markers(series: Series, places: Sequence[tuple[float, float]], hollow: bool = False) -> Markup:
    shape = _SHAPES[series.colour % len(_SHAPES)]
    path = "".join(f"M{x:.1f},{y:.1f}{shape}" for x, y in places)
    faded = "0.55" if series.style == "pinned" else None
    return tag("path", d=path, stroke=_colour(series), fill="#fff" if hollow else _colour(series), opacity=faded)


def _stroke(series: Series, places: Sequence[tuple[float, float]]) -> Markup:
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
    dashes = {"pinned": "6 4", "limit": _LIMIT_DASHES[series.colour % len(_LIMIT_DASHES)]}.get(series.style)
    return tag(
        "polyline", points=points, fill="none", stroke=_colour(series), stroke_width=1.6, stroke_dasharray=dashes
    )


def _curve(figure: Figure, series: Series) -> Iterator[Markup]:
    def places(marks: Sequence[Mark]) -> list[tuple[float, float]]:
        return [_point(figure, mark.x, mark.y) for mark in marks]

    good = places([mark for mark in series.marks if not mark.failure])
    failed = [mark for mark in series.marks if mark.failure]
    if series.style != "points":
        yield _stroke(series, good)
    if series.style != "limit":
        yield _markers(series, good)
        yield _markers(series, places(failed), hollow=True)
    for mark, (x, y) in zip(series.marks, places(series.marks), strict=True):
        if mark.failure or mark.label:
            yield tag("text", mark.failure or mark.label, x=x, y=y - 8, text_anchor="middle", font_size=9)


def _bars(figure: Figure, series: Series) -> Iterator[Markup]:
    for mark in series.marks:
        sharing = [other for other in figure.series if any(each.x == mark.x for each in other.marks)]
        width = 0.7 / len(sharing)
        start = mark.x - 0.35 + width * sharing.index(series)
        (left, top), (right, base) = _point(figure, start, mark.y), _point(figure, start + width * 0.92, 0)
        yield tag("rect", x=left, y=top, width=right - left, height=base - top, fill=_colour(series))
        yield tag("text", f"{mark.y:.3g}", x=(left + right) / 2, y=top - 3, text_anchor="middle", font_size=10)


def _legend(figure: Figure) -> tuple[list[Markup], float]:
    parts = []
    x, y = 10.0, _BOTTOM + 50.0
    for series in figure.series:
        width = 44 + 6.3 * len(series.name)
        if x > 10 and x + width > _WIDTH:
            x, y = 10, y + 16
        if series.style == "bars":
            parts.append(tag("rect", x=x + 12, y=y - 9, width=10, height=10, fill=_colour(series)))
        if series.style in ("line", "pinned", "limit"):
            parts.append(_stroke(series, [(x, y - 4), (x + 24, y - 4)]))
        if series.style in ("line", "pinned", "points"):
            parts.append(_markers(series, [(x + 12, y - 4)]))
        parts.append(tag("text", series.name, x=x + 29, y=y))
        x += width
    return parts, y + 10


def picture(figure: Figure) -> str:
    legend, height = _legend(figure)
    drawn = ((_bars if series.style == "bars" else _curve)(figure, series) for series in figure.series)
    return tag(
        "svg",
        tag("rect", width=_WIDTH, height=height, fill="#fff"),
        _frame(figure),
        drawn,
        legend,
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {_WIDTH} {height:.0f}",
        width=_WIDTH,
        height=height,
        font_family="system-ui,sans-serif",
        font_size=11,
        fill=_INK,
    )


def data_uri(figure: Figure) -> str:
    """Sanitisers drop an inline `<svg>`, and keep an `<img>` that holds one."""
    return "data:image/svg+xml;base64," + base64.b64encode(_NOT_XML.sub("?", picture(figure)).encode()).decode()
