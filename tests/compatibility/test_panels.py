"""Panels of every kind that the release saved, read back from the page that `workbench run` makes of them.

The samples' listings are cut to their first 40 rows. All stored values are checked, except those that only a live
panel uses (actions, revision, activity, a table's keys) and those that only choose a colour or a line's style.
"""

import html
import math

import nbformat
import pytest
from playwright.sync_api import expect

from tests.support.lab import fact, pane
from tests.support.released import sample
from tests.support.sharing import offline_page
from workbench import cli

pytestmark = pytest.mark.browser

PANELS = sample("panels")
MIME = "application/vnd.kernel-workbench.panel+json"

CONTROL = """node => {
    const input = node.querySelector("input, select");
    const slide = (place) => (input.value = place, input.dispatchEvent(new Event("input")), input.ariaValueText);
    return {
        id: node.dataset.control, label: input.ariaLabel, kind: node.className.match(/wb-(\\w+)-control/)[1],
        value: input.type == "checkbox" ? (input.checked ? "on" : "off") : input.ariaValueText ?? input.value,
        changed: node.classList.contains("wb-changed"), help: node.title,
        group: node.closest("fieldset")?.querySelector("legend").textContent,
        choices: input.type == "range" ? Array.from({length: +input.max + 1}, (_, place) => slide(place))
            : Array.from(input.options ?? [], option => option.value),
    };
}"""
ROW = """row => [".wb-change", ".wb-number", ".wb-address", ".wb-live", ".wb-text"].map(
    part => row.querySelector(part)?.textContent ?? "")"""


def each(locator, function):
    return locator.evaluate_all(f"nodes => nodes.map({function})")


def texts(owner, selector):
    return owner.locator(selector).all_text_contents()


def assert_controls(panel, stored):
    drawn = {control["id"]: control for control in each(panel.locator(".wb-control"), CONTROL)}
    assert drawn.keys() == {control["id"] for control in stored}
    for control in stored:
        assert {field: drawn[control["id"]][field] for field in control} == control


def assert_listing(view, stored):
    listing, expected = pane(view, stored["title"]), []
    for row in stored.get("rows", "").splitlines():
        (change, kind), line, address, live, text = row.split("\t", 4)
        change = change.replace("-", "−") if stored.get("compared") else ""
        address = address and f"{int(address):04x}"
        expected.append([change, "" if kind == "l" else line, address, live, text.replace("\t", " ")])
    assert each(listing.locator(".wb-row"), ROW) == expected


def assert_kernel(view, charts, kernel, payload):
    if (directives := view.get_by_role("button", name="Directives")).get_attribute("aria-pressed") == "false":
        directives.click()
    for listing in (payload["sources"][kernel["source"]], *kernel["panes"]):
        assert_listing(view, listing)
    for stored in kernel["facts"]:
        value = "⚠ " * stored.get("warn", False) + stored["value"] + stored.get("change", "")
        assert fact(view, stored["label"]).text_content() == stored["label"] + value + stored.get("detail", "")
    mix = [(bar["label"], "", f"{bar['value']:,}", bar.get("note", "")) for bar in kernel.get("mix", ())]
    assert texts(charts, ".wb-mix > span") == [text for bar in mix for text in bar]
    assert each(charts.locator(".wb-columns > span"), "bar => [bar.title, bar.matches('.wb-marked')]") == [
        [f"block {bar['label']}: {bar['value']}%, limited by {bar['note']}", bar.get("marked", False)]
        for bar in kernel.get("occupancy", ())
    ]
    for count in payload["results"].get("counts", ()):
        gutter = pane(view, "Source").locator(f'[data-line="{count["line"]}"] .wb-count').last
        assert gutter.evaluate("node => [node.textContent, node.title, node.matches('.wb-warn')]") == [
            count.get("text", "").replace(" · ", "\n"),
            count["detail"],
            count.get("warn", False),
        ]


def plain(text):
    """Undoes the escaping of what plotly is given."""
    return html.unescape(text.replace("<br>", "\n"))


def assert_axis(drawn, stored, thinned):
    scale = math.log10 if stored.get("log") else float
    assert plain(drawn["title"]["text"]) == stored["title"]
    assert drawn["type"] == ("log" if stored.get("log") else "linear")
    assert drawn["range"] == pytest.approx([scale(stored["low"]), scale(stored["high"])])
    ticks = list(zip(stored["ticks"], stored["labels"], strict=True))
    shown = list(zip(drawn["tickvals"], map(plain, drawn["ticktext"]), strict=True))
    assert shown in [ticks[::step] for step in ((1, 2, 3) if thinned else (1,))]


def assert_figure(plot, stored):
    assert texts(plot, "figcaption > *") == [stored["title"], stored["origin"]]
    expect(plot.locator(".main-svg").first).to_be_visible()
    traces, layout = plot.locator(".wb-graph").evaluate("graph => [graph.data, graph.layout]")
    assert_axis(layout["xaxis"], stored["x"], thinned=True)
    assert_axis(layout["yaxis"], stored["y"], thinned=False)
    marks, heat = {}, {}
    for trace in traces:
        for i, (x, y) in enumerate(zip(trace["x"], trace["y"], strict=True)):
            if trace.get("type") == "heatmap":
                heat[x, y] = trace["z"][i]
            else:
                marks[plain(trace["hovertext"][i]), x, y, trace["customdata"][i]] = trace.get("error_y"), i
    for series in stored["series"]:
        for mark in series["marks"]:
            x, y = mark["x"], mark["y"]
            hover = "\n".join(filter(None, [series["name"], mark.get("hover"), mark.get("failure")]))
            whiskers, i = marks[hover, x, y, mark.get("key", "")]
            if "high" in mark:
                ends = [y - whiskers["arrayminus"][i], y + whiskers["array"][i]]
                assert ends == pytest.approx([mark["low"], mark["high"]])
            if "z" in mark:
                assert heat[x, y] == mark["z"]


def assert_results(part, stored):
    assert part.is_visible() == bool(stored)
    assert "".join(texts(part, ".wb-headline")) == stored.get("headline", "")
    assert texts(part, ".wb-note") == stored.get("notes", [])
    assert texts(part, ".wb-problem") == stored.get("problems", [])
    assert "".join(texts(part, ".wb-output")) == stored.get("output", "")
    for plot, figure in zip(part.locator(".wb-plot").all(), stored.get("figures", ()), strict=True):
        assert_figure(plot, figure)
    for drawn, table in zip(part.locator("details").all(), stored.get("tables", ()), strict=True):
        assert texts(drawn, "summary") == [table["title"]]
        assert drawn.evaluate("node => node.open") == table.get("open", False)
        rows = each(drawn.locator("tr"), "row => Array.from(row.cells, cell => cell.textContent)")
        assert rows == [table["columns"], *table["rows"]]


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):
    file = tmp_path_factory.mktemp("panels") / "saved.ipynb"
    outputs = [nbformat.v4.new_output("display_data", {MIME: payload}) for payload in PANELS.values()]
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("panels", outputs=outputs)]), file)
    assert cli.main(["run", "--no-execute", str(file)]) == 0
    opened, problems = offline_page(browser, file.with_suffix(".html"), viewport={"width": 1440, "height": 1100})
    yield opened
    assert problems == []


@pytest.mark.parametrize("name", PANELS)
def test_a_saved_panel_opens_whole(page, name):
    panel, stored = page.locator(".wb-panel").nth(list(PANELS).index(name)), PANELS[name]
    assert texts(panel, ".wb-heading > *") == [stored["title"], " · ".join(stored.get("context", ()))]
    assert "".join(texts(panel, ".wb-pinned > span")) == stored.get("pinned", "")
    assert texts(panel, ".wb-foot .wb-note") == stored.get("notes", [])
    assert "".join(texts(panel, ".wb-foot .wb-output")) == stored.get("log", "")
    assert_controls(panel, stored.get("controls", ()))
    assert_results(panel.locator(".wb-case"), stored["results"])
    assert_results(panel.locator(".wb-sweep"), stored["sweep"])
    kernels = stored.get("kernels", ())
    if stored.get("stacked"):
        assert texts(panel, ".wb-title") == [kernel["name"] for kernel in kernels]
    views, charts = panel.locator(".wb-kernel").all(), panel.locator(".wb-charts").all()
    for view, chart, kernel in zip(views, charts, kernels, strict=True):
        assert_kernel(view, chart, kernel, stored)
