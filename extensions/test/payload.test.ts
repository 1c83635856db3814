import { expect, test } from "vitest";

import { readControl, readMark, readPane, readPayload, RowKind } from "../src/view/payload";
import { currentInstructions, decode } from "../src/view/rows";
import { SAMPLE } from "./support";

test("every value of a panel saved with schema 1 is read", () => {
  expect(readPayload(SAMPLE)).toMatchObject(SAMPLE);
});

test("omitted fields read as empty, and optional ones as null", () => {
  const mark = { x: 1, y: 0, hover: "", failure: "", label: "", low: null, high: null, z: null, key: "" };
  expect(readMark({ x: 1 })).toEqual(mark);
  expect([readPane({}).rows, readPane({ rows: "" }).rows]).toEqual([null, ""]);
});

test.each([null, 3, "text", [], { title: 5, kernels: "none", status: [], stacked: 1, schema: "1" }])(
  "a payload of the wrong shape reads as an empty one: %j",
  (saved) => expect(readPayload(saved)).toEqual(readPayload({})),
);

test("an unknown kind of control is a text box, and an unknown action is dropped", () => {
  expect(readControl({ kind: "dial" }).kind).toBe("text");
  expect(readPayload({ actions: ["profile", "tune", 1] }).actions).toEqual(["tune"]);
});

test("the sample's SASS decodes to the instructions that Python counted", () => {
  const { panes, mix } = readPayload(SAMPLE).kernels[0];
  const rows = decode(panes[1].rows!);
  expect(currentInstructions(rows)).toHaveLength(mix.reduce((sum, bar) => sum + bar.value, 0));
  expect(rows[10]).toEqual({
    change: " ",
    kind: RowKind.MEMORY,
    callers: [],
    line: 4,
    address: 160,
    live: 4,
    text: "LDG.E R2, desc[UR4][R2.64]",
  });
});

test("labels, directives and removed rows are not current instructions", () => {
  const rows = decode(" l\t\t\t\tL:\n n\t\t\t\t.reg\n-a\t\t\t\tFMUL\n+a\t1\t\t\tFADD");
  expect(currentInstructions(rows).map((row) => row.text)).toEqual(["FADD"]);
});

test("a damaged row decodes without numbers", () => {
  expect(decode("")).toEqual([]);
  expect(decode("\t-1\t1e9")).toEqual([
    { change: " ", kind: RowKind.TEXT, line: null, callers: [], address: null, live: null, text: "" },
  ]);
});
