/** Draws the saved payload at once, goes live if its kernel still has the panel, and stores what changes. */

import type { ISessionContext } from "@jupyterlab/apputils";
import type { ICellModel } from "@jupyterlab/cells";
import type { IRenderMime, IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { Widget } from "@lumino/widgets";

import { Connection, type Message, oncePerPage, plotlyFromKernel, type Saved } from "../view/connection";
import { PanelView, SAVED_VIEW } from "../view/panel";
import { MIME } from "../view/payload";
import type { Plotly } from "../view/plot";
import { Channel } from "./channel";

const WIDGET_MIME = "application/vnd.jupyter.widget-view+json";
const PLOTLY_MIME = "application/vnd.plotly.v1+json";

/** Reuses plotly.js from plotly's own extension, which loads it at its first plot and keeps it on its class. */
async function borrowPlotly(registry: IRenderMimeRegistry): Promise<Plotly | undefined> {
  if (!registry.getFactory(PLOTLY_MIME)) return undefined;
  const renderer = registry.createRenderer(PLOTLY_MIME);
  await renderer.renderModel(registry.createModel({ data: { [PLOTLY_MIME]: { data: [], layout: {} } } }));
  return (renderer.constructor as { Plotly?: Plotly }).Plotly;
}

export class PanelRenderer extends Widget implements IRenderMime.IRenderer {
  private readonly view: PanelView;
  private model: IRenderMime.IMimeModel | null = null;
  private liveId = "";
  private channel: Channel | null = null;
  private connection: Connection | null = null;

  constructor(registry: IRenderMimeRegistry) {
    super();
    this.addClass("wb-output-area");
    const plotly = async () =>
      (await borrowPlotly(registry)) ??
      (this.connection ? plotlyFromKernel(this.connection) : Promise.reject());
    this.view = new PanelView({
      plotly: () => oncePerPage("plotly", plotly),
      rewriteCell: (old, line) => this.rewriteCell(old, line),
    });
    this.node.append(this.view.node);
    this.view.addStyles();
  }

  async renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    this.model = model;
    const saved: Saved = Object(model.data[MIME]);
    const live = typeof saved.live === "string" ? saved.live : "";
    if (this.connection && live === this.liveId) {
      this.connection.adopt(saved);
    } else {
      this.disconnect();
      this.liveId = live;
      this.view.show(saved);
      this.view.connect(null, live ? "" : SAVED_VIEW);
      if (this.isAttached) this.connect();
    }
    // The plain widget is for front ends without this extension. Saved, it would hide the HTML from them.
    if (WIDGET_MIME in model.data) queueMicrotask(() => this.store({}));
  }

  override dispose(): void {
    this.disconnect();
    this.view.dispose();
    super.dispose();
  }

  protected override onAfterAttach(): void {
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
    if (!session) return this.view.connect(null, SAVED_VIEW);
    const connection = new Connection(
      (message) => this.channel?.send(message),
      (saved) => this.view.show(saved),
      Object(this.model.data[MIME]),
      true,
    );
    this.connection = connection;
    this.channel = new Channel(session, this.liveId, {
      message: (message) => this.receive(connection, message),
      opened: () => {
        this.view.connect(connection);
        void connection.hello();
      },
      closed: () => {
        connection.close();
        this.view.connect(null, SAVED_VIEW);
      },
    });
  }

  private disconnect(): void {
    this.channel?.dispose();
    this.connection?.close();
    this.channel = this.connection = null;
  }

  private receive(connection: Connection, message: Message): void {
    connection.receive(message);
    if (message.type === "saved" && message.revision === connection.revision) {
      const payload = { ...connection.saved, live: this.liveId };
      this.store({ [MIME]: payload, "text/html": message.html, "text/plain": message.text });
    }
  }

  private store(changes: Record<string, unknown>): void {
    if (!this.model || this.isDisposed) return;
    const data = { ...this.model.data, ...changes } as Record<string, never>;
    delete data[WIDGET_MIME];
    this.model.setData({ data });
  }

  /** Only a first line that still reads as it did when the cell ran is replaced: an edit is never overwritten. */
  private rewriteCell(old: string, line: string): boolean {
    const cell = this.ancestor((widget) => {
      const model = widget.model as ICellModel | undefined;
      return model?.type === "code" ? model.sharedModel : undefined;
    });
    const [, space = "", first = ""] = /^(\s*)(.*)/.exec(cell?.getSource() ?? "") ?? [];
    const words = (text: string) => text.trim().split(/\s+/).join(" ");
    if (!cell || words(first) !== words(old)) return false;
    cell.updateSource(space.length, space.length + first.length, line);
    return true;
  }
}
