/** One warp's load or store, drawn as the sectors or the banks that its 32 lanes touch. */

import { fill, h, svg } from "./dom";
import type { Access } from "./payload";

const LANES = 32;
const SECTOR = 32;
const BANK = 4;
const STEP = 16;
const WIDTH = LANES * STEP;
const LANES_END = 30;
const MEMORY_TOP = 84;
const TALLEST = 150;
const WIDEST_ACCESS = 32;

interface Lane {
  lane: number;
  offset: number;
}

type Drawing = [parts: SVGElement[], height: number];

function lanesOf(access: Access): Lane[] {
  const texts = access.offsets.split(" ").slice(0, LANES);
  return texts.flatMap((text, lane) => (/^\d{1,15}$/.test(text) ? [{ lane, offset: Number(text) }] : []));
}

const label = (x: number, y: number, text: string, anchor = "start") =>
  svg("text", { x, y, "text-anchor": anchor }, text);

const box = (kind: string, x: number, y: number, width: number, height: number, title = "") =>
  svg("rect", { class: kind, x, y, width, height }, title !== "" && svg("title", {}, title));

const link = (lane: number, x: number) =>
  svg("path", { class: "wb-link", d: `M${(lane + 0.5) * STEP},${LANES_END}L${x},${MEMORY_TOP}` });

function threads(lanes: Lane[]): SVGElement[] {
  return Array.from({ length: LANES }, (_, lane) => {
    const own = lanes.find((each) => each.lane === lane);
    const title = own
      ? `lane ${lane}: byte ${own.offset.toLocaleString("en")}`
      : `lane ${lane} takes no part`;
    return [
      box(own ? "wb-lane" : "wb-unused", lane * STEP + 1, 16, STEP - 2, LANES_END - 16, title),
      label((lane + 0.5) * STEP, 26, String(lane), "middle"),
    ];
  }).flat();
}

/** Only the sectors that are touched are drawn, in order, with a gap where they are not neighbours. */
function sectors(lanes: Lane[], width: number): Drawing {
  const touched = [...new Set(lanes.map((each) => Math.floor(each.offset / SECTOR)))].sort((a, b) => a - b);
  const gaps = touched.map((sector, at) => at > 0 && sector > touched[at - 1] + 1);
  const gapsBefore = (at: number) => gaps.slice(0, at + 1).filter(Boolean).length;
  const size = WIDTH / (Math.max(touched.length, 4) + 0.25 * gapsBefore(touched.length));
  const left = (at: number) => (at + 0.25 * gapsBefore(at)) * size;
  const place = (offset: number) =>
    left(touched.indexOf(Math.floor(offset / SECTOR))) + ((offset % SECTOR) / SECTOR) * size;
  const used = (width / SECTOR) * size;
  const share = (new Set(lanes.map((each) => each.offset)).size * width) / (touched.length * SECTOR);
  const parts = [
    ...lanes.map((each) => link(each.lane, place(each.offset) + used / 2)),
    ...touched.map((_, at) => box("wb-wasted", left(at), MEMORY_TOP, size, 34)),
    ...lanes.map((each) => box("wb-used", place(each.offset), MEMORY_TOP, used, 34)),
    ...touched.map((sector, at) => box("wb-outline", left(at), MEMORY_TOP, size, 34, `sector ${sector}`)),
    label(
      0,
      MEMORY_TOP + 48,
      `sectors that are moved: ${Math.round(100 * share)}% of their bytes are asked for`,
    ),
  ];
  return [parts, MEMORY_TOP + 54];
}

/** A row is one pass. A bank serves one word in each, and lanes that ask for the same word share it. */
function banks(lanes: Lane[], width: number, together: number): Drawing {
  const cells: { bank: number; row: number; again: boolean; title: string }[] = [];
  for (let first = 0, base = 0; first < LANES; first += together) {
    const words = new Map<number, number[]>();
    for (const { lane, offset } of lanes.filter(
      (each) => each.lane >= first && each.lane < first + together,
    )) {
      for (let word = Math.floor(offset / BANK); word * BANK < offset + width; word++) {
        words.set(word, [...(words.get(word) ?? []), lane]);
      }
    }
    const depths = Array<number>(LANES).fill(0);
    for (const [word, askers] of words) {
      const bank = word % LANES;
      const title = `bank ${bank}, word ${word}: lane ${askers.join(", ")}`;
      cells.push({ bank, row: base + depths[bank], again: depths[bank]++ > 0, title });
    }
    base += Math.max(...depths);
  }
  const rows = cells.reduce((most, cell) => Math.max(most, cell.row + 1), 1);
  const size = Math.min(STEP, TALLEST / rows);
  const bottom = MEMORY_TOP + rows * size;
  const parts = [
    ...lanes.map((each) => link(each.lane, ((Math.floor(each.offset / BANK) % LANES) + 0.5) * STEP)),
    ...Array.from({ length: LANES }, (_, bank) => [
      box("wb-unused", bank * STEP + 1, MEMORY_TOP, STEP - 2, rows * size),
      label((bank + 0.5) * STEP, bottom + 11, String(bank), "middle"),
    ]).flat(),
    ...cells.map(({ bank, row, again, title }) =>
      box(
        again ? "wb-conflict" : "wb-used",
        bank * STEP + 1,
        MEMORY_TOP + row * size,
        STEP - 2,
        size - 1,
        title,
      ),
    ),
    label(0, bottom + 26, "banks: each row is one pass, and a red word had to wait for another"),
  ];
  return [parts, bottom + 32];
}

export class WarpView {
  private readonly menu = h("select", { "aria-label": "Load or store" });
  private readonly cost = h("span");
  private readonly picture = h("div");
  readonly node = h(
    "figure",
    "wb-plot wb-warp",
    h("figcaption", {}, h("b", {}, "One warp's access"), h("span", {}, "addresses from the simulator")),
    h("div", "wb-warp-choice", this.menu, this.cost),
    this.picture,
  );
  private accesses: Access[] = [];
  private chosen = "";

  constructor() {
    this.menu.addEventListener("input", () => this.pick(this.menu.selectedIndex));
  }

  get isEmpty(): boolean {
    return this.accesses.length === 0;
  }

  /** What the reader chose stays chosen. Otherwise it shows the access at `line`, or the first. */
  update(accesses: Access[], line: number | null): void {
    this.accesses = accesses;
    fill(
      this.menu,
      accesses.map((access) => new Option(access.title)),
    );
    const kept = accesses.findIndex((access) => access.title === this.chosen);
    this.draw(
      kept >= 0
        ? kept
        : Math.max(
            accesses.findIndex((access) => access.line === line),
            0,
          ),
    );
  }

  choose(line: number): void {
    const index = this.accesses.findIndex((access) => access.line === line);
    if (index >= 0) this.pick(index);
  }

  private pick(index: number): void {
    this.chosen = this.accesses[index].title;
    this.draw(index);
  }

  private draw(index: number): void {
    const access = this.accesses.at(index);
    if (!access) return;
    this.menu.selectedIndex = index;
    this.cost.textContent = access.cost;
    const lanes = lanesOf(access);
    const width = Math.min(Math.max(access.width, 1), WIDEST_ACCESS);
    const together = access.together >= 1 ? access.together : LANES;
    const [parts, height] = access.space === "shared" ? banks(lanes, width, together) : sectors(lanes, width);
    const attributes = { viewBox: `-1 0 ${WIDTH + 2} ${height}`, role: "img", "aria-label": access.cost };
    fill(this.picture, svg("svg", attributes, label(0, 10, "lanes"), threads(lanes), parts));
  }
}
