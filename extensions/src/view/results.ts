/** Plots, with the tables, notes and problems that go with them. */

import { arrange, button, fill, h, watcher } from "./dom";
import type { Results, Table } from "./payload";
import { type Plotly, PlotView } from "./plot";

export class ResultsView {
  private readonly headline = h("div", "wb-headline");
  private readonly grid = h("div", "wb-plots");
  private readonly words = h("div", "wb-words");
  private readonly tables = h("div", "wb-tables");
  readonly node: HTMLElement;
  private plots: PlotView[] = [];
  private readonly opened = new Map<number, boolean>();
  private readonly changed = { all: watcher(), tables: watcher() };

  constructor(
    name: string,
    private readonly plotly: () => Promise<Plotly>,
    private readonly pick: (key: string) => void,
  ) {
    this.node = h("div", `wb-results ${name}`, this.headline, this.grid, this.words, this.tables);
  }

  update(results: Results, live: boolean): void {
    if (!this.changed.all(results, live)) return;
    fill(this.headline, results.headline);
    for (const plot of this.plots.splice(results.figures.length)) plot.dispose();
    results.figures.forEach((figure, index) => {
      (this.plots[index] ??= new PlotView(this.plotly, this.pick)).update(figure);
    });
    arrange(
      this.grid,
      this.plots.map((plot) => plot.node),
    );
    fill(
      this.words,
      results.problems.map((problem) => h("pre", "wb-problem", problem)),
      results.warnings.map((warning) => h("p", "wb-warning", `⚠ ${warning}`)),
      results.notes.map((note) => h("p", "wb-note", note)),
      results.output !== "" && h("pre", "wb-output", results.output),
    );
    if (this.changed.tables(results.tables, live)) {
      fill(this.tables, ...results.tables.map((table, index) => this.table(table, index, live)));
    }
    this.node.hidden = ![this.headline, this.grid, this.words, this.tables].some((part) =>
      part.hasChildNodes(),
    );
  }

  dispose(): void {
    for (const plot of this.plots) plot.dispose();
  }

  private table(table: Table, index: number, live: boolean): HTMLElement {
    const loads = live && table.keys.length > 0;
    const head = h(
      "tr",
      {},
      ...table.columns.map((name) => h("th", { scope: "col" }, name)),
      loads && h("th"),
    );
    const rows = table.rows.map((row, at) => {
      const key = table.keys[at];
      const load = loads && h("td", {}, key && button("Load", {}, () => this.pick(key)));
      return h("tr", {}, ...row.map((cell) => h("td", {}, cell)), load);
    });
    const grid = h("div", "wb-table", h("table", {}, h("thead", {}, head), h("tbody", {}, rows)));
    const details = h(
      "details",
      { open: this.opened.get(index) ?? table.open },
      h("summary", {}, table.title),
      grid,
    );
    details.addEventListener("toggle", () => this.opened.set(index, details.open));
    return details;
  }
}
