/** The protocol of `workbench/panels/views/link.py`, over whichever channel the front end has. */

import type { Plotly } from "./plot";

/** A payload as it is stored and sent. */
export type Saved = Record<string, unknown>;
export type Answer = Record<string, string | undefined>;

export type Message =
  | { type: "payload"; payload: Saved }
  | { type: "patch"; base: number; changes: Saved }
  | { type: "saved"; html: string; text: string }
  | { type: "reply"; request: string; answer: Answer };

const LOST = "The link to the kernel broke before it answered.";

export class Connection {
  private readonly waiting = new Map<string, (answer: Answer) => void>();
  private newest = 0;
  private syncing = false;
  private closed = false;

  constructor(
    private readonly send: (message: object) => void,
    private readonly changed?: (saved: Saved) => void,
    public saved: Saved = {},
    private readonly extension = false,
  ) {}

  get revision(): number {
    return Number(this.saved.revision ?? -1);
  }

  request(message: object): Promise<Answer> {
    if (this.closed) return Promise.resolve({});
    // Replies are broadcast to every view of a panel, so ids must be unique across views.
    const request = Math.random().toString(36).slice(2);
    return new Promise((resolve) => {
      this.waiting.set(request, resolve);
      this.send({ ...message, request });
    });
  }

  /** Asks for the whole payload, and again if a patch overtook the answer. */
  async hello(): Promise<void> {
    if (this.syncing) return;
    this.syncing = true;
    let answer: Answer;
    do {
      answer = await this.request({ type: "hello", extension: this.extension, revision: this.revision });
    } while (!this.closed && !answer.error && this.revision < this.newest);
    this.syncing = false;
  }

  receive(message: Message): void {
    if (message.type === "reply") {
      this.settle(message.request, message.answer);
    } else if (message.type === "payload") {
      this.adopt(message.payload);
    } else if (message.type === "patch") {
      this.newest = Math.max(this.newest, message.base + 1);
      if (message.base === this.revision) this.adopt({ ...this.saved, ...message.changes });
      else if (message.base > this.revision) void this.hello();
    }
  }

  adopt(saved: Saved): void {
    if (Number(saved.revision) <= this.revision) return;
    this.saved = saved;
    this.changed?.(saved);
  }

  /** Requests that were under way when the link broke will never be answered. */
  forgetRequests(): void {
    for (const request of [...this.waiting.keys()]) this.settle(request, { error: LOST });
    this.syncing = false;
  }

  close(): void {
    this.closed = true;
    for (const request of [...this.waiting.keys()]) this.settle(request, {});
  }

  private settle(request: string, answer: Answer): void {
    this.waiting.get(request)?.(answer);
    this.waiting.delete(request);
  }
}

/** Runs plotly.js as the kernel sends it, for a page that has no copy. */
export async function plotlyFromKernel(connection: Connection): Promise<Plotly> {
  const { text } = await connection.request({ type: "script", name: "plotly" });
  if (!text) throw new Error("The kernel did not send plotly.js.");
  // Given a `module`, its wrapper exports to that, and leaves the page's own AMD loader alone.
  const wrapped = `const module = { exports: {} }, exports = module.exports, define = undefined;\n${text}\n;export default module.exports;`;
  const url = URL.createObjectURL(new Blob([wrapped], { type: "text/javascript" }));
  try {
    return (await import(/* webpackIgnore: true */ url)).default;
  } finally {
    URL.revokeObjectURL(url);
  }
}

/** Shares one result among every panel on the page. A failure is forgotten, so that the next panel tries again. */
export function oncePerPage<T>(name: string, load: () => Promise<T>): Promise<T> {
  const page = globalThis as unknown as Record<symbol, Promise<T> | undefined>;
  const key = Symbol.for(`kernel-workbench:${name}`);
  return (page[key] ??= load().catch((error) => {
    page[key] = undefined;
    throw error;
  }));
}
