/** A figure with its label, and how it differs from the pinned build's. */

import { h } from "./dom";
import type { Fact } from "./payload";

export function factTile(fact: Fact): HTMLElement {
  const change =
    fact.change && h("span", { class: "wb-delta", title: "Against the pinned build" }, fact.change);
  return h(
    "div",
    { class: fact.warn ? "wb-fact wb-warn" : "wb-fact", "data-fact": fact.label },
    h("span", "wb-fact-label", fact.label),
    h("span", "wb-fact-value", fact.warn && "⚠ ", h("b", {}, fact.value), change),
    h("span", "wb-fact-detail", fact.detail),
  );
}
