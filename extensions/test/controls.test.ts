import { expect, test, vi } from "vitest";

import { Controls } from "../src/view/controls";
import { type Control, readControl } from "../src/view/payload";
import { enter, one, texts } from "./support";

const SLIDER: Partial<Control> = { kind: "slider", choices: ["64", "128", "256"], value: "128" };

function make(fields: Partial<Control>) {
  const move = vi.fn();
  const controls = new Controls(move);
  const update = (changes: Partial<Control>, takeValues = true) =>
    controls.update([readControl({ id: "id", ...fields, ...changes })], () => true, takeValues);
  update({});
  document.body.replaceChildren(controls.node);
  return { node: controls.node, input: one<HTMLInputElement>(controls.node, "input"), move, update };
}

test("a slider's position is an index, and it reports the choice there", () => {
  const { node, input, move } = make(SLIDER);
  expect([input.value, input.max]).toEqual(["1", "2"]);
  enter(input, "2", "input");
  expect(move.mock.calls).toEqual([["id", "256"]]);
  expect(texts(node, "output")).toEqual(["256"]);
});

test("a switch reports on and off", () => {
  const { input, move } = make({ kind: "switch", value: "on" });
  input.click();
  input.click();
  expect(move.mock.calls.map(([, value]) => value)).toEqual(["off", "on"]);
});

test("typing is neither reported nor overwritten until it is committed", () => {
  const { input, move, update } = make({ kind: "number", value: "32" });
  enter(input, "au", "input");
  update({ value: "64" });
  expect([input.value, move.mock.calls]).toEqual(["au", []]);
  enter(input, "auto", "input", "change");
  expect(move.mock.calls).toEqual([["id", "auto"]]);
  update({ value: "64" });
  expect(input.value).toBe("64");
});

test("while a move is pending, an earlier reply does not pull the widget back", () => {
  const { input, update } = make(SLIDER);
  enter(input, "2", "input");
  update({ value: "64" }, false);
  expect(input.value).toBe("2");
});

test("a widget keeps the focus through an update, and is remade for new choices", () => {
  const { node, input, update } = make(SLIDER);
  input.focus();
  update({ value: "64" });
  expect(document.activeElement).toBe(input);
  update({ choices: ["1", "2", "3", "128"] }, false);
  expect(one<HTMLInputElement>(node, "input").value).toBe("3");
});

test("grouped widgets are hidden under a button that counts the changed ones", () => {
  const { node } = make({ group: "arithmetic", changed: true });
  expect(texts(node, ".wb-opener, .wb-more[hidden] legend")).toEqual([
    "more options (1 changed)",
    "arithmetic",
  ]);
  one(node, ".wb-opener").click();
  expect(one(node, ".wb-more").hidden).toBe(false);
});
