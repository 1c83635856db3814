/** One listing. A long one is virtualised: only the visible rows, and a margin, are in the document. */

import { button, fill, h } from "./dom";
import { explain } from "./opcodes";
import { type Count, type Heat, type KernelHeat, type Pane, RowKind } from "./payload";
import { comesFrom, currentInstructions, decode, type Row } from "./rows";
import { type State, tokens } from "./syntax";

export const ROW_HEIGHT = 18;
const MOST_ASSEMBLY_ROWS = 250;
const MOST_SOURCE_ROWS = 1000;
const MARGIN = 8;
const BANDS = 8;
const { CONTROL, LABEL, MEMORY, NOISE, SPILL, TENSOR } = RowKind;
const CLASS_OF = { [MEMORY]: "memory", [SPILL]: "memory", [TENSOR]: "tensor", [CONTROL]: "flow" };

/** What the panes of one kernel have in common. */
export interface PaneSettings {
  bands: Map<number, number>;
  highlighted: number | null;
  query: string;
  noise: boolean;
  diff: boolean;
  errorLine: number | null;
  counts: Map<number, Count>;
  heat: KernelHeat | null;
}

export interface PaneEvents {
  point(pane: PaneView, row: Row | null): void;
  choose(pane: PaneView, row: Row): void;
}

export class PaneView {
  readonly node: HTMLElement;
  pane: Pane;
  all: Row[] = [];
  rows: Row[] = [];
  private closers = new Map<Row, string>();
  private readonly summary = h("span", "wb-pane-summary");
  private readonly note = h("div", "wb-pane-note");
  private readonly window = h("div", "wb-window");
  private readonly sheet = h("div", "wb-sheet", this.window);
  private readonly scroller = h("div", { class: "wb-scroller", tabindex: 0, role: "group" }, this.sheet);
  private readonly resizing = new ResizeObserver(() => this.resized());
  private readonly nextChange = button("next ↓", { title: "Go to the next change" }, () => this.toChange());
  private drawn = { first: 0, last: 0 };
  private cursor = -1;
  private pendingLine: number | null = null;
  private mostLive = 0;
  private countWidth = 0;
  private heats = new Map<Row, Heat>();
  private hottest = 0;

  constructor(
    pane: Pane,
    private readonly settings: PaneSettings,
    private readonly events: PaneEvents,
  ) {
    this.pane = { ...pane, rows: null };
    const head = h("div", "wb-pane-head", h("b", {}, pane.title), this.summary, this.nextChange);
    this.node = h("div", { class: "wb-pane", "data-pane": pane.title }, head, this.scroller, this.note);
    this.scroller.setAttribute("aria-label", `${pane.title}. Arrow keys move by line; Enter holds a line.`);
    this.scroller.addEventListener("scroll", () => this.scrolled(), { passive: true });
    this.scroller.addEventListener("mousemove", (event) => events.point(this, this.rowAt(event)));
    this.scroller.addEventListener("mouseleave", () => events.point(this, null));
    this.scroller.addEventListener("click", (event) => this.clicked(event));
    this.scroller.addEventListener("keydown", (event) => this.pressed(event));
    this.resizing.observe(this.scroller);
  }

  dispose(): void {
    this.resizing.disconnect();
  }

  /** Returns whether the listing changed. While a new one is pending, `keepLast` keeps the old one, dimmed. */
  setListing(pane: Pane, keepLast: boolean): boolean {
    const awaited = pane.rows === null && !pane.note;
    this.node.classList.toggle("wb-awaited", awaited);
    if (awaited && keepLast && this.all.length) return false;
    this.note.textContent = awaited ? "Disassembling…" : pane.note;
    const changed = pane.rows !== this.pane.rows || pane.compared !== this.pane.compared;
    this.pane = pane;
    if (changed) {
      this.all = decode(pane.rows ?? "");
      this.closers.clear();
      const state: State = { closer: "" };
      for (const row of this.isSource ? this.all : []) {
        this.closers.set(row, state.closer);
        tokens(pane.language, row.text, state);
      }
    }
    return changed;
  }

  get assembly(): boolean {
    return this.pane.language === "ptx" || this.pane.language === "sass";
  }

  private get isSource(): boolean {
    return this.pane.language === "cuda" || this.pane.language === "python";
  }

  private get drawsAll(): boolean {
    return this.rows.length <= (this.isSource ? MOST_SOURCE_ROWS : MOST_ASSEMBLY_ROWS);
  }

  /** Long source lines wrap. Row heights then differ, so a virtualised pane cannot wrap. */
  private get wrapping(): boolean {
    return this.drawsAll && this.isSource;
  }

  /** In characters, ignoring the longest 8% of the rows. */
  get preferredWidth(): number {
    const code = this.rows.filter((row) => row.kind !== LABEL && !/^\s*(\/\/|#)/.test(row.text));
    const lengths = code.map((row) => row.text.length).sort((a, b) => a - b);
    const usual = lengths[Math.floor(lengths.length * 0.92)] ?? 0;
    return (
      Math.min(Math.max(usual, 34), this.assembly ? 52 : 46) +
      this.countWidth / 2 +
      (this.mostLive ? 9 : 5) +
      (this.hottest ? 4 : 0)
    );
  }

  /** How many rows high the listing is, if it wraps at about this many characters. */
  height(characters: number): number {
    const wraps = (row: Row) =>
      this.wrapping ? Math.floor(row.text.length / (characters - this.countWidth / 2)) : 0;
    return this.rows.reduce((sum, row) => sum + 1 + wraps(row), 0);
  }

  /** Applies the filters and draws. */
  layout(): void {
    const { noise, diff, counts } = this.settings;
    this.rows = this.all.filter((row) => (noise || row.kind !== NOISE) && (diff || row.change !== "-"));
    const gutter = this.pane.title === "Source" ? [...counts.values()] : [];
    const figures = gutter.flatMap((count) => this.countText(count).split("\n"));
    this.countWidth = figures.reduce((most, text) => Math.max(most, text.length), 0);
    this.heats = this.heatByRow();
    this.hottest = [...this.heats.values()].reduce((most, heat) => Math.max(most, heat.share), 0);
    this.mostLive = this.rows.reduce((most, row) => Math.max(most, row.live ?? 0), 0);
    const longest = this.rows.reduce((most, row) => Math.max(most, row.text.length), 0);
    const lastLine = this.rows.reduce((most, row) => Math.max(most, row.line ?? 0), 10);
    this.sheet.classList.toggle("wb-wrapping", this.wrapping);
    this.sheet.style.height = this.drawsAll ? "" : `${this.rows.length * ROW_HEIGHT}px`;
    this.sheet.style.width = !this.drawsAll ? `${Math.min(longest, 2000) + 16}ch` : "";
    this.sheet.style.setProperty("--wb-digits", String(String(lastLine).length));
    this.sheet.style.setProperty("--wb-count", String(this.countWidth));
    this.cursor = Math.min(this.cursor, this.rows.length - 1);
    this.summarise();
    this.draw();
  }

  heatAt(row: Row): Heat | undefined {
    return this.heats.get(row);
  }

  private heatByRow(): Map<Row, Heat> {
    const { heat } = this.settings;
    const current = this.all.filter((row) => row.change !== "-");
    const placed = (heats: Heat[], find: (at: number) => Row | undefined) =>
      new Map(heats.flatMap((each) => [find(each.at) ?? []].flat().map((row) => [row, each] as const)));
    if (heat && this.pane.title === "Source") {
      const byLine = new Map(current.map((row) => [row.line, row]));
      return placed(heat.lines, (line) => byLine.get(line));
    }
    const code = this.pane.language === "sass" ? current.filter((row) => row.address !== null) : [];
    return placed(heat?.code ?? [], (index) => code[index]);
  }

  highlight(): void {
    [...this.window.children].forEach((element, offset) => {
      const index = this.drawn.first + offset;
      element.classList.toggle("wb-lit", comesFrom(this.rows[index], this.settings.highlighted));
      element.classList.toggle("wb-cursor", index === this.cursor);
    });
  }

  /** Scrolls to a source line's rows, unless one of them is visible. */
  revealLine(line: number): void {
    const [first, last] = this.visibleRange();
    if (this.rows.slice(first, last).some((row) => comesFrom(row, line))) return;
    const index = this.rows.findIndex((row) => comesFrom(row, line));
    if (index >= 0) this.scrollTo(index);
  }

  /** As `revealLine`, but to the row of it where warps waited longest. */
  revealHottest(line: number): void {
    const hot = [...this.heats]
      .filter(([row]) => row.line === line)
      .sort(([, a], [, b]) => b.share - a.share);
    if (hot.length) this.moveTo(this.rows.indexOf(hot[0][0]));
    else this.revealLine(line);
  }

  /** Brings a line near the top, as soon as the pane has a height: an output may be drawn before it is placed. */
  openAt(line: number): void {
    this.pendingLine = line;
    requestAnimationFrame(() => this.resized());
  }

  moveTo(index: number): void {
    this.cursor = index;
    const [first, last] = this.visibleRange();
    if (index < first || index >= last) this.scrollTo(index);
    this.highlight();
  }

  matches(): number[] {
    const { query } = this.settings;
    return query ? this.rows.flatMap((row, i) => (row.text.toLowerCase().includes(query) ? [i] : [])) : [];
  }

  private summarise(): void {
    const tally = (change: string) => this.all.filter((row) => row.change === change).length;
    const [added, removed] = [tally("+"), tally("-")];
    const size = currentInstructions(this.all).length;
    const comparing = this.pane.compared && this.settings.diff;
    fill(
      this.summary,
      this.assembly && size > 0 && `${size.toLocaleString("en")} instruction${size === 1 ? "" : "s"}`,
      comparing && added + removed === 0 && h("span", "wb-same", "same as the pin"),
      comparing && added + removed > 0 && [h("ins", {}, `+${added}`), h("del", {}, `−${removed}`)],
    );
    this.nextChange.hidden = !comparing || added + removed === 0;
  }

  private toChange(): void {
    const changed = (index: number) => (this.rows[index]?.change ?? " ") !== " ";
    const starts = this.rows.flatMap((_, index) => (changed(index) && !changed(index - 1) ? [index] : []));
    this.cursor = starts.find((index) => index > this.cursor) ?? starts[0];
    this.scrollTo(this.cursor);
    this.highlight();
  }

  private resized(): void {
    if (this.pendingLine !== null && this.scroller.clientHeight > 0) {
      const index = this.rows.findIndex((row) => row.line === this.pendingLine);
      this.scroller.scrollTop = this.top(Math.max(index - 2, 0));
      this.pendingLine = null;
    }
    this.scrolled();
  }

  private scrollTo(index: number): void {
    this.scroller.scrollTop = this.top(index) - this.scroller.clientHeight / 4;
    this.scrolled();
  }

  private visibleRange(): [first: number, last: number] {
    const { scrollTop, clientHeight } = this.scroller;
    return [this.indexAtHeight(scrollTop + ROW_HEIGHT - 1), this.indexAtHeight(scrollTop + clientHeight)];
  }

  private top(index: number): number {
    const element = this.wrapping ? (this.window.children[index] as HTMLElement | undefined) : undefined;
    return element?.offsetTop ?? index * ROW_HEIGHT;
  }

  private indexAtHeight(y: number): number {
    if (!this.wrapping) return Math.floor(y / ROW_HEIGHT);
    const elements = [...this.window.children] as HTMLElement[];
    const index = elements.findIndex((element) => element.offsetTop + element.offsetHeight > y);
    return index < 0 ? elements.length : index;
  }

  private rangeToDraw(): { first: number; last: number } {
    if (this.drawsAll) return { first: 0, last: this.rows.length };
    const [top, bottom] = this.visibleRange();
    const first = Math.max(0, Math.min(top, this.rows.length) - MARGIN);
    return { first, last: Math.min(this.rows.length, bottom + MARGIN) };
  }

  /** Rows that stay visible keep their elements, so a scroll costs only the rows that it brings in. */
  private scrolled(): void {
    const old = this.drawn;
    const { first, last } = this.rangeToDraw();
    if (first === old.first && last === old.last) return;
    if (first >= old.last || last <= old.first) return this.draw();
    for (let index = old.first; index < first; index++) this.window.firstChild?.remove();
    for (let index = last; index < old.last; index++) this.window.lastChild?.remove();
    this.window.prepend(...this.elements(first, old.first));
    this.window.append(...this.elements(old.last, last));
    this.placed(first, last);
  }

  private draw(): void {
    const { first, last } = this.rangeToDraw();
    this.window.replaceChildren(...this.elements(first, last));
    this.placed(first, last);
  }

  private placed(first: number, last: number): void {
    this.drawn = { first, last };
    this.window.style.top = `${first * ROW_HEIGHT}px`;
    this.highlight();
  }

  private elements(first: number, last: number): HTMLElement[] {
    return this.rows.slice(first, Math.max(first, last)).map((row) => this.element(row));
  }

  private element(row: Row): HTMLElement {
    const { bands, diff, errorLine } = this.settings;
    const line = row.kind === LABEL ? null : row.line;
    const band = line === null ? undefined : bands.get(line);
    const comparing = diff && this.pane.compared;
    const failed = this.pane.title === "Source" && row.line !== null && row.line === errorLine;
    const classes = [
      "wb-row",
      band !== undefined && `wb-band${band % BANDS}`,
      comparing && ({ "+": "wb-added", "-": "wb-removed" }[row.change] ?? "wb-unchanged"),
      row.kind === NOISE && "wb-noise",
      failed && "wb-failed",
    ];
    const gutter = h(
      "span",
      "wb-gutter",
      h("span", "wb-number", failed ? "✕" : String(line ?? "")),
      this.pane.language === "sass" &&
        h("span", "wb-address", row.address?.toString(16).padStart(4, "0") ?? ""),
      this.mostLive > 0 && this.live(row),
      this.countWidth > 0 && this.count(row),
      this.hottest > 0 && this.heat(row),
      comparing && h("span", "wb-change", row.change === "-" ? "−" : row.change),
    );
    const spill =
      row.kind === SPILL && h("span", "wb-spill", /\b(STL|st\.)/.test(row.text) ? "▼ local" : "▲ local");
    const attributes = { class: classes.filter(Boolean).join(" "), "data-line": row.line };
    const text = h("span", "wb-text", this.coloured(row));
    if (this.wrapping)
      text.style.setProperty("--wb-indent", `${Math.min(row.text.search(/\S|$/) + 4, 20)}ch`);
    return h("div", attributes, gutter, spill, text);
  }

  private live(row: Row): HTMLElement {
    const cell = h("span", { class: "wb-live", title: "Live registers" }, String(row.live ?? ""));
    cell.style.setProperty("--wb-share", `${(100 * (row.live ?? 0)) / this.mostLive}%`);
    return cell;
  }

  private heat(row: Row): HTMLElement {
    const heat = this.heats.get(row);
    const text = heat && heat.share >= 0.005 ? `${Math.round(100 * heat.share)}%` : "";
    const cell = h("span", { class: "wb-heat", title: heat?.detail ?? "" }, text);
    cell.style.setProperty("--wb-share", `${(70 * (heat?.share ?? 0)) / this.hottest}%`);
    return cell;
  }

  private count(row: Row): HTMLElement {
    const count = row.line === null ? undefined : this.settings.counts.get(row.line);
    const attributes = { class: count?.warn ? "wb-count wb-warn" : "wb-count", title: count?.detail ?? "" };
    return h("span", attributes, count ? this.countText(count) : "");
  }

  /** Where rows wrap, a line's counts are stacked, which leaves more width for the code. */
  private countText(count: Count): string {
    return this.wrapping ? count.text.replaceAll(" · ", "\n") : count.text;
  }

  private coloured(row: Row): (Node | string)[] {
    const { language } = this.pane;
    const found = this.found(row.text);
    let at = 0;
    return tokens(language, row.text, { closer: this.closers.get(row) ?? "" }).flatMap(([kind, text]) => {
      const pieces = marked(text, at, found);
      at += text.length;
      if (!kind) return pieces;
      if (kind !== "opcode") return [h("span", `wb-${kind}`, pieces)];
      const title = explain(language, row.text)?.join(": ") ?? "";
      return [h("span", { class: `wb-opcode wb-${CLASS_OF[row.kind] ?? "plain"}`, title }, pieces)];
    });
  }

  /** Where the search text stands in a row. */
  private found(text: string): [start: number, end: number][] {
    const { query } = this.settings;
    const lower = text.toLowerCase();
    const spans: [number, number][] = [];
    for (let at = query ? lower.indexOf(query) : -1; at >= 0; at = lower.indexOf(query, at + query.length)) {
      spans.push([at, at + query.length]);
    }
    return spans;
  }

  private indexAt(event: MouseEvent): number {
    return this.indexAtHeight(event.clientY - this.sheet.getBoundingClientRect().top);
  }

  private rowAt(event: MouseEvent): Row | null {
    return this.rows[this.indexAt(event)] ?? null;
  }

  private clicked(event: MouseEvent): void {
    const row = this.rowAt(event);
    if (!row || getSelection()?.type === "Range") return;
    this.cursor = this.indexAt(event);
    this.events.choose(this, row);
  }

  private pressed(event: KeyboardEvent): void {
    const [first, last] = this.visibleRange();
    const from = this.cursor < 0 ? first - 1 : this.cursor;
    const targets: Record<string, number> = {
      ArrowDown: from + 1,
      ArrowUp: from - 1,
      PageDown: from + last - first,
      PageUp: from - last + first,
      Home: 0,
      End: Infinity,
    };
    if (!this.rows.length) return;
    if (event.key in targets) {
      this.moveTo(Math.max(0, Math.min(targets[event.key], this.rows.length - 1)));
      this.events.point(this, this.rows[this.cursor]);
    } else if ((event.key === "Enter" || event.key === " ") && this.cursor >= 0) {
      this.events.choose(this, this.rows[this.cursor]);
    } else {
      return;
    }
    event.preventDefault();
  }
}

/** A token that starts at `offset` in its row, with the parts that the search found marked. */
function marked(text: string, offset: number, found: [number, number][]): (Node | string)[] {
  const pieces: (Node | string)[] = [];
  let at = 0;
  for (const [start, end] of found) {
    const [from, to] = [Math.max(start - offset, 0), Math.min(end - offset, text.length)];
    if (from >= to) continue;
    pieces.push(text.slice(at, from), h("mark", {}, text.slice(from, to)));
    at = to;
  }
  return [...pieces, text.slice(at)];
}
