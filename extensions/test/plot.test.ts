import { afterEach, beforeEach, expect, test, vi } from "vitest";

import { registerChart } from "../src/view/charts";
import { readFigure, readPayload } from "../src/view/payload";
import { PlotView } from "../src/view/plot";
import { decode } from "../src/view/rows";
import { SAMPLE, texts } from "./support";

const sample = readPayload(SAMPLE);
const [speed] = sample.results.figures;

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** What plotly is asked to draw for a figure. */
async function draw(figure: object, width = 800) {
  const [react, pick, on] = [vi.fn(), vi.fn(), vi.fn()];
  const view = new PlotView(async () => ({ react, purge() {}, toImage: vi.fn() }), pick);
  Object.defineProperties(view.node.lastChild, { clientWidth: { value: width }, on: { value: on } });
  const update = async () => {
    view.update(readFigure(figure));
    await vi.runAllTimersAsync();
  };
  await update();
  const [, traces, layout] = react.mock.calls[0];
  return { traces, layout, react, pick, update, click: on.mock.calls[0][1] };
}

test("a log axis takes its range as exponents, and its ticks as values", async () => {
  const { layout } = await draw({
    x: { low: 10, high: 1000, log: true, ticks: [100] },
    y: { low: -1, high: 5 },
  });
  expect(layout.xaxis).toMatchObject({ type: "log", range: [1, 3], tickvals: [100] });
  expect(layout.yaxis).toMatchObject({ type: "linear", range: [-1, 5] });
});

test("a narrow plot leaves out labels evenly, each with its tick", async () => {
  expect((await draw(speed)).layout.xaxis.ticktext).toEqual(speed.x.labels);
  expect((await draw(speed, 200)).layout.xaxis).toMatchObject({
    ticktext: ["2¹²", "2¹⁵", "2¹⁸", "2²¹", "2²⁴"],
    tickvals: [12, 15, 18, 21, 24].map((bits) => 2 ** bits),
  });
});

test("the sample's speed is a curve of every point, under a ceiling", async () => {
  expect((await draw(speed)).traces).toMatchObject([
    { name: "exp_map", mode: "lines+markers+text", y: speed.series[0].marks.map((mark) => mark.y) },
    { name: "copy ceiling 4,292", mode: "lines" },
  ]);
});

test("whiskers are relative, and failures are hollow with one label for each spot", async () => {
  const failed = { x: 2, y: 1, failure: "wrong" };
  const { traces } = await draw({ series: [{ marks: [{ x: 1, y: 10, low: 9, high: 13 }, failed, failed] }] });
  expect(traces).toMatchObject([
    { x: [1], error_y: { array: [3], arrayminus: [1], visible: true } },
    { x: [2, 2], text: ["wrong", ""], marker: { symbol: "circle-open" }, showlegend: false },
  ]);
});

test("a heat map labels a failed cell in place of its value", async () => {
  const { traces } = await draw({
    series: [{ style: "cells", marks: [{ z: 1.2345 }, { failure: "fault" }] }],
  });
  expect(traces).toMatchObject([{ type: "heatmap", z: [1.2345, null] }, { text: ["1.23", "fault"] }]);
});

test("no text reaches plotly as markup", async () => {
  const text = "<a>&";
  const axis = { title: text, ticks: [1], labels: [text] };
  const marks = [{ hover: text }, { failure: text }];
  const series = ["line", "bars", "cells", "limit"].map((style) => ({ name: text, style, marks }));
  const { traces, layout } = await draw({ x: axis, y: axis, series });
  expect(traces[0].name).toBe("&lt;a&gt;&amp;");
  expect(JSON.stringify([traces, layout])).not.toContain("<a>");
});

test("an unchanged figure is not drawn again, and a click picks a trial", async () => {
  const { react, pick, update, click } = await draw(speed);
  await update();
  expect(react).toHaveBeenCalledOnce();
  for (const customdata of ["", "7"]) click({ points: [{ customdata }] });
  expect(pick.mock.calls).toEqual([["7"]]);
});

test("the register chart names the peak and its line", () => {
  const chart = registerChart(decode(sample.kernels[0].panes[1].rows!), () => {});
  expect(texts(chart, "figcaption span")).toEqual(["peak 8 at line 4"]);
});
