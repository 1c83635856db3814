import { expect, test, vi } from "vitest";

import { type Answer, Connection, type Saved } from "../src/view/connection";
import { PanelView } from "../src/view/panel";
import { SAVED } from "../src/view/state";
import { all, one, SAMPLE, settle, texts } from "./support";

function show(saved: Saved) {
  const rewriteCell = vi.fn(() => false);
  const view = new PanelView({ plotly: () => new Promise(() => {}), rewriteCell });
  view.show(saved);
  const goLive = (answer: Answer = {}) => {
    const connection = new Connection(() => {});
    view.connect(connection);
    return vi.spyOn(connection, "request").mockResolvedValue(answer);
  };
  return { view, node: view.node, rewriteCell, goLive };
}

test("a panel saved with schema 1 is drawn whole, with its widgets disabled", () => {
  const { node } = show(SAMPLE);
  expect(texts(node, ".wb-heading > *")).toEqual(["exp_map", "sm_90 · NVIDIA H200 · NVRTC 13.0"]);
  expect(texts(node, ".wb-pane-head b")).toEqual(["Source", "PTX", "SASS"]);
  expect(texts(node, ".wb-fact b")).toEqual(["12", "0 B", "0 B", "0 B", "100%", "74.1 ms", "0.88 ms"]);
  expect(texts(node, "figcaption b")).toEqual([
    "Speed",
    "Error against the reference",
    "Instruction mix",
    "Live registers",
    "Occupancy by block size",
  ]);
  expect(all(node, "tbody tr")).toHaveLength(13);
  expect(all(node, ".wb-control :disabled")).toHaveLength(9);
  expect(all(node, "[data-action]:not([hidden])")).toEqual([]);
});

test("a later schema shows an error in place of the panel", () => {
  const { node } = show({ ...SAMPLE, schema: 2 });
  expect(one(node, ".wb-error").textContent).toContain("saved with schema 2");
  expect(all(node, ".wb-pane")).toEqual([]);
});

test("markup in any string stays text", () => {
  const markup = "<img src=x>";
  const { node } = show(
    JSON.parse(JSON.stringify(SAMPLE), (_, value) => (typeof value === "string" ? value + markup : value)),
  );
  expect(node.textContent).toContain(markup);
  expect(all(node, "img")).toEqual([]);
});

test("Cancel comes with work, and a withdrawn button stays but does nothing", () => {
  const { view, node, goLive } = show(SAMPLE);
  const request = goLive();
  view.show({ ...SAMPLE, actions: ["cancel"] });
  expect(texts(node, "[data-action]:not([hidden])")).toEqual(["Cancel", "Pin", "Tune", "Export"]);
  for (const button of all(node, "[data-action]")) button.click();
  expect(request.mock.calls).toEqual([[{ type: "act", name: "cancel", value: "" }]]);
});

test.each<[string, Saved, string]>([
  ["live", {}, "Live"],
  ["working", { status: { activity: "Building" } }, "Working: Building"],
  ["failed", { status: { error: "no" } }, "Failed: no"],
  ["failed", { results: { problems: ["wrong\nat length"] } }, "Failed: wrong"],
])("with a kernel it is %s", (state, changes, words) => {
  const { node, goLive } = show({ ...SAMPLE, ...changes });
  goLive();
  expect([node.dataset.state, one(node, ".wb-activity").textContent]).toEqual([state, words]);
});

test("a panel that was saved at work is a saved view, and says that it is unfinished", () => {
  const { view, node } = show({ ...SAMPLE, status: { activity: "Building", stale: "all" } });
  view.disconnect(SAVED);
  expect([node.dataset.state, node.getAttribute("aria-busy")]).toEqual(["saved", "false"]);
  expect(one(node, ".wb-activity").textContent).toContain("saved before its work was done");
});

test("a table sorts by the given orders, with empty cells last either way, and a click loads that row", () => {
  const table = {
    columns: ["time"],
    rows: [["2 ms"], ["–"], ["30 µs"]],
    keys: ["a", "b", "c"],
    orders: ["2 0"],
  };
  const { node, goLive } = show({ schema: 1, sweep: { tables: [table] }, loaded: ["c"] });
  const request = goLive();
  const column = () => texts(node, "tbody td:first-child");
  one(node, "th button").click();
  expect(column()).toEqual(["30 µs", "2 ms", "–"]);
  one(node, "th button").click();
  expect(column()).toEqual(["2 ms", "30 µs", "–"]);
  all(node, "tbody tr")[1].click();
  expect(request.mock.calls).toEqual([[{ type: "act", name: "load", value: "c" }]]);
  expect(all(node, "tbody tr").map((row) => row.ariaCurrent)).toEqual([null, "true", null]);
});

test("Keep in cell shows the line when the cell cannot be rewritten", async () => {
  const { node, rewriteCell, goLive } = show({ ...SAMPLE, actions: ["keep"] });
  goLive({ old: "%%cuda_kernel", line: "%%cuda_kernel --fast-math" });
  one(node, "[data-action=keep]").click();
  await settle();
  expect(rewriteCell).toHaveBeenCalledWith("%%cuda_kernel", "%%cuda_kernel --fast-math");
  expect(texts(node, ".wb-message code")).toEqual(["%%cuda_kernel --fast-math"]);
});

test("the picked kernel stays picked when its template arguments change", () => {
  const saved = (argument: number) => ({
    schema: 1,
    kernels: [{ name: "a" }, { name: `b<${argument}>`, slot: "b" }],
  });
  const { view, node } = show(saved(1));
  all(node, ".wb-picker button")[1].click();
  view.show(saved(2));
  const pressed = all(node, ".wb-picker button").filter((button) => button.ariaPressed === "true");
  expect(pressed.map((button) => button.firstChild?.textContent)).toEqual(["b<2>"]);
});
