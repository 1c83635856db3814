"""A notebook as one page that looks as it does in JupyterLab, and needs no network.

nbconvert lays out the cells, with JupyterLab's styles. Its own page fetches scripts and cannot draw a panel or a
plotly figure, so its body goes into our page instead.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
from bs4 import BeautifulSoup, Tag
from markupsafe import Markup
from nbconvert import HTMLExporter
from traitlets.config import Config

from workbench.panels.payload import MIME
from workbench.panels.recorded import stored
from workbench.panels.views import assets
from workbench.panels.views import page as pages
from workbench.panels.views.notebook import fragments, outputs

_HEADING = re.compile(r"^h[1-6]$")
_FORMULA = re.compile(r"\$[^$]+\$|\\[(\[]|\\begin\{")
# What MathJax reads, here and in the page's script.
_TYPESET = ".jp-RenderedHTMLCommon, .jp-RenderedLatex"


def _cell(cell: Mapping[str, Any], number: int, directory: Path) -> dict[str, Any]:
    """Only what the page shows. nbconvert refuses a notebook that breaks the schema, where JupyterLab opens it."""
    kind, source, metadata = cell.get("cell_type"), cell.get("source", ""), cell.get("metadata", {})
    hidden = metadata.get("jupyter", {})
    view = {
        "input_folded": bool(hidden.get("source_hidden")),
        "outputs_folded": bool(hidden.get("outputs_hidden") or metadata.get("collapsed")),
        "section_folded": bool(metadata.get("jp-MarkdownHeadingCollapsed")),
    }
    shown = {"id": str(number), "cell_type": kind, "source": source, "metadata": {"view": view}}
    if kind == "markdown":
        return shown | {"source": fragments.from_markdown(source, directory, cell.get("attachments") or {})}
    if kind != "code":
        return shown | {"cell_type": "raw"}
    count = cell.get("execution_count")
    listed = [each for output in cell.get("outputs", ()) if (each := outputs.shown(output, count, directory))]
    for data in (each["data"] for each in listed if MIME in each.get("data", ())):
        data[MIME] = pages.with_recording(data[MIME], stored.in_cell(metadata))
    return shown | {"execution_count": count, "outputs": listed}


def _heading_level(cell: Tag) -> int:
    """Of the cell's highest heading, or 7 if it has none."""
    headings = cell.find_all(_HEADING) if "jp-MarkdownCell" in cell["class"] else []
    return min((int(heading.name[1]) for heading in headings), default=7)


def _fold_sections(body: BeautifulSoup) -> None:
    """A collapsed heading hides the cells up to the next heading of its rank."""
    cells = body.select(".jp-Notebook-cell")
    for number, cell in reversed(list(enumerate(cells))):
        if not cell.select_one("[data-section-folded]") or (level := _heading_level(cell)) == 7:
            continue
        end = next((at for at in range(number + 1, len(cells)) if _heading_level(cells[at]) <= level), len(cells))
        if count := end - number - 1:
            fold = body.new_tag("details", attrs={"class": "wb-fold wb-section"})
            fold.append(body.new_tag("summary", string=f"{count} {'cell' if count == 1 else 'cells'} hidden"))
            while (following := cell.next_sibling) and (end == len(cells) or following is not cells[end]):
                fold.append(following)
            cell.insert_after(fold)


def _has_formulas(body: BeautifulSoup) -> bool:
    texts = (text for part in body.select(_TYPESET) for text in part.strings if not text.find_parent(["code", "pre"]))
    return any(map(_FORMULA.search, texts))


def _exporter() -> Any:
    config = Config()
    config.NbConvertBase.display_data_priority = [*outputs.KINDS]
    config.HighlightMagicsPreprocessor.languages = {"%%cuda_kernel": "cuda", "%%cuda_file": "cuda"}
    config.CoalesceStreamsPreprocessor.enabled = True
    filters = {"panel": lambda data: pages.embedded(data[MIME], data["text/html"])}
    exporter: Any = HTMLExporter
    return exporter(config, raw_template=assets.read("notebook.html.j2"), filters=filters, optimistic_validation=True)


def page(notebook: Mapping[str, Any], path: Path) -> str:
    """Pictures are looked for beside `path`, whose name is the title unless the notebook opens with a heading."""
    cells = [_cell(cell, number, path.parent) for number, cell in enumerate(notebook["cells"])]
    exporter = _exporter()
    shown = {"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": cells}
    html, resources = exporter.from_notebook_node(nbformat.from_dict(shown))  # type: ignore[no-untyped-call]
    body = BeautifulSoup(html, "html.parser")
    _fold_sections(body)

    def sheet(name: str) -> str:
        return str(exporter.environment.loader.get_source(exporter.environment, f"static/{name}.css")[0])

    dark = f"@media screen and (prefers-color-scheme: dark) {{{sheet('theme-dark')}}}"
    styles = [*resources["inlining"]["css"], sheet("index"), sheet("theme-light"), dark, assets.read("notebook.css")]
    data = [output.get("data", {}) for cell in cells for output in cell.get("outputs", ())]
    figures = any(outputs.PLOTLY in each for each in data)
    opening = body.select_one('[id="cell-id=0"].jp-MarkdownCell')
    heading = opening and opening.find(_HEADING)
    return pages.document(
        heading.get_text() if heading else path.stem,
        Markup(body),
        plots=figures or any(pages.has_plots(each[MIME]) for each in data if MIME in each),
        styles=styles,
        scripts=[assets.read("notebook.js"), *([assets.mathjax()] if _has_formulas(body) else [])],
        webgl=figures,
    )
