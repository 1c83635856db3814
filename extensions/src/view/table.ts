/** A table of figures. A sweep's sorts by any column, and a click on a row loads its trial. */

import { arrange, button, h } from "./dom";
import type { Table } from "./payload";

/** What the reader has chosen. It outlasts the table, which is made anew as trials end. */
export interface Choices {
  open?: boolean;
  column?: string;
  descending?: boolean;
  scrolled?: number;
}

/** Rows with no value in the column come last, in either direction. */
function sorted(table: Table, { column, descending }: Choices): number[] {
  const order = table.orders[table.columns.indexOf(column ?? "")] ?? "";
  const listed = order.split(" ").flatMap((text) => (text && table.rows[Number(text)] ? [Number(text)] : []));
  return [...new Set([...(descending ? listed.toReversed() : listed), ...table.rows.keys()])];
}

/** A trial's last cell is its verdict. A failure's reason takes the room of the figures that it lacks. */
function trialCells(cells: string[]): HTMLElement[] {
  const figures = cells.slice(0, cells.slice(0, -1).findLastIndex((cell) => cell !== "–") + 1);
  const verdict = h(
    "td",
    { class: "wb-verdict", colspan: cells.length - figures.length },
    cells.at(-1) ?? "",
  );
  return [...figures.map((cell) => h("td", {}, cell)), verdict];
}

export function tableView(table: Table, choices: Choices, load: ((key: string) => void) | null): HTMLElement {
  const loads = load !== null && table.keys.length > 0;
  const rows = table.rows.map((cells, at) => {
    const key = table.keys[at];
    // The button is for the keyboard. Its click reaches the row.
    const loader = loads && h("td", {}, key && button("Load", {}, () => {}));
    const drawn = table.orders.length ? trialCells(cells) : cells.map((cell) => h("td", {}, cell));
    const row = h("tr", { "data-key": key ?? null }, drawn, loader);
    if (loads && key) row.addEventListener("click", () => getSelection()?.type !== "Range" && load(key));
    return row;
  });
  const body = h("tbody");
  const heads = table.columns.map((name, at) => {
    const sort = () => {
      choices.descending = choices.column === name && !choices.descending;
      choices.column = name;
      place();
    };
    return h(
      "th",
      { scope: "col" },
      table.orders[at] ? button(name, { title: `Sort by ${name}` }, sort) : name,
    );
  });
  const place = () => {
    arrange(
      body,
      sorted(table, choices).map((at) => rows[at]),
    );
    const direction = choices.descending ? "descending" : "ascending";
    heads.forEach((head, at) => (head.ariaSort = table.columns[at] === choices.column ? direction : null));
  };
  place();
  const classes = ["wb-table", table.orders.length > 0 && "wb-trials", loads && "wb-loads"]
    .filter(Boolean)
    .join(" ");
  const grid = h("div", classes, h("table", {}, h("thead", {}, h("tr", {}, heads, loads && h("th"))), body));
  grid.addEventListener("scroll", () => (choices.scrolled = grid.scrollTop), { passive: true });
  queueMicrotask(() => choices.scrolled && grid.scrollTo(0, choices.scrolled));
  const details = h("details", { open: choices.open ?? table.open }, h("summary", {}, table.title), grid);
  details.addEventListener("toggle", () => (choices.open = details.open));
  return details;
}
