/** One kernel: its figures, its panes linked by source line, and its small charts. */

import { mixChart, occupancyChart, registerChart } from "./charts";
import { arrange, fill, h, watcher } from "./dom";
import { factTile } from "./facts";
import { explain } from "./opcodes";
import { PaneView, type PaneSettings, ROW_HEIGHT } from "./pane";
import type { KernelView as Kernel, Pane, Payload } from "./payload";
import { comesFrom, currentInstructions, isInstruction, type Row } from "./rows";
import { type Listings, Tools } from "./tools";

const HINT =
  "Hover over a line to follow it through the panes; click to hold it. SASS shows its source line, then live registers.";
const FEWEST_ROWS = 7;
const MOST_ROWS = 20;

// A pointer that only crosses a pane should not scroll the others.
const REVEAL_DELAY = 90;

/** Names a kernel whatever the knobs make of its template's arguments. Saved panels may have no slot. */
export const slotOf = (kernel: Kernel) => kernel.slot || kernel.name;

export class KernelView implements Listings {
  readonly charts = h("div", "wb-charts");
  private readonly facts = h("div", "wb-facts");
  private readonly grid = h("div", "wb-panes");
  private readonly hint = h("div", "wb-hint", HINT);
  private readonly settings: PaneSettings = {
    bands: new Map(),
    highlighted: null,
    query: "",
    noise: false,
    diff: true,
    errorLine: null,
    counts: new Map(),
    heat: null,
  };
  private readonly tools: Tools;
  private readonly note = h("div", "wb-kernel-note");
  readonly node: HTMLElement;

  panes: PaneView[] = [];
  private slot = "";
  private held: number | null = null;
  private pointed: Row | null = null;
  private rowsHigh = FEWEST_ROWS;
  private revealing = 0;
  private readonly changed = {
    place: watcher(),
    titles: watcher(),
    facts: watcher(),
    marks: watcher(),
    charts: watcher(),
  };

  /** `chosen` is told of each line that is clicked. Whoever gives `shared` tools places them, and lists their owners. */
  constructor(
    private readonly chosen: (line: number) => void = () => {},
    shared?: Tools,
  ) {
    this.tools = shared ?? new Tools();
    if (!shared) this.tools.owners = [this];
    this.node = h(
      "div",
      "wb-kernel",
      this.note,
      this.facts,
      !shared && this.tools.node,
      this.grid,
      this.hint,
    );
  }

  dispose(): void {
    clearTimeout(this.revealing);
    for (const pane of this.panes) pane.dispose();
  }

  /** `kernel` is null for a source with no kernel to show. */
  update(payload: Payload, kernel: Kernel | null): void {
    const source = payload.sources.at(kernel?.source ?? 0);
    const panes = [...(source ? [source] : []), ...(kernel?.panes ?? [])];
    const name = kernel?.name ?? "";
    const slot = kernel ? slotOf(kernel) : "";
    const sameKernel = slot === this.slot;
    fill(this.note, kernel?.note ?? "");
    if (this.changed.titles(panes.map((pane) => pane.title))) this.makePanes(panes);
    if (this.changed.facts(kernel?.facts)) fill(this.facts, (kernel?.facts ?? []).map(factTile));

    const fresh = panes.map((pane, index) => this.panes[index].setListing(pane, sameKernel)).includes(true);
    this.tools.update();
    const { rivals, stale } = payload.profiles;
    const heat = stale
      ? null
      : (rivals.flatMap((rival) => rival.kernels).find((each) => each.name === name) ?? null);
    if (this.changed.marks(name, payload.results.counts, heat, payload.status.error_line) || fresh) {
      this.settings.heat = heat;
      const own = (rival: string) => Number(rival === name);
      const counts = payload.results.counts.toReversed().sort((a, b) => own(a.rival) - own(b.rival));
      this.settings.counts = new Map(counts.map((count) => [count.line, count]));
      this.settings.errorLine = payload.status.error_line;
      this.settings.bands = this.bands();
      this.layout();
    }

    // A long source opens at the error or else at the kernel's first line.
    const line = this.settings.errorLine ?? (sameKernel ? undefined : this.firstLine());
    if (this.changed.place(slot, this.settings.errorLine) && line !== undefined) this.panes[0]?.openAt(line);
    this.slot = slot;
    if (this.changed.charts(kernel?.mix, kernel?.occupancy) || fresh) this.drawCharts(kernel);
  }

  /** Holds a source line, and brings it into view in every pane. */
  hold(line: number): void {
    this.held = line;
    this.highlight(line);
    for (const pane of this.panes) pane.revealHottest(line);
    this.grid.scrollIntoView?.({ block: "nearest" });
  }

  private makePanes(panes: Pane[]): void {
    this.dispose();
    const events = { point: this.point.bind(this), choose: this.choose.bind(this) };
    this.panes = panes.map((pane) => new PaneView(pane, this.settings, events));
    arrange(
      this.grid,
      this.panes.map((pane) => pane.node),
    );
  }

  private visible(): PaneView[] {
    return this.panes.filter((pane) => !pane.node.hidden);
  }

  private compiledLines(): number[] {
    return this.panes.flatMap((pane) =>
      pane.all.flatMap((r) => (r.line && isInstruction(r) ? [r.line, ...r.callers] : [])),
    );
  }

  /** The kernel's own, which its first instruction carries, though that may be inlined from a helper. */
  private firstLine(): number | undefined {
    const first = this.panes
      .flatMap((pane) => pane.all.find((row) => row.line && isInstruction(row)) ?? [])
      .at(0);
    return first?.callers.at(-1) ?? first?.line ?? undefined;
  }

  /** Numbers the source lines that have instructions. Colours cycle by this number, so neighbours differ. */
  private bands(): Map<number, number> {
    const lines = [...new Set(this.compiledLines())].sort((a, b) => a - b);
    return new Map(lines.map((line, index) => [line, index]));
  }

  layout(): void {
    Object.assign(this.settings, this.tools.filters);
    for (const pane of this.panes) {
      pane.node.hidden = this.tools.hides(pane.pane.title);
      pane.layout();
    }
    const visible = this.visible();
    const longest = visible.reduce((most, pane) => Math.max(most, pane.height(44)), 0);
    // It never shrinks, or the plots below would jump at each move of a slider.
    this.rowsHigh = Math.max(this.rowsHigh, Math.min(longest + 1, MOST_ROWS));
    const height = (rows: number) => `${rows * ROW_HEIGHT + 30}px`;
    const sourceRows = Math.min((visible[0]?.height(64) ?? 0) + 1, 12);
    this.grid.style.setProperty("--wb-height", height(this.rowsHigh));
    this.grid.style.setProperty("--wb-source-height", height(sourceRows));
    this.grid.style.setProperty(
      "--wb-columns",
      visible.map((pane) => `minmax(0,${pane.preferredWidth}fr)`).join(" "),
    );
    this.grid.dataset.panes = String(visible.length);
    this.tools.recount();
  }

  private point(from: PaneView, row: Row | null): void {
    if (row === this.pointed) return;
    this.pointed = row;
    this.highlight(row?.line ?? this.held);
    fill(this.hint, row ? this.describe(from, row) : HINT);
    clearTimeout(this.revealing);
    if (row && this.held === null)
      this.revealing = window.setTimeout(() => this.reveal(from, row), REVEAL_DELAY);
  }

  private choose(from: PaneView, row: Row): void {
    this.held = row.line === this.held ? null : row.line;
    this.highlight(row.line);
    this.reveal(from, row);
    if (row.line !== null) this.chosen(row.line);
  }

  private highlight(line: number | null): void {
    this.settings.highlighted = line;
    for (const pane of this.panes) pane.highlight();
  }

  private reveal(from: PaneView, row: Row): void {
    for (const pane of this.panes) {
      if (pane !== from && row.line !== null) pane.revealLine(row.line);
    }
  }

  private describe(from: PaneView, row: Row): (Node | string)[] {
    const stalls = from.heatAt(row)?.detail;
    if (stalls) {
      const opcode = from.assembly ? explain(from.pane.language, row.text)?.[0] : "";
      return [h("code", {}, opcode || `line ${row.line}`), ` ${stalls}`];
    }
    if (from.assembly) {
      const [opcode, meaning] = explain(from.pane.language, row.text) ?? ["", ""];
      const live = row.live === null ? "" : ` ${row.live} registers are live.`;
      const inlined = row.callers.length ? ` Inlined at line ${row.callers.join(", from line ")}.` : "";
      return opcode ? [h("code", {}, opcode), ` ${meaning}.${live}${inlined}`] : [row.text];
    }
    if (row.line === null) return [HINT];
    const became = this.panes
      .filter((pane) => pane.assembly)
      .map((pane) => {
        const own = currentInstructions(pane.all).filter((other) => comesFrom(other, row.line));
        const live = own.reduce((most, other) => Math.max(most, other.live ?? 0), 0);
        const inlined = own.filter((other) => other.line !== row.line).length;
        return `${own.length} ${pane.pane.title}${inlined ? `, ${inlined} of them inlined` : ""}${live ? ` (up to ${live} live registers)` : ""}`;
      });
    const counted = this.settings.counts.get(row.line)?.detail ?? "";
    return [h("code", {}, `line ${row.line}`), became.length ? ` ${became.join("; ")}. ${counted}` : ""];
  }

  private drawCharts(kernel: Kernel | null): void {
    const sass = this.panes.find((pane) => pane.pane.language === "sass");
    const awaited = sass?.node.classList.contains("wb-awaited") ?? false;
    const occupancy = kernel?.occupancy.length ? [occupancyChart(kernel.occupancy)] : [];
    const go = (row: Row) => {
      sass?.moveTo(sass.rows.indexOf(row));
      if (sass) this.choose(sass, row);
    };
    const fromSass = awaited
      ? [...this.charts.querySelectorAll('[data-chart="Instruction mix"], [data-chart="Live registers"]')]
      : sass && kernel?.mix.length
        ? [mixChart(kernel.mix), registerChart(sass.all, go)]
        : [];
    for (const chart of fromSass) chart.classList.toggle("wb-stale", awaited);
    fill(this.charts, fromSass, occupancy);
  }
}
