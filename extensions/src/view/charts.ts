/** The three small charts under a kernel. They are plain elements, so a cell with no case never loads plotly. */

import { h, svg } from "./dom";
import { type Bar, RowKind } from "./payload";
import { currentInstructions, type Row } from "./rows";

const WIDTH = 300;
const HEIGHT = 60;
const LIMITERS = ["threads", "blocks", "registers", "shared memory", "launch bounds"];

function card(title: string, caption: string, ...content: Element[]): HTMLElement {
  const head = h("figcaption", {}, h("b", {}, title), h("span", { title: caption }, caption));
  return h("figure", { class: "wb-chart", "data-chart": title }, head, content);
}

function scale(...labels: string[]): HTMLElement {
  return h("div", "wb-scale", ...labels.map((label) => h("span", {}, label)));
}

export function mixChart(mix: Bar[]): HTMLElement {
  const most = mix.reduce((top, bar) => Math.max(top, bar.value), 1);
  const rows = mix.flatMap((bar) => {
    const length = h("i", { "data-class": bar.label });
    length.style.width = `${(100 * bar.value) / most}%`;
    const value = h("span", "wb-mix-value", bar.value.toLocaleString("en"));
    return [h("span", {}, bar.label), h("span", {}, length), value, h("span", "wb-delta", bar.note)];
  });
  return card("Instruction mix", "SASS as written", h("div", "wb-mix", rows));
}

/** `go` is told which instruction was clicked. */
export function registerChart(listing: Row[], go: (row: Row) => void): HTMLElement {
  const rows = currentInstructions(listing);
  const live = rows.map((row) => row.live ?? 0);
  const peak = live.reduce((top, count, index) => (count > live[top] ? index : top), 0);
  const columns = Math.min(rows.length, WIDTH);
  const width = WIDTH / columns;
  let outline = `M0,${HEIGHT}`;
  let spills = "";
  for (let column = 0; column < columns; column++) {
    const [from, to] = [column, column + 1].map((edge) => Math.floor((edge * rows.length) / columns));
    const most = live.slice(from, to).reduce((top, count) => Math.max(top, count), 0);
    outline += `V${HEIGHT - ((HEIGHT - 3) * most) / (live[peak] || 1)}h${width}`;
    if (rows.slice(from, to).some((row) => row.kind === RowKind.SPILL))
      spills += `M${(column + 0.5) * width},${HEIGHT}v-10`;
  }
  const local = rows.filter((row) => row.kind === RowKind.SPILL).length;
  const line = rows[peak]?.line ? ` at line ${rows[peak].line}` : "";
  const caption = live[peak] ? `peak ${live[peak]}${line}` : "not known for this code";
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": caption },
    svg("path", { class: "wb-area", d: `${outline}V${HEIGHT}` }),
    spills !== "" && svg("path", { class: "wb-spills", d: spills }),
  );
  picture.addEventListener("click", (event) => {
    const box = picture.getBoundingClientRect();
    const row = rows[Math.floor(((event.clientX - box.left) / box.width) * rows.length)];
    if (row) go(row);
  });
  const middle = local ? `▮ ${local.toLocaleString("en")} spill or stack accesses` : "";
  return card("Live registers", caption, picture, scale("start", middle, "end"));
}

function limiterKey(bars: Bar[]): HTMLElement {
  const names = [...new Set(bars.map((bar) => bar.note))];
  const swatch = (name: string) => h("i", `wb-limiter${LIMITERS.indexOf(name)}`);
  return h("div", "wb-key", "limit:", ...names.map((name) => h("span", {}, swatch(name), name)));
}

export function occupancyChart(bars: Bar[]): HTMLElement {
  const words = (bar: Bar) => `block ${bar.label}: ${bar.value}%, limited by ${bar.note}`;
  const columns = bars.map((bar) => {
    const column = h("i", `wb-limiter${LIMITERS.indexOf(bar.note)}`);
    column.style.height = `${Math.min(bar.value, 100)}%`;
    return h("span", { title: words(bar), class: bar.marked ? "wb-marked" : null }, column);
  });
  const current = bars.find((bar) => bar.marked);
  const label = bars.map(words).join("; ");
  const picture = h("div", { class: "wb-columns", role: "img", "aria-label": label }, columns);
  const caption = current ? `${current.value}% at ${current.label}` : "";
  const foot = scale(bars[0].label, bars[bars.length - 1].label);
  foot.firstChild?.after(limiterKey(bars));
  return card("Occupancy by block size", caption, picture, foot);
}
