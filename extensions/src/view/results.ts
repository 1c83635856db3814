/** Plots, with the tables, notes and problems that go with them. */

import { arrange, fill, h, watcher } from "./dom";
import type { Results } from "./payload";
import { type Plotly, PlotView } from "./plot";
import { type Choices, tableView } from "./table";

export class ResultsView {
  private readonly headline = h("div", "wb-headline");
  private readonly findings = h("ul", "wb-findings");
  private readonly grid = h("div", "wb-plots");
  private readonly words = h("div", "wb-words");
  private readonly tables = h("div", "wb-tables");
  readonly actions = h("div", "wb-actions");
  readonly node: HTMLElement;
  private plots: PlotView[] = [];
  private readonly choices: Choices[] = [];
  private readonly changed = { all: watcher(), tables: watcher() };

  constructor(
    name: string,
    private readonly plotly: () => Promise<Plotly>,
    private readonly pick: (key: string) => void,
  ) {
    this.node = h(
      "div",
      `wb-results ${name}`,
      this.headline,
      this.findings,
      this.grid,
      this.words,
      h("div", "wb-numbers", this.actions, this.tables),
    );
  }

  /** `pictures` stand before the plots. */
  update(results: Results, live: boolean, pictures: HTMLElement[] = []): void {
    if (!this.changed.all(results, live, pictures.length)) return;
    fill(this.headline, results.headline);
    fill(
      this.findings,
      results.findings.map((finding) => h("li", {}, finding)),
    );
    for (const plot of this.plots.splice(results.figures.length)) plot.dispose();
    results.figures.forEach((figure, index) => {
      (this.plots[index] ??= new PlotView(this.plotly, this.pick)).update(figure);
    });
    arrange(this.grid, [...pictures, ...this.plots.map((plot) => plot.node)]);
    fill(
      this.words,
      results.problems.map((problem) => h("pre", "wb-problem", problem)),
      results.warnings.map((warning) => h("p", "wb-warning", `⚠ ${warning}`)),
      results.notes.map((note) => h("p", "wb-note", note)),
      results.output !== "" && h("pre", "wb-output", results.output),
    );
    if (this.changed.tables(results.tables, live)) {
      const load = live ? this.pick : null;
      fill(
        this.tables,
        results.tables.map((table, at) => tableView(table, (this.choices[at] ??= {}), load)),
      );
    }
    this.node.hidden = ![this.headline, this.grid, this.words, this.tables].some((part) =>
      part.hasChildNodes(),
    );
  }

  markRows(keys: string[]): void {
    for (const row of this.tables.querySelectorAll<HTMLElement>("tr[data-key]")) {
      row.ariaCurrent = keys.includes(row.dataset.key ?? "") ? "true" : null;
    }
  }

  dispose(): void {
    for (const plot of this.plots) plot.dispose();
  }
}
