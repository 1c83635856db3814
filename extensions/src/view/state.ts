/** The four states of a panel. Whatever has happened, it is in one of them, and its header says which. */

import type { Payload } from "./payload";

export type State = "live" | "working" | "failed" | "saved";

/** With no link to a kernel, `waiting` says whether one may still come, and `reason` why there is none. */
export interface Offline {
  reason: string;
  waiting?: boolean;
}

export const SAVED: Offline = { reason: "run the cell to use the widgets" };
export const COPY: Offline = { reason: "a copy; run the cell to use the widgets" };
export const EXPORTED: Offline = { reason: "exported" };
export const turning = (card: string): Offline => ({
  reason: `the knobs turn through a recording on ${card}`,
});
export const DISCONNECTED: Offline = { reason: "the connection to the kernel is lost" };
export const CONNECTING: Offline = { reason: "waiting for the kernel, which is busy", waiting: true };

export const LABELS: Record<State, string> = {
  live: "Live",
  working: "Working",
  failed: "Failed",
  saved: "Saved view",
};

/** Requests that the kernel has not answered: none, some just sent, or some sent a while ago. */
export type Unanswered = "none" | "recent" | "overdue";

export function stateOf(payload: Payload, offline: Offline | null, unanswered: Unanswered): [State, string] {
  const { status, results, sweep, profiles } = payload;
  if (offline?.waiting) return ["working", offline.reason];
  if (offline) {
    const unfinished = status.activity && `saved before its work was done; `;
    return ["saved", unfinished + offline.reason];
  }
  if (unanswered === "overdue") return ["working", "waiting for the kernel, which is busy or has stopped"];
  if (status.activity || unanswered === "recent") return ["working", status.activity];
  const failure = status.error || [results, profiles.results, sweep].flatMap((each) => each.problems).at(0);
  return failure ? ["failed", failure.split("\n")[0]] : ["live", ""];
}
