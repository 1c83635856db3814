/** The panel: the one view of a payload, whether it is live, saved in a notebook or exported. */

import { AbreastView } from "./abreast";
import type { Answer, Connection, Saved } from "./connection";
import { Controls } from "./controls";
import { arrange, button, download, fill, h, watcher } from "./dom";
import { KernelView, slotOf } from "./kernel";
import { type Control, type Payload, readPayload, SCHEMA } from "./payload";
import type { Plotly } from "./plot";
import { ProfileView } from "./profile";
import { Recording } from "./recording";
import { ResultsView } from "./results";
import { CONNECTING, DISCONNECTED, LABELS, type Offline, stateOf, turning } from "./state";
import abreastStyles from "./styles/abreast.css";
import chartStyles from "./styles/charts.css";
import codeStyles from "./styles/code.css";
import frameStyles from "./styles/frame.css";
import profileStyles from "./styles/profile.css";

/** What the surrounding front end can do for the view. */
export interface Host {
  plotly(): Promise<Plotly>;
  /** Replaces the cell's magic line, and says whether it could. */
  rewriteCell?(old: string, line: string): boolean;
  /** Those that are stored with the cell. */
  recordings?(): unknown[];
}

type Action = Payload["actions"][number];

type Buttons = Map<Action, [label: string, title: string]>;

const CASE_ACTIONS: Buttons = new Map([["save_bench", ["CSV", "Download the measurements at each size"]]]);
const PROFILE_ACTIONS: Buttons = new Map([["save_profile", ["CSV", "Download the profile, line by line"]]]);
const SWEEP_ACTIONS: Buttons = new Map([
  ["save_csv", ["Sweep CSV", "Download every trial of the sweep"]],
  ["save_json", ["Sweep JSON", "Download the sweep, for wb.load_sweep"]],
]);
// The buttons are right-aligned. Those that come and go are first, so that the others never move under the pointer.
const ACTIONS: Buttons = new Map([
  ["reset", ["Reset", "Put the widgets back"]],
  ["keep", ["Keep in cell", "Write these values into the cell's first line, and rebind its names"]],
  ["pin_previous", ["Pin previous", "Compare with the build from before this cell was edited"]],
  ["pin", ["Pin", "Keep this build, to compare the next ones with"]],
  ["tune", ["Tune", "Try the knobs' values, check each, and find the fastest"]],
  ["export", ["Export", "Download this panel as one page that works offline"]],
]);
const MOST_TABS = 6;
const MOST_STACKED = 2;
const OVERDUE_MILLISECONDS = 1000;

export class PanelView {
  private readonly heading = h("div", "wb-heading");
  private readonly activity = h("span", { class: "wb-activity", role: "status" });
  private readonly cancel = button(
    "Cancel",
    { "data-action": "cancel", title: "Stop this work", hidden: true },
    () => this.press("cancel"),
  );
  private readonly rerun = button(
    "Run again",
    { "data-action": "rerun", title: "Make the case's data anew, and measure again", hidden: true },
    () => this.press("rerun"),
  );
  private readonly actions = h("div", "wb-actions");
  private readonly progress = h("div", {
    class: "wb-progress",
    role: "progressbar",
    "aria-label": "Progress",
  });
  private readonly error = h("pre", { class: "wb-error", role: "alert", hidden: true });
  private readonly message = h("div", { class: "wb-message", role: "status", hidden: true });
  private readonly pinned = h("div", { class: "wb-pinned", hidden: true });
  private readonly picker = h("div", { class: "wb-picker", role: "group", "aria-label": "Kernel" });
  private readonly body = h("div", "wb-body");
  private readonly foot = h("div", "wb-foot");
  private readonly controls = new Controls((name, value) =>
    this.connection ? void this.request({ type: "set", name, value }) : void this.turn(name, value),
  );
  private readonly abreast = new AbreastView();
  private readonly results: ResultsView;
  private readonly sweep: ResultsView;
  private readonly profile: ProfileView;
  readonly node: HTMLElement;

  private payload: Payload = readPayload({});
  private saved: Saved = {};
  private recording: Recording | null = null;
  private turns: Promise<void> = Promise.resolve();
  private connection: Connection | null = null;
  private offline: Offline | null = CONNECTING;
  private pending = 0;
  private overdue = false;
  private overdueTimer = 0;
  private picked = "";
  private kernels: { view: KernelView; heading: HTMLElement }[] = [];
  private readonly buttons = new Map<string, HTMLButtonElement>();
  private readonly changed = {
    heading: watcher(),
    status: watcher(),
    pinned: watcher(),
    picker: watcher(),
    foot: watcher(),
  };

  constructor(private readonly host: Host) {
    const load = (key: string) => void this.act("load", key);
    this.results = new ResultsView("wb-case", () => host.plotly(), load);
    this.sweep = new ResultsView("wb-sweep", () => host.plotly(), load);
    this.profile = new ProfileView(
      () => host.plotly(),
      (line) => this.kernels.at(0)?.view.hold(line),
    );
    this.node = h(
      "section",
      "wb-panel",
      h(
        "header",
        {},
        this.heading,
        h("div", "wb-status", this.activity, this.cancel, this.rerun),
        this.actions,
      ),
      this.controls.node,
      this.progress,
      this.error,
      this.message,
      this.pinned,
      this.body,
      this.foot,
    );
    // A notebook would take the arrow keys, Enter and the letters as its own commands. Ctrl+S and the like pass.
    this.node.addEventListener("keydown", (event) => {
      if (!event.ctrlKey && !event.metaKey && !event.altKey && event.key !== "Escape")
        event.stopPropagation();
    });
  }

  /** Call once the node is in its document or shadow root. */
  addStyles(): void {
    const root = this.node.getRootNode();
    const parent = root instanceof ShadowRoot ? root : document.head;
    if (!parent.querySelector("style[data-workbench]")) {
      parent.append(
        h(
          "style",
          { "data-workbench": true },
          frameStyles,
          codeStyles,
          chartStyles,
          profileStyles,
          abreastStyles,
        ),
      );
    }
  }

  show(saved: Saved): void {
    const first = this.payload.schema === 0;
    [this.saved, this.recording, this.payload] = [saved, null, readPayload(saved)];
    if (this.payload.schema !== SCHEMA) {
      const error = `This panel was saved with schema ${this.payload.schema}, and this version reads schema ${SCHEMA}. Run the cell again, or update Kernel Workbench.`;
      this.payload = readPayload({ schema: SCHEMA, title: this.payload.title, status: { error } });
    }
    if (first && !this.payload.sources.length && !this.payload.stacked) this.controls.open(true);
    this.draw();
  }

  connect(connection: Connection): void {
    [this.connection, this.offline] = [connection, null];
    if (this.recording) this.show(this.saved);
    else this.draw();
  }

  /** The widgets then only show their values, but for those that a recording turns. */
  disconnect(why: Offline): void {
    [this.connection, this.offline] = [null, why];
    this.draw();
  }

  dispose(): void {
    for (const { view } of this.kernels) view.dispose();
    this.abreast.dispose();
    this.results.dispose();
    this.sweep.dispose();
    this.profile.results.dispose();
  }

  /** What the widgets turn through, while no kernel is there or on its way. */
  private standIn(): Recording | null {
    if (!this.offline || this.offline.waiting) return null;
    const id = readPayload({ recording: this.saved.recording }).recording;
    return id ? (this.recording ??= Recording.among(this.host.recordings?.() ?? [], id)) : null;
  }

  /** In order, since the first waits for the views to be unpacked. */
  private turn(name: string, value: string): Promise<void> {
    const step = async () => {
      const recording = this.standIn();
      if (!recording) return;
      const [saved, moved] = await recording.turn(this.saved, this.payload, name, value);
      if (recording !== this.standIn()) return;
      this.payload = readPayload(saved);
      this.notify(...(moved.length ? [`That was not recorded, so ${moved.join(" and ")} moved too.`] : []));
    };
    this.turns = this.turns
      .then(step)
      .catch((error) => this.notify(`The recording cannot be read. ${Object(error).message}`))
      .then(() => this.draw());
    return this.turns;
  }

  private async request(message: object): Promise<Answer> {
    this.notify();
    if (this.pending++ === 0) this.awaitAnswer();
    this.drawStatus();
    const answer = (await this.connection?.request(message)) ?? {};
    this.pending--;
    this.awaitAnswer();
    if (answer.error) this.notify(answer.error);
    this.drawFrame();
    return answer;
  }

  private awaitAnswer(): void {
    clearTimeout(this.overdueTimer);
    this.overdue = false;
    if (this.pending === 0) return;
    this.overdueTimer = window.setTimeout(() => {
      this.overdue = true;
      this.drawStatus();
    }, OVERDUE_MILLISECONDS);
  }

  private async act(name: Action, value = ""): Promise<void> {
    const { file, text, old, line, kernel } = await this.request({ type: "act", name, value });
    if (file && text) download(file, new Blob([text], { type: "application/octet-stream" }));
    if (kernel) this.pickRival(kernel);
    if (line && !this.host.rewriteCell?.(old ?? "", line)) {
      this.notify("The names are rebound. To keep this, make the cell's first line: ", h("code", {}, line));
    }
  }

  /** A trial's build may not have come yet, so the kernel is looked for by its template's name too. */
  private pickRival(name: string): void {
    const { kernels } = this.payload;
    const kin = kernels.filter((kernel) => kernel.name.split("<")[0] === name.split("<")[0]);
    const found = kernels.find((kernel) => kernel.name === name) ?? (kin.length === 1 ? kin[0] : null);
    if (!found) return;
    this.picked = slotOf(found);
    this.drawBody();
  }

  private notify(...words: (Node | string)[]): void {
    fill(this.message, words);
    this.message.hidden = !words.length;
  }

  private draw(): void {
    this.drawFrame();
    this.drawBody();
    const { notes, log } = this.payload;
    if (this.changed.foot(notes, log)) {
      const warnings = log.match(/\bwarning\b/gi)?.length ?? 0;
      const title = warnings
        ? `⚠ Compiler log: ${warnings} warning${warnings > 1 ? "s" : ""}`
        : "Compiler log";
      const details = h(
        "details",
        { open: warnings > 0 },
        h("summary", {}, title),
        h("pre", "wb-output", log),
      );
      fill(this.foot, ...notes.map((note) => h("p", "wb-note", note)), log !== "" && details);
    }
  }

  private drawFrame(): void {
    const { title, context, controls, status, pinned, actions } = this.payload;
    const live = this.connection !== null;
    if (this.changed.heading(title, context)) {
      fill(this.heading, h("strong", { title }, title), h("span", {}, context.join(" · ")));
    }
    this.drawStatus();
    const recording = this.standIn();
    const widgets = recording ? controls.map((control) => recording.narrowed(control)) : controls;
    const enabled = (control: Control) => live || Boolean(recording?.turns(control));
    this.controls.update(widgets, enabled, this.pending === 0);
    const offered = live ? actions : [];
    this.drawActions(this.actions, ACTIONS, offered);
    this.drawActions(this.results.actions, CASE_ACTIONS, offered);
    this.drawActions(this.profile.results.actions, PROFILE_ACTIONS, offered);
    this.drawActions(this.sweep.actions, SWEEP_ACTIONS, offered);
    this.error.hidden = !status.error;
    if (this.error.textContent !== status.error) this.error.textContent = status.error;
    this.pinned.hidden = !pinned;
    if (this.changed.pinned(pinned, live)) {
      const unpin = live && button("Unpin", {}, () => this.unpin());
      fill(this.pinned, h("b", {}, "Pinned"), h("span", {}, pinned), unpin);
    }
  }

  private drawStatus(): void {
    const { status, controls, actions } = this.payload;
    const unanswered = this.overdue ? "overdue" : this.pending ? "recent" : "none";
    const recording = this.offline === DISCONNECTED ? null : this.standIn();
    const [state, detail] = stateOf(
      this.payload,
      recording ? turning(recording.card) : this.offline,
      unanswered,
    );
    const working = state === "working";
    this.node.dataset.state = state;
    this.node.setAttribute("aria-busy", String(working));
    if (this.changed.status(state, detail, controls.length)) {
      this.activity.title = detail;
      // A result that ends a cell has no widgets, and was never live.
      fill(this.activity, controls.length > 0 && [h("b", {}, LABELS[state]), detail && `: ${detail}`]);
    }
    this.cancel.hidden = !(this.connection && actions.includes("cancel"));
    this.rerun.hidden = !(this.connection && actions.includes("rerun") && this.cancel.hidden);
    this.progress.classList.toggle("wb-working", working);
    this.progress.classList.toggle("wb-endless", status.progress === null);
    this.progress.style.setProperty("--wb-share", `${100 * (status.progress ?? 0)}%`);
    this.progress.ariaValueNow =
      working && status.progress !== null ? (100 * status.progress).toFixed() : null;
    this.progress.ariaHidden = String(!working);
  }

  /** The Unpin button is about to be removed, so the keyboard focus moves to Pin. */
  private unpin(): void {
    this.buttons.get("pin")?.focus({ preventScroll: true });
    void this.act("unpin");
  }

  /** A button that is not on offer just now stays where it is, greyed, so that its neighbours do not jump. */
  private drawActions(place: HTMLElement, buttons: Buttons, offered: Action[]): void {
    const shown = [...buttons].flatMap(([name, [label, title]]) => {
      const known = this.buttons.get(name);
      if (!offered.includes(name) && !(known && offered.length > 0)) return [];
      const element = known ?? button(label, { title, "data-action": name }, () => this.press(name));
      element.ariaDisabled = String(!offered.includes(name));
      this.buttons.set(name, element);
      return [element];
    });
    arrange(place, shown);
  }

  private press(name: Action): void {
    if (this.payload.actions.includes(name)) void this.act(name);
  }

  private drawBody(): void {
    const { payload } = this;
    const { stacked, status } = payload;
    const abreast = AbreastView.suits(payload) ? [this.abreast.node] : [];
    const kernels = abreast.length ? [] : payload.kernels;
    const current = kernels.find((kernel) => slotOf(kernel) === this.picked) ?? kernels.at(0);
    const together = stacked && kernels.length <= MOST_STACKED;
    const listed = together ? kernels : current ? [current] : payload.sources.length ? [null] : [];
    for (const { view } of this.kernels.splice(listed.length)) view.dispose();
    const code: HTMLElement[] = [];
    const charts: HTMLElement[] = [];
    listed.forEach((kernel, index) => {
      const { view, heading } = (this.kernels[index] ??= {
        view: new KernelView((line) => this.profile.choose(line)),
        heading: h("div", "wb-title"),
      });
      heading.textContent = kernel?.name ?? "";
      code.push(...(together ? [heading, view.node, view.charts] : [view.node]));
      charts.push(...(together ? [] : [view.charts]));
    });
    this.body.classList.toggle("wb-stacked", stacked);
    const picker = !together && kernels.length > 1 ? [this.drawPicker(current ? slotOf(current) : "")] : [];
    const [results, sweep] = [this.results.node, this.sweep.node];
    arrange(
      this.body,
      stacked
        ? [results, ...abreast, ...picker, ...code, ...charts]
        : [...picker, ...code, this.profile.node, results, sweep, ...charts],
    );

    this.abreast.update(payload);
    listed.forEach((kernel, index) => this.kernels[index].view.update(payload, kernel));
    this.results.update(payload.results, this.connection !== null);
    this.sweep.update(payload.sweep, this.connection !== null);
    this.profile.update(payload, current?.name ?? null);
    this.sweep.markRows(payload.loaded);
    for (const part of [...code, ...charts]) part.classList.toggle("wb-stale", status.stale === "all");
    results.classList.toggle("wb-stale", status.stale !== "");
  }

  private drawPicker(current: string): HTMLElement {
    const { kernels } = this.payload;
    const pick = (slot: string) => {
      this.picked = slot;
      this.drawBody();
    };
    const registers = kernels.map((kernel) => `${kernel.facts[0]?.value ?? "?"} reg`);
    const names = kernels.map((kernel) => kernel.name);
    const slots = kernels.map(slotOf);
    if (this.changed.picker(names, slots, registers)) {
      const menu = h(
        "select",
        { "aria-label": "Kernel" },
        names.map((name, at) => new Option(name, slots[at])),
      );
      menu.addEventListener("input", () => pick(menu.value));
      const tabs = names.map((name, index) => {
        const tab = button(name, { value: slots[index] }, () => pick(slots[index]));
        tab.append(h("small", {}, registers[index]));
        return tab;
      });
      fill(this.picker, names.length > MOST_TABS ? menu : tabs);
    }
    for (const element of this.picker.querySelectorAll("button")) {
      element.ariaPressed = String(element.value === current);
    }
    for (const menu of this.picker.querySelectorAll("select")) menu.value = current;
    return this.picker;
  }
}
