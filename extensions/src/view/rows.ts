/** A pane's rows, as `workbench/panels/code/listings.py` encodes them. */

import { RowKind } from "./payload";

export interface Row {
  change: string;
  kind: string;
  line: number | null;
  /** The lines of the calls at which it was inlined. */
  callers: number[];
  address: number | null;
  live: number | null;
  text: string;
}

export function decode(rows: string): Row[] {
  const integer = (field = "") => (/^\d{1,9}$/.test(field) ? Number(field) : null);
  return (rows ? rows.split("\n") : []).map((stored) => {
    const [head, line, address, live, ...rest] = stored.split("\t");
    return {
      change: head[0] ?? " ",
      kind: head[1] ?? RowKind.TEXT,
      line: integer(line),
      callers:
        head.length > 2
          ? head
              .slice(2)
              .split(",")
              .flatMap((caller) => integer(caller) ?? [])
          : [],
      address: integer(address),
      live: integer(live),
      text: rest.join(" "),
    };
  });
}

export const isInstruction = (row: Row) => ![RowKind.LABEL, RowKind.NOISE, RowKind.TEXT].includes(row.kind);

/** Leaves out the instructions that only the pinned build has. */
export const currentInstructions = (rows: Row[]) =>
  rows.filter((row) => isInstruction(row) && row.change !== "-");

export const comesFrom = (row: Row, line: number | null) =>
  line !== null && (row.line === line || row.callers.includes(line));
