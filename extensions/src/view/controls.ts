/** The widgets. Each is made once and then updated in place, so a drag or the keyboard's focus is never lost. */

import { arrange, button, h } from "./dom";
import type { Control } from "./payload";

type Move = (id: string, value: string) => void;

class ControlView {
  readonly node: HTMLElement;
  private readonly input: HTMLInputElement | HTMLSelectElement;
  private readonly readout = h("output");
  private editing = false;

  constructor(
    private readonly control: Control,
    move: Move,
  ) {
    this.input = this.makeInput();
    this.input.setAttribute("aria-label", control.label);
    const name = h("span", "wb-name", control.label);
    const parts = control.kind === "switch" ? [this.input, name] : [name, this.input];
    const attributes = { class: `wb-control wb-${control.kind}-control`, "data-control": control.id };
    this.node = h("label", attributes, parts, control.kind === "slider" && this.readout);
    this.readout.style.minWidth = `${control.choices.reduce((most, c) => Math.max(most, c.length), 1)}ch`;

    const typed = control.kind === "text" || control.kind === "number";
    this.input.addEventListener("input", () => (this.editing = typed));
    this.input.addEventListener("blur", () => (this.editing = false));
    this.input.addEventListener(typed ? "change" : "input", () => {
      this.editing = false;
      this.showChoice();
      move(control.id, this.value());
    });
  }

  update(control: Control, enabled: boolean, takeValue: boolean): void {
    this.input.disabled = !enabled;
    this.node.title = control.help;
    this.node.classList.toggle("wb-changed", control.changed);
    if (!takeValue || this.editing) return;
    if (control.kind === "switch") (this.input as HTMLInputElement).checked = control.value === "on";
    else if (control.kind === "slider") this.input.value = String(control.choices.indexOf(control.value));
    else this.input.value = control.value;
    this.showChoice();
  }

  private makeInput(): HTMLInputElement | HTMLSelectElement {
    const { kind, choices } = this.control;
    if (kind === "switch") return h("input", { type: "checkbox" });
    if (kind === "slider") return h("input", { type: "range", min: 0, max: choices.length - 1, step: 1 });
    if (kind === "select") return h("select", {}, ...choices.map((choice) => new Option(choice, choice)));
    // Not type=number: these take the word "auto" as well.
    return h("input", { type: "text", spellcheck: "false", inputmode: kind === "number" ? "numeric" : null });
  }

  private value(): string {
    const { kind, choices } = this.control;
    if (kind === "switch") return (this.input as HTMLInputElement).checked ? "on" : "off";
    return kind === "slider" ? (choices[Number(this.input.value)] ?? "") : this.input.value;
  }

  private showChoice(): void {
    if (this.control.kind !== "slider") return;
    this.readout.textContent = this.value();
    this.input.setAttribute("aria-valuetext", this.value());
  }
}

export class Controls {
  private readonly bar = h("div", "wb-control-bar");
  private readonly more = h("div", { class: "wb-more", hidden: true });
  readonly node = h("div", "wb-controls", this.bar, this.more);
  private readonly opener = button("more options", { class: "wb-opener", "aria-expanded": "false" }, () =>
    this.open(this.more.hidden),
  );
  private views = new Map<string, ControlView>();
  private readonly groups = new Map<string, [HTMLElement, HTMLElement]>();

  constructor(private readonly move: Move) {}

  open(open: boolean): void {
    this.more.hidden = !open;
    this.opener.setAttribute("aria-expanded", String(open));
  }

  /** `takeValues` is false while a move is pending: the reply to an earlier move would pull the widget back. */
  update(controls: Control[], enabled: (control: Control) => boolean, takeValues: boolean): void {
    const views = new Map<string, ControlView>();
    const grouped = new Map<string, HTMLElement[]>([["", []]]);
    for (const control of controls) {
      const key = JSON.stringify([control.id, control.label, control.kind, control.choices]);
      const view = this.views.get(key) ?? new ControlView(control, this.move);
      view.update(control, enabled(control), takeValues || !this.views.has(key));
      views.set(key, view);
      grouped.set(control.group, [...(grouped.get(control.group) ?? []), view.node]);
    }
    this.views = views;
    this.node.hidden = !controls.length;
    const groups = [...grouped].filter(([name]) => name).map(([name, nodes]) => this.group(name, nodes));
    arrange(this.more, groups);
    arrange(this.bar, [...(grouped.get("") ?? []), ...(groups.length ? [this.opener] : [])]);
    const hiddenChanges = controls.filter((control) => control.group && control.changed).length;
    this.opener.textContent = hiddenChanges ? `more options (${hiddenChanges} changed)` : "more options";
  }

  private group(name: string, nodes: HTMLElement[]): HTMLElement {
    const list = this.groups.get(name)?.[1] ?? h("div");
    const group = this.groups.get(name)?.[0] ?? h("fieldset", {}, h("legend", {}, name), list);
    this.groups.set(name, [group, list]);
    arrange(list, nodes);
    return group;
  }
}
