"""A payload as HTML with no script, for nbconvert, code hosts and front ends that lack the extension.

JupyterLab's sanitiser drops `<style>`, grid and flex from an untrusted notebook. So the layout is tables,
what matters is styled inline, and `static.css` only adds to it.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

from markupsafe import Markup

from workbench.panels.code import listings
from workbench.panels.code.listings import Row
from workbench.panels.payload import Count, Fact, KernelView, Pane, Payload, Results, RivalProfile, Table
from workbench.panels.views import assets, colours, svg, text
from workbench.panels.views.markup import Content, join, tag

# The payload beside this HTML always holds every row; here they cost three times as much.
_MOST_ROWS = 4000
_MOST_COLOURED_ROWS = 1000
_LEAST_HEAT = 0.03

# Beside one of several kernels, a longer source is cut to that kernel's lines. It then stands once, whole, below.
_MOST_REPEATED_ROWS = 60

_BANDS = ("#e3f0fd", "#fdeedc", "#e0f5e9", "#f6e6f7", "#faf5d4", "#dff4f6", "#fde6e6", "#eae8fc")
_CHANGES = {"+": "#116329", "-": "#a40e26"}
_WARNING = "#9a4a00"
_MUTED = "color:#57606a"
_CELL = "text-align:left;vertical-align:top;background-color:#ffffff;padding:3px 8px;border:1px solid #d8dee4"
_LAYOUT = "width:100%;table-layout:fixed;border-collapse:collapse;margin:6px 0;color:#1f2328"
_CODE = "font-family:monospace;font-size:12px;line-height:1.45;white-space:pre;text-align:left"


def _side_by_side(cells: Sequence[Content]) -> Markup:
    return tag("table", tag("tr", (tag("td", cell, style=_CELL) for cell in cells)), style=_LAYOUT)


def _muted(*content: Content) -> Markup:
    return tag("span", *content, style=_MUTED)


def _fact(fact: Fact) -> Content:
    value = tag("b", "⚠ " if fact.warn else "", fact.value, style="font-size:15px")
    change = f" ({fact.change})" if fact.change else ""
    return tag("div", _muted(fact.label)), value, change, tag("div", _muted(fact.detail), style="font-size:11px")


def _row(row: Row, pane: Pane, counts: Mapping[int | None, Count]) -> Content:
    if row.kind == listings.TEXT:
        count = counts.get(row.line)
        counted = tag("i", f"  ◂ {count.text}", title=count.detail) if count and count.text else None
        return f"{row.change if pane.compared else ''}{row.line or '':>3}  ", row.text, counted
    change = row.change if pane.compared else ""
    if not row.instruction:
        return f"{change}     ", row.text
    words = row.text.split(" ")
    at = 1 if words[0].startswith("@") and len(words) > 1 else 0
    spill = " ◂ local" if row.kind == listings.SPILL else ""
    return (
        f"{change}{row.line or '':>3}  ",
        *(f"{w} " for w in words[:at]),
        tag("b", words[at]),
        " ",
        " ".join(words[at + 1 :]),
        spill,
    )


@functools.lru_cache(maxsize=8)
def _painted(pane: Pane) -> list[Row]:
    rows = [row for row in listings.decode(pane.rows or "") if row.kind != listings.NOISE]
    if pane.language not in ("cuda", "python") or len(rows) > _MOST_COLOURED_ROWS:
        return rows
    painted = colours.coloured("\n".join(row.text for row in rows), pane.language)
    return [row._replace(text=line) for row, line in zip(rows, painted, strict=False)]


def _pane(
    pane: Pane, bands: Mapping[int, int], counts: Mapping[int | None, Count], rows: Sequence[Row] = ()
) -> Content:
    """Shows the `rows` that are given, or else all."""
    heading = tag("div", tag("b", pane.title), _muted("  + added, − removed since the pin" * pane.compared))
    if pane.rows is None:
        return heading, _muted(pane.note or "Not yet disassembled when this was saved.")
    rows = rows or _painted(pane)
    blocks = []
    for (line, change), run in itertools.groupby(rows[:_MOST_ROWS], lambda row: (row.line, row.change)):
        band = bands.get(line or 0)
        styles = [] if band is None else [f"background-color:{_BANDS[band % len(_BANDS)]}"]
        styles += [f"color:{_CHANGES[change]}"] if change in _CHANGES else []
        lines = Markup("\n").join(join(_row(row, pane, counts)) for row in run)
        blocks.append(tag("div", lines, class_=None if band is None else f"wb-l{band}", style=";".join(styles) or None))
    if len(rows) > _MOST_ROWS:
        blocks.append(_muted(f"{len(rows) - _MOST_ROWS:,} more lines: open the notebook in JupyterLab."))
    return heading, tag("div", blocks, class_="wb-listing", style=f"{_CODE};max-height:380px;overflow:auto")


def _bands(kernel: KernelView) -> dict[int, int]:
    """Numbers the source lines that have instructions."""
    rows = (row for pane in kernel.panes for row in _painted(pane) if row.instruction)
    lines = sorted({line for row in rows for line in (row.line, *row.callers) if line is not None})
    return {line: band for band, line in enumerate(lines)}


def _hover_rules(lines: int) -> str:
    rule = ".wb-linked:has(.wb-l{0}:hover) .wb-l{0}"
    return ",".join(rule.format(index) for index in range(min(lines, 60))) + "{filter:brightness(.88)}"


def _is_cut(payload: Payload, source: Pane) -> bool:
    kernels = sum(payload.sources[kernel.source] is source for kernel in payload.kernels)
    return kernels > 1 and (kernels - 1) * len(_painted(source)) > _MOST_REPEATED_ROWS


def _kernel(payload: Payload, kernel: KernelView, bands: Mapping[int, int], cut: bool) -> Iterator[Markup]:
    ranked = sorted(payload.results.counts, key=lambda count: count.rival == kernel.name)
    counts: dict[int | None, Count] = {count.line: count for count in ranked}
    heats = (each for profile in payload.profiles.rivals for each in profile.kernels if each.name == kernel.name)
    if not payload.profiles.stale and (heat := next(heats, None)):
        hot = (each for each in heat.lines if each.share >= _LEAST_HEAT)
        counts |= {each.at: Count("", each.at, f"{each.share:.0%} of samples", each.detail) for each in hot}
    if len(payload.kernels) > 1:
        yield tag("div", tag("b", kernel.name), style="margin-top:10px")
    yield tag("div", _muted(kernel.note)) if kernel.note else Markup()
    yield _side_by_side([_fact(fact) for fact in kernel.facts])
    source = payload.sources[kernel.source]
    own = [row for row in _painted(source) if row.line in bands] if cut else ()
    panes = [_pane(source, bands, counts, own), *(_pane(pane, bands, {}) for pane in kernel.panes)]
    # More than three abreast would leave each too narrow.
    abreast = 2 if len(panes) == 4 else 3
    yield tag(
        "div", (_side_by_side(panes[at : at + abreast]) for at in range(0, len(panes), abreast)), class_="wb-linked"
    )
    yield _mix(kernel)


def _abreast(payload: Payload) -> Iterator[Markup]:
    """Rival paths side by side, a pass at a time, with each listing beside its like."""
    columns = [list(each) for _, each in itertools.groupby(payload.kernels, lambda kernel: kernel.column)]
    for kernels in itertools.zip_longest(*columns):
        cells = [list(_column(payload, kernel)) if kernel else [] for kernel in kernels]
        yield from (_side_by_side(row) for row in itertools.zip_longest(*cells))


def _column(payload: Payload, kernel: KernelView) -> Iterator[Content]:
    facts = (tag("div", f"{f.label} ", tag("b", "⚠ " * f.warn, f.value), " ", _muted(f.detail)) for f in kernel.facts)
    yield tag("b", kernel.name), join(facts), _mix(kernel)
    bands = _bands(kernel)
    yield from (_pane(pane, bands, {}) for pane in (payload.sources[kernel.source], *kernel.panes))


def _mix(kernel: KernelView) -> Markup:
    mix = ", ".join(f"{bar.value:.0f} {bar.label}" + f" ({bar.note})" * bool(bar.note) for bar in kernel.mix)
    return tag("div", _muted(f"SASS instructions: {mix}.")) if mix else Markup()


def _table(table: Table) -> Markup:
    paper = "background-color:#ffffff"  # A dark theme gives rows its own, and a sanitiser drops our style sheet.
    head = tag("tr", (tag("th", column) for column in table.columns), style=paper)
    body = (tag("tr", (tag("td", cell) for cell in row), style=paper) for row in table.rows)
    grid = tag("table", head, body, class_="wb-figures", style="margin:4px 0;color:#1f2328")
    return tag(
        "details", tag("summary", table.title), tag("div", grid, style="overflow:auto"), open="" if table.open else None
    )


def _block(content: str, colour: str = "#1f2328") -> Markup:
    return tag("div", content, style=f"{_CODE};white-space:pre-wrap;color:{colour};margin:4px 0")


def _results(results: Results) -> Iterator[Markup]:
    if results.headline:
        yield tag("div", tag("b", results.headline), style="margin-top:8px")
    yield from (tag("div", finding) for finding in results.findings)
    pictures = [
        tag("img", src=svg.data_uri(figure), alt=f"{figure.title}: {figure.origin}", style="max-width:100%")
        for figure in results.figures
    ]
    for start in range(0, len(pictures), 2):
        yield _side_by_side(pictures[start : start + 2])
    yield from (_block(problem, _CHANGES["-"]) for problem in results.problems)
    yield from (_block(warning, _WARNING) for warning in results.warnings)
    yield from (tag("div", _muted(note)) for note in results.notes)
    yield from map(_table, results.tables)
    if results.output:
        yield _block(results.output)


def _profile(profile: RivalProfile) -> Iterator[Markup]:
    yield tag(
        "div", tag("b", f"Profile of {profile.title}"), " \u2003", _muted(profile.origin), style="margin-top:10px"
    )
    yield tag("div", profile.summary)
    yield _side_by_side([_fact(fact) for fact in profile.facts]) if profile.facts else Markup()
    for number, each in enumerate(profile.findings, 1):
        head = tag("b", f"{number}. {each.title}, {each.place}"), _muted(f" ({each.cost})", " new" * each.new)
        yield tag("div", head, tag("div", each.evidence, " ", each.advice), style="margin:4px 0")
    yield from (tag("div", f"Gone since the pin: {title}", style=f"color:{_CHANGES['+']}") for title in profile.mended)


def html(payload: Payload, cover: str = "") -> Markup:
    """`cover` is the class by which a live widget hides it."""
    settings = (join(control.label, " = ", tag("b", control.value), " \u2003") for control in text.settings(payload))
    cut = [_is_cut(payload, source) for source in payload.sources]
    bands = [_bands(kernel) for kernel in payload.kernels]
    kernels = join(
        (_kernel(payload, kernel, own, cut[kernel.source]) for kernel, own in zip(payload.kernels, bands, strict=True)),
        (
            tag("details", tag("summary", "The whole source"), _pane(source, {}, {}))
            for source in itertools.compress(payload.sources, cut)
        ),
    )
    if any(kernel.column for kernel in payload.kernels):
        kernels = join(_abreast(payload))
    elif not payload.kernels and payload.sources:
        kernels = _side_by_side([_pane(source, {}, {}) for source in payload.sources])
    results = join(_results(payload.results))
    status = payload.status
    lines = max(map(len, bands), default=1)
    return tag(
        "div",
        tag("style", Markup(assets.read("static.css") + _hover_rules(max(lines, 1)))),
        tag("div", tag("b", payload.title, style="font-size:15px"), " \u2003", _muted(" · ".join(payload.context))),
        tag("div", settings, _muted("Saved view: run the cell to use the widgets.") if payload.controls else None),
        tag("div", f"Pinned: {payload.pinned}") if payload.pinned else None,
        _block(status.error, _CHANGES["-"]) if status.error else None,
        tag("div", _muted("What follows is from the last build that finished.")) if status.stale else None,
        (results, kernels) if payload.stacked else (kernels, results),
        map(_profile, payload.profiles.rivals),
        _results(payload.profiles.results),
        _results(payload.sweep),
        (tag("div", _muted(note)) for note in payload.notes),
        tag("details", tag("summary", "Compiler log"), _block(payload.log)) if payload.log else None,
        class_=f"wb-static tex2jax_ignore mathjax_ignore {cover}".strip(),
        style="color:#1f2328;background-color:#ffffff;border:1px solid #d8dee4;padding:8px 12px;"
        "font-family:sans-serif;font-size:13px;line-height:1.5",
    )
