import { describe, expect, test } from "vitest";

import { KernelView } from "../src/view/kernel";
import { ROW_HEIGHT } from "../src/view/pane";
import { type Pane, readPayload } from "../src/view/payload";
import { all, enter, one, SAMPLE, texts } from "./support";

const VISIBLE = 20;

/** A source of 100 lines and a SASS pane. jsdom has no layout, so the SASS pane is told its height. */
function show(sass: Partial<Pane>) {
  const view = new KernelView();
  const source = Array.from({ length: 100 }, (_, index) => ` x\t${index + 1}\t\t\tline`).join("\n");
  const update = (pane: Partial<Pane>, name = "k<int>") => {
    const payload = readPayload({
      sources: [{ title: "Source", language: "cuda", rows: source }],
      kernels: [{ name, slot: name.split("<")[0], panes: [{ title: "SASS", language: "sass", ...pane }] }],
    });
    view.update(payload, payload.kernels[0]);
  };
  update(sass);
  const pane = one(view.node, '[data-pane="SASS"]');
  const scroller = one(pane, ".wb-scroller");
  Object.defineProperty(scroller, "clientHeight", { value: VISIBLE * ROW_HEIGHT });
  const scrollTo = (row: number) => {
    scroller.scrollTop = row * ROW_HEIGHT;
    scroller.dispatchEvent(new Event("scroll"));
  };
  return { node: view.node, pane, scroller, scrollTo, update, rows: () => texts(pane, ".wb-text") };
}

function press(pane: Element, ...keys: string[]): void {
  for (const key of keys) one(pane, ".wb-scroller").dispatchEvent(new KeyboardEvent("keydown", { key }));
}

const moves = (first: number, last: number) =>
  Array.from({ length: last - first }, (_, index) => `MOV R${first + index}`);

describe("a long listing", () => {
  // Each source line has 50 instructions.
  const rows = moves(0, 5000)
    .map((text, index) => ` o\t${1 + Math.floor(index / 50)}\t\t\t${text}`)
    .join("\n");

  test("has only the visible rows and a margin in the document, wherever it is scrolled", () => {
    const shown = show({ rows });
    for (const top of [0, 1000, 1003, 998, 4980, 4]) {
      shown.scrollTo(top);
      const first = Math.max(top - 8, 0);
      expect(shown.rows()).toEqual(moves(first, Math.min(top + VISIBLE + 8, 5000)));
      expect(one(shown.pane, ".wb-window").style.top).toBe(`${first * ROW_HEIGHT}px`);
    }
  });

  test("keeps the elements of rows that stay visible", () => {
    const { pane, scrollTo } = show({ rows });
    scrollTo(1000);
    const element = all(pane, ".wb-row")[10];
    scrollTo(1003);
    expect(all(pane, ".wb-row")[7]).toBe(element);
  });

  test("scrolls to the instructions of a source line that is held", () => {
    const { node, pane } = show({ rows });
    press(one(node, '[data-pane="Source"]'), "End", "Enter");
    expect(texts(pane, ".wb-lit .wb-text")[0]).toBe("MOV R4950");
  });

  test("is searched whole, and Enter goes to the next match", () => {
    const { node, pane } = show({ rows });
    const search = one<HTMLInputElement>(node, "[type=search]");
    enter(search, "v r499", "input");
    expect(texts(node, ".wb-found, .wb-cursor .wb-text")).toEqual(["1 of 11", "MOV R499"]);
    search.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
    expect(texts(node, ".wb-found, .wb-cursor .wb-text")).toEqual(["2 of 11", "MOV R4990"]);
    expect(texts(pane, ".wb-cursor mark").join("")).toBe("V R499");
  });
});

test("pointing at an instruction highlights its source line in every pane of the sample", () => {
  const payload = readPayload(SAMPLE);
  const view = new KernelView();
  view.update(payload, payload.kernels[0]);
  const scroller = one(view.node, '[data-pane="SASS"] .wb-scroller');
  scroller.dispatchEvent(new MouseEvent("mousemove", { clientY: 24.5 * ROW_HEIGHT }));
  expect(texts(view.node, ".wb-lit .wb-text")).toEqual(["}", "ret;", "EXIT"]);
  expect(one(view.node, ".wb-hint").textContent).toMatch(/^EXIT the thread ends/);
  scroller.dispatchEvent(new MouseEvent("mouseleave"));
  expect(all(view.node, ".wb-lit")).toEqual([]);
  const bands = (line: number) =>
    new Set(all(view.node, `[data-line="${line}"]`).map((row) => /wb-band\d/.exec(row.className)?.[0]));
  expect([bands(2), bands(3)]).toEqual([new Set(["wb-band0"]), new Set(["wb-band1"])]);
});

test("Directives and Diff choose which rows are shown", () => {
  const { node, pane, rows } = show({
    compared: true,
    rows: "-a\t\t\t\tFMUL\n+a\t1\t\t\tFADD\n n\t\t\t\tNOP",
  });
  expect(rows()).toEqual(["FMUL", "FADD"]);
  expect(one(pane, ".wb-pane-summary").textContent).toBe("1 instruction+1−1");
  for (const toggle of all(node, ".wb-tools > button")) toggle.click();
  expect(rows()).toEqual(["FADD", "NOP"]);
});

test("while a listing is pending the last one stays, unless it is another kernel's", () => {
  const { rows, update } = show({ rows: " c\t1\t\t\tEXIT" });
  update({ rows: null }, "k<float>");
  expect(rows()).toEqual(["EXIT"]);
  update({ rows: null }, "other");
  expect(rows()).toEqual([]);
});
