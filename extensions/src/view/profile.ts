/** A profile: what limits the kernel on show, its findings, a picture of one warp's access, and the roofline. */

import { arrange, button, fill, h, watcher } from "./dom";
import { factTile } from "./facts";
import type { Finding, Payload, RivalProfile } from "./payload";
import type { Plotly } from "./plot";
import { ResultsView } from "./results";
import { WarpView } from "./warp";

export class ProfileView {
  private readonly rivals = h("div");
  private readonly warp = new WarpView();
  readonly results: ResultsView;
  readonly node = h("div", "wb-profile");
  private readonly changed = watcher();

  /** `go` is told the line of a finding that is clicked. */
  constructor(
    plotly: () => Promise<Plotly>,
    private readonly go: (line: number) => void,
  ) {
    this.results = new ResultsView("wb-roofline", plotly, () => {});
    arrange(this.node, [this.rivals, this.results.node]);
  }

  /** Shows the rivals that launch `kernel`, and those that launch none of the panel's kernels. */
  update(payload: Payload, kernel: string | null): void {
    const { rivals, results, stale } = payload.profiles;
    const names = new Set(payload.kernels.map((each) => each.name));
    const launches = (rival: RivalProfile, name: string | null) =>
      rival.kernels.some((each) => each.name === name);
    const shown = rivals.filter(
      (rival) => launches(rival, kernel) || ![...names].some((name) => launches(rival, name)),
    );
    if (this.changed(shown, kernel)) {
      fill(
        this.rivals,
        shown.map((rival) => this.rival(rival, kernel !== null)),
      );
      const kernels = shown.flatMap((rival) => rival.kernels);
      const first = kernels.find((each) => each.name === kernel) ?? kernels.at(0);
      this.warp.update(first?.accesses ?? [], shown.at(0)?.findings.at(0)?.line ?? null);
    }
    this.results.update(results, false, this.warp.isEmpty ? [] : [this.warp.node]);
    this.node.hidden = shown.length === 0 && this.results.node.hidden;
    this.node.classList.toggle("wb-stale", stale || payload.status.stale !== "");
  }

  choose(line: number): void {
    this.warp.choose(line);
  }

  private rival(rival: RivalProfile, linked: boolean): HTMLElement {
    return h(
      "div",
      "wb-rival",
      h("div", "wb-rival-head", h("b", {}, `Profile of ${rival.title}`), h("span", {}, rival.origin)),
      h("p", rival.done ? "wb-summary wb-done" : "wb-summary", rival.done && "✓ ", rival.summary),
      rival.findings.length > 0 &&
        h(
          "ol",
          "wb-causes",
          rival.findings.map((each) => this.finding(each, linked)),
        ),
      rival.mended.length > 0 &&
        h("p", "wb-summary wb-done", `Gone since the pin: ${rival.mended.join(", ")}.`),
      h("div", "wb-facts", rival.facts.map(factTile)),
    );
  }

  private finding(finding: Finding, linked: boolean): HTMLElement {
    const { line } = finding;
    const show = (at: number) => {
      this.go(at);
      this.choose(at);
    };
    const place =
      linked && line !== null
        ? button(finding.place, { title: "Show this line in the panes" }, () => show(line))
        : h("span", {}, finding.place);
    return h(
      "li",
      {},
      h(
        "div",
        "wb-cause",
        h("b", {}, finding.title),
        place,
        h("span", {}, finding.cost),
        finding.new && h("span", "wb-delta", "new since the pin"),
      ),
      h("p", {}, finding.evidence),
      h("p", {}, h("i", {}, "Try: "), finding.advice),
    );
  }
}
