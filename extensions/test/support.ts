/** What jsdom lacks, and the sample that the tests share. */

import { vi } from "vitest";

import sample from "../../tests/browser/schema1.json";
import type { Saved } from "../src/view/connection";

/** A panel that the first release saved, with schema 1, on an H200. */
export const SAMPLE: Saved = sample;

vi.stubGlobal(
  "ResizeObserver",
  class {
    observe() {}
    disconnect() {}
  },
);

export const all = (root: Element, selector: string) => [...root.querySelectorAll<HTMLElement>(selector)];
export const texts = (root: Element, selector: string) => all(root, selector).map((each) => each.textContent);

export function one<E extends HTMLElement = HTMLElement>(root: Element, selector: string): E {
  const found = root.querySelector<E>(selector);
  if (!found) throw new Error(`Nothing matches ${selector}`);
  return found;
}

/** Sets an input's value as a user does, and fires these events. */
export function enter(input: HTMLInputElement, value: string, ...events: string[]): void {
  input.value = value;
  for (const name of events) input.dispatchEvent(new Event(name));
}

/** Lets pending promise callbacks run. */
export const settle = () => new Promise((resolve) => setTimeout(resolve));
