/** Rival paths side by side: a column for each, so that every listing stands beside its like. */

import { arrange, button, fill, h, watcher } from "./dom";
import { KernelView } from "./kernel";
import { type KernelView as Kernel, type Payload, readPayload } from "./payload";
import { Tools } from "./tools";

/** One path. It shows one of its passes, and has a tab for each if there are several. */
class Column {
  readonly view: KernelView;
  readonly node: HTMLElement;
  private readonly title = h("div", "wb-title");
  private readonly tabs = h("div", { class: "wb-picker", role: "group", "aria-label": "Pass" });
  private readonly tabsChanged = watcher();
  private pass = 0;

  constructor(
    tools: Tools,
    private readonly redraw: () => void,
  ) {
    this.view = new KernelView(undefined, tools);
    this.node = h(
      "div",
      "wb-column",
      h("div", "wb-column-head", this.title, this.tabs),
      this.view.node,
      this.view.charts,
    );
  }

  update(payload: Payload, passes: Kernel[]): void {
    if (this.pass >= passes.length) this.pass = 0;
    const kernel = passes[this.pass];
    this.node.dataset.column = kernel.column;
    this.title.textContent = kernel.name;
    this.tabs.hidden = passes.length < 2;
    if (this.tabsChanged(passes.length)) {
      fill(
        this.tabs,
        passes.map((_, pass) => button(`pass ${pass + 1}`, {}, () => this.pick(pass))),
      );
    }
    [...this.tabs.children].forEach((tab, pass) => (tab.ariaPressed = String(pass === this.pass)));
    this.view.update(payload, kernel);
    for (const part of [this.title, this.view.node, this.view.charts]) {
      part.classList.toggle("wb-stale", payload.status.stale === "all");
    }
  }

  private pick(pass: number): void {
    this.pass = pass;
    this.redraw();
  }
}

export class AbreastView {
  readonly node = h("div", "wb-abreast");
  private readonly tools = new Tools();
  private readonly columns: Column[] = [];
  private payload = readPayload({});

  /** Returns whether the payload has kernels to set side by side. */
  static suits(payload: Payload): boolean {
    return payload.kernels.some((kernel) => kernel.column !== "");
  }

  update(payload: Payload): void {
    const names = AbreastView.suits(payload)
      ? [...new Set(payload.kernels.map((kernel) => kernel.column))]
      : [];
    for (const { view } of this.columns.splice(names.length)) view.dispose();
    while (this.columns.length < names.length)
      this.columns.push(new Column(this.tools, () => this.update(this.payload)));
    this.payload = payload;
    this.tools.owners = this.columns.map((column) => column.view);
    this.node.style.setProperty("--wb-paths", String(names.length));
    arrange(this.node, [this.tools.node, ...this.columns.map((column) => column.node)]);
    names.forEach((name, at) => {
      this.columns[at].node.style.setProperty("--wb-place", String(at + 1));
      this.columns[at].update(
        payload,
        payload.kernels.filter((kernel) => kernel.column === name),
      );
    });
  }

  dispose(): void {
    for (const { view } of this.columns) view.dispose();
  }
}
