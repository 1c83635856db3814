/** Draws the saved payload at once, goes live if its kernel still has the panel, and stores what changes. */

import type { ISessionContext } from "@jupyterlab/apputils";
import type { ICellModel, ICodeCellModel } from "@jupyterlab/cells";
import type { DocumentRegistry } from "@jupyterlab/docregistry";
import type { IRenderMime, IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { Widget } from "@lumino/widgets";

import { Connection, type Message, oncePerPage, plotlyFromKernel, type Saved } from "../view/connection";
import { PanelView } from "../view/panel";
import { MIME } from "../view/payload";
import type { Plotly } from "../view/plot";
import { CONNECTING, COPY, DISCONNECTED, SAVED } from "../view/state";
import { Channel } from "./channel";

const PLOTLY_MIME = "application/vnd.plotly.v1+json";

/** Reuses plotly.js from plotly's own extension, which loads it at its first plot and keeps it on its class. */
async function borrowPlotly(registry: IRenderMimeRegistry): Promise<Plotly | undefined> {
  if (!registry.getFactory(PLOTLY_MIME)) return undefined;
  const renderer = registry.createRenderer(PLOTLY_MIME);
  await renderer.renderModel(registry.createModel({ data: { [PLOTLY_MIME]: { data: [], layout: {} } } }));
  return (renderer.constructor as { Plotly?: Plotly }).Plotly;
}

function liveIds(cell: ICellModel): unknown[] {
  const { outputs } = cell as Partial<ICodeCellModel>;
  return Array.from({ length: outputs?.length ?? 0 }, (_, at) => Object(outputs?.get(at).data[MIME]).live);
}

export class PanelRenderer extends Widget implements IRenderMime.IRenderer {
  private readonly view: PanelView;
  private model: IRenderMime.IMimeModel | null = null;
  private liveId = "";
  private channel: Channel | null = null;
  private connection: Connection | null = null;
  private context: DocumentRegistry.Context | undefined;

  constructor(registry: IRenderMimeRegistry) {
    super();
    this.addClass("wb-output-area");
    const plotly = async () =>
      (await borrowPlotly(registry)) ??
      (this.connection ? plotlyFromKernel(this.connection) : Promise.reject());
    this.view = new PanelView({
      plotly: () => oncePerPage("plotly", plotly),
      rewriteCell: (old, line) => this.rewriteCell(old, line),
      recordings: () => [Object(this.cell()?.getMetadata("workbench")).recordings].flat(),
    });
    this.node.append(this.view.node);
    this.view.addStyles();
  }

  async renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    this.model = model;
    const saved: Saved = Object(model.data[MIME]);
    if (saved.widget) {
      // The output for front ends without this extension. Saved, it would be a dead widget in those.
      this.hide();
      return queueMicrotask(() => model.setData({ data: { "text/plain": "" }, metadata: {} }));
    }
    const live = typeof saved.live === "string" ? saved.live : "";
    if (this.connection && live === this.liveId) return this.connection.adopt(saved);
    this.disconnect();
    this.liveId = live;
    this.view.disconnect(live ? CONNECTING : SAVED);
    this.view.show(saved);
    if (this.isAttached) this.connect();
  }

  override dispose(): void {
    this.disconnect();
    this.view.dispose();
    super.dispose();
  }

  protected override onAfterAttach(): void {
    if (!this.liveId) this.view.disconnect(SAVED); // Only now can it see its cell, and so a recording.
    this.connect();
  }

  private ancestor<T>(pick: (widget: Record<string, unknown>) => T | undefined): T | undefined {
    for (let widget = this.parent; widget; widget = widget.parent) {
      const found = pick(widget as unknown as Record<string, unknown>);
      if (found) return found;
    }
    return undefined;
  }

  private connect(): void {
    if (this.channel || !this.liveId || !this.model) return;
    const session = this.ancestor((widget) => widget.sessionContext as ISessionContext | undefined);
    const saved: Saved = Object(this.model.data[MIME]);
    if (this.isCopy(saved.cell)) return this.view.disconnect(COPY);
    if (!session) return this.view.disconnect(SAVED);
    this.context = this.ancestor((widget) => widget.context as DocumentRegistry.Context | undefined);
    this.context?.saveState.connect(this.saving, this);
    const connection = new Connection(
      (message) => this.channel?.send(message),
      (saved) => this.view.show(saved),
      saved,
      true,
    );
    this.connection = connection;
    this.channel = new Channel(session, this.liveId, {
      message: (message) => this.receive(connection, message),
      opened: () => {
        this.view.connect(connection);
        void connection.hello();
      },
      broken: () => {
        connection.forgetRequests();
        this.view.disconnect(DISCONNECTED);
      },
      closed: () => {
        connection.close();
        this.view.disconnect(SAVED);
      },
    });
  }

  /** A notebook in a format before 4.5 gets new cell ids whenever it opens. There the first such output is the panel. */
  private isCopy(home: unknown): boolean {
    const cell = this.cell();
    if (!home || !cell || cell.id === home) return false;
    const cells = this.ancestor((widget) => (widget.model as { cells?: Iterable<ICellModel> } | null)?.cells);
    const holders = [...(cells ?? [])].filter((each) => liveIds(each).includes(this.liveId));
    return (holders.find((each) => each.id === home) ?? holders.at(0) ?? cell) !== cell;
  }

  private disconnect(): void {
    this.context?.saveState.disconnect(this.saving, this);
    this.channel?.dispose();
    this.connection?.close();
    this.channel = this.connection = null;
  }

  private receive(connection: Connection, message: Message): void {
    connection.receive(message);
    if (message.type === "saved") this.store({ "text/html": message.html, "text/plain": message.text });
  }

  /** The kernel's saved forms lag a little behind the screen, and the payload must not. */
  private saving(_: unknown, state: DocumentRegistry.SaveState): void {
    if (state === "started" && this.connection?.revision !== Object(this.model?.data[MIME]).revision)
      this.store({});
  }

  private store(forms: Record<string, string>): void {
    if (!this.model || !this.connection || this.isDisposed) return;
    const { live, cell } = Object(this.model.data[MIME]);
    const payload = { ...this.connection.saved, live, cell: cell ?? "" };
    this.model.setData({ data: { ...this.model.data, ...forms, [MIME]: payload } });
  }

  private cell(): ICellModel | undefined {
    return this.ancestor((widget) => {
      const model = widget.model as ICellModel | undefined;
      return model?.type === "code" ? model : undefined;
    });
  }

  /** Only a first line that still reads as it did when the cell ran is replaced: an edit is never overwritten. */
  private rewriteCell(old: string, line: string): boolean {
    const cell = this.cell()?.sharedModel;
    const [, space = "", first = ""] = /^(\s*)(.*)/.exec(cell?.getSource() ?? "") ?? [];
    const words = (text: string) => text.trim().split(/\s+/).join(" ");
    if (!cell || words(first) !== words(old)) return false;
    cell.updateSource(space.length, space.length + first.length, line);
    return true;
  }
}
