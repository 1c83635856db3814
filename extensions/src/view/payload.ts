/**
 * The records of `workbench/panels/payload.py`.
 *
 * A saved payload may have been edited by hand, so `read` copies each field out by its expected type and
 * supplies those that are missing. Nothing else in the view has to doubt what it is given.
 */

export const SCHEMA = 1;

type Reader<T> = (value: unknown) => T;

const text: Reader<string> = (value) => (typeof value === "string" ? value : "");
const maybeText: Reader<string | null> = (value) => (typeof value === "string" ? value : null);
const flag: Reader<boolean> = (value) => value === true;
const maybeNumber: Reader<number | null> = (value) => (Number.isFinite(value) ? (value as number) : null);
const number: Reader<number> = (value) => maybeNumber(value) ?? 0;

function oneOf<const T extends string>(...words: T[]): Reader<T> {
  return (value) => words.find((word) => word === value) ?? words[0];
}

function list<T>(item: Reader<T>): Reader<T[]> {
  return (value) => (Array.isArray(value) ? value.map(item) : []);
}

function record<F extends Record<string, Reader<unknown>>>(fields: F) {
  return (value: unknown) => {
    const given = Object(value) as Record<string, unknown>;
    const entries = Object.entries(fields).map(([name, read]) => [name, read(given[name])]);
    return Object.fromEntries(entries) as { [Name in keyof F]: ReturnType<F[Name]> };
  };
}

const texts = list(text);
const control = record({
  id: text,
  label: text,
  kind: oneOf("text", "switch", "slider", "select", "number"),
  value: text,
  choices: texts,
  changed: flag,
  group: text,
  help: text,
});
const fact = record({ label: text, value: text, detail: text, change: text, warn: flag });
const pane = record({
  title: text,
  language: oneOf("cuda", "python", "ptx", "sass"),
  rows: maybeText,
  note: text,
  compared: flag,
});
const bar = record({ label: text, value: number, note: text, marked: flag });
const kernel = record({
  name: text,
  source: number,
  facts: list(fact),
  panes: list(pane),
  mix: list(bar),
  occupancy: list(bar),
});
const axis = record({
  title: text,
  low: number,
  high: number,
  log: flag,
  ticks: list(number),
  labels: texts,
});
const mark = record({
  x: number,
  y: number,
  hover: text,
  failure: text,
  low: maybeNumber,
  high: maybeNumber,
  z: maybeNumber,
  key: text,
});
const series = record({
  name: text,
  marks: list(mark),
  colour: number,
  style: oneOf("line", "pinned", "points", "bars", "cells", "limit"),
});
const figure = record({ title: text, origin: text, x: axis, y: axis, series: list(series) });
const table = record({ title: text, columns: texts, rows: list(texts), open: flag, keys: texts });
const count = record({ rival: text, line: number, text, detail: text, warn: flag });
const results = record({
  headline: text,
  figures: list(figure),
  tables: list(table),
  counts: list(count),
  notes: texts,
  problems: texts,
  output: text,
});
const status = record({
  activity: text,
  progress: maybeNumber,
  stale: oneOf("", "results", "all"),
  error: text,
  error_line: maybeNumber,
});

export const read = record({
  schema: number,
  title: text,
  context: texts,
  controls: list(control),
  actions: texts,
  status,
  pinned: text,
  sources: list(pane),
  kernels: list(kernel),
  stacked: flag,
  results,
  sweep: results,
  notes: texts,
  log: text,
});

export type Payload = ReturnType<typeof read>;
export type Control = ReturnType<typeof control>;
export type Fact = ReturnType<typeof fact>;
export type Pane = ReturnType<typeof pane>;
export type Bar = ReturnType<typeof bar>;
export type Kernel = ReturnType<typeof kernel>;
export type Axis = ReturnType<typeof axis>;
export type Mark = ReturnType<typeof mark>;
export type Series = ReturnType<typeof series>;
export type Figure = ReturnType<typeof figure>;
export type Table = ReturnType<typeof table>;
export type Count = ReturnType<typeof count>;
export type Results = ReturnType<typeof results>;
export type Language = Pane["language"];

/** A payload as it is stored and sent. */
export type Saved = Record<string, unknown>;

/** One row of a listing; `workbench/panels/listings.py` gives the kinds. */
export interface Row {
  change: string;
  kind: string;
  line: number | null;
  address: number | null;
  live: number | null;
  text: string;
}

export function decode(rows: string): Row[] {
  const whole = (field = "") => (/^\d{1,9}$/.test(field) ? Number(field) : null);
  return (rows ? rows.split("\n") : []).map((stored) => {
    const [head, line, address, live, ...rest] = stored.split("\t");
    return {
      change: head[0] ?? " ",
      kind: head[1] ?? "x",
      line: whole(line),
      address: whole(address),
      live: whole(live),
      text: rest.join(" "),
    };
  });
}

export const isInstruction = (row: Row) => !"lnx".includes(row.kind);
