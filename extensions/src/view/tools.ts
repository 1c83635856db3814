/** The bar over the panes: which are shown, their filters, and search. Kernels side by side share one. */

import { button, fill, h, watcher } from "./dom";
import type { PaneView } from "./pane";

/** One kernel's panes. `layout` draws them again under the bar's settings. */
export interface Listings {
  readonly panes: PaneView[];
  layout(): void;
}

export class Tools {
  readonly filters = { query: "", noise: false, diff: true };
  owners: Listings[] = [];
  private readonly shown = h("div", { class: "wb-segments", role: "group", "aria-label": "Panes" });
  private readonly found = h("span", { class: "wb-found", "aria-live": "polite" });
  private readonly search = h("input", {
    type: "search",
    placeholder: "Search code",
    "aria-label": "Search code",
  });
  private readonly diff = this.toggle("diff", "Diff", "Mark what changed since the pinned build");
  readonly node = h(
    "div",
    "wb-tools",
    this.shown,
    this.toggle("noise", "Directives", "Show directives, comments and padding"),
    this.diff,
    this.found,
    this.search,
  );
  private readonly hidden = new Set<string>();
  private readonly titlesChanged = watcher();
  private match = -1;

  constructor() {
    this.search.addEventListener("input", () => {
      this.filters.query = this.search.value.toLowerCase();
      this.layout();
      this.toMatch(1);
    });
    this.search.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.toMatch(event.shiftKey ? -1 : 1);
    });
  }

  hides(title: string): boolean {
    return this.hidden.has(title);
  }

  /** Call when an owner has other panes or listings, before it lays them out. */
  update(): void {
    const titles = [...new Set(this.panes().map((pane) => pane.pane.title))];
    if (this.titlesChanged(titles)) this.makeSwitches(titles);
    this.diff.hidden = !this.panes().some((pane) => pane.pane.compared);
  }

  /** Call when an owner has laid its panes out. */
  recount(): void {
    this.match = -1;
    const total = this.matches().length;
    this.found.textContent = this.filters.query && (total ? `${total} found` : "none found");
  }

  private panes(): PaneView[] {
    return this.owners.flatMap((owner) => owner.panes);
  }

  private layout(): void {
    for (const owner of this.owners) owner.layout();
  }

  private toggle(filter: "noise" | "diff", label: string, title: string): HTMLButtonElement {
    const element = button(label, { title, "aria-pressed": String(this.filters[filter]) }, () => {
      this.filters[filter] = !this.filters[filter];
      element.setAttribute("aria-pressed", String(this.filters[filter]));
      this.layout();
    });
    return element;
  }

  /** The last pane on show cannot be switched off. */
  private makeSwitches(titles: string[]): void {
    this.hidden.clear();
    const switches = titles.map((title) => {
      const attributes = { title: `Show or hide the ${title} pane`, "aria-pressed": "true" };
      const element = button(title, attributes, () => {
        if (!this.hidden.delete(title) && this.hidden.size < titles.length - 1) this.hidden.add(title);
        element.setAttribute("aria-pressed", String(!this.hides(title)));
        this.layout();
      });
      return element;
    });
    fill(this.shown, switches);
  }

  private matches(): [PaneView, number][] {
    const visible = this.panes().filter((pane) => !pane.node.hidden);
    return visible.flatMap((pane) => pane.matches().map((index): [PaneView, number] => [pane, index]));
  }

  private toMatch(step: number): void {
    const matches = this.matches();
    if (!matches.length) return;
    this.match = (Math.max(this.match + step, -1) + matches.length) % matches.length;
    const [pane, index] = matches[this.match];
    for (const other of this.panes()) other.node.classList.toggle("wb-searched", other === pane);
    pane.moveTo(index);
    this.found.textContent = `${this.match + 1} of ${matches.length}`;
  }
}
