/** A figure, drawn by plotly. Its text takes its colour from the style sheet, so a theme change needs no redraw. */

import { button, download, fill, h, watcher } from "./dom";
import { type Axis, COLOURS, type Figure, type Mark, type Series, SHAPES } from "./payload";

export interface Plotly {
  react(node: HTMLElement, data: object[], layout: object, config: object): Promise<unknown>;
  toImage(figure: object, options: object): Promise<string>;
  purge(node: HTMLElement): void;
}

interface Graph extends HTMLElement {
  on(event: "plotly_click", listener: (event: { points: { customdata?: unknown }[] }) => void): void;
}

const LIMIT_DASHES = ["dot", "dashdot", "longdash", "solid", "dash"];
const WIDEST_BAR = 56;
const GREY = "#8a929c";
const GRID = "rgba(138,146,156,0.2)";
const CLEAR = "rgba(0,0,0,0)";

/** plotly interprets some HTML tags, links among them, in any text that it is given. */
function escaped(text: string): string {
  return text
    .replaceAll("&", "&amp;")
    .replaceAll("<", "&lt;")
    .replaceAll(">", "&gt;")
    .replaceAll("\n", "<br>");
}

/** plotly shrinks the plot to fit any label, so long ones are shortened. */
function clipped(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most - 9)}…${text.slice(-8)}` : text;
}

function common(series: Series, marks: Mark[]) {
  return {
    name: escaped(clipped(series.name, 56)),
    legendgroup: escaped(series.name),
    x: marks.map((mark) => mark.x),
    y: marks.map((mark) => mark.y),
    customdata: marks.map((mark) => mark.key),
    hovertext: marks.map((mark) =>
      escaped([series.name, mark.hover, mark.failure].filter(Boolean).join("\n")),
    ),
    hoverinfo: "text",
  };
}

/** Of failures that fall on one spot, only the first is labelled. */
function labelled(failed: Mark[], index: number): boolean {
  return failed.findIndex((mark) => mark.x === failed[index].x && mark.y === failed[index].y) === index;
}

function curve(series: Series, colour: string, shape: string): object[] {
  const good = series.marks.filter((mark) => !mark.failure);
  const failed = series.marks.filter((mark) => mark.failure);
  const pinned = series.style === "pinned";
  const spread = {
    array: good.map((mark) => (mark.high ?? mark.y) - mark.y),
    arrayminus: good.map((mark) => mark.y - (mark.low ?? mark.y)),
    visible: good.some((mark) => mark.high !== null),
    thickness: 1,
    width: 0,
    color: colour,
  };
  const passing = {
    ...common(series, good),
    mode: series.style === "points" ? "markers" : "lines+markers+text",
    text: good.map((mark) => escaped(mark.label)),
    textposition: "bottom center",
    line: { color: colour, width: pinned ? 1.5 : 2, dash: pinned ? "6px,4px" : "solid" },
    // The first is drawn larger, so that it still shows where another lies on top of it.
    marker: { color: colour, symbol: shape, size: pinned ? 5 : series.colour === 0 ? 9 : 6 },
    opacity: pinned ? 0.65 : 1,
    error_y: spread,
  };
  const failing = {
    ...common(series, failed),
    mode: "markers+text",
    text: failed.map((mark, index) => (labelled(failed, index) ? escaped(mark.failure) : "")),
    textposition: "top center",
    textfont: { size: 9 },
    marker: { color: colour, symbol: `${shape}-open`, size: 9, line: { width: 1.5 } },
    showlegend: good.length === 0,
    cliponaxis: false,
  };
  return [...(good.length ? [passing] : []), ...(failed.length ? [failing] : [])];
}

function traces(series: Series): object[] {
  const index = Math.abs(Math.trunc(series.colour));
  const colour = COLOURS[index % COLOURS.length];
  const figures = (value: number) => String(Number(value.toPrecision(3)));
  const { marks } = series;
  switch (series.style) {
    case "limit":
      return [
        {
          ...common(series, marks),
          mode: "lines",
          line: { color: GREY, width: 1.5, dash: LIMIT_DASHES[index % LIMIT_DASHES.length] },
        },
      ];
    case "bars": {
      const pattern = { shape: ["", "/", ".", "x", "\\"][index % 5], solidity: 0.25, fillmode: "overlay" };
      const text = marks.map((mark) => figures(mark.y));
      const marker = { color: colour, pattern };
      return [{ ...common(series, marks), type: "bar", marker, text, textposition: "outside" }];
    }
    case "cells": {
      const colorscale = [
        [0, "rgba(47,126,216,0.7)"],
        [1, "rgba(47,126,216,0.08)"],
      ];
      const z = marks.map((mark) => mark.z);
      const text = marks.map((mark) => (mark.z === null ? escaped(mark.failure) : figures(mark.z)));
      const { x, y } = common(series, marks);
      // The labels take the pointer, since a heat map has no cell where a trial failed.
      return [
        { x, y, z, type: "heatmap", colorscale, showscale: false, xgap: 2, ygap: 2, hoverinfo: "skip" },
        { ...common(series, marks), mode: "markers+text", text, marker: { size: 22, color: CLEAR } },
      ];
    }
    default:
      return curve(series, colour, SHAPES[index % SHAPES.length]);
  }
}

function axis(given: Axis, grid: boolean): object {
  return {
    title: { text: escaped(clipped(given.title, 36)), standoff: 8, font: { size: 11 } },
    type: given.log ? "log" : "linear",
    range: [given.low, given.high].map((end) => (given.log ? Math.log10(end) : end)),
    tickvals: given.ticks,
    ticktext: given.labels.map((label) => escaped(clipped(label, 18))),
    showgrid: grid,
    gridcolor: GRID,
    ticks: "outside",
    ticklen: 4,
    tickcolor: GRID,
    zeroline: false,
    automargin: true,
  };
}

/** Leaves out labels, evenly, until the rest fit side by side. Long ones name categories: plotly slants those. */
function thinned(given: Axis, width: number): Axis {
  const longest = given.labels.reduce((most, label) => Math.max(most, label.length), 1);
  const step =
    longest > 6 ? 1 : Math.ceil((given.ticks.length * (6 * longest + 8)) / Math.max(width - 70, 50));
  const kept = (_: unknown, index: number) => index % step === 0;
  return { ...given, ticks: given.ticks.filter(kept), labels: given.labels.filter(kept) };
}

function layout(figure: Figure, width: number, height: number, font: string): object {
  const cells = figure.series.some((series) => series.style === "cells");
  const legendRows = Math.ceil(
    figure.series.reduce((sum, s) => sum + 52 + 6.5 * Math.min(s.name.length, 56), 0) / width,
  );
  const placeWidth = Math.max(width - 70, 50) / Math.max(figure.x.high - figure.x.low, 1);
  return {
    width,
    height: height + 19 * Math.max(legendRows - 1, 0),
    margin: { l: 52, r: 12, t: 8, b: 36 },
    paper_bgcolor: CLEAR,
    plot_bgcolor: CLEAR,
    font: { family: font, size: 11 },
    xaxis: { ...axis(thinned(figure.x, width), false), showline: true, linecolor: GRID },
    yaxis: axis(figure.y, !cells),
    showlegend: !cells,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", tracegroupgap: 0 },
    hovermode: "closest",
    hoverlabel: { bgcolor: "#24292f", bordercolor: GREY, font: { color: "#fff", size: 11 }, align: "left" },
    bargap: Math.max(0.3, 1 - (WIDEST_BAR * figure.series.length) / placeWidth),
  };
}

export class PlotView {
  private readonly caption = h("figcaption");
  private readonly graph = h("div", "wb-graph");
  private readonly saver = button(
    "PNG",
    { class: "wb-image", title: "Download this plot as an image" },
    () => void this.save(),
  );
  readonly node = h("figure", "wb-plot", this.caption, this.saver, this.graph);
  private readonly resizing = new ResizeObserver(() => this.schedule());
  private readonly changed = watcher();
  private figure: Figure | null = null;
  private library: Plotly | null = null;
  private scheduled = false;
  private width = 0;

  constructor(
    private readonly plotly: () => Promise<Plotly>,
    private readonly pick: (key: string) => void,
  ) {
    this.resizing.observe(this.node);
  }

  update(figure: Figure): void {
    this.figure = figure;
    this.node.dataset.plot = figure.title;
    fill(this.caption, h("b", {}, figure.title), h("span", {}, figure.origin));
    this.schedule();
  }

  dispose(): void {
    this.figure = null;
    this.resizing.disconnect();
    this.library?.purge(this.graph);
  }

  /** On white whatever the theme, and with its title and origin, so that it stands alone. */
  private async save(): Promise<void> {
    const { figure, library } = this;
    if (!figure || !library) return;
    const [width, height] = [900, 520];
    const picture = {
      ...layout(figure, width, height, "sans-serif"),
      paper_bgcolor: "#fff",
      margin: { l: 70, r: 24, t: 100, b: 56 },
      title: {
        text: `<b>${escaped(figure.title)}</b><br><sup>${escaped(figure.origin)}</sup>`,
        x: 0.02,
        y: 0.95,
      },
    };
    const data = figure.series.flatMap(traces);
    const url = await library.toImage({ data, layout: picture }, { format: "png", width, height, scale: 2 });
    const bytes = Uint8Array.from(atob(url.split(",")[1]), (character) => character.charCodeAt(0));
    download(`${figure.title.replace(/\W+/g, "_")}.png`, new Blob([bytes], { type: "image/png" }));
  }

  /** A plot takes tens of milliseconds, so it waits until the code and the figures have been painted. */
  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    const draw = () => {
      this.scheduled = false;
      void this.draw();
    };
    requestAnimationFrame(() => setTimeout(draw, 50));
  }

  private async draw(): Promise<void> {
    try {
      const library = await this.plotly();
      const width = this.graph.clientWidth;
      if (!this.figure || !width || !this.changed(this.figure, width)) return;
      // Redrawn in place at another width, a legend keeps the position that it had.
      const first = width !== this.width;
      if (first) {
        this.library?.purge(this.graph);
        fill(this.graph);
      }
      this.library = library;
      this.width = width;
      const { fontFamily, minHeight } = getComputedStyle(this.graph);
      const config = { displayModeBar: false, showTips: false };
      await library.react(
        this.graph,
        this.figure.series.flatMap(traces),
        layout(this.figure, width, parseFloat(minHeight), fontFamily),
        config,
      );
      if (first && this.figure) {
        (this.graph as HTMLElement as Graph).on("plotly_click", ({ points }) => {
          if (points[0]?.customdata) this.pick(String(points[0].customdata));
        });
      }
    } catch {
      fill(this.graph, h("p", "wb-note", "plotly could not draw this. The table below holds its figures."));
    }
  }
}
