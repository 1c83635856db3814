// Generated from workbench/panels/payload.py and code/listings.py by `npm run generate`. Do not edit.

import { flag, list, maybeNumber, maybeText, number, oneOf, record, someOf, text } from "./readers";

export const MIME = "application/vnd.kernel-workbench.panel+json";
export const SCHEMA = 1;
export const COLOURS = ["#2f7ed8", "#e8710a", "#12a37f", "#c550b5", "#a08c00", "#7b68ee", "#d64550", "#1ba3c6"];
export const SHAPES = ["circle", "square", "diamond", "triangle-up", "triangle-down"];
export const RowKind = {
  MEMORY: "m", SPILL: "s", ARITHMETIC: "a", TENSOR: "t", CONTROL: "c", MOVE: "o", LABEL: "l", NOISE: "n",
  TEXT: "x",
};

export type Control = ReturnType<typeof readControl>;
export const readControl = record({
  id: text, label: text, kind: oneOf("text", "switch", "slider", "select", "number"), value: text,
  choices: list(text), changed: flag, group: text, help: text,
});
export type Fact = ReturnType<typeof readFact>;
export const readFact = record({
  label: text, value: text, detail: text, change: text, warn: flag,
});
export type Pane = ReturnType<typeof readPane>;
export const readPane = record({
  title: text, language: oneOf("cuda", "python", "ptx", "sass", "ir"), rows: maybeText, note: text,
  compared: flag,
});
export type Bar = ReturnType<typeof readBar>;
export const readBar = record({
  label: text, value: number, note: text, marked: flag,
});
export type KernelView = ReturnType<typeof readKernelView>;
export const readKernelView = record({
  name: text, source: number, facts: list(readFact), panes: list(readPane), mix: list(readBar),
  occupancy: list(readBar), slot: text, note: text, column: text,
});
export type Axis = ReturnType<typeof readAxis>;
export const readAxis = record({
  title: text, low: number, high: number, log: flag, ticks: list(number), labels: list(text),
});
export type Mark = ReturnType<typeof readMark>;
export const readMark = record({
  x: number, y: number, hover: text, failure: text, low: maybeNumber, high: maybeNumber, z: maybeNumber,
  key: text, label: text,
});
export type Series = ReturnType<typeof readSeries>;
export const readSeries = record({
  name: text, marks: list(readMark), colour: number, style: oneOf("line", "pinned", "points", "bars", "cells",
  "limit"),
});
export type Figure = ReturnType<typeof readFigure>;
export const readFigure = record({
  title: text, origin: text, x: readAxis, y: readAxis, series: list(readSeries),
});
export type Table = ReturnType<typeof readTable>;
export const readTable = record({
  title: text, columns: list(text), rows: list(list(text)), open: flag, keys: list(text), orders: list(text),
});
export type Count = ReturnType<typeof readCount>;
export const readCount = record({
  rival: text, line: number, text: text, detail: text, warn: flag,
});
export type Results = ReturnType<typeof readResults>;
export const readResults = record({
  headline: text, findings: list(text), figures: list(readFigure), tables: list(readTable),
  counts: list(readCount), notes: list(text), problems: list(text), warnings: list(text), output: text,
});
export type Finding = ReturnType<typeof readFinding>;
export const readFinding = record({
  title: text, place: text, line: maybeNumber, cost: text, evidence: text, advice: text, new: flag,
});
export type Heat = ReturnType<typeof readHeat>;
export const readHeat = record({
  at: number, share: number, detail: text,
});
export type Access = ReturnType<typeof readAccess>;
export const readAccess = record({
  line: maybeNumber, title: text, cost: text, space: oneOf("global", "shared"), width: number, offsets: text,
  together: number,
});
export type KernelHeat = ReturnType<typeof readKernelHeat>;
export const readKernelHeat = record({
  name: text, lines: list(readHeat), code: list(readHeat), accesses: list(readAccess),
});
export type RivalProfile = ReturnType<typeof readRivalProfile>;
export const readRivalProfile = record({
  title: text, origin: text, summary: text, done: flag, facts: list(readFact), findings: list(readFinding),
  mended: list(text), kernels: list(readKernelHeat),
});
export type Profiles = ReturnType<typeof readProfiles>;
export const readProfiles = record({
  rivals: list(readRivalProfile), results: readResults, stale: flag,
});
export type Status = ReturnType<typeof readStatus>;
export const readStatus = record({
  activity: text, progress: maybeNumber, stale: oneOf("", "results", "all"), error: text,
  error_line: maybeNumber,
});
export type Payload = ReturnType<typeof readPayload>;
export const readPayload = record({
  title: text, context: list(text), controls: list(readControl), actions: someOf("pin", "unpin",
  "pin_previous", "tune", "cancel", "load", "save_csv", "save_json", "keep", "reset", "export", "save_bench",
  "rerun", "save_profile"), status: readStatus, pinned: text, sources: list(readPane),
  kernels: list(readKernelView), stacked: flag, results: readResults, sweep: readResults,
  profiles: readProfiles, loaded: list(text), notes: list(text), log: text, recording: text, revision: number,
  schema: number,
});
